#pragma once

#include <functional>

#include <shardwise/op-attrs/json.h>

namespace shardwise::report {

/// Fails for a query that the caller cannot use, which is then an error like one that cannot be read.
using QueryCheck = std::function<Parsed<void>(Query const&)>;

inline constexpr std::size_t MAX_QUERY_BYTES = std::size_t{16} << 20;

/// Cuts a stream into its queries by their brackets, holding one at a time, and parses each alone. So a
/// query that is malformed or cut short costs no other its answer.
class QuerySplitter {
 public:
  /// Gets each query or its error, which starts with the line.
  using Receiver = std::function<void(Parsed<Query> const&)>;

  explicit QuerySplitter(Receiver receiver, QueryCheck check = {})
      : receiver_(std::move(receiver)), check_(std::move(check)) {}

  void feed(std::string_view bytes);
  void finish();

  /// Of a fault in the list around the queries, which is no query's.
  std::string const& list_error() const { return list_error_; }

 private:
  enum class List { NONE, AFTER_OPENING, AFTER_QUERY, AFTER_COMMA };

  bool is_in_brackets() const;
  void skip_ordinary_letters();
  void take_between_queries(char letter);
  void take_in_query(char letter);
  void take_in_string(char letter);
  void restart_at_query_key();
  void forget_what_was_read();
  /// Of the query that ends before `end`.
  void deliver(std::size_t end);
  void note_list_error(std::string const& cause);

  Receiver receiver_;
  QueryCheck check_;
  std::string held_;      ///< The present query so far, and what is still to be read.
  std::size_t next_ = 0;  ///< In `held_`, as are the other offsets.
  TextPosition position_;
  List list_ = List::NONE;
  std::string list_error_;

  std::optional<std::size_t> begin_;  ///< Of the present query.
  TextPosition start_;
  std::int64_t depth_ = 0;
  bool is_in_string_ = false;
  bool is_escaped_ = false;
  bool last_was_malformed_ = false;
  bool is_too_large_ = false;
  std::optional<std::size_t> last_brace_;  ///< Of an inner object whose first key is still to come.
  TextPosition last_brace_position_;
};

}  // namespace shardwise::report

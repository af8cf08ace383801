#include <shardwise/report/query_splitter.h>

#include <fmt/format.h>

#include <utility>

namespace shardwise::report {
namespace {

constexpr std::string_view SPACES = " \t\r\n";
constexpr std::string_view BYTE_ORDER_MARK = "\xef\xbb\xbf";

bool is_one_of(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}

Parsed<Query> read_query(Json const& json, QueryCheck const& check) {
  SHARDWISE_ASSIGN(Query query, read_json<Query>(json));
  if (check) {
    SHARDWISE_TRY(check(query));
  }
  return query;
}

Parsed<Query> parse_query(std::string_view text, TextPosition start, QueryCheck const& check) {
  SHARDWISE_ASSIGN(Json const json, parse_json(text, start));
  return read_query(json, check).map_error([&](Error const& error) {
    return error.within(fmt::format("line {}", start.line));
  });
}

}  // namespace

void QuerySplitter::feed(std::string_view bytes) {
  for (char const letter : bytes) {
    if (text_.empty()) {
      take_between_queries(letter);
    } else if (is_in_string_) {
      take_in_string(letter);
    } else {
      take_in_query(letter);
    }
    position_ = letter == '\n' ? TextPosition{position_.line + 1, 1}
                               : TextPosition{position_.line, position_.column + 1};
    if (text_.size() > MAX_QUERY_BYTES) {
      // Only the brackets are still followed, to find the next query.
      is_too_large_ = true;
      text_.resize(1);
      last_brace_ = 0;
    }
  }
}

void QuerySplitter::finish() {
  if (!text_.empty()) {
    deliver();
  }
  if (list_ != List::NONE) {
    note_list_error("the list of queries is not closed by ']'");
  }
}

void QuerySplitter::take_between_queries(char letter) {
  if (is_one_of(letter, SPACES)) {
    return;
  }
  if (letter == '[' && list_ == List::NONE) {
    list_ = List::AFTER_OPENING;
  } else if (letter == ']' && list_ != List::NONE) {
    if (list_ == List::AFTER_COMMA) {
      note_list_error("a trailing comma before ']'");
    }
    list_ = List::NONE;
  } else if (letter == ',' && list_ == List::AFTER_QUERY) {
    list_ = List::AFTER_COMMA;
  } else if (is_one_of(letter, ",]}")) {
    note_list_error(fmt::format("a stray '{}' between queries", letter));
  } else {
    if (list_ == List::AFTER_QUERY && !last_was_malformed_) {
      note_list_error("a comma is missing before this query");
    }
    start_ = position_;
    take_in_query(letter);
  }
}

void QuerySplitter::take_in_query(char letter) {
  // What does not open with a bracket is no query. It runs to the end of its line, or of its list's entry.
  bool const is_stray = !text_.empty() && !is_one_of(text_[0], "{[");
  if (is_stray && (letter == '\n' || (depth_ == 0 && list_ != List::NONE && is_one_of(letter, ",]")))) {
    deliver();
    take_between_queries(letter);
    return;
  }
  if (letter == '{') {
    last_brace_ = text_.size();
    last_brace_position_ = position_;
  }
  text_ += letter;
  is_in_string_ = letter == '"';
  depth_ += is_one_of(letter, "{[") ? 1 : (is_one_of(letter, "}]") ? -1 : 0);
  if (text_ == BYTE_ORDER_MARK) {
    text_.clear();
  } else if (depth_ == 0 && is_one_of(text_[0], "{[")) {
    deliver();
  }
}

void QuerySplitter::take_in_string(char letter) {
  // A string cannot span lines, so one that tries has lost its closing quote.
  if (letter == '\n') {
    is_in_string_ = is_escaped_ = false;
    take_in_query(letter);
    return;
  }
  text_ += letter;
  bool const ends = letter == '"' && !is_escaped_;
  is_escaped_ = letter == '\\' && !is_escaped_;
  if (ends) {
    is_in_string_ = false;
    restart_at_query_key();
  }
}

/// No object inside a query has a query's keys, so one that opens with such a key, on a later line, starts
/// the next query, and the present one was cut short.
void QuerySplitter::restart_at_query_key() {
  std::size_t const brace = std::exchange(last_brace_, 0);
  if (brace == 0 || last_brace_position_.line == start_.line) {
    return;
  }
  std::string_view const key = std::string_view{text_}.substr(text_.find_first_not_of(SPACES, brace + 1));
  bool is_query_key = false;
  for_each_field<Query>([&](auto const& field) { is_query_key |= key == fmt::format("\"{}\"", field.name); });
  if (!is_query_key) {
    return;
  }
  std::string next = text_.substr(brace);
  text_.resize(text_.find_last_not_of(SPACES, brace - 1) + 1);
  deliver();
  text_ = std::move(next);
  start_ = last_brace_position_;
  depth_ = 1;
}

void QuerySplitter::deliver() {
  Parsed<Query> const query =
      is_too_large_
          ? failure(ErrorCode::UNREADABLE, fmt::format("line {}: the query is past the limit of {} MiB",
                                                       start_.line, MAX_QUERY_BYTES >> 20U))
          : parse_query(text_, start_, check_);
  text_.clear();
  depth_ = 0;
  last_brace_ = 0;
  is_in_string_ = is_escaped_ = is_too_large_ = false;
  last_was_malformed_ = !query;
  list_ = list_ == List::NONE ? List::NONE : List::AFTER_QUERY;
  receiver_(query);
}

void QuerySplitter::note_list_error(std::string const& cause) {
  if (list_error_.empty()) {
    list_error_ = fmt::format("line {}, column {}: {}", position_.line, position_.column, cause);
  }
}

}  // namespace shardwise::report

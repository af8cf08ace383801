#include <shardwise/report/query_splitter.h>

#include <fmt/format.h>

#include <utility>

namespace shardwise::report {
namespace {

constexpr std::string_view SPACES = " \t\r\n";
constexpr std::string_view BYTE_ORDER_MARK = "\xef\xbb\xbf";

bool is_one_of(char letter, std::string_view letters) {
  return std::find(letters.begin(), letters.end(), letter) != letters.end();
}

/// Within a query's brackets, no other letter changes anything but the column.
constexpr auto IS_SIGNIFICANT = [] {
  std::array<bool, 256> table{};
  for (char const letter : std::string_view{"{}[]\"\\\n"}) {
    table[static_cast<unsigned char>(letter)] = true;
  }
  return table;
}();

Parsed<void> parse_query(std::string_view text, TextPosition start, QueryCheck const& check, Query& query) {
  SHARDWISE_ASSIGN(Json const json, parse_json(text, start));
  Parsed<void> read = read_json(JsonInput{json}, query);
  if (read && check) {
    read = check(query);
  }
  return read ? read : tl::unexpected{read.error().within(fmt::format("line {}", start.line))};
}

}  // namespace

void QuerySplitter::feed(std::string_view bytes) {
  held_ += bytes;
  for (; next_ < held_.size(); skip_ordinary_letters()) {
    char const letter = held_[next_];
    if (!begin_) {
      take_between_queries(letter);
    } else if (is_in_string_) {
      take_in_string(letter);
    } else {
      take_in_query(letter);
    }
    ++next_;
    position_ = letter == '\n' ? TextPosition{position_.line + 1, 1}
                               : TextPosition{position_.line, position_.column + 1};
  }
  forget_what_was_read();
}

void QuerySplitter::finish() {
  if (begin_) {
    deliver(held_.size());
  }
  if (list_ != List::NONE) {
    note_list_error("the list of queries is not closed by ']'");
  }
}

bool QuerySplitter::is_in_brackets() const {
  return begin_ && (held_[*begin_] == '{' || held_[*begin_] == '[');
}

void QuerySplitter::skip_ordinary_letters() {
  if (is_in_brackets() && !is_escaped_) {
    std::size_t end = next_;
    for (std::string_view const held = held_;
         end < held.size() && !IS_SIGNIFICANT[static_cast<unsigned char>(held[end])];) {
      ++end;
    }
    position_.column += static_cast<std::int64_t>(end - std::exchange(next_, end));
  }
}

void QuerySplitter::forget_what_was_read() {
  std::size_t const forgotten = begin_.value_or(held_.size());
  held_.erase(0, forgotten);
  begin_ = begin_ ? std::optional<std::size_t>{0} : std::nullopt;
  last_brace_ = last_brace_ ? std::optional{*last_brace_ - forgotten} : std::nullopt;
  if (held_.size() > MAX_QUERY_BYTES) {
    // Only the brackets are still followed, to find the next query.
    is_too_large_ = true;
    held_.resize(1);
    last_brace_.reset();
  }
  next_ = held_.size();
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
    begin_ = next_;
    start_ = position_;
    take_in_query(letter);
  }
}

void QuerySplitter::take_in_query(char letter) {
  // What does not open with a bracket is no query. It runs to the end of its line, or of its list's entry.
  bool const is_stray = !is_in_brackets();
  if (is_stray && (letter == '\n' || (depth_ == 0 && list_ != List::NONE && is_one_of(letter, ",]")))) {
    deliver(next_);
    take_between_queries(letter);
    return;
  }
  if (letter == '{' && next_ != *begin_) {
    last_brace_ = next_;
    last_brace_position_ = position_;
  }
  is_in_string_ = letter == '"';
  depth_ += (letter == '{' || letter == '[' ? 1 : 0) - (letter == '}' || letter == ']' ? 1 : 0);
  if (is_stray && std::string_view{held_}.substr(*begin_, next_ + 1 - *begin_) == BYTE_ORDER_MARK) {
    begin_.reset();
  } else if (!is_stray && depth_ == 0) {
    deliver(next_ + 1);
  }
}

void QuerySplitter::take_in_string(char letter) {
  // A string cannot span lines, so one that tries has lost its closing quote.
  if (letter == '\n') {
    is_in_string_ = is_escaped_ = false;
    take_in_query(letter);
    return;
  }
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
  std::optional<std::size_t> const brace = std::exchange(last_brace_, std::nullopt);
  if (!brace || last_brace_position_.line == start_.line) {
    return;
  }
  std::size_t const quote = held_.find_first_not_of(SPACES, *brace + 1);
  std::string_view const key = std::string_view{held_}.substr(quote + 1, next_ - quote - 1);
  bool is_query_key = false;
  for_each_field<Query>([&](auto const& field) { is_query_key |= key == field.name; });
  if (held_[quote] != '"' || !is_query_key) {
    return;
  }
  deliver(held_.find_last_not_of(SPACES, *brace - 1) + 1);
  begin_ = brace;
  start_ = last_brace_position_;
  depth_ = 1;
}

void QuerySplitter::deliver(std::size_t end) {
  std::string_view const text = std::string_view{held_}.substr(*begin_, end - *begin_);
  Parsed<Query> query{tl::in_place};
  if (is_too_large_ || text.size() > MAX_QUERY_BYTES) {
    query = failure(ErrorCode::UNREADABLE, fmt::format("line {}: the query is past the limit of {} MiB",
                                                       start_.line, MAX_QUERY_BYTES >> 20U));
  } else if (Parsed<void> const read = parse_query(text, start_, check_, *query); !read) {
    query = tl::unexpected{read.error()};
  }
  begin_.reset();
  depth_ = 0;
  last_brace_.reset();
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

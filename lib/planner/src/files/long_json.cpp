#include "files/long_json.h"

#include <fmt/format.h>

namespace shardwise::planner {
namespace {

std::string_view trim_space(std::string_view text) {
  auto const is_space = [](char letter) {
    return letter == ' ' || letter == '\n' || letter == '\r' || letter == '\t';
  };
  while (!text.empty() && is_space(text.front())) {
    text.remove_prefix(1);
  }
  while (!text.empty() && is_space(text.back())) {
    text.remove_suffix(1);
  }
  return text;
}

/// From an opening quote to its closing one, or past the end of the text.
std::size_t find_closing_quote(std::string_view text, std::size_t at) {
  for (++at; at < text.size() && text[at] != '"'; ++at) {
    at += static_cast<std::size_t>(text[at] == '\\');
  }
  return at;
}

/// The comma or the closing bracket after an item, or the end of the text.
std::size_t find_item_end(std::string_view text, std::size_t at) {
  for (std::size_t depth = 0; at < text.size(); ++at) {
    char const letter = text[at];
    if (letter == '"') {
      at = find_closing_quote(text, at);
    } else if (letter == '[' || letter == '{') {
      ++depth;
    } else if (letter == ']' || letter == '}' ? depth-- == 0 : letter == ',' && depth == 0) {
      return at;
    }
  }
  return text.size();
}

std::string_view get_member_value(std::string_view member) {
  std::size_t const colon = member.find(':', find_closing_quote(member, 0));
  return colon == std::string_view::npos ? std::string_view{} : trim_space(member.substr(colon + 1));
}

}  // namespace

Parsed<void> for_each_item(std::string_view text, TextVisitor const& visit) {
  std::string_view const closing = text.starts_with('[') ? "]" : "}";
  if (text.starts_with('[') || text.starts_with('{')) {
    if (trim_space(text.substr(1)) == closing) {
      return {};
    }
    std::size_t end = 0;
    do {
      std::size_t const begin = end + 1;
      end = find_item_end(text, begin);
      std::string_view const item = trim_space(text.substr(begin, end - begin));
      // The parser would take a byte order mark for the start of a file.
      if (item.empty() || item.starts_with('\xEF')) {
        return failure(ErrorCode::UNREADABLE, "a value is missing");
      }
      SHARDWISE_TRY(visit(item));
    } while (end < text.size() && text[end] == ',');
    if (trim_space(text.substr(end)) == closing) {
      return {};
    }
  }
  return failure(ErrorCode::UNREADABLE, "the brackets do not match");
}

bool has_key(std::string_view member, std::string_view key) {
  if (!member.starts_with('"')) {
    return false;
  }
  auto const [own, wanted] = std::mismatch(member.begin() + 1, member.end(), key.begin(), key.end());
  if (own != member.end() && *own == '\\') {
    return Json::parse(member.substr(0, find_closing_quote(member, 0) + 1), nullptr, false) == Json(key);
  }
  return wanted == key.end() && own != member.end() && *own == '"';
}

LongJson::LongJson(std::string_view text, std::span<std::string_view const> paths) : text_(text) {
  // A byte order mark may come first.
  find_lists(text.substr(std::min(text.size(), text.find_first_of("[{"))), "", paths);
}

void LongJson::find_lists(std::string_view object, std::string_view parent,
                          std::span<std::string_view const> paths) {
  // Any fault is left for `visit_rest` to find.
  static_cast<void>(for_each_item(object, [&](std::string_view member) -> Parsed<void> {
    for (std::string_view const path : paths) {
      std::size_t const dot = path.find('.', parent.size());
      if (!path.starts_with(parent) || !has_key(member, path.substr(0, dot).substr(parent.size()))) {
        continue;
      }
      if (std::string_view const value = get_member_value(member); dot != std::string_view::npos) {
        find_lists(value, path.substr(0, dot + 1), paths);
      } else if (value.starts_with('[')) {
        lists_.push_back({path, value});
      }
      break;
    }
    return {};
  }));
}

Parsed<void> LongJson::visit_rest(std::function<Parsed<void>(Json const&)> const& visit) const {
  std::string rest;
  char const* next = text_.data();
  for (List const& list : lists_) {
    rest.append(next, list.text.data() - next).append("[]");
    next = list.text.data() + list.text.size();
  }
  rest.append(next, text_.data() + text_.size());
  Parsed<Json> const json = parse_json(rest);
  Parsed<void> const visited = json ? visit(*json) : tl::unexpected{json.error()};
  return visited || lists_.empty() ? visited : tl::unexpected{find_fault().value_or(visited.error())};
}

Parsed<void> LongJson::for_each_element(std::string_view path, TextVisitor const& visit) const {
  auto const list =
      std::find_if(lists_.begin(), lists_.end(), [&](List const& one) { return one.path == path; });
  if (list == lists_.end()) {
    return {};
  }
  std::size_t index = 0;
  std::optional<Error> of_content;
  Parsed<void> const read = for_each_item(list->text, [&](std::string_view element) {
    Parsed<void> visited = visit(element);
    if (!visited && Json::accept(element)) {
      of_content = visited.error().within(fmt::format("{}[{}]", path, index));
    }
    ++index;
    return visited;
  });
  if (read) {
    return {};
  }
  return tl::unexpected{of_content ? *of_content : find_fault().value_or(read.error().within(path))};
}

/// The elements before the fault are blanked, so that the parser gets there without building them. The last
/// of each list stays, since an error quotes what was last read.
std::optional<Error> LongJson::find_fault() const {
  std::string blanked{text_};
  for (List const& list : lists_) {
    std::string_view previous;
    auto const blank_previous = [&](std::string_view element) -> Parsed<void> {
      if (!Json::accept(element)) {
        return tl::unexpected{Error{}};
      }
      if (!previous.empty()) {
        auto const first = blanked.begin() + (previous.data() - text_.data());
        std::replace_if(
            first, first + std::ssize(previous), [](char letter) { return letter != '\n'; }, ' ');
        *first = '0';
      }
      previous = element;
      return {};
    };
    if (!for_each_item(list.text, blank_previous)) {
      break;
    }
  }
  Parsed<Json> const parsed = parse_json(blanked);
  return parsed ? std::nullopt : std::optional{parsed.error()};
}

}  // namespace shardwise::planner

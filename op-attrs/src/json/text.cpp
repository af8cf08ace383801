#include <shardwise/op-attrs/json.h>

#include <fmt/format.h>

#include <set>

namespace shardwise {
namespace {

/// What people bring from other languages, by its first character.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> FOREIGN_SYNTAX{{
    {"/#", "JSON has no comments"},
    {"'", "JSON's strings take double quotes"},
    {"TFNI", R"(JSON spells these true, false, null, "inf" and "-inf")"},
}};

bool is_bad_literal(Json::exception const& error) {
  return std::string_view{error.what()}.find("invalid literal") != std::string_view::npos;
}

/// A first pass that finds what the library's own parser lets through or places only by byte offset.
class Inspector final : public nlohmann::json_sax<Json> {
 public:
  Inspector(std::string_view text, TextPosition start) : text_(text), start_(start) {}

  std::string const& error() const { return error_; }

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, string_t const& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(std::size_t /*size*/) override { return open(); }
  bool start_array(std::size_t /*size*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    if (!levels_.back().keys.insert(name).second) {
      std::string path;
      for (std::size_t level = 0; level + 1 < levels_.size(); ++level) {
        path +=
            levels_[level].last_key.empty() ? "" : (path.empty() ? " in " : ".") + levels_[level].last_key;
      }
      error_ = fmt::format("line {}: the key {} appears twice{}", start_.line, dump_json(name), path);
      return false;
    }
    levels_.back().last_key = name;
    return true;
  }

  bool parse_error(std::size_t bytes_read, std::string const& /*token*/,
                   Json::exception const& error) override {
    std::size_t const offset = std::min(bytes_read - 1, text_.size());
    std::size_t const previous = text_.substr(0, offset).find_last_not_of(" \t\r\n");
    if (offset < text_.size() && (text_[offset] == '}' || text_[offset] == ']') &&
        previous != std::string_view::npos && text_[previous] == ',') {
      return fail_at(previous, fmt::format("a trailing comma before '{}'", text_[offset]));
    }
    if (offset < text_.size()) {
      for (auto const& [starts, cause] : FOREIGN_SYNTAX) {
        if (starts.find(text_[offset]) != std::string_view::npos && is_bad_literal(error)) {
          return fail_at(offset, cause);
        }
      }
    }
    // The library's sentence starts with its own identifier and position.
    std::string_view cause = error.what();
    for (std::string_view const separator : {"] ", " - "}) {
      if (std::size_t const at = cause.find(separator); at != std::string_view::npos) {
        cause.remove_prefix(at + separator.size());
      }
    }
    return fail_at(offset, cause.substr(0, 200));
  }

  bool fail_at(std::size_t offset, std::string_view cause) {
    TextPosition position = start_;
    for (char const letter : text_.substr(0, offset)) {
      position = letter == '\n' ? TextPosition{position.line + 1, 1}
                                : TextPosition{position.line, position.column + 1};
    }
    error_ = fmt::format("line {}, column {}: {}", position.line, position.column, cause);
    return false;
  }

 private:
  struct Level {
    std::set<std::string> keys;
    std::string last_key;
  };

  bool open() {
    levels_.emplace_back();
    if (levels_.size() > MAX_JSON_DEPTH) {
      error_ = fmt::format("line {}: the nesting is past the limit of {}", start_.line, MAX_JSON_DEPTH);
    }
    return error_.empty();
  }

  bool close() {
    levels_.pop_back();
    return true;
  }

  std::string_view text_;
  TextPosition start_;
  std::vector<Level> levels_;
  std::string error_;
};

}  // namespace

Parsed<Json> parse_json(std::string_view text, TextPosition start) {
  Inspector inspector{text, start};
  // The library would take a NUL for the end, and drop the rest in silence.
  if (std::size_t const nul = text.find('\0'); nul != std::string_view::npos) {
    inspector.fail_at(nul, "a NUL byte; JSON must be saved as UTF-8");
  } else if (Json::sax_parse(text, &inspector)) {
    return Json::parse(text, nullptr, false);
  }
  return tl::unexpected{inspector.error()};
}

std::string dump_json(Json const& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace shardwise

#include <shardwise/op-attrs/json.h>

#include <charconv>

#include "json/tree_builder.h"

namespace shardwise {
namespace {

class TreeOutput final : public JsonOutput {
 public:
  void add(Json value) override { tree_.add(std::move(value)); }
  void add_integer(std::int64_t number) override { tree_.add(number); }
  void add_string(std::string_view text) override { tree_.add(text); }
  void open_list() override { tree_.open(Json::value_t::array); }
  void close_list() override { tree_.close(); }
  void open_object() override { tree_.open(Json::value_t::object); }
  void add_key(std::string_view key) override { tree_.add_key(key); }
  void close_object() override { tree_.close(); }

  Json take() { return tree_.take(); }

 private:
  TreeBuilder tree_;
};

/// Writes what has only one spelling, and leaves fractions, escapes and UTF-8 to the library.
class TextOutput final : public JsonOutput {
 public:
  void add(Json value) override {
    if (auto const* const truth = value.get_ptr<bool const*>()) {
      append(*truth ? "true," : "false,");
    } else {
      append(value.is_null() ? "null," : dump_json(value) + ',');
    }
  }

  void add_integer(std::int64_t number) override {
    constexpr std::size_t LONGEST = 20;
    char* const start = make_room(LONGEST + 1);
    char* const end = std::to_chars(start, start + LONGEST, number).ptr;
    *end = ',';
    size_ += static_cast<std::size_t>(end + 1 - start);
  }

  void add_string(std::string_view text) override { quote(text, "\","); }
  void open_list() override { append("["); }
  void close_list() override { close("],"); }
  void open_object() override { append("{"); }
  void add_key(std::string_view key) override { quote(key, "\":"); }
  void close_object() override { close("},"); }

  std::string take() {
    drop_comma();
    text_.resize(size_);
    return std::move(text_);
  }

 private:
  char* make_room(std::size_t bytes) {
    constexpr std::size_t USUAL_SIZE = 512;
    if (size_ + bytes > text_.size()) [[unlikely]] {
      text_.resize(std::max(2 * size_ + bytes, USUAL_SIZE));
    }
    return &text_[size_];
  }

  [[gnu::always_inline]] void append(std::string_view more) {
    std::copy(more.begin(), more.end(), make_room(more.size()));
    size_ += more.size();
  }

  /// Every value is written with a comma after it.
  void drop_comma() { size_ -= size_ > 0 && text_[size_ - 1] == ',' ? 1 : 0; }

  [[gnu::always_inline]] void close(std::string_view ending) {
    drop_comma();
    append(ending);
  }

  [[gnu::always_inline]] void quote(std::string_view text, std::string_view ending) {
    char* next = make_room(text.size() + 1);
    *next++ = '"';
    bool is_special = false;
    for (char const letter : text) {
      *next++ = letter;
      is_special |= needs_library(letter);
    }
    size_ += 1 + (is_special ? 0 : text.size());
    if (is_special) {
      escape(text);
    }
    append(ending);
  }

  [[gnu::noinline]] void escape(std::string_view text) {
    auto const first = std::find_if(text.begin(), text.end(), needs_library);
    auto const last = std::find_if(text.rbegin(), text.rend(), needs_library).base();
    std::string const escaped = dump_json(std::string_view{first, last});
    append({text.begin(), first});
    append(std::string_view{escaped}.substr(1, escaped.size() - 2));
    append({last, text.end()});
  }

  static bool needs_library(char letter) {
    static constexpr auto TABLE = [] {
      std::array<bool, 256> table{};
      for (std::size_t code = 0; code < table.size(); ++code) {
        table[code] = code < ' ' || code > '~' || code == '"' || code == '\\';
      }
      return table;
    }();
    return TABLE[static_cast<unsigned char>(letter)];
  }

  std::string text_;
  std::size_t size_ = 0;  ///< Of what is written. Appending to a string would take a call for each piece.
};

/// As `Json` orders keys. Most differ in their first letter, which saves a call.
bool comes_before(JsonMember const* a, JsonMember const* b) {
  if (!a->name.empty() && !b->name.empty() && a->name[0] != b->name[0]) {
    return std::char_traits<char>::lt(a->name[0], b->name[0]);
  }
  return a->name < b->name;
}

}  // namespace

void write_object(JsonOutput& output, JsonMembers members, JsonMembers changes) {
  std::vector<JsonMember const*> sorted;
  sorted.reserve(members.size() + changes.size());
  for (JsonMembers const list : {members, changes}) {
    for (JsonMember const& member : list) {
      auto place = sorted.end();
      while (place != sorted.begin() && comes_before(&member, place[-1])) {
        --place;
      }
      if (place != sorted.begin() && place[-1]->name == member.name) {
        place[-1] = &member;
      } else {
        sorted.insert(place, &member);
      }
    }
  }
  output.open_object();
  for (JsonMember const* const member : sorted) {
    if (member->value != nullptr) {
      output.add_key(member->name);
      member->write(output, member->value);
    }
  }
  output.close_object();
}

Json detail::build_tree(void const* value, ErasedWriter write) {
  TreeOutput output;
  write(output, value);
  return output.take();
}

std::string detail::build_text(void const* value, ErasedWriter write) {
  TextOutput output;
  write(output, value);
  return output.take();
}

std::string dump_json(Json const& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace shardwise

#include <shardwise/op-attrs/json.h>

namespace shardwise {
namespace {

/// A short rendering, whatever the value's size and depth.
std::string sketch(Json const& json) {
  constexpr std::size_t LONGEST = 60;
  if (json.is_structured()) {
    return json.is_object() ? "an object" : "a list of " + std::to_string(json.size());
  }
  std::string const text = dump_json(json);
  return text.size() > LONGEST ? text.substr(0, LONGEST) + "..." : text;
}

}  // namespace

std::optional<JsonInput> JsonInput::field(std::string_view key) const {
  auto const* const object = json_.get_ptr<Json::object_t const*>();
  if (object == nullptr) {
    return std::nullopt;
  }
  auto const found = object->find(key);
  return found == object->end() ? std::nullopt
                                : std::optional{JsonInput{found->second, this, found->first, 0}};
}

Parsed<void> JsonInput::check_keys(std::span<std::string_view const> known) const {
  if (!json_.is_object()) {
    return expected("an object");
  }
  for (auto item = json_.begin(); item != json_.end(); ++item) {
    if (std::find(known.begin(), known.end(), item.key()) == known.end()) {
      return fail("unknown field " + sketch(item.key()) + "; the fields are " + join_names(known));
    }
  }
  return {};
}

std::string JsonInput::path() const {
  if (parent_ == nullptr) {
    return "";
  }
  std::string const above = parent_->path();
  return parent_->json_.is_array() ? above + '[' + std::to_string(index_) + ']'
                                   : above + (above.empty() ? "" : ".") + std::string{key_};
}

tl::unexpected<Error> JsonInput::fail(std::string const& cause) const {
  return failure(ErrorCode::UNREADABLE, parent_ == nullptr ? cause : path() + ": " + cause);
}

tl::unexpected<Error> JsonInput::expected(std::string const& what) const {
  return fail("expected " + what + ", but got " + sketch(json_));
}

tl::unexpected<Error> JsonInput::expected_one_of(std::span<std::string_view const> names) const {
  return fail(sketch(json_) + " is not one of " + join_names(names));
}

tl::unexpected<Error> JsonInput::missing(std::string_view key) const {
  return fail("the field \"" + std::string{key} + "\" is missing");
}

}  // namespace shardwise

#include <shardwise/targets/json.h>

namespace shardwise {

Json JsonCodec<targets::Quantity>::write(targets::Quantity const& value) {
  return std::visit([](auto const& held) { return write_json(held); }, value);
}

Parsed<void> JsonCodec<targets::Quantity>::read(JsonInput const& input, targets::Quantity& value) {
  return input.json().is_string() ? read_json(input, value.emplace<std::string>())
                                  : read_json(input, value.emplace<std::int64_t>());
}

Json JsonCodec<targets::Violation>::write(targets::Violation const& value) {
  Json json = write_fields(value);
  if (value.dim < 0) {
    json["dim"] = nullptr;
  }
  return json;
}

Parsed<void> JsonCodec<targets::Violation>::read(JsonInput const& input, targets::Violation& value) {
  if (std::optional<JsonInput> const dim = input.field("dim"); !dim || !dim->json().is_null()) {
    return read_fields(input, value);
  }
  Json numbered = input.json();
  numbered["dim"] = -1;
  return read_fields(JsonInput{numbered}, value).map_error([&](Error const& error) {
    return input.fail(error.message).value();
  });
}

}  // namespace shardwise

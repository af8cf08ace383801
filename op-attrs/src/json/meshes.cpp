#include <shardwise/op-attrs/json.h>
#include <shardwise/op-attrs/mesh_layout.h>

namespace shardwise {

Json JsonCodec<Placement>::write(Placement const& value) {
  Json json = write_fields(value);
  if (value.blocks == Blocks{}) {
    json.erase("blocks");
  }
  return json;
}

Parsed<void> JsonCodec<Placement>::read(JsonInput const& input, Placement& value) {
  return read_fields(input, value);
}

}  // namespace shardwise

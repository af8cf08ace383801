#include <cstdlib>

#include <shardwise/op-attrs/placement_text.h>

using namespace shardwise;

/// Whatever the three notations accept must print as text that reads back the same.
extern "C" int LLVMFuzzerTestOneInput(std::uint8_t const* data, std::size_t size) {
  std::string_view const text{reinterpret_cast<char const*>(data), size};
  if (Parsed<ParallelTensorShape> const shape = parse_shape(text); shape && !shape->dims.overflowed()) {
    Status const status = validate(*shape);
    if (parse_shape(to_string(*shape)) != shape || (!status && status.error().message().empty())) {
      std::abort();
    }
  }
  TensorShape const tensor{{12, 8, 6}};
  Mesh const mesh{2, 3, 2};
  std::vector<std::string> const names{"x", "y", "it's"};
  if (Parsed<MeshLayout> const layout = parse_dtensor_placements(text, tensor, mesh);
      layout && parse_dtensor_placements(to_dtensor_placements(*layout).value(), tensor, mesh) != layout) {
    std::abort();
  }
  if (Parsed<MeshLayout> const layout = parse_partition_spec(text, tensor, mesh, names)) {
    // Uneven pieces are read, but not written.
    if (Parsed<std::string> const spec = to_partition_spec(*layout, names);
        spec && parse_partition_spec(*spec, tensor, mesh, names) != layout) {
      std::abort();
    }
  }
  return 0;
}

// Each line of input is a layout: `dims`, `mesh`, and one of `placements`, `dtensor` or `jax`. Each line of
// output has its `elements` on each device, and its `dtensor` and `jax` texts or null; or else an `error`.

#include <iostream>

#include <shardwise/op-attrs/json.h>
#include <shardwise/op-attrs/placement_text.h>

using namespace shardwise;

namespace {

std::vector<std::string> get_axis_names(Mesh const& mesh) {
  std::vector<std::string> names{"a", "b", "c", "d", "e", "f"};
  names.resize(mesh.size());
  return names;
}

Parsed<MeshLayout> read_layout(Json const& json) {
  TensorShape const tensor{json["dims"].get<Dims>()};
  auto const mesh = json["mesh"].get<Mesh>();
  if (json.contains("dtensor")) {
    return parse_dtensor_placements(json["dtensor"].get<std::string>(), tensor, mesh);
  }
  if (json.contains("jax")) {
    return parse_partition_spec(json["jax"].get<std::string>(), tensor, mesh, get_axis_names(mesh));
  }
  MeshLayout const layout{tensor, mesh, json["placements"].get<Placements>()};
  SHARDWISE_TRY(get_parallel_shape(layout));
  return layout;
}

/// Their row-major numbers in the tensor, in the order in which the device stores them.
std::vector<std::int64_t> list_elements(MeshLayout const& layout, std::int64_t device) {
  Region const region = get_device_piece(layout, device).box;
  std::vector<std::int64_t> elements(get_num_elements(region));
  for (std::int64_t index = 0; index < std::ssize(elements); ++index) {
    elements[index] = ravel(region.get_position(unravel(index, get_dims(region))), layout.tensor.dims);
  }
  return elements;
}

Json describe_layout(MeshLayout const& layout) {
  auto const or_null = [](Parsed<std::string> const& text) { return text ? Json(*text) : Json(); };
  Json answer{{"dtensor", or_null(to_dtensor_placements(layout))},
              {"jax", or_null(to_partition_spec(layout, get_axis_names(layout.mesh)))}};
  for (std::int64_t device = 0; device < get_device_count(layout.mesh); ++device) {
    answer["elements"].push_back(list_elements(layout, device));
  }
  return answer;
}

}  // namespace

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    Parsed<MeshLayout> const layout = parse_json(line).and_then(read_layout);
    std::cout << (layout ? describe_layout(*layout) : Json{{"error", layout.error().message}}) << '\n';
  }
}

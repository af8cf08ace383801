#include "op-attrs/meshes.h"

#include <shardwise/op-attrs/halo.h>
#include <shardwise/op-attrs/layout_filter.h>
#include <shardwise/op-attrs/parallelizations.h>
#include <shardwise/op-attrs/placement_text.h>

#include "binding/define.h"

namespace shardwise::python {

template Type& type_of<Mesh>();
template Type& type_of<Placements>();
template Type& type_of<MeshLayout>();
template Type& type_of<OperatorLayout>();
template Type& type_of<ReshardPlan>();
template Type& type_of<std::vector<Link>>();

namespace {

using AxisNames = std::vector<std::string>;

std::int64_t require_device(Mesh const& mesh, std::int64_t device) {
  check_index("device", device, get_device_count(mesh));
  return device;
}

std::int64_t find_device_task(OperatorLayout const& layout, std::int64_t device) {
  return get_device_task(layout, require_device(layout.outputs[0].mesh, device));
}

std::vector<std::int64_t> get_task_devices(OperatorLayout const& layout) {
  require(layout.grid.task_count <= MAX_LISTED_PIECES, "the layout has too many tasks to list");
  std::vector<std::int64_t> devices(layout.grid.task_count);
  for (std::int64_t device = 0; device < layout.grid.task_count; ++device) {
    devices[get_device_task(layout, device)] = device;
  }
  return devices;
}

/// The query that a layout of `op` stands for.
struct LayoutQuery {
  Inference inference;
  std::vector<ParallelTensorShape> inputs;

  LayoutQuery(Operator const& op, OperatorLayout const& layout) {
    std::vector<TensorShape> tensors(layout.inputs.size());
    std::transform(layout.inputs.begin(), layout.inputs.end(), tensors.begin(),
                   [](MeshLayout const& input) { return input.tensor; });
    inference.signature = get_signature(op, std::span<TensorShape const>{tensors}).value();
    // This refuses the layout of another operator.
    Parallelization const found =
        get_parallelization(inference.signature, layout.grid.degrees, layout.grid.levels, Allowances::all())
            .value();
    inference.grid = found.grid;
    inputs = found.inputs;
  }
};

void define_layouts() {
  Class<Placement> placement{"The role of one mesh axis for a tensor."};
  placement.prints();
  placement.static_method(
      "copy", "", "Each device along the axis has the same.", +[] { return Placement::copy(); });
  placement.static_method(
      "sum", "", "The devices along the axis have terms of a sum.", +[] { return Placement::sum(); });
  placement.static_method(
      "shard", "dim, blocks=1", "Each device along the axis has a slice of the dimension.",
      +[](int dim, Blocks const& blocks) { return Placement::shard(dim, blocks); });
  Class<MeshLayout>{
      "A tensor on a mesh, with a placement for each axis. It fixes which device holds which piece."}
      .checks(+[](MeshLayout const& layout) { get_parallel_shape(layout).value(); })
      .prints();

  define(
      "get_parallel_shape", "layout", "The layout's degrees and cuts.",
      +[](MeshLayout const& layout) { return get_parallel_shape(layout); });
  define(
      "get_device_piece", "layout, device", "What a device holds. Devices are numbered in row-major order.",
      +[](MeshLayout const& layout, std::int64_t device) {
        return get_device_piece(layout, require_device(layout.mesh, device));
      });
  define(
      "get_gradient_layout", "layout", "The same shards, with sums and copies swapped.",
      +[](MeshLayout const& layout) { return get_gradient_layout(layout); });
  define(
      "get_cut_order", "placements, dim", "The mesh axes that shard a dimension, the first to cut first.",
      +[](Placements const& placements, int dim) {
        int earlier = 0;
        for (Placement const& some : placements) {
          if (some.shards(dim)) {
            check_index("overtaken axis", some.overtakes, ++earlier);
          }
        }
        return get_cut_order(placements, dim);
      });
  define(
      "simplify", "value", "A layout with the same pieces on the same devices, in its plainest spelling.",
      +[](MeshLayout const& layout) { return simplify(layout); });
  define(
      "get_reshard_plan", "from_, to, links=()",
      "The quickest collectives between two layouts. Without a link for each axis, those that move the "
      "fewest bytes.",
      +[](MeshLayout const& from, MeshLayout const& to, std::vector<Link> const& links) {
        return get_reshard_plan(from, to, links);
      });

  define(
      "to_dtensor_placements", "layout", "The layout as DTensor spells it: `[Shard(0), Replicate()]`.",
      +[](MeshLayout const& layout) { return to_dtensor_placements(layout); });
  define(
      "parse_dtensor_placements", "text, tensor, mesh",
      "Reads DTensor's placements, as written or as printed.",
      +[](std::string const& text, TensorShape const& tensor, Mesh const& mesh) {
        return parse_dtensor_placements(text, tensor, mesh);
      });
  define(
      "to_partition_spec", "layout, axis_names", "The layout as JAX spells it: `P('data', None)`.",
      +[](MeshLayout const& layout, AxisNames const& names) { return to_partition_spec(layout, names); });
  define(
      "parse_partition_spec", "text, tensor, mesh, axis_names", "Reads JAX's `PartitionSpec`.",
      +[](std::string const& text, TensorShape const& tensor, Mesh const& mesh, AxisNames const& names) {
        return parse_partition_spec(text, tensor, mesh, names);
      });
}

void define_operator_layouts() {
  Class<OperatorLayout>{"One way to run an operator on a mesh, with one task on every device."}
      .is_only_a_result();

  define(
      "get_valid_layouts", "op, inputs, mesh, blocks=(), **allowances",
      "Every valid layout in which mesh axes cut in the mesh's order.",
      +[](Operator const& op, std::vector<TensorShape> const& inputs, Mesh const& mesh,
          std::vector<BlockChoice> const& blocks,
          Allowances allowances) { return get_valid_layouts(op, inputs, mesh, allowances, blocks); })
      .is_long();
  define(
      "for_each_valid_layout", "op, inputs, mesh, visit, blocks=(), **allowances",
      "Calls `visit` with each of those in turn, so there may be any number. An exception from it ends the "
      "search.",
      +[](Operator const& op, std::vector<TensorShape> const& inputs, Mesh const& mesh,
          Callback<OperatorLayout> const& visit, std::vector<BlockChoice> const& blocks,
          Allowances allowances) -> Status {
        SHARDWISE_ASSIGN(Signature const signature, get_signature(op, inputs));
        auto const go_on = [&](OperatorLayout const& layout) {
          visit(layout);
          return true;
        };
        return for_each_valid_layout(signature, mesh, allowances, go_on, blocks);
      });
  define(
      "find_layout", "op, inputs, **allowances", "The valid layout that has these inputs.",
      +[](Operator const& op, std::vector<MeshLayout> const& inputs, Allowances allowances) {
        return find_layout(op, inputs, allowances);
      });
  define("get_device_task", "layout, device", "The number of the task that runs on a device.",
         find_device_task);
  define("get_task_devices", "layout", "The device of each task.", get_task_devices);
  define(
      "get_layout_task", "op, layout, device", "The task that runs on a device.",
      +[](Operator const& op, OperatorLayout const& layout, std::int64_t device) {
        LayoutQuery const query{op, layout};
        return get_task(op, ParallelShapes{query.inputs}, query.inference, find_device_task(layout, device));
      });
  define(
      "get_layout_halo_plan", "op, layout",
      "The layout's halo transfers, between tasks: see `get_task_devices`.",
      +[](Operator const& op, OperatorLayout const& layout) {
        LayoutQuery const query{op, layout};
        return get_halo_plan(query.inference.signature, query.inference.grid);
      })
      .is_long();
  define(
      "get_group_devices", "layout, exchange",
      "The devices of an exchange's group, in the order of its members.",
      +[](OperatorLayout const& layout, Exchange const& exchange) {
        check_index("group", exchange.group, layout.grid.task_count);
        check_index("member", exchange.group_size - 1, layout.grid.task_count);
        std::vector<std::int64_t> const devices = get_task_devices(layout);
        std::vector<std::int64_t> members(exchange.group_size);
        for (std::int64_t member = 0; member < exchange.group_size; ++member) {
          members[member] = devices[get_group_member(layout.grid, exchange, member)];
        }
        return members;
      });
}

}  // namespace

void define_meshes() {
  define_layouts();
  define_operator_layouts();
}

}  // namespace shardwise::python

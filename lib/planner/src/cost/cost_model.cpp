#include "cost/cost_model.h"

#include <shardwise/op-attrs/halo.h>

namespace shardwise::planner {
namespace {

/// Adam keeps its two moments in f32 at least.
constexpr double LEAST_MOMENT_BYTES = 4;

double get_read_bytes(Reading reading, double held, double written) {
  switch (reading) {
    case Reading::ALL:
      return held;
    case Reading::SAMPLE:
      return std::min(held, written);
    case Reading::NOTHING:
      return 0;
  }
  return held;
}

/// The most that any piece reads beyond what it owns.
double get_halo_width(HaloDim const& halo) {
  std::int64_t width = 0;
  for (HaloPiece const& piece : halo.pieces) {
    width = std::max(
        width, piece.needs.size() - std::max<std::int64_t>(0, intersect(piece.needs, piece.owns).size()));
  }
  return static_cast<double>(width);
}

}  // namespace

double get_piece_bytes(MeshLayout const& layout) {
  return static_cast<double>(get_num_elements(get_device_piece(layout, 0).box)) *
         static_cast<double>(size_of(layout.tensor.dtype));
}

Result<PlannedNode> CostModel::price_node(Workload const& workload, Signature const& signature,
                                          OperatorLayout layout) const {
  PlannedNode node{std::move(layout)};
  DeviceMemory& memory = node.cost.memory;
  if (is_weight(workload.role)) {
    MeshLayout const& stored = node.layout.outputs[0];
    memory.weights = get_piece_bytes(stored);
    if (workload.outputs[0].has_gradient) {
      memory.gradients = memory.weights;
      memory.optimizer =
          2 * memory.weights *
          std::max(1.0, LEAST_MOMENT_BYTES / static_cast<double>(size_of(stored.tensor.dtype)));
      SHARDWISE_ASSIGN(node.gradient_reduction,
                       get_reshard_plan(get_gradient_layout(stored), stored, links_));
      node.cost.time.gradient_reduction = node.gradient_reduction.seconds;
    }
    return node;
  }
  if (signature.is_view) {
    return node;
  }
  for (std::size_t index = 0; index < workload.outputs.size(); ++index) {
    memory.activations += workload.outputs[index].is_saved ? get_piece_bytes(node.layout.outputs[index]) : 0;
  }
  memory.activations += workload.saves_preactivation ? get_piece_bytes(node.layout.outputs[0]) : 0;
  if (workload.role == NodeRole::OPERATOR) {
    node.cost.time.compute = get_compute_seconds(workload, signature, node.layout);
    node.cost.time.halos =
        get_halo_seconds(signature, node.layout) * (workload.inputs[0].has_gradient ? 2 : 1);
  }
  return node;
}

double CostModel::get_compute_seconds(Workload const& workload, Signature const& signature,
                                      OperatorLayout const& layout) const {
  double written = 0;
  for (MeshLayout const& output : layout.outputs) {
    written += get_piece_bytes(output);
  }
  double read = 0;
  int gradients = 0;
  for (int index = 0; index < std::ssize(layout.inputs); ++index) {
    read += get_read_bytes(signature.input_at(index).reading, get_piece_bytes(layout.inputs[index]), written);
    gradients += workload.inputs[index].has_gradient ? 1 : 0;
  }
  double const forward = std::max(get_operation_count(signature, layout.grid) / device_.flops_per_second,
                                  (read + written) / device_.memory_bytes_per_second);
  return forward * (1 + std::min(gradients, 2));
}

/// One exchange for each dimension in turn, so that later ones carry the corners.
double CostModel::get_halo_seconds(Signature const& signature, OperatorLayout const& layout) const {
  MeshLayout const& input = layout.inputs[0];
  double bytes = get_piece_bytes(input);
  double seconds = 0;
  for (HaloDim const& halo : get_halo_dims(signature, layout.grid)) {
    double const received = bytes * get_halo_width(halo) / static_cast<double>(halo.pieces[0].owns.size());
    double slowest = 0;
    for (int const axis : get_cut_order(input.placements, halo.dim)) {
      slowest = std::max(slowest, links_[axis].latency_seconds + received / links_[axis].bytes_per_second);
    }
    seconds += slowest;
    bytes += received;
  }
  return seconds;
}

Cost CostModel::price_transfer(OperandUse use, Move forward, Move backward) const {
  auto const get_seconds = [&](Move move) {
    return move.collective_seconds + move.written_bytes / device_.memory_bytes_per_second;
  };
  double const gradient_seconds = use.has_gradient ? get_seconds(backward) : 0;
  if (use.is_weight) {
    return {{.weight_transfers = get_seconds(forward) * (use.is_saved ? 2 : 1),
             .gradient_reduction = gradient_seconds}};
  }
  return {{.activation_transfers = get_seconds(forward) + gradient_seconds},
          {.activations = use.is_saved ? forward.written_bytes : 0}};
}

}  // namespace shardwise::planner

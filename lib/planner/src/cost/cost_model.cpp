#include "cost/cost_model.h"

#include <cmath>

#include <shardwise/op-attrs/exchange.h>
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

/// The most that any piece reads beyond what it owns, around the ends included.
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
  return std::ceil(static_cast<double>(get_num_elements(get_device_piece(layout, 0).box)) *
                   get_element_bytes(layout.tensor.dtype));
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
          2 * memory.weights * std::max(1.0, LEAST_MOMENT_BYTES / get_element_bytes(stored.tensor.dtype));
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
  if (workload.role != NodeRole::OPERATOR) {
    return node;
  }

  StepTime& time = node.cost.time;
  time.compute = get_compute_seconds(workload, signature, node.layout);
  IndexSet const differentiated = get_differentiated_inputs(workload, signature);
  if (node.layout.grid.needs_halo()) {
    time.halos = get_halo_seconds(signature, node.layout, differentiated);
  }
  if (node.layout.grid.needs_exchange()) {
    SHARDWISE_ASSIGN(ExchangeList const exchanges, get_exchanges(signature, node.layout.grid));
    for (Exchange const& exchange : exchanges) {
      time.exchanges += get_exchange_seconds(node.layout, exchange.factors, exchange.bytes);
      if (!differentiated.empty() && exchange.backward_bytes > 0) {
        time.exchanges += get_exchange_seconds(node.layout, exchange.factors, exchange.backward_bytes);
      }
    }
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

/// One message for each dimension in turn, so that later ones carry the corners. It holds the halo of every
/// input that the windows slide over, and on the way back those of their gradients.
double CostModel::get_halo_seconds(Signature const& signature, OperatorLayout const& layout,
                                   IndexSet differentiated) const {
  std::vector<double> held(signature.inputs.size());
  std::transform(layout.inputs.begin(), layout.inputs.begin() + signature.inputs.size(), held.begin(),
                 get_piece_bytes);
  double seconds = 0;
  for (HaloDim const& halo : get_halo_dims(signature, layout.grid)) {
    int const factor = signature.inputs[0].axes[halo.dim].factor;
    double const share = get_halo_width(halo) / static_cast<double>(halo.pieces[0].owns.size());
    double forward = 0;
    double backward = 0;
    for (int input = 0; input < signature.inputs.size(); ++input) {
      double const received =
          get_factors(signature.inputs[input].axes).contains(factor) ? held[input] * share : 0;
      forward += received;
      backward += differentiated.contains(input) ? received : 0;
      held[input] += received;
    }
    for (double const bytes : {forward, backward}) {
      double slowest = 0;
      for (int axis = 0; axis < layout.grid_axes.size() && bytes > 0; ++axis) {
        if (layout.grid_axes[axis] == factor) {
          slowest = std::max(slowest, links_[axis].latency_seconds + bytes / links_[axis].bytes_per_second);
        }
      }
      seconds += slowest;
    }
  }
  return seconds;
}

/// Along each axis in turn. A small statistic is gathered and combined by every device, in half an
/// all-reduce's rounds.
double CostModel::get_exchange_seconds(OperatorLayout const& layout, IndexSet factors,
                                       std::int64_t bytes) const {
  Mesh const& mesh = layout.outputs[0].mesh;
  double seconds = 0;
  for (int axis = 0; axis < mesh.size(); ++axis) {
    if (factors.contains(layout.grid_axes[axis])) {
      auto const devices = static_cast<double>(mesh[axis]);
      double const latency = links_[axis].latency_seconds;
      double const sending = static_cast<double>(bytes) / links_[axis].bytes_per_second;
      seconds += (devices - 1) * std::min(latency + sending, 2 * (latency + sending / devices));
    }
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

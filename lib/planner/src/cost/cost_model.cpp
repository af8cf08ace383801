#include "cost/cost_model.h"

#include <cmath>

#include <shardwise/op-attrs/collective_cost.h>
#include <shardwise/op-attrs/exchange_workspace.h>
#include <shardwise/op-attrs/halo.h>

#include "step/traits.h"

namespace shardwise::planner {
namespace {

/// Attention's backward pass has five products for the forward pass's two.
constexpr double ATTENTION_BACKWARD_RATIO = 2.5;

/// The share of an activation's transfer that `overlap_tensor` hides, if the device overlaps fully. The first
/// chunk has nothing to hide behind, and products in chunks are slower.
constexpr double HIDDEN_TENSOR_SHARE = 0.5;

/// An optimiser of PyTorch's, in tensors of a weight's size.
struct OptimizerSize {
  double state;
  double passes;  ///< Those that its step reads or writes, one operation at a time.
  double fused_passes;
};

OptimizerSize get_size(Optimizer optimizer) {
  switch (optimizer) {
    case Optimizer::ADAMW:
      return {2, 20, 7};
    case Optimizer::SGD:
      return {0, 3, 3};
    case Optimizer::SGD_MOMENTUM:
      return {1, 8, 5};
  }
  return {};
}

TensorShape get_piece_shape(MeshLayout const& layout) {
  return {get_dims(get_device_piece(layout, 0).box), layout.tensor.dtype};
}

double count_bytes(TensorShape const& shape) {
  double elements = 1;
  for (std::int64_t const size : shape.dims) {
    elements *= static_cast<double>(size);
  }
  return std::ceil(elements * get_element_bytes(shape.dtype));
}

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
std::int64_t get_halo_width(HaloDim const& halo) {
  std::int64_t width = 0;
  for (HaloPiece const& piece : halo.pieces) {
    width = std::max(
        width, piece.needs.size() - std::max<std::int64_t>(0, intersect(piece.needs, piece.owns).size()));
  }
  return width;
}

MeshAxes find_mesh_axes(OperatorLayout const& layout, IndexSet factors) {
  MeshAxes axes;
  for (int axis = 0; axis < layout.grid_axes.size(); ++axis) {
    if (factors.contains(layout.grid_axes[axis])) {
      axes.push_back(axis);
    }
  }
  return axes;
}

KernelCall get_call(Workload const& workload, Signature const& signature, OperatorLayout const& layout) {
  KernelCall call{.differentiated = get_differentiated_inputs(workload, signature),
                  .exchanges = layout.grid.needs_exchange()};
  call.inputs.reserve(layout.inputs.size());
  for (int input = 0; input < std::ssize(layout.inputs); ++input) {
    call.inputs.push_back(get_piece_shape(layout.inputs[input]));
    if (workload.inputs[input].is_strided) {
      call.strided.insert(get_place(signature, input));
    }
  }
  for (int output = 0; output < std::ssize(layout.outputs); ++output) {
    call.outputs.push_back(get_piece_shape(layout.outputs[output]));
    call.strided_gradient |= workload.outputs[output].has_strided_gradient;
  }
  return call;
}

}  // namespace

double get_piece_bytes(MeshLayout const& layout) {
  return count_bytes(get_piece_shape(layout));
}

CostModel::CostModel(Cluster const& cluster, Schedule const& schedule)
    : device_(cluster.device),
      links_(get_links(cluster)),
      optimizer_(schedule.optimizer),
      fuses_(schedule.fused_elementwise),
      overlaps_tensor_(schedule.overlap_tensor) {}

Result<NodePrice> CostModel::price_node(Workload const& workload, Signature const& signature,
                                        OperatorLayout const& layout) const {
  NodePrice price;
  if (is_weight(workload.role)) {
    price_weight(workload, layout.outputs[0], price);
  }
  if (is_source(workload.role)) {
    return price;
  }
  KernelCall call = get_call(workload, signature, layout);
  if (layout.grid.needs_halo()) {
    price_halos(signature, layout, call, price);
  }
  price.read_bytes.resize(call.inputs.size());
  std::transform(call.inputs.begin(), call.inputs.end(), price.read_bytes.begin(), count_bytes);
  if (device_.copies_for_halos) {
    price_halo_copies(workload, signature, layout, price);
  }
  if (signature.is_view) {
    price_view(workload, signature, price);
    return price;
  }
  price_kernels(workload, signature, layout, call, price);

  bool const runs_backward = !call.differentiated.empty();
  Workspace const workspace = get_workspace(workload.op, call);
  price.kept_bytes = runs_backward ? workspace.kept : 0;
  price.forward.scratch_bytes = workspace.forward + workspace.kept - price.kept_bytes;
  price.backward.scratch_bytes = workspace.backward;
  if (call.exchanges) {
    SHARDWISE_ASSIGN(ExchangeList const exchanges, get_exchanges(signature, layout.grid));
    Workspace most;
    for (Exchange const& exchange : exchanges) {
      Workspace const held = get_exchange_workspace(exchange);
      most = {0, std::max(most.forward, held.forward), std::max(most.backward, held.backward)};
      price.forward.exchanges += get_exchange_seconds(layout, exchange.factors, exchange.bytes);
      if (runs_backward && exchange.backward_bytes > 0) {
        price.backward.exchanges += get_exchange_seconds(layout, exchange.factors, exchange.backward_bytes);
      }
    }
    price.forward.scratch_bytes += most.forward;
    price.backward.scratch_bytes += most.backward;
  }
  return price;
}

void CostModel::price_weight(Workload const& workload, MeshLayout const& stored, NodePrice& price) const {
  price.weight_bytes = get_piece_bytes(stored);
  if (workload.outputs[0].has_gradient) {
    OptimizerSize const size = get_size(optimizer_);
    price.gradient_bytes = price.weight_bytes;
    price.optimizer_bytes = size.state * price.weight_bytes;
    price.optimizer_seconds =
        get_traffic_seconds((fuses_ ? size.fused_passes : size.passes) * price.weight_bytes);
  }
}

bool CostModel::has_optimizer_scratch() const {
  return optimizer_ == Optimizer::ADAMW && !fuses_;
}

void CostModel::price_view(Workload const& workload, Signature const& signature, NodePrice& price) const {
  if (is_reshaping(signature) && !fuses_) {
    double const copy_seconds = get_traffic_seconds(2 * price.read_bytes[0]);
    price.forward.compute = workload.inputs[0].is_strided ? copy_seconds : 0;
    price.backward.compute = workload.outputs[0].has_strided_gradient ? copy_seconds : 0;
  }
}

void CostModel::price_kernels(Workload const& workload, Signature const& signature,
                              OperatorLayout const& layout, KernelCall const& call, NodePrice& price) const {
  auto const unless_fused = [&](OperandUse const& use, double bytes) {
    return fuses_ && use.is_fused ? 0 : bytes;
  };
  BackwardReads const reads = get_backward_reads(signature, call.differentiated);
  double made = 0;
  double forward_bytes = 0;
  double backward_bytes = 0;
  bool is_within_kernel = fuses_;
  for (std::size_t output = 0; output < call.outputs.size(); ++output) {
    OperandUse const& use = workload.outputs[output];
    double const bytes = count_bytes(call.outputs[output]);
    made += bytes;
    forward_bytes += unless_fused(use, bytes);
    backward_bytes += unless_fused(use, bytes) * ((use.has_gradient ? 1 : 0) + (reads.outputs ? 1 : 0));
    is_within_kernel &= use.is_fused;
  }
  int computed_gradients = 0;
  for (int input = 0; input < std::ssize(call.inputs); ++input) {
    OperandUse const& use = workload.inputs[input];
    double const held = unless_fused(use, price.read_bytes[input]);
    double const read = get_read_bytes(signature.input_at(input).reading, held, made);
    bool const is_computed = use.has_gradient && !passes_gradient_on(signature, get_place(signature, input));
    forward_bytes += read;
    backward_bytes += (use.is_saved ? read : 0) + (is_computed ? held : 0);
    computed_gradients += static_cast<int>(is_computed);
  }

  bool const attends = is_attention(signature);
  bool const multiplies = is_product(signature) && !attends;
  DataType const dtype = signature.inputs[0].dtype;
  double const operations = get_operation_count(signature, layout.grid);
  if (multiplies) {
    forward_bytes += operations * device_.rereads_per_operation * get_element_bytes(dtype);
  } else if (!attends && !fuses_ && !workload.outputs[0].is_weight) {
    double const slowdown = (takes_two_passes(signature) ? 2 : 1) / device_.unfused_efficiency;
    forward_bytes *= slowdown;
    backward_bytes *= slowdown;
  }

  bool const convolves = multiplies && !signature.windows.empty();
  double const efficiency =
      attends ? device_.attention_efficiency
              : device_.product_efficiency * (convolves ? device_.convolution_efficiency : 1);
  double const arithmetic_seconds = operations / get_flops_per_second(device_, dtype) / efficiency;
  double const launch_seconds = is_within_kernel ? 0 : device_.launch_seconds;
  price.forward.compute = launch_seconds + get_kernel_seconds(arithmetic_seconds, forward_bytes);
  if (computed_gradients == 0) {
    return;
  }
  if (multiplies) {
    price.backward.compute = std::min(computed_gradients, 2) * price.forward.compute;
  } else {
    double const ratio = attends ? ATTENTION_BACKWARD_RATIO : std::min(computed_gradients, 2);
    price.backward.compute = launch_seconds + get_kernel_seconds(ratio * arithmetic_seconds, backward_bytes);
  }
}

/// One message for each dimension in turn, so that later ones carry the corners. It holds the halo of every
/// input that the windows slide over, and on the way back those of their gradients.
void CostModel::price_halos(Signature const& signature, OperatorLayout const& layout, KernelCall& call,
                            NodePrice& price) const {
  for (HaloDim const& halo : get_halo_dims(signature, layout.grid)) {
    int const factor = signature.inputs[0].axes[halo.dim].factor;
    double forward = 0;
    double backward = 0;
    for (int input = 0; input < signature.inputs.size(); ++input) {
      TensorShape& read = call.inputs[input];
      double const before = count_bytes(read);
      for (int dim = 0; dim < read.rank(); ++dim) {
        read.dims[dim] += signature.inputs[input].axes[dim].factor == factor ? get_halo_width(halo) : 0;
      }
      forward += count_bytes(read) - before;
      backward += call.differentiated.contains(input) ? count_bytes(read) - before : 0;
    }
    Link const link =
        get_joint_link(Collective::PERMUTE, find_mesh_axes(layout, {factor}), layout.outputs[0].mesh, links_);
    for (auto const& [pass, bytes] : {std::pair{&price.forward, forward}, {&price.backward, backward}}) {
      pass->halos += bytes > 0 ? device_.launch_seconds + get_collective_seconds(link, bytes) : 0;
      pass->strip_bytes += 2 * bytes;
    }
  }
}

/// A read with a halo is a new tensor, and one without is a view. The gradient of either is added to zeros.
void CostModel::price_halo_copies(Workload const& workload, Signature const& signature,
                                  OperatorLayout const& layout, NodePrice& price) const {
  IndexSet const windowed = find_windowed_inputs(signature, layout.grid);
  for (int input = 0; input < std::ssize(workload.inputs); ++input) {
    if (!windowed.contains(get_place(signature, input))) {
      continue;
    }
    double const read = price.read_bytes[input];
    price.forward.halos += layout.grid.needs_halo() ? get_traffic_seconds(2 * read) : 0;
    if (workload.inputs[input].has_gradient) {
      price.backward.halos +=
          get_traffic_seconds(get_piece_bytes(layout.inputs[input])) + get_traffic_seconds(3 * read);
    }
  }
}

/// A small statistic is gathered and combined by every device, in half an all-reduce's rounds.
double CostModel::get_exchange_seconds(OperatorLayout const& layout, IndexSet factors,
                                       std::int64_t bytes) const {
  Mesh const& mesh = layout.outputs[0].mesh;
  MeshAxes const axes = find_mesh_axes(layout, factors);
  double devices = 1;
  for (int const axis : axes) {
    devices *= static_cast<double>(mesh[axis]);
  }
  Link const link = get_joint_link(Collective::ALL_GATHER, axes, mesh, links_);
  double const gathered = (devices - 1) * static_cast<double>(bytes);
  return device_.launch_seconds + std::min(get_collective_seconds(link, gathered),
                                           2 * get_collective_seconds(link, gathered / devices));
}

MovePrice CostModel::price_move(bool is_weight, MoveSize size) const {
  double const copy_seconds = get_kernel_seconds(0, size.written_bytes);
  if (is_weight) {
    return {copy_seconds + (1 - device_.overlap) * size.collective_seconds, size.collective_seconds};
  }
  double const hidden = overlaps_tensor_ ? HIDDEN_TENSOR_SHARE * device_.overlap : 0;
  return {device_.launch_seconds + copy_seconds + (1 - hidden) * size.collective_seconds};
}

double CostModel::get_add_seconds(double bytes) const {
  // Fused, it is one more read by the kernel that takes the sum.
  return fuses_ ? get_kernel_seconds(0, bytes) : get_traffic_seconds(3 * bytes);
}

double CostModel::get_accumulate_seconds(double bytes, double sum_bytes) const {
  // Fused, the product adds to the sum in place of writing its own result.
  return fuses_ ? get_kernel_seconds(0, std::max(0.0, 2 * sum_bytes - bytes))
                : get_traffic_seconds(bytes + 2 * sum_bytes);
}

double CostModel::get_traffic_seconds(double bytes) const {
  return device_.launch_seconds + get_kernel_seconds(0, bytes);
}

double CostModel::get_kernel_seconds(double arithmetic_seconds, double bytes) const {
  double const memory_seconds = bytes / (device_.memory_bytes_per_second * device_.memory_efficiency);
  return std::max(arithmetic_seconds, memory_seconds) +
         device_.stall_share * std::min(arithmetic_seconds, memory_seconds);
}

}  // namespace shardwise::planner

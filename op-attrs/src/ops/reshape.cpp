#include <shardwise/op-attrs/ops/reshape.h>

#include <shardwise/op-attrs/describing.h>

#include "shape_checks.h"

namespace shardwise {
namespace {

/// Pairs up the shortest runs of input and output dimensions that hold equally many elements. Each pair of
/// runs is one factor. The two shapes have equal element counts.
void add_runs(InputShape x, Dims const& sizes, Signature& signature) {
  Dims const old_sizes = x.shape().dims;
  Axes& from = signature.input("x", x.dtype());
  Axes& to = signature.output("y", x.dtype());
  while (from.size() < x.rank() || to.size() < sizes.size()) {
    if (from.size() < x.rank() && old_sizes[from.size()] == 1) {
      from.push_back(UNIT_AXIS);
      continue;
    }
    if (sizes[to.size()] == 1) {
      to.push_back(UNIT_AXIS);
      continue;
    }
    bool const is_plain = old_sizes[from.size()] == sizes[to.size()];
    Axis const run =
        signature.factor(is_plain ? FactorKind::CARRIED : FactorKind::FLATTENED, DIM_NAMES[from.size()], 1);
    std::int64_t taken = 1;
    std::int64_t given = 1;
    do {
      bool const takes = taken <= given;
      std::int64_t const size = takes ? old_sizes[from.size()] : sizes[to.size()];
      (takes ? from : to).push_back(size == 1 ? UNIT_AXIS : run.resized(size));
      (takes ? taken : given) *= size;
    } while (taken != given);
    signature.factors[run.factor].size = taken;
  }
  signature.linear_in({0});
  signature.is_view = true;
}

Result<Dims> resolve_sizes(Dims sizes, std::int64_t elements) {
  if (sizes.overflowed()) {
    return refuse(Problem::OVER_LIMIT, "the rank", MAX_RANK);
  }
  std::int64_t* const inferred = std::find(sizes.begin(), sizes.end(), -1);
  std::int64_t held = 1;
  for (std::int64_t const& size : sizes) {
    if (&size != inferred) {
      SHARDWISE_TRY(require_at_least("a size in dims", size, 1));
      if (!multiply(held, size)) {
        return refuse_at({"the output"}, Problem::COUNT_OVERFLOWS, "elements");
      }
    }
  }
  if (inferred != sizes.end() && elements % held == 0) {
    *inferred = elements / held;
  } else if (inferred != sizes.end()) {
    return refuse_at({"x", 0}, Problem::SIZE_NOT_A_MULTIPLE, "the sizes beside -1", elements, held);
  } else if (held != elements) {
    return refuse_at({"x", 0}, Problem::ELEMENT_COUNT, {}, elements, held);
  }
  return sizes;
}

}  // namespace

Status describe(ReshapeAttrs const& attrs, InputShapes inputs, Signature& signature) {
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_ASSIGN(Dims const sizes, resolve_sizes(attrs.dims, get_num_elements(inputs[0].shape())));
  add_runs(inputs[0], sizes, signature);
  return {};
}

ReshapeAttrs get_local_operator(ReshapeAttrs const& /*attrs*/, InputShapes /*whole*/,
                                TaskPieces const& task) {
  return {get_dims(task.outputs[0].box)};
}

Status describe(FlatAttrs const& attrs, InputShapes inputs, Signature& signature) {
  InputShape const x = inputs[0];
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_ASSIGN(int const start, resolve_dim("start_dim", attrs.start_dim, x.rank()));
  SHARDWISE_ASSIGN(int const end, resolve_dim("end_dim", attrs.end_dim, x.rank()));
  SHARDWISE_TRY(require_at_least("end_dim", attrs.end_dim, attrs.end_dim - end + start));
  Dims sizes;
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (dim > start && dim <= end) {
      sizes.back() *= x.size(dim);
    } else {
      sizes.push_back(x.size(dim));
    }
  }
  add_runs(x, sizes, signature);
  return {};
}

}  // namespace shardwise

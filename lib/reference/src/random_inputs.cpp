#include "evaluation.h"

namespace shardwise::reference {
namespace {

bool must_be_positive(Operator const& op, std::size_t input) {
  if (auto const* const unary = std::get_if<ElementUnaryAttrs>(&op)) {
    return unary->function == UnaryOp::LOG || unary->function == UnaryOp::SQRT ||
           unary->function == UnaryOp::RSQRT;
  }
  if (auto const* const binary = std::get_if<ElementBinaryAttrs>(&op)) {
    return binary->function == BinaryOp::POW;
  }
  if (auto const* const scalar = std::get_if<ElementScalarAttrs>(&op)) {
    return scalar->function == BinaryOp::POW;
  }
  constexpr std::size_t VARIANCE = 4;
  return std::holds_alternative<BatchNormAttrs>(op) && input == VARIANCE;
}

}  // namespace

std::optional<IndexBound> find_index_bound(Operator const& op, std::span<TensorShape const> shapes) {
  if (shapes.size() < 2) {
    return std::nullopt;
  }
  auto const size_at = [&](std::int64_t dim) {
    std::int64_t const rank = shapes[0].rank();
    return dim >= -rank && dim < rank ? shapes[0].dims[resolve(dim, shapes[0].rank())] : 1;
  };
  return std::visit(
      [&]<typename Attrs>(Attrs const& attrs) -> std::optional<IndexBound> {
        if constexpr (std::is_same_v<Attrs, EmbeddingAttrs>) {
          return IndexBound{0, attrs.num_entries, attrs.first_entry.has_value()};
        } else if constexpr (IS_ONE_OF<Attrs, GatherAttrs, GatherElementsAttrs>) {
          return IndexBound{1, size_at(attrs.dim), attrs.first_index.has_value()};
        } else if constexpr (std::is_same_v<Attrs, CrossEntropyAttrs>) {
          return IndexBound{1, size_at(attrs.dim), false};
        } else {
          return std::nullopt;
        }
      },
      op);
}

Tensors make_random_inputs(Operator const& op, std::span<TensorShape const> shapes, Random& random) {
  Tensors inputs;
  for (TensorShape const& shape : shapes) {
    inputs.push_back(make_random_tensor(shape, random));
    if (must_be_positive(op, inputs.size() - 1)) {
      for (double& value : inputs.back().values) {
        value = std::abs(value);
      }
    }
  }
  if (auto const* const reduce = std::get_if<ReduceAttrs>(&op);
      reduce != nullptr && reduce->function == ReduceOp::PROD && !inputs.empty() &&
      is_floating(shapes[0].dtype)) {
    // A long product of smaller numbers would sink below the tolerance, where any two results agree.
    for (double& value : inputs[0].values) {
      value = std::copysign(std::exp((std::abs(value) - 0.75) / 8), value);
    }
  }
  if (std::optional<IndexBound> const bound = find_index_bound(op, shapes); bound && bound->count > 0) {
    for (double& index : inputs[bound->input].values) {
      index = static_cast<double>(random() % static_cast<std::uint64_t>(bound->count));
    }
  }
  return inputs;
}

}  // namespace shardwise::reference

#include "value.h"

#include <fmt/format.h>

#include <bit>

namespace shardwise {

using graphs::ValueState;

bool graphs::have_same_bits(std::vector<double> const& a, std::vector<double> const& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](double x, double y) {
    return std::bit_cast<std::uint64_t>(x) == std::bit_cast<std::uint64_t>(y);
  });
}

Parsed<TensorShape> make_value_shape(std::span<std::int64_t const> dims, DataType dtype) {
  TensorShape const shape{{dims.begin(), dims.end()}, dtype};
  if (shape.dims.overflowed()) {
    return failure(ErrorCode::TOO_LARGE,
                   fmt::format("a tensor of rank {} is past the limit of {}", dims.size(), MAX_RANK));
  }
  double count = 1;
  for (std::int64_t const size : dims) {
    if (size < 0) {
      return failure(ErrorCode::INVALID_SHAPE, fmt::format("{} has a negative size", shape));
    }
    count *= std::max(1.0, static_cast<double>(size));
  }
  if (count > MAX_BUILT_TENSOR_ELEMENTS) {
    return failure(ErrorCode::TOO_LARGE, fmt::format("{} has more than 2^52 elements", shape));
  }
  return shape;
}

GraphValue::GraphValue() : GraphValue({}, {}) {}

GraphValue::GraphValue(TensorShape const& shape, ValueState state)
    : shape_(shape), state_(std::make_shared<ValueState const>(std::move(state))) {}

std::string const& GraphValue::name() const {
  return state_->name;
}

bool GraphValue::is_constant() const {
  return state_->kind == ValueState::Kind::FOLDED || state_->kind == ValueState::Kind::RECIPE;
}

std::vector<double> const* GraphValue::values() const {
  return state_->values.get();
}

bool GraphValue::is_view() const {
  return state_->kind == ValueState::Kind::COMPUTED && !state_->view.get_steps().empty();
}

Dims GraphValue::get_merged_leading_sizes() const {
  return state_->kind == ValueState::Kind::COMPUTED ? state_->view.get_merged_leading_sizes() : Dims{};
}

bool GraphValue::operator==(GraphValue const& other) const {
  ValueState const& a = *state_;
  ValueState const& b = *other.state_;
  if (shape_ != other.shape_ || a.kind != b.kind) {
    return false;
  }
  return a.kind == ValueState::Kind::FOLDED
             ? graphs::have_same_bits(*a.values, *b.values)
             : a.owner == b.owner && a.base == b.base && a.view.get_steps() == b.view.get_steps();
}

std::string to_string(GraphValue const& value) {
  return fmt::format("{}{}{}{}", value.name(), value.name().empty() ? "" : ": ",
                     value.is_constant() ? "constant " : "", value.shape());
}

}  // namespace shardwise

std::size_t std::hash<shardwise::GraphValue>::operator()(shardwise::GraphValue const& value) const {
  std::uint64_t const seed = shardwise::hash_value(value.shape(), value.state_->base);
  return value.values() != nullptr ? shardwise::hash_value(*value.values(), seed) : seed;
}

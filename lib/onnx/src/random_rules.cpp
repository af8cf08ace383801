#include <bit>

#include "rules.h"

namespace shardwise::onnx_reader {
namespace {

/// `like` lends only its shape, and tells a plan where the batch is.
Value draw(Call const& call, Distribution distribution, Value const& like, DataType dtype) {
  Value const model = like.dtype() == dtype ? like : call.builder.make_filled({like.shape().dims, dtype}, 0);
  return model.is_empty() ? model : call.builder.apply(RandomAttrs{distribution, get_seed(call)}, {model});
}

template <Distribution Kind>
Values draw_numbers(Call const& call) {
  Builder& builder = call.builder;
  Value const like = call.type().ends_with("Like")
                         ? call.input(0)
                         : builder.make_filled(make_shape(call.integers("shape"), DataType::F32), 0);
  bool const is_normal = Kind == Distribution::NORMAL;
  double const start = call.number(is_normal ? "mean" : "low", 0);
  double const width = is_normal ? call.number("scale", 1) : call.number("high", 1) - start;
  Value const y = apply_scale(builder, draw(call, Kind, like, call.data_type("dtype", like.dtype())), width);
  return {start == 0 ? y : apply_scalar(builder, BinaryOp::ADD, y, start)};
}

Values bernoulli(Call const& call) {
  Value const& chances = call.input(0);
  Value const is_drawn = apply_binary(call.builder, BinaryOp::LESS,
                                      draw(call, Distribution::UNIFORM, chances, chances.dtype()), chances);
  return {apply_cast(call.builder, is_drawn, call.data_type("dtype", chances.dtype()))};
}

Values dropout(Call const& call) {
  Builder& builder = call.builder;
  Value const& x = call.input(0);
  bool const is_training = call.has_input(2) && call.input_number(2) != 0;
  double const rate = !is_training ? 0 : call.has_input(1) ? call.input_number(1) : 0.5;
  // Before opset 10 the mask has the type of the data.
  TensorShape const mask{x.shape().dims, call.opset() < 10 ? x.dtype() : DataType::BOOL};
  if (rate == 0) {
    return {x, builder.make_filled(mask, 1)};
  }
  DropoutAttrs const attrs{rate, call.integer("seed", 0)};
  if (!call.is_output_read(1)) {
    return {apply_unmerged(builder, attrs, {x}), builder.make_side_output(mask)};
  }
  Value const factors = builder.apply(attrs, {builder.make_filled(x.shape(), 1)});
  return {apply_binary(builder, BinaryOp::MUL, x, factors),
          apply_scalar(builder, BinaryOp::NOT_EQUAL, factors, 0)};
}

constexpr std::array RANDOM_RULES{
    Rule{"Bernoulli", "dtype seed", bernoulli},
    Rule{"Dropout", "seed", dropout},
    Rule{"RandomNormal", "dtype mean scale seed shape", draw_numbers<Distribution::NORMAL>},
    Rule{"RandomNormalLike", "dtype mean scale seed", draw_numbers<Distribution::NORMAL>},
    Rule{"RandomUniform", "dtype high low seed shape", draw_numbers<Distribution::UNIFORM>},
    Rule{"RandomUniformLike", "dtype high low seed", draw_numbers<Distribution::UNIFORM>},
};

}  // namespace

std::int64_t get_seed(Call const& call) {
  return std::bit_cast<std::uint32_t>(static_cast<float>(call.number("seed", 0)));
}

std::span<Rule const> get_random_rules() {
  return RANDOM_RULES;
}

}  // namespace shardwise::onnx_reader

#include "helpers/pools.h"

#include <limits>

#include <shardwise/op-attrs/json.h>

#include "support/property.h"
#include "support/shapes.h"

namespace shardwise::test {
namespace {

DataType draw_type() {
  using enum DataType;
  return draw_from({I8, U8, I16, I32, I64, F16, BF16, F32, F64});
}

template <int Rank>
PoolCase draw_any_pool_case() {
  using enum PoolOp;
  PoolAttrs<Rank> pool{.pool_type = draw_from({MAX, MIN, AVG, AVG, SUM}),
                       .ceil_mode = draw_chance(3),
                       .count_include_pad = draw_chance(),
                       .layout = draw_from({Layout::CHANNELS_FIRST, Layout::CHANNELS_LAST})};
  TensorShape input{Dims::filled(Rank + 2, 2), draw_chance(4) ? DataType::F32 : draw_type()};
  input.dims[0] = draw_chance(4) ? 2 : 1;
  for (int axis = 0; axis < Rank; ++axis) {
    std::int64_t const kernel = draw(1, Rank < 3 && draw_chance(8) ? 10 : 4);
    pool.kernel[axis] = kernel;
    pool.stride[axis] = draw(1, 6);
    pool.dilation[axis] = draw_chance(4) ? draw(2, 3) : 1;
    pool.padding[axis] =
        draw_from<Padding>({{}, {kernel / 2, kernel / 2}, {draw(0, kernel), draw(0, kernel)}});
    input.dims[get_first_spatial_dim(pool.layout) + axis] = draw(1, Rank < 3 ? 12 : 6);
  }
  if (pool.pool_type == AVG && draw_chance(4)) {
    pool.divisor_override = draw(1, 12);
  }
  if (DataType const output = draw_type(); draw_chance(3) && is_lossless_cast(input.dtype, output)) {
    pool.output_dtype = output;
  }
  if (draw_chance(3)) {
    pool.activation = draw_from({Activation::relu(), Activation::clip(0, 6), Activation::clip(-3, 200),
                                 Activation::clip(-std::numeric_limits<double>::infinity(), 5),
                                 Activation::sigmoid(), Activation::tanh(), Activation::gelu()});
  }
  return {pool, input};
}

}  // namespace

AnyPoolAttrs make_pool(int rank, std::string fields) {
  std::replace(fields.begin(), fields.end(), '\'', '"');
  Json const json = Json::parse(R"({"type": "pool_)" + std::to_string(rank) + R"(d", )" + fields + "}");
  return as_pool(read_json<Operator>(json).value()).value();
}

targets::Target get_target(std::string_view name) {
  return targets::get_built_in_target(name).value();
}

targets::Lowering lower_on(std::string_view target, std::string const& fields, std::string_view input) {
  return lower(get_target(target), make_pool(whole(input).rank() - 2, fields), whole(input)).value();
}

Operator to_operator(AnyPoolAttrs const& pool) {
  return std::visit([](auto const& attrs) { return Operator{attrs}; }, pool);
}

std::string list_types(std::vector<Operator> const& steps) {
  std::string text;
  for (Operator const& step : steps) {
    text += text.empty() ? "" : "; ";
    text += get_type_name(step).view();
  }
  return text;
}

PoolCase draw_pool_case() {
  int const rank = draw_from({1, 2, 2, 2, 3});
  PoolCase const drawn = rank == 1   ? draw_any_pool_case<1>()
                         : rank == 2 ? draw_any_pool_case<2>()
                                     : draw_any_pool_case<3>();
  if (!get_output_shape(to_operator(drawn.pool), drawn.input)) {
    discard_case();
  }
  note(to_string(to_operator(drawn.pool)) + " on " + to_string(drawn.input) + '\n');
  return drawn;
}

}  // namespace shardwise::test

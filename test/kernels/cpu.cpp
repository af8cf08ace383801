#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include <shardwise/op-attrs/operator.h>

#include "pools.h"
#include "support/shapes.h"

namespace shardwise::kernels::test {
namespace {

/// With no vectors, the CPU runs the per-element code that a GPU runs.
constexpr std::array ALL_VECTORS{Vectors::NONE, Vectors::UP_TO_256_BITS, Vectors::WIDEST};

bool is_exact(Pooling const& attrs) {
  return std::visit(
      [](auto const& pool) {
        if constexpr (requires { pool.pool_type; }) {
          return pool.pool_type == PoolOp::MAX || pool.pool_type == PoolOp::MIN;
        }
        return true;
      },
      attrs);
}

/// The first way in which some path differs from the reference, or nothing.
std::string compare_paths(Pooling const& attrs, TensorShape const& shape, Values values,
                          std::uint64_t seed = 1, Values gradients = Values::DISTINCT) {
  PoolCase const pool = make_case(attrs, shape);
  TaskTensors expected = make_tensors(pool, values, seed, gradients);
  bool const has_winners = add_winners(expected, attrs);
  if (!run_reference(attrs, expected)) {
    return "the reference failed";
  }
  double const output_scale = std::max(1.0, get_greatest_finite(expected.output.view()));
  double const gradient_scale = get_greatest_finite(expected.output_grad.view());
  bool const is_slow = !is_full_run() && get_num_elements(shape) > 50'000;
  for (Vectors const vectors : ALL_VECTORS) {
    if (is_slow && vectors != Vectors::WIDEST) {
      continue;
    }
    // Saved winners change the routes of both passes.
    for (int saves = 0; saves <= int{has_winners}; ++saves) {
      std::string const path = fmt::format("vectors {}{}", vectors, saves == 1 ? ", with winners" : "");
      TaskTensors actual = make_tensors(pool, values, seed, gradients);
      if (saves == 1) {
        add_winners(actual, attrs);
      }
      if (!pool_forward(attrs, actual.views(), {3, vectors}) ||
          (is_floating(shape.dtype) && !pool_backward(attrs, actual.views(), {3, vectors}))) {
        return path + " failed";
      }
      if (std::string const difference =
              compare(actual.output.view(), expected.output.view(), is_exact(attrs) ? 0 : 3, output_scale) +
              compare(actual.indices.view(), expected.indices.view()) +
              (saves == 1 ? compare(actual.winners.view(), expected.winners.view()) : "");
          !difference.empty()) {
        return path + ", forward: " += difference;
      }
      if (std::string const difference =
              compare(actual.input_grad.view(), expected.input_grad.view(), 16, gradient_scale);
          !difference.empty()) {
        return path + ", backward: " += difference;
      }
    }
  }
  return "";
}

void check_random_pool(int64_t elements) {
  PoolCase const pool = draw_pool({.elements = elements});
  Values const values = draw_from({Values::DISTINCT, Values::TIES, Values::SPECIAL});
  require_same(compare_paths(pool.attrs, pool.input, values, draw(1, 1000)));
}

/// Compares the paths with random padding and values, after growing the input to hold a window.
void check_padded(Pool2DAttrs attrs, TensorShape shape) {
  for (int const axis : {0, 1}) {
    int64_t const extent = attrs.window(axis).extent();
    attrs.padding[axis] = {draw(0, extent - 1), draw(0, extent - 1)};
    int64_t& size = shape.dims[get_first_spatial_dim(attrs.layout) + axis];
    size = std::max(
        {size, attrs.dilation[axis], extent - attrs.padding[axis].before - attrs.padding[axis].after});
  }
  note(to_string(Operator{attrs}) + " on " + to_string(shape));
  Values const values = draw_from({Values::DISTINCT, Values::TIES, Values::SPECIAL});
  // One element may win hundreds of windows, and only whole numbers add up alike in any order.
  require_same(compare_paths(attrs, shape, values, draw(1, 1000), Values::TIES));
}

Pool2DAttrs make_square(PoolOp op, int64_t kernel, int64_t stride, int64_t padding,
                        Layout layout = Layout::CHANNELS_FIRST) {
  return {.pool_type = op,
          .kernel = {kernel, kernel},
          .stride = {stride, stride},
          .padding = {{{padding, padding}, {padding, padding}}},
          .layout = layout};
}

TEST_CASE("every CPU path equals the reference") {
  check_property("axes of a few elements", 3000, [] { check_random_pool(1); });
  check_property("small tensors", 1500, [] { check_random_pool(700); });
  check_property("tensors of many tiles", 100, [] { check_random_pool(40000); });
}

TEST_CASE("every route is taken, and equals the reference") {
  constexpr Layout LAST = Layout::CHANNELS_LAST;
  using enum PoolOp;
  std::vector<std::pair<Pooling, TensorShape>> const pools{
      {make_square(AVG, 7, 1, 0), whole("f32[2, 40, 7, 7]")},
      {make_square(AVG, 3, 2, 1), whole("bf16[2, 3, 41, 70]")},
      {make_square(AVG, 3, 1, 1), whole("f16[2, 3, 35, 35]")},
      {AdaptivePool2DAttrs{.pool_type = AVG, .output_size = {6, 23}}, whole("f32[2, 3, 40, 17]")},
      {make_square(AVG, 3, 1, 1, LAST), whole("f32[2, 9, 9, 70]")},
      {make_square(AVG, 2, 2, 0, LAST), whole("f32[2, 8, 8, 70]")},
      {Pool1DAttrs{.pool_type = LP, .kernel = {3}, .stride = {2}, .p = 2}, whole("f32[2, 3, 9]")},
      {MaxUnpool1DAttrs{.kernel = {3}, .stride = {2}}, whole("f32[2, 3, 9]")},
      {make_square(MAX, 17, 2, 8), whole("f64[1, 2, 30, 30]")},
      {make_square(MIN, 3, 2, 1, LAST), whole("bf16[2, 9, 9, 70]")}};
  std::set<CpuRoute> forward;
  std::set<CpuRoute> backward;
  for (auto const& [attrs, shape] : pools) {
    std::string const name = to_string(attrs);
    CAPTURE(name);
    CHECK(compare_paths(attrs, shape, Values::SPECIAL, 1, Values::TIES) == "");
    forward.insert(
        get_cpu_route(attrs, shape, get_winners_shape(attrs, shape) ? CpuWork::WINNERS : CpuWork::FORWARD)
            .value());
    backward.insert(get_cpu_route(attrs, shape, CpuWork::BACKWARD).value());
  }
  if (forward.contains(CpuRoute::WHOLE_ROWS)) {  // Or this CPU has no vectors.
    CHECK(fmt::format("{}", fmt::join(forward, " ")) ==
          "generic unpool whole_rows sliding strips windows pixels direct sliding_winners pixel_winners");
    CHECK(fmt::format("{}", fmt::join(backward, " ")) ==
          "generic unpool whole_rows sliding strips windows pixels direct scatter gather");
  }
}

TEST_CASE("an average near the largest float is finite, and so is its gradient") {
  for (Layout const layout : {Layout::CHANNELS_FIRST, Layout::CHANNELS_LAST}) {
    for (Pool2DAttrs const& attrs :
         {make_square(PoolOp::AVG, 3, 2, 0, layout), make_square(PoolOp::AVG, 3, 1, 0, layout),
          make_square(PoolOp::AVG, 2, 2, 0, layout)}) {
      for (DataType const dtype : {DataType::F32, DataType::BF16}) {
        PoolCase const pool = make_case(attrs, {{1, 33, 33, 33}, dtype});
        std::array runs{make_tensors(pool, Values::DISTINCT), make_tensors(pool, Values::DISTINCT)};
        for (TaskTensors& run : runs) {
          for (TensorView const& view : {run.input.view(), run.output_grad.view()}) {
            for (int64_t index = get_num_elements(view.shape) / 2; index >= 0; --index) {
              set_element(view, index, -3e38);
            }
          }
        }
        REQUIRE(run_reference(attrs, runs[0]));
        for (Vectors const vectors : ALL_VECTORS) {
          REQUIRE((pool_forward(attrs, runs[1].views(), {1, vectors}) &&
                   pool_backward(attrs, runs[1].views(), {1, vectors})));
          CHECK(compare(runs[1].output.view(), runs[0].output.view(), 3) == "");
          CHECK(compare(runs[1].input_grad.view(), runs[0].input_grad.view(), 3) == "");
        }
      }
    }
  }
}

TEST_CASE("winners count the whole window's taps, and the backward pass needs no input") {
  Pool1DAttrs const attrs{.pool_type = PoolOp::MAX, .kernel = {3}, .stride = {2}, .padding = {{{1, 1}}}};
  std::vector<float> const input{5, 1, 2, 7, 7};
  std::vector<float> const output_grad{1, 10, 100};
  std::vector<float> output(3);
  std::vector<float> input_grad(5);
  std::vector<std::uint8_t> winners(3);
  PoolViews views{.input = make_view(whole("f32[1, 1, 5]"), input),
                  .output = make_view(whole("f32[1, 1, 3]"), output),
                  .output_grad = make_view(whole("f32[1, 1, 3]"), output_grad),
                  .input_grad = make_view(whole("f32[1, 1, 5]"), input_grad),
                  .winners = make_view(whole("u8[1, 1, 3]"), winners)};
  REQUIRE(pool_forward(attrs, views));
  CHECK(winners == std::vector<std::uint8_t>{1, 2, 0});
  views.input = {};
  REQUIRE(pool_backward(attrs, views));
  CHECK(input_grad == std::vector<float>{1, 0, 0, 110, 0});

  winners[1] = 3;
  CHECK(pool_backward(attrs, views).error().message ==
        "a winner is tap 3 of a window of 3; winners must come from this pool's forward pass");
  views.winners = {};
  CHECK(pool_backward(attrs, views).error().message == "the pool needs a view of input, in PoolViews");
}

TEST_CASE("a row that the only window skips gets no gradient") {
  for (PoolOp const op : {PoolOp::MAX, PoolOp::SUM}) {
    for (int64_t const width : {1, 40}) {
      Pool2DAttrs const attrs{.pool_type = op, .kernel = {1, width}, .stride = {3, 1}};
      CHECK(compare_paths(attrs, {{2, 3, 3, width}, DataType::F32}, Values::DISTINCT) == "");
    }
  }
}

TEST_CASE("planes at stride 1 equal the reference") {
  check_property("in strips, with narrow windows and wide", 400, [] {
    Pool2DAttrs attrs{.pool_type = draw_from({PoolOp::MAX, PoolOp::MIN, PoolOp::AVG, PoolOp::SUM}),
                      .stride = {1, 1},
                      .count_include_pad = draw_chance()};
    for (int const axis : {0, 1}) {
      attrs.kernel[axis] = draw(1, draw_chance() && is_exact(attrs) ? 21 : 6);
    }
    using enum DataType;
    check_padded(attrs, {{1, 2, draw(1, draw_chance(8) ? 150 : 12), draw(1, 75)},
                         draw_from({F32, F32, F16, BF16, U8, I32})});
  });
}

TEST_CASE("the gradients of small windows equal the reference") {
  check_property("at the edges, across gaps and among NaNs", 500, [] {
    Pool2DAttrs attrs{.pool_type = draw_from({PoolOp::MAX, PoolOp::MIN}),
                      .kernel = {draw(1, 3), draw(1, 4)},
                      .stride = {draw(1, 4), 2},
                      .dilation = {draw_from({1, 1, 2, 5}), draw_from({1, 1, 2, 5})},
                      .ceil_mode = draw_chance()};
    if (draw_chance()) {
      check_padded(attrs, {{1, 2, draw(1, 12), draw(1, draw_chance() ? 50 : 400)}, DataType::F32});
    } else {
      attrs.layout = Layout::CHANNELS_LAST;
      attrs.stride[1] = draw(1, 4);
      check_padded(attrs, {{2, draw(1, 9), draw(1, 20), draw_from({8, 13, 32, 70})}, DataType::F32});
    }
  });
}

TEST_CASE("the windows that a GPU unrolls and bundles equal the reference") {
  check_property("with wide loads along the columns or the channels", 200, [] {
    int64_t const side = draw(2, 3);
    bool const is_last = draw_chance();
    Pool3DAttrs const attrs{.pool_type = draw_from({PoolOp::MAX, PoolOp::MIN, PoolOp::AVG}),
                            .kernel = {draw(1, 2), side, side},
                            .stride = {1, 2, 2},
                            .padding = {{{0, 0}, {draw(0, 1), draw(0, 1)}, {side - 2, side - 2}}},
                            .count_include_pad = draw_chance(),
                            .layout = is_last ? Layout::CHANNELS_LAST : Layout::CHANNELS_FIRST};
    TensorShape const shape{is_last ? Dims{2, 2, draw(3, 6), draw(3, 6), 8 * draw(1, 2)}
                                    : Dims{1, 2, 2, draw(3, 6), 8 * draw(1, 3)},
                            draw_from({DataType::F32, DataType::F16, DataType::BF16})};
    note(to_string(Operator{attrs}) + " on " + to_string(shape));
    require_same(compare_paths(attrs, shape, draw_from({Values::DISTINCT, Values::SPECIAL}), draw(1, 1000)));
  });
}

TEST_CASE("the patches that a GPU makes equal the reference") {
  check_property("in tiles of many planes, in bands, and with channels last", 150, [] {
    int64_t const side = draw_from({2, 3, 3, 4, 9});
    int64_t const stride = draw(1, 2);
    Pool2DAttrs const attrs{.pool_type = draw_from({PoolOp::MAX, PoolOp::MIN, PoolOp::AVG}),
                            .kernel = {side, side + (draw_chance(5) ? 1 : 0)},
                            .stride = {stride, stride},
                            .ceil_mode = draw_chance(),
                            .count_include_pad = draw_chance(),
                            .layout = draw_chance(4) ? Layout::CHANNELS_LAST : Layout::CHANNELS_FIRST};
    Dims dims = draw_chance(4) ? Dims{1, 2, draw(40, 90), draw(60, 120)}
                               : Dims{2, draw(1, 30), draw(1, 14), draw(1, 14)};
    if (attrs.layout == Layout::CHANNELS_LAST) {
      dims = {2, draw(1, 14), draw(1, 14), draw(2, 9)};
    }
    check_padded(attrs, {dims, draw_from({DataType::F32, DataType::F16, DataType::BF16})});
  });
}

TEST_CASE("padding never wins a window of infinities") {
  for (int64_t const side : {3, 5}) {
    Pool2DAttrs const attrs = make_square(PoolOp::MAX, side, 1, 1);
    PoolCase const pool = make_case(attrs, whole("f32[1, 1, 6, 6]"));
    std::array runs{make_tensors(pool, Values::TIES), make_tensors(pool, Values::TIES)};
    for (TaskTensors& run : runs) {
      add_winners(run, attrs);
      for (int64_t index = 0; index < 30; ++index) {
        set_element(run.input.view(), index, -HUGE_VAL);
      }
    }
    REQUIRE(run_reference(attrs, runs[0]));
    for (Vectors const vectors : ALL_VECTORS) {
      REQUIRE(pool_forward(attrs, runs[1].views(), {1, vectors}));
      CHECK(compare(runs[1].winners.view(), runs[0].winners.view()) == "");
    }
  }
}

TEST_CASE("planes that are cut into bands and chunks equal the reference") {
  for (PoolOp const op : {PoolOp::MAX, PoolOp::AVG}) {
    CHECK(compare_paths(make_square(op, 3, 2, 1), whole("f32[1, 1, 800, 700]"), Values::TIES) == "");
    CHECK(compare_paths(make_square(op, 4, 1, 2), whole("f32[1, 1, 6, 20000]"), Values::SPECIAL) == "");
    CHECK(compare_paths(make_square(op, 2, 3, 0, Layout::CHANNELS_LAST), whole("bf16[1, 64, 210, 40]"),
                        Values::TIES) == "");
    CHECK(compare_paths(make_square(op, 3, 2, 1, Layout::CHANNELS_LAST), whole("f32[1, 131, 110, 40]"),
                        Values::SPECIAL) == "");
    CHECK(compare_paths(make_square(op, 3, 1, 1), whole("f32[1, 1, 14000, 40]"), Values::TIES) == "");
    for (int64_t const stride : {2, 4}) {
      CHECK(compare_paths(Pool1DAttrs{.pool_type = op, .kernel = {5}, .stride = {stride}},
                          whole("f32[1, 1, 600001]"), Values::TIES) == "");
    }
  }
}

TEST_CASE("windows of every width equal the reference") {
  for (int64_t kernel = 1; kernel <= 70; ++kernel) {
    for (PoolOp const op : {PoolOp::MIN, PoolOp::SUM}) {
      CAPTURE(kernel);
      Pool1DAttrs const attrs{
          .pool_type = op, .kernel = {kernel}, .stride = {1}, .padding = {{{kernel / 2, kernel - 1}}}};
      CHECK(compare_paths(attrs, whole("f32[1, 2, 150]"), Values::DISTINCT) == "");
    }
  }
}

TEST_CASE("the cost follows the elements read, not the kernel or the padding") {
  constexpr int64_t VAST = int64_t{1} << 58;
  for (PoolOp const op : {PoolOp::MAX, PoolOp::AVG}) {
    for (std::string_view const shape : {"f32[2, 3, 5, 4]", "i8[2, 3, 5, 4]"}) {
      for (Layout const layout : {Layout::CHANNELS_FIRST, Layout::CHANNELS_LAST}) {
        Pool2DAttrs attrs = make_square(op, 2 * VAST + 1, 1, VAST, layout);
        CHECK(compare_paths(attrs, whole(shape), Values::TIES) == "");
        attrs.count_include_pad = true;
        CHECK(compare_paths(attrs, whole(shape), Values::TIES) == "");
        attrs = make_square(op, VAST + 1, VAST, VAST, layout);
        CHECK(compare_paths(attrs, whole(shape), Values::TIES) == "");
        attrs = make_square(op, 3, 1, VAST, layout);
        attrs.dilation = {VAST, VAST};
        CHECK(compare_paths(attrs, whole(shape), Values::TIES) == "");
        CHECK(compare_paths(make_square(op, 2, VAST, 0, layout), whole(shape), Values::TIES) == "");
      }
    }
  }
}

TEST_CASE("every 16-bit value passes through the vector conversions unchanged") {
  std::vector<std::uint16_t> bits(1 << 16);
  std::iota(bits.begin(), bits.end(), 0);
  for (DataType const dtype : {DataType::F16, DataType::BF16}) {
    TensorView const input = make_view({{1, 1, 1 << 16}, dtype}, bits);
    // Averages of neighbours are ties, and sums of them overflow.
    for (Pool1DAttrs const& attrs :
         {Pool1DAttrs{PoolOp::SUM, {1}, {1}}, Pool1DAttrs{PoolOp::AVG, {2}, {1}},
          Pool1DAttrs{PoolOp::SUM, {3}, {1}}, Pool1DAttrs{PoolOp::MIN, {2}, {1}}}) {
      Tensor expected = make_blank(get_pooled_shape(attrs, input.shape).value());
      REQUIRE(reference_pool_forward(attrs, input, expected.view()));
      for (Vectors const vectors : ALL_VECTORS) {
        Tensor output = make_blank(expected.view().shape);
        REQUIRE(pool_forward(attrs, input, output.view(), {.vectors = vectors}));
        CHECK(compare(output.view(), expected.view()) == "");
      }
    }
  }
}

TEST_CASE("results do not depend on the number of threads") {
  check_property("bit for bit", 40, [] {
    PoolCase const pool = draw_pool({.elements = 200000, .is_floating = true, .has_activations = false});
    std::array runs{make_tensors(pool, Values::DISTINCT), make_tensors(pool, Values::DISTINCT)};
    for (int const run : {0, 1}) {
      CpuOptions const options{.threads = 1 + 2 * run};
      PROPERTY_REQUIRE(pool_forward(pool.attrs, runs[run].views(), options));
      PROPERTY_REQUIRE(pool_backward(pool.attrs, runs[run].views(), options));
    }
    require_same(compare(runs[0].output.view(), runs[1].output.view()));
    require_same(compare(runs[0].input_grad.view(), runs[1].input_grad.view()));
  });
}

TEST_CASE("the backward pass matches finite differences") {
  check_property("of a weighted sum of the outputs", 200, [] {
    PoolCase const pool = draw_pool({.elements = 60, .is_f64 = true});
    TaskTensors tensors = make_tensors(pool, Values::DISTINCT, draw(1, 1000));
    Tensor& input = tensors.input;
    Tensor const& weights = tensors.output_grad;
    Tensor const& gradient = tensors.input_grad;
    PROPERTY_REQUIRE(pool_backward(pool.attrs, tensors.views()));

    int64_t const index = draw(0, get_num_elements(pool.input) - 1);
    double const middle = get_element(input.view(), index);
    auto const get_output = [&](double value) {
      set_element(input.view(), index, value);
      PROPERTY_REQUIRE(pool_forward(pool.attrs, tensors.views()));
      return std::exchange(tensors.output, make_blank(pool.output));
    };
    constexpr double STEP = 1e-8;
    Tensor const above = get_output(middle + STEP);
    Tensor const below = get_output(middle - STEP);
    double slope = 0;
    for (int64_t i = 0; i < get_num_elements(pool.output); ++i) {
      slope += get_element(weights.view(), i) *
               (get_element(above.view(), i) - get_element(below.view(), i)) / (2 * STEP);
    }
    PROPERTY_REQUIRE(std::abs(slope - get_element(gradient.view(), index)) < 1e-5);
  });
}

}  // namespace
}  // namespace shardwise::kernels::test

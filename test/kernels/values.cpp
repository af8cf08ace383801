#include <sys/mman.h>

#include <cmath>

#include "pools.h"
#include "support/shapes.h"

namespace shardwise::kernels::test {
namespace {

using Numbers = std::vector<double>;
using enum DataType;
constexpr double INF = std::numeric_limits<double>::infinity();

Tensor make_row(DataType dtype, Numbers const& values) {
  Tensor tensor = make_blank({{1, 1, std::ssize(values)}, dtype});
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    set_element(tensor.view(), index, values[index]);
  }
  return tensor;
}

/// On the reference and on the default path.
void check_forward(Pooling const& attrs, DataType from, Numbers const& input, DataType to,
                   Numbers const& expected, double tolerance = 0) {
  Tensor const row = make_row(from, input);
  for (bool const is_reference : {true, false}) {
    Tensor output = make_blank(get_pooled_shape(attrs, row.view().shape).value());
    REQUIRE((is_reference ? reference_pool_forward(attrs, row.view(), output.view())
                          : pool_forward(attrs, row.view(), output.view())));
    CHECK(compare(output.view(), make_row(to, expected).view(), tolerance) == "");
  }
}

void check_backward(Pooling const& attrs, Numbers const& input, Numbers const& output_grad,
                    Numbers const& expected) {
  Tensor const x = make_row(F32, input);
  Tensor const dy = make_row(F32, output_grad);
  for (bool const is_reference : {true, false}) {
    Tensor dx = make_blank(x.view().shape);
    REQUIRE((is_reference ? reference_pool_backward(attrs, x.view(), dy.view(), dx.view())
                          : pool_backward(attrs, x.view(), dy.view(), dx.view())));
    CHECK(compare(dx.view(), make_row(F32, expected).view()) == "");
  }
}

Pool1DAttrs pairs(PoolOp op, std::optional<Activation> activation = {},
                  std::optional<DataType> output_dtype = {}) {
  return {
      .pool_type = op, .kernel = {2}, .stride = {2}, .activation = activation, .output_dtype = output_dtype};
}

TEST_CASE("a max and a min follow IEEE 754") {
  Numbers const input{NAN, 1, 1, -NAN, -INF, -INF, -0.0, 0, 0, -0.0, INF, 2};
  for (DataType const dtype : {F16, BF16, F32, F64}) {
    check_forward(pairs(PoolOp::MAX), dtype, input, dtype, {NAN, NAN, -INF, 0, 0, INF});
    check_forward(pairs(PoolOp::MIN), dtype, input, dtype, {NAN, NAN, -INF, -0.0, -0.0, 2});
  }
}

TEST_CASE("an average counts padding only on request, and never the overhang") {
  Pool1DAttrs attrs{
      .pool_type = PoolOp::AVG, .kernel = {3}, .stride = {2}, .padding = {{{1, 0}}}, .ceil_mode = true};
  check_forward(attrs, F32, {3, 6, 9, 12, 15}, F32, {4.5, 9, 13.5});
  check_backward(attrs, {3, 6, 9, 12, 15}, {2, 6, 8}, {1, 3, 2, 6, 4});
  attrs.count_include_pad = true;
  check_forward(attrs, F32, {3, 6, 9, 12, 15}, F32, {3, 9, 13.5});
  attrs.divisor_override = 9;
  check_forward(attrs, F32, {3, 6, 9, 12, 15}, F32, {1, 3, 3});
}

TEST_CASE("sums are wide") {
  check_forward(Pool1DAttrs{PoolOp::SUM, {3}, {1}}, F32, {1e8, 1, -1e8, 0}, F32, {1, -99999999});
  check_forward(pairs(PoolOp::AVG), F32, {3e38, 3e38, 1, 1}, F32, {3e38, 1});
  check_forward(pairs(PoolOp::AVG), BF16, {3e38, 3e38, 1, 1}, BF16, {3e38, 1});
  check_forward(pairs(PoolOp::SUM), I8, {127, 127, -128, -128}, I32, {254, -256});
  check_forward(pairs(PoolOp::SUM, {}, I64), I32, {2e9, 2e9}, I64, {4e9});
  check_forward(pairs(PoolOp::AVG), I64, {0x1p62, 0x1p62}, I64, {0x1p62});
}

TEST_CASE("integers round away from zero; a sum that does not fit wraps, and an average saturates") {
  check_forward(pairs(PoolOp::AVG), I8, {1, 2, -1, -2}, I8, {2, -2});
  check_forward(pairs(PoolOp::AVG, {}, F32), I8, {1, 2, -1, -2}, F32, {1.5, -1.5});
  check_forward(pairs(PoolOp::SUM), I32, {2e9, 2e9}, I32, {4e9 - 0x1p32});
  Pool1DAttrs attrs = pairs(PoolOp::AVG);
  attrs.divisor_override = 1;
  check_forward(attrs, I8, {100, 100, -100, -100}, I8, {127, -128});
}

TEST_CASE("64-bit integers stay exact") {
  std::array<int64_t, 2> const input{(int64_t{1} << 62) + 1, (int64_t{1} << 62) + 3};
  std::array<int64_t, 1> output{};
  for (auto const& [op, expected] :
       {std::pair{PoolOp::MAX, input[1]}, std::pair{PoolOp::AVG, input[0] + 1}}) {
    REQUIRE(pool_forward(pairs(op, Activation::relu()), make_view(whole("i64[1, 1, 2]"), input),
                         make_view(whole("i64[1, 1, 1]"), output)));
    CHECK(output[0] == expected);
  }
}

TEST_CASE("16-bit floats have their standard encodings") {
  std::array<std::uint16_t, 1> bits{};
  auto const encode = [&](DataType dtype, double value) {
    set_element(make_view({{1}, dtype}, bits), 0, value);
    return bits[0];
  };
  CHECK(encode(F16, -2) == 0xc000);
  CHECK(encode(F16, 65519) == 0x7bff);
  CHECK(encode(F16, 65520) == 0x7c00);
  CHECK(encode(F16, 0x1p-24) == 1);
  CHECK(encode(F16, 1 + 0x3p-11) == 0x3c02);
  CHECK(encode(BF16, 1 + 0x1p-8) == 0x3f80);
  CHECK(encode(BF16, 1 + 0x3p-8) == 0x3f82);
}

TEST_CASE("activations are those of shape inference") {
  Numbers const input{-INF, -7, -0.5, 0, 0.25, 9, INF, NAN};
  for (Activation const& activation : {Activation::relu(), Activation::sigmoid(), Activation::tanh(),
                                       Activation::gelu(), Activation::clip(-1, 6)}) {
    Numbers expected;
    for (double const x : input) {
      expected.push_back(apply(activation, x));
    }
    check_forward(Pool1DAttrs{.kernel = {1}, .stride = {1}, .activation = activation}, F32, input, F32,
                  expected, 1);
  }
  check_forward(pairs(PoolOp::MAX, Activation::clip(-INF, 1000)), U8, {0, 0, 255, 3}, U8, {0, 255});
}

TEST_CASE("the gradient goes to the first extreme element") {
  check_backward(pairs(PoolOp::MAX), {5, 5, -0.0, 0, -INF, -INF, NAN, -NAN, INF, NAN}, {1, 2, 3, 4, 5},
                 {1, 0, 2, 0, 3, 0, 4, 0, 0, 5});
  check_backward(Pool1DAttrs{PoolOp::MIN, {3}, {1}}, {2, 1, 1, 1, 0}, {1, 2, 4}, {0, 3, 0, 0, 4});
  check_backward(pairs(PoolOp::MAX), {1, 2, 4, 3}, {INF, NAN}, {0, INF, NAN, 0});
  check_backward(pairs(PoolOp::MAX, Activation::clip(0, 6)), {0, -1, 1, 3, 6, 2}, {1, 2, 4},
                 {0, 0, 0, 2, 0, 0});
}

TEST_CASE("unsigned integers keep their order and their range") {
  for (DataType const dtype : {U16, U32, U64}) {
    double const high = std::ldexp(3, 8 * static_cast<int>(size_of(dtype)) - 2);
    check_forward(pairs(PoolOp::MAX), dtype, {1, high}, dtype, {high});
    check_forward(pairs(PoolOp::MIN), dtype, {1, high}, dtype, {1});
    check_forward(pairs(PoolOp::AVG), dtype, {high, high}, dtype, {high});
  }
}

TEST_CASE("a norm takes magnitudes, and neither overflows nor underflows before its result does") {
  Pool1DAttrs attrs = pairs(PoolOp::LP);
  check_forward(attrs, F32, {3, -4, 0, 0, INF, -INF, INF, NAN}, F32, {5, 0, INF, NAN});
  check_backward(attrs, {3, -4, 0, 0, 0, 2}, {10, 1, 1}, {6, -8, 0, 0, 0, 1});
  check_forward(attrs, F64, {0x3p900, 0x4p900, 0x3p-900, 0x4p-900}, F64, {0x5p900, 0x5p-900});
  attrs.p = 1;
  check_forward(attrs, F32, {3, -4}, F32, {7});
  check_backward(attrs, {0, -4}, {2}, {0, -2});
  attrs.p = 1000;
  check_forward(attrs, F32, {-100, 50}, F32, {100});
}

TEST_CASE("adaptive windows overlap where the sizes do not divide") {
  AdaptivePool1DAttrs attrs{PoolOp::AVG, {3}};
  check_forward(attrs, F32, {2, 4, 6, 8, 10}, F32, {3, 6, 9});
  check_backward(attrs, {2, 4, 6, 8, 10}, {2, 6, 8}, {1, 3, 2, 6, 4});
  attrs.output_size = 5;
  check_forward(attrs, F32, {2, 4}, F32, {2, 2, 3, 4, 4});
}

TEST_CASE("indices count within a plane in either layout") {
  std::vector<float> const input{1, 9, 7, 2, 7, 9, 3, 4};
  std::vector<float> output(2);
  std::vector<int64_t> indices(2);
  for (Layout const layout : {Layout::CHANNELS_FIRST, Layout::CHANNELS_LAST}) {
    Pool2DAttrs const attrs{.kernel = 2, .stride = 2, .layout = layout, .return_indices = true};
    TensorShape const pooled = get_pooled_shape(attrs, whole("f32[1, 2, 2, 2]")).value();
    PoolViews views{.input = make_view(whole("f32[1, 2, 2, 2]"), input), .output = make_view(pooled, output)};
    CHECK(pool_forward(attrs, views).error().message == "the pool needs a view of indices, in PoolViews");
    views.indices = make_view({pooled.dims, I64}, indices);
    REQUIRE(pool_forward(attrs, views));
    CHECK(indices == std::vector<int64_t>{1, layout == Layout::CHANNELS_FIRST ? 1 : 0});
  }
}

TEST_CASE("unpooling keeps the last of several elements with one index, and refuses an index out of place") {
  MaxUnpool1DAttrs const attrs{.kernel = 3, .stride = 2};
  std::vector<float> const input{5, 6, 7};
  std::vector<float> const output_grad{1, 2, 3, 4, 5, 6, 7};
  std::vector<int64_t> indices{2, 2, 5};
  std::vector<float> output(7, -1);
  std::vector<float> input_grad(3, -1);
  PoolViews const views{.input = make_view(whole("f32[1, 1, 3]"), input),
                        .input_indices = make_view(whole("i64[1, 1, 3]"), indices),
                        .output = make_view(whole("f32[1, 1, 7]"), output),
                        .output_grad = make_view(whole("f32[1, 1, 7]"), output_grad),
                        .input_grad = make_view(whole("f32[1, 1, 3]"), input_grad)};
  REQUIRE(pool_forward(attrs, views));
  REQUIRE(pool_backward(attrs, views));
  for (int64_t const index : {int64_t{3}, int64_t{-1}, int64_t{12}, std::numeric_limits<int64_t>::min()}) {
    indices[2] = index;
    CHECK(pool_forward(attrs, views).error().message.starts_with("element 2 of the indices is"));
    CHECK(pool_backward(attrs, views).error().code == ErrorCode::INVALID_SHAPE);
  }
  CHECK(output == std::vector<float>{0, 0, 6, 0, 0, 7, 0});
  CHECK(input_grad == std::vector<float>{0, 3, 6});
}

TEST_CASE("views that do not match are refused, and nothing is written") {
  std::vector<float> input{1, 2, 3, 4};
  std::vector<float> output{7, 7};
  TensorView const x = make_view(whole("f32[1, 1, 4]"), input);
  TensorView const y = make_view(whole("f32[1, 1, 2]"), output);
  Pool1DAttrs const attrs = pairs(PoolOp::MAX);
  auto const message = [](KernelStatus const& status) {
    return status ? "accepted" : status.error().message;
  };

  CHECK(message(pool_forward(attrs, x, {whole("i32[1, 1, 2]"), y.bytes})) ==
        "output is i32[1, 1, 2], but the pool needs f32[1, 1, 2]");
  CHECK(message(pool_forward(attrs, {x.shape, x.bytes.first(12)}, y)) ==
        "input holds 12 bytes, but f32[1, 1, 4] takes 16");
  CHECK(message(pool_forward(attrs, x, {y.shape, {}})) == "output holds 0 bytes, but f32[1, 1, 2] takes 8");
  CHECK(message(pool_forward(attrs, x, {y.shape, x.bytes.subspan(1, 8)})) ==
        "output is not aligned to 4 bytes");
  CHECK(message(pool_forward(attrs, x, {y.shape, x.bytes.last(8)})) == "input and output overlap in memory");
  CHECK(message(pool_forward(attrs, x, y, {.threads = -1})) ==
        "the number of threads is -1, but must be from 0 to 1024");
  CHECK(message(pool_backward(attrs, x, y, x)) == "input and input_grad overlap in memory");
  CHECK(message(pool_backward(attrs, {whole("i32[1, 1, 4]"), x.bytes}, y, x)) ==
        "an input of type i32 has no gradient");
  CHECK(message(pool_forward(attrs, {whole("i4[1, 1, 4]"), x.bytes.first(2)},
                             {whole("i4[1, 1, 2]"), y.bytes.first(1)})) ==
        "there is no kernel for i4; cast to a wider type first");
  CHECK(pool_forward(attrs, x, x).error().code == ErrorCode::INVALID_SHAPE);
  CHECK(Tensor::allocate(whole("f32[99999, 99999, 99999]")).error().code == ErrorCode::FAILED);
  KernelStatus const refused = pool_forward(Pool1DAttrs{PoolOp::MAX, {2}, {0}}, x, y);
  REQUIRE_FALSE(refused);
  CHECK(refused.error().refusal.value().code == ErrorCode::INVALID_ATTRS);
  CHECK(input == std::vector<float>{1, 2, 3, 4});
  CHECK(output == std::vector<float>{7, 7});
}

TEST_CASE("offsets past 32 bits reach the right elements") {
  // Pages that are never touched take no memory, and the strides skip nearly all.
  constexpr int64_t SIDE = 70000;
  std::size_t const bytes = SIDE * SIDE;
  void* const memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(memory != MAP_FAILED);
  std::span const input{static_cast<std::uint8_t*>(memory), bytes};
  input[bytes - SIDE] = 3;
  input[bytes - 1] = 9;
  for (Vectors const vectors : {Vectors::NONE, Vectors::WIDEST}) {
    std::array<std::uint8_t, 4> output{};
    CHECK(pool_forward(Pool2DAttrs{PoolOp::MAX, {2, 2}, {SIDE - 2, SIDE - 2}},
                       make_view({{1, 1, SIDE, SIDE}, U8}, input), make_view(whole("u8[1, 1, 2, 2]"), output),
                       {.vectors = vectors}));
    CHECK(output == std::array<std::uint8_t, 4>{0, 0, 3, 9});
  }
  munmap(memory, bytes);
}

}  // namespace
}  // namespace shardwise::kernels::test

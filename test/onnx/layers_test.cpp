#include <numbers>
#include <numeric>

#include "onnx/text_models.h"

// Expected values are worked out from the ONNX specification.

namespace shardwise::test {
namespace {

/// The last operator of a model.
Operator get_last_operator(std::string const& inputs, std::string const& body,
                           std::string const& initializers = "") {
  return require_value(read(inputs, body, initializers)).graph.nodes().end()[-2].op;
}

}  // namespace

TEST_CASE("Attention") {
  // All scores are 0, so each query gives the mean of the values that it sees.
  std::string const a =
      "float[1, 1, 3, 1] v = {3, 9, 30}, float[1, 1, 3, 1] z = {0, 0, 0}, float[1, 1, 1, 1] past = {6}, "
      "bool[3, 2] seen = "
      "{0, 0, 0, 1, 1, 1}, int64[1] length = {2}";
  std::string const shape = "f32[1, 1, 3, 1]";
  check_result("r = Attention(z, z, v)", a, shape, {14, 14, 14});
  check_result("r = Attention<is_causal = 1>(z, z, v)", a, shape, {3, 6, 14});
  check_result("r = Attention<is_causal = 1>(z, z, v, _, past, past)", a, shape, {4.5, 6, 12});
  check_result("r = Attention<is_causal = 1, left_window_size = 1>(z, z, v)", a, shape, {3, 6, 19.5});
  check_result("r = Attention<left_window_size = 0, right_window_size = 1>(z, z, v)", a, shape,
               {6, 19.5, 30});
  check_result("r = Attention<is_causal = 1>(z, z, v, _, _, _, length)", a, shape, {0, 3, 6});
  check_result("r = Attention(z, z, v, seen)", a, shape, {0, 9, 6});
  std::string const column = a + ", bool[3, 1] rows = {1, 0, 1}";
  check_result("r = Attention(z, z, v, rows)", column, shape, {14, 0, 14}, 23);
  check_result("r = Attention(z, z, v, rows)", column, shape, {3, 0, 3}, 24);
  check_result("r = Attention<softcap = 2.0>(z, z, v, seen)", a, shape, {0, 9, 6});
  check_result("o, k, u, r = Attention<softcap = 2.0, scale = 0.5, qk_matmul_output_mode = 1>(q, q, q)",
               "float[1, 1, 1, 1] q = {2}", "f32[1, 1, 1, 1]", {2 * std::tanh(1)});
  check_result("r = Attention<q_num_heads = 4, kv_num_heads = 2>(q, v, v)",
               "float[1, 1, 2] v = {5, 7}, float[1, 1, 4] q = {1, 2, 3, 4}", "f32[1, 1, 4]", {5, 5, 7, 7});
  CHECK(get_last_operator("float[2, 8, 64, 4] q, float[2, 2, 64, 4] k",
                          "y, a, b, unread = Attention<is_causal = 1, left_window_size = 15>(q, k, k)") ==
        AttentionAttrs{.causal = true, .window = 16});
  check_refused(read("float[1, 2, 5] x", "y = Attention<q_num_heads = 2, kv_num_heads = 2>(x, x, x)"),
                "does not fall into 2 heads");
}

TEST_CASE("RotaryEmbedding") {
  // Position 1 turns the first pair by a quarter.
  std::string const a =
      "float[1, 1, 1, 4] a = {1, 2, 3, 4}, float[2, 2] c = {1, 1, 0, 1}, float[2, 2] s = {0, 0, 1, 0}, "
      "int64[1, 1] at = {1}, "
      "float[1, 1, 1] no = {0}, float[1, 1, 1] yes = {1}";
  check_result("r = RotaryEmbedding(a, c, s, at)", a, "f32[1, 1, 1, 4]", {-3, 2, 1, 4});
  check_result("r = RotaryEmbedding<interleaved = 1>(a, c, s, at)", a, "f32[1, 1, 1, 4]", {-2, 1, 3, 4});
  check_result("r = RotaryEmbedding<rotary_embedding_dim = 2>(a, no, yes)", a, "f32[1, 1, 1, 4]",
               {-2, 1, 3, 4});
  check_refused(read("float[1, 1, 1, 4] x", "y = RotaryEmbedding(x, no, yes)", a), "has no 2 angles");
}

TEST_CASE("other norms") {
  std::string const a = "float[1, 2] a = {1, 7}, float[2] w = {5, 10}";
  check_result("r = RMSNormalization<epsilon = 0.0>(a, w)", a, "f32[1, 2]", {1, 14});
  check_result("p, r = LayerNormalization(a, w)", a, "f32[1, 1]", {4});
  check_result("p, m, r = LayerNormalization<epsilon = 0.61>(a, w)", a, "f32[1, 1]", {1 / 3.1});
  check_result("r = MeanVarianceNormalization<axes = [1]>(a)", a, "f32[1, 2]", {-1, 1});
  check_result("r = LpNormalization(a)", "float[2, 2] a = {3, -4, 0, 0}", "f32[2, 2]", {0.6, -0.8, 0, 0});
  check_result("r = LRN<size = 2, alpha = 2.0, beta = 0.5, bias = 0.0>(a)", "float[1, 2, 1, 1] a = {3, 4}",
               "f32[1, 2, 1, 1]", {0.6, 1});
}

TEST_CASE("a likelihood after a log-softmax is a cross-entropy") {
  CHECK(list_nodes(read("float[3, 5] x, int64[3] labels",
                        "l = LogSoftmax(x) y = NegativeLogLikelihoodLoss(l, labels)")) == "cross_entropy ");
}

TEST_CASE("recurrent layers") {
  // With ReLU and weights of 1, the state is a running sum.
  std::string const a =
      "float[3, 2, 1] a = {1, 10, 2, 20, 3, 30}, float[1, 1, 1] w = {1}, int32[2] lengths = {3, 2}, float[1, "
      "2, 1] h = {100, 200}";
  std::string const sum = R"( = RNN<hidden_size = 1, activations = ["Relu"])";
  check_result("r" + sum + ">(a, w, w, _, lengths, h)", a, "f32[3, 1, 2, 1]", {101, 210, 103, 230, 106, 0});
  check_result("r" + sum + R"(, direction = "reverse">(a, w, w, _, lengths))", a, "f32[3, 1, 2, 1]",
               {6, 30, 5, 20, 3, 0});
  check_result("all, r" + sum + ", layout = 1, clip = 25.0>(a, w, w)", a, "f32[3, 1, 1]", {11, 22, 25});

  std::string const one = "float[1, 1, 1] x = {1}, float[1, 1, 1] h = {2}, ";
  std::string const gru = one + "float[1, 3, 1] w = {0, 0, 3}, float[1, 6] b = {0.25, 0.5, 1, 0, 0, 4}";
  std::string const gates = R"(all, r = GRU<activations = ["Relu", "Relu"])";
  check_result(gates + ">(x, w, w, b, _, h)", gru, "f32[1, 1, 1]", {0.75 * 11 + 0.5});
  check_result(gates + ", linear_before_reset = 1>(x, w, w, b, _, h)", gru, "f32[1, 1, 1]", {0.75 * 9 + 0.5});
  // The gates are 1 + 2, 2 + 32 and 3 + 4, and the memory 7 * 2 + 3 * 6.
  check_result(
      R"(all, r = LSTM<activations = ["Relu", "Relu", "LeakyRelu"]>(x, w, none, _, _, h, h, p))",
      one + "float[1, 4, 1] w = {1, 2, 3, 6}, float[1, 4, 1] none = {0, 0, 0, 0}, float[1, 3] p = {1, 1, 2}",
      "f32[1, 1, 1]", {34 * 32});
  check_refused(read("float[2, 1, 1] x", "y = LSTM(x, w, w)", a),
                "input 2 is f32[1, 1, 1], but its sizes must be [1, 4, 1]");
  check_refused(read("float[9000, 1, 1] x", "y = RNN(x, w, w)", a), ErrorCode::TOO_LARGE,
                "more than 8192 steps");
  check_refused(read("float[2, 1, 1] x", R"(y = RNN<activations = ["Affine"]>(x, w, w))", a),
                "the activation Affine");
}

TEST_CASE("quantisation") {
  std::string const a =
      "float[2, 2] a = {2.5, 3.5, -1000, 1000}, float[2] s = {1, 0.5}, int8[2] z = {1, -1}, float[2, 1] rows "
      "= {1, 10}";
  check_result("r = QuantizeLinear(a, s, z)", a, "i8[2, 2]", {3, 6, -128, 127});
  check_result("r = QuantizeLinear<axis = 0>(a, s)", a, "u8[2, 2]", {2, 4, 0, 255});
  check_result("q = QuantizeLinear(a, s, z) r = DequantizeLinear(q, s, z)", a, "f32[2, 2]",
               {2, 3.5, -129, 64});
  check_result("r = DequantizeLinear<axis = 1, block_size = 2>(q, s)",
               "int8[1, 3] q = {1, 2, 3}, float[1, 2] s = {10, 100}", "f32[1, 3]", {10, 20, 300});
  check_result("r, s, z = DynamicQuantizeLinear(a)", "float[3] a = {-10, 0, 500}", "u8[3]", {0, 5, 255});
  std::string const q =
      "uint8[1, 1, 2] q = {5, 7}, uint8 z = {3}, float s = {0.5}, uint8[2, 1] m = {4, 9}, int32[1] b = {4}";
  check_result("r = MatMulInteger(q, m, z, z)", q, "i32[1, 1, 1]", {26});
  check_result("r = QLinearMatMul(q, s, z, m, s, z, s, z)", q, "u8[1, 1, 1]", {16});
  check_result("r = ConvInteger(q, q, z)", q, "i32[1, 1, 1]", {38});
  check_result("r = QLinearConv(q, s, z, q, s, z, s, z, b)", q, "u8[1, 1, 1]", {15});
}

TEST_CASE("random operators") {
  auto const draw = [](std::string const& body) {
    std::vector<double> const values =
        run_whole(require_value(read("float[4000] x", body, "bool yes = {1}, float p = {0.25}")).graph)
            .back()
            .values;
    double const mean = std::accumulate(values.begin(), values.end(), 0.0) / 4000;
    return std::pair{
        mean, std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / 4000 - mean * mean};
  };
  auto const check_moments = [&](std::string const& body, double mean, double variance) {
    CAPTURE(body);
    std::pair const found = draw(body);
    CHECK(found.first == doctest::Approx(mean).epsilon(0.04));
    CHECK(found.second == doctest::Approx(variance).epsilon(0.08));
  };
  check_moments("y = RandomNormalLike<mean = 5.0, scale = 2.0>(x)", 5, 4);
  check_moments("y = RandomUniform<low = 2.0, high = 8.0, shape = [4000], seed = 0.5>()", 5, 3);
  check_moments("s = Shape(x) e = Expand(p, s) y = Bernoulli<dtype = 7>(e)", 0.25, 0.1875);
  check_moments("d, y = Dropout(x, p, yes)", 0.75, 0.1875);
}

TEST_CASE("the remaining elementwise functions") {
  check_result("r = Atan(a)", "float[1] a = {1}", "f32[1]", {std::numbers::pi / 4});
  check_result("r = Shrink<lambd = 1.0, bias = 0.5>(a)", "float[3] a = {-2, 1, 3}", "f32[3]", {-1.5, 0, 2.5});
  check_result("r = SwiGLU<alpha = 0.0>(a, a)", "float[1] a = {4}", "f32[1]", {8});
  check_result("d = Div(a, zero) r = IsInf<detect_negative = 0>(d)", "float[2] a = {-1, 1}, float zero = {0}",
               "bool[2]", {0, 1});
  std::string const bits = "uint8[2] a = {12, 5}, uint8[2] b = {2, 1}";
  check_result(R"(r = BitShift<direction = "RIGHT">(a, b))", bits, "u8[2]", {3, 2});
  check_result("r = BitwiseXor(a, b)", bits, "u8[2]", {14, 4});
}

TEST_CASE("the remaining operators that pick and place") {
  std::string const a =
      "int64[2, 3] a = {1, 5, 5, 4, 5, 6}, int64[2] n = {3, 2}, int64[2, 1] i = {-1, 0}, bool[3] c = {1, 0, "
      "1}, int64[2] one = {1, 2}";
  check_result("r = ArgMax<axis = 1, select_last_index = 1>(a)", a, "i64[2, 1]", {2, 2});
  check_result("r = GatherND<batch_dims = 1>(a, i)", a, "i64[2]", {5, 4});
  check_result("r = Compress<axis = 1>(a, c)", a, "i64[2, 2]", {1, 5, 4, 6});
  check_result("r = ReverseSequence<batch_axis = 0, time_axis = 1>(a, n)", a, "i64[2, 3]",
               {5, 5, 1, 5, 4, 6});
  check_result(R"(r = TensorScatter<axis = 1, mode = "circular">(a, i, n))", a, "i64[2, 3]",
               {-1, 5, 5, 4, 5, 0});
  check_result("r = CenterCropPad(a, n)", a, "i64[3, 2]", {1, 5, 4, 5, 0, 0});
  check_result("r = EyeLike<k = 1>(a)", a, "i64[2, 3]", {0, 1, 0, 0, 0, 1});
  check_result(R"(r = Resize<keep_aspect_ratio_policy = "not_larger">(a, _, _, one))", a, "i64[1, 2]",
               {1, 5});
  check_result("r = Col2Im<pads = [1, 0]>(a, size, block)",
               "int64[1, 2, 2] a = {1, 2, 10, 20}, int64[1] size = {2}, int64[1] block = {2}", "i64[1, 1, 2]",
               {12, 20});
  check_result("r = AffineGrid(m, size)",
               "float[1, 2, 3] m = {2, 0, 0, 0, 1, 5}, int64[4] size = {1, 1, 1, 2}", "f32[1, 1, 2, 2]",
               {-1, 5, 1, 5});
}

TEST_CASE("experts and causal convolutions") {
  check_result("r = GroupedMatMul(x, w, g, b)",
               "int64[2, 2] g = {2, 0, 0, 2}, float[2, 1] x = {1, 2}, float[3, 1, 1] w = {10, 20, 30}, "
               "float[3, 1] b = {1, 2, 3}",
               "f32[2, 2, 1]", {33, 11, 21, 63});
  std::string const a = "float[1, 1, 3] a = {1, 2, 3}, float[1, 1, 2] w = {10, 1}";
  check_result("r = CausalConvWithState<dilation = 2>(a, w)", a, "f32[1, 1, 3]", {1, 2, 13});
  check_result("r = CausalConvWithState<dilation = 2>(a, w, _, w)", a, "f32[1, 1, 3]", {101, 12, 13});
  check_result("p, r = CausalConvWithState(a, w)", a, "f32[1, 1, 1]", {3});
}

TEST_CASE("opaque operators say which dimensions can be split") {
  auto const describe = [](std::string const& inputs, std::string const& body) {
    Graph const graph = require_value(read(inputs, body, "int64 one = {1}, int64 four = {4}")).graph;
    for (GraphNode const& node : graph.nodes()) {
      if (auto const* const attrs = std::get_if<OpaqueAttrs>(&node.op)) {
        return attrs->rule + ": " + to_string(attrs->outputs[0]);
      }
    }
    return std::string{};
  };
  CHECK(describe("float[2, 3, 8, 9] x, float[2, 5, 6, 2] g", "y = GridSample(x, g)") ==
        "a b w0^ w1^, a c d w2^ -> a b c d: f32[2, 3, 5, 6]");
  CHECK(describe("float[2, 3, 4] x", "y = CumProd(x, one)") == "a w0^ c -> a w1^ c: f32[2, 3, 4]");
  CHECK(describe("float[2, 3, 3] x", "y = Det(x)") == "a w0^ w1^ -> a: f32[2]");
  CHECK(describe("float[2, 3] x", "y = BitCast<to = 6>(x)") == "a b -> a b: i32[2, 3]");
  CHECK(describe("float[2, 9] x", "y = Multinomial<sample_size = 4>(x)") == "b w0^ -> b w1^: i32[2, 4]");
  CHECK(describe("float[2, 10, 1] x", "y = DFT<onesided = 1>(x)").ends_with("f32[2, 6, 2]"));
  CHECK(describe("float[2, 10, 1] x", "y = STFT(x, four, _, four)").ends_with("f32[2, 2, 3, 2]"));
  CHECK(describe("float[2, 3, 8, 9] x, float[5, 4] r, int64[5] i", "y = RoiAlign<output_width = 7>(x, r, i)")
            .ends_with("f32[5, 3, 1, 7]"));
  CHECK(describe("float[2, 5, 8] q, float[2, 5, 4] k",
                 "y, s = LinearAttention<q_num_heads = 2, kv_num_heads = 1>(q, k, k)")
            .ends_with("f32[2, 5, 2, 4]"));
  std::string const deformed = "float[2, 3, 5, 5] x, float[6, 3, 2, 2] w, float[2, 8, 4, 4] o";
  CHECK(list_nodes(read(deformed, "y = DeformConv(x, w, o)")) == "opaque reshape conv_2d ");
  CHECK(get_shape(deformed, "y = DeformConv(x, w, o)") == "f32[2, 6, 4, 4]");
  CHECK(get_last_operator("float[2, 3] x", "y = CumProd<reverse = 1>(x, one)", "int64 one = {1}") !=
        get_last_operator("float[2, 3] x", "y = CumProd(x, one)", "int64 one = {1}"));
}

}  // namespace shardwise::test

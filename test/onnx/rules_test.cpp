#include "onnx/text_models.h"

// Expected values are worked out from the ONNX specification.

namespace shardwise::test {

TEST_CASE("folding rounds as the type does") {
  auto const get_length = [](int type, std::string const& value) {
    return get_shape(
        "float[1] x",
        "h = Cast<to = " + std::to_string(type) + ">(a) n = Cast<to = 7>(h) y = ConstantOfShape(n)",
        "int64[1] a = {" + value + "}");
  };
  using ONNX_NAMESPACE::TensorProto;
  CHECK(get_length(TensorProto::FLOAT16, "2049") == "f32[2048]");
  CHECK(get_length(TensorProto::FLOAT16, "2051") == "f32[2052]");
  CHECK(get_length(TensorProto::FLOAT16, "65519") == "f32[65504]");
  CHECK(get_length(TensorProto::BFLOAT16, "257") == "f32[256]");
  CHECK(get_length(TensorProto::FLOAT, "16777217") == "f32[16777216]");
  CHECK(get_shape("float[1] x", "y = Range(a, b, c)",
                  "float a = {-0.000000001}, float b = {2}, float c = {1}") == "f32[2]");
}

TEST_CASE("arithmetic on integers past 2^53 is not guessed") {
  std::string const constants = "int64[1] end = {9223372036854775807}, int64[1] a = {10}";
  check_refused(read("float[1] x", "n = Mod(end, a) y = ConstantOfShape(n)", constants), "overflows");
  CHECK(get_shape("float[1] x", "n = Min(end, a) y = ConstantOfShape(n)", constants) == "f32[10]");
}

TEST_CASE("a mean of integers is truncated") {
  check_result("r = ReduceMean(a, last)", "int64[2, 2] a = {1, 2, -1, -2}, int64[1] last = {-1}", "i64[2, 1]",
               {1, -1});
}

TEST_CASE("Mod has the divisor's sign, and does not overflow") {
  check_result("r = Mod(a, b)", "int8[4] a = {100, -1, 5, 6}, int8[4] b = {120, 3, -3, -3}", "i8[4]",
               {100, 2, -1, 0});
}

TEST_CASE("ReduceLogSumExp does not overflow") {
  check_result("h = Cast<to = 10>(a) e = Expand(h, n) s = ReduceLogSumExp(e) r = Floor(s)",
               "float[1] a = {0}, int64[1] n = {70000}", "f16[1]", {11});
  check_result("r = ReduceLogSumExp<keepdims = 0>(a, last)",
               "float[2, 2] a = {1000, 1000, -1000, 0}, int64[1] last = {1}", "f32[2]",
               {1000 + std::log(2), 0});
}

TEST_CASE("a sum that overflows f16 does not spoil a result that fits") {
  std::string const a = "float[2] a = {300, 400}";
  check_result("h = Cast<to = 10>(a) r = ReduceL2(h)", a, "f16[1]", {500});
  check_result("h = Cast<to = 10>(a) r = LpNormalization(h)", "float[2] a = {0, -400}", "f16[2]", {0, -1});
  check_result("h = Cast<to = 10>(a) s = ReduceLogSum(h) r = Floor(s)", "float[2] a = {60000, 60000}",
               "f16[1]", {11});
  check_result("h = Cast<to = 10>(a) r = NegativeLogLikelihoodLoss(h, labels)",
               "float[2, 1] a = {-40000, -40000}, int64[2] labels = {0, 0}", "f16[]", {40000});
}

TEST_CASE("nothing that a node is given is ignored") {
  std::string const x = "float[1, 1, 4] x";
  check_refused(read(x, "y = Relu(x, x)"), "takes no input 1, but got 'x'");
  check_refused(read(x, "y = Add(x, x, x)"), "takes no input 2");
  check_refused(read("float[2, 2] x, float[2] b", "y = MatMul(x, x, b)"), "takes only two inputs");
  check_refused(read(x, R"(y = MaxPool<kernel_shape = [2], auto_pad = "VALID", pads = [1, 1]>(x))"),
                "pads cannot be given together with auto_pad=VALID");
  check_refused(read(x, "s = Shape(x) y = ConstantOfShape<value = 1>(s)"), "value must be a tensor");
}

TEST_CASE("a layer's weights do not widen its result") {
  std::string const inputs = "float[1, 1] x, float[3, 1] w";
  for (std::string const body : {"y = PRelu(x, w)", "y = Gemm(x, x, w)", "y = LayerNormalization(x, w)"}) {
    check_refused(read(inputs, body), "f32[3, 1] cannot be broadcast to f32[1, 1]");
  }
}

TEST_CASE("empty parts") {
  std::string const a = "int64[1, 3] a = {1, 2, 3}, int64[3] sizes = {1, 0, 2}";
  std::string const split = "p, e, q = Split<axis = 1>(a, sizes) ";
  check_result(split + "r = Concat<axis = 1>(q, e, p)", a, "i64[1, 3]", {2, 3, 1});
  CHECK(get_shape("float[1] x", split + "y = Transpose(e)", a) == "i64[0, 1]");
  CHECK(get_shape("float[2, 3] x", split + "y = Gather(x, e)", a) == "f32[1, 0, 3]");
  CHECK(get_shape("float[4] x", "p, q, y = Split<num_outputs = 3>(x)") == "f32[0]");
  check_refused(read("float[4] x", "p, q, y = Split(x, sizes)", a), "do not add up to a dimension of size 4");
}

TEST_CASE("batch normalisation in mixed precision") {
  Parsed<OnnxModel> const model = read("float16[2, 2] x", "y = BatchNormalization(x, w, w, s, s)",
                                       "float[2] w = {1, 2}, float[2] s = {3, 4}");
  CHECK(list_nodes(model) == "w:weight cast cast s:frozen_weight cast cast batch_norm ");
  CHECK(model->tensors.back().shape == whole("f16[2, 2]"));
}

TEST_CASE("Resize") {
  auto const check_sizes = [](std::string const& attributes, std::vector<double> const& values) {
    std::string const size = std::to_string(values.size());
    check_result("r = Resize<axes = [-1], " + attributes + ">(a, _, _, sizes)",
                 "float[1, 4] a = {0, 8, 16, 48}, int64[1] sizes = {" + size + "}", "f32[1, " + size + "]",
                 values);
  };
  std::string const asymmetric = R"(coordinate_transformation_mode = "asymmetric")";
  check_sizes(R"(mode = "nearest")", {0, 8, 48});
  check_sizes(asymmetric, {0, 0, 8, 8, 16, 16, 48, 48});
  check_sizes(asymmetric + R"(, nearest_mode = "round_prefer_ceil")", {0, 8, 8, 16, 16, 48, 48, 48});
  check_sizes(asymmetric + R"(, nearest_mode = "floor")", {0, 0, 8, 16, 16, 48});
  check_sizes(asymmetric + R"(, nearest_mode = "ceil")", {0, 16, 48});
  check_sizes(R"(mode = "linear")", {0, 2, 6, 10, 14, 24, 40, 48});
  check_sizes(R"(mode = "linear", coordinate_transformation_mode = "align_corners")",
              {0, 4, 8, 12, 16, 32, 48});
  check_sizes(R"(mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel")", {0});
  check_sizes(R"(mode = "linear", antialias = 1)", {5, 31});
  check_sizes(R"(mode = "linear", antialias = 1, exclude_outside = 1)", {40.0 / 7, 200.0 / 7});
  check_sizes(R"(mode = "cubic")", {3.25, 32.75});
  check_sizes(R"(mode = "cubic", cubic_coeff_a = -0.5)", {3.5, 32.5});
  check_result(
      R"(r = Resize<mode = "linear", coordinate_transformation_mode = "half_pixel_symmetric">(a, _, s))",
      "float[4] a = {0, 8, 16, 48}, float[1] s = {0.625}", "f32[2]", {5.6, 25.6});
  check_result(R"(r = Resize<mode = "linear">(a, _, s))",
               "float[2, 2] a = {0, 4, 8, 12}, float[2] s = {2, 0.5}", "f32[4, 1]", {2, 4, 8, 10});

  CHECK(get_shape("float[10] x", "y = Resize(x, _, s)", "float[1] s = {0.7}") == "f32[7]");
  CHECK(list_nodes(read("float[3] x", "y = Resize(x, _, s)", "float[1] s = {2}")) ==
        "reshape resize reshape ");
  check_refused(read("float[3] x", "y = Resize(x, _, s)", "float[1] s = {0.1}"), "would have size 0");
  check_refused(read("float[3] x", "y = Resize(x, _, s, n)", "float[1] s = {2}, int64[1] n = {9}"),
                "either scales or sizes");
  check_refused(read("uint8[3] x", R"(y = Resize<mode = "linear">(x, _, s))", "float[1] s = {2}"),
                "only floats");
}

TEST_CASE("Resize is one operator wherever the library's computes the same") {
  auto const list = [](std::string const& attributes, std::string const& scales) {
    return list_nodes(read("float[1, 4, 4, 4] x", "y = Resize<" + attributes + ">(x, _, s)",
                           "float[4] s = {" + scales + "}"));
  };
  CHECK(list(R"(mode = "linear")", "1, 1, 1.5, 0.5") == "resize ");
  CHECK(list(R"(mode = "cubic")", "1, 2, 2, 1") == "resize ");
  CHECK(list(R"(mode = "nearest")", "1, 1, 2, 3") == "resize ");
  // Here outputs lie midway between inputs, and ONNX rounds those down.
  CHECK(list(R"(mode = "nearest")", "1, 1, 2, 0.5") == "gather resize ");
  // This scale is not the ratio of the sizes.
  CHECK(list(R"(mode = "linear")", "1, 1, 1, 1.3") == "gather element_binary reduce ");
}

TEST_CASE("Pad") {
  auto const pad = [](std::string const& mode) { return "r = Pad<mode = \"" + mode + "\">(a, p)"; };
  std::string const a = "int64[4] a = {1, 2, 3, 4}, int64[2] p = {2, -1}";
  check_result(pad("reflect"), a, "i64[5]", {3, 2, 1, 2, 3});
  check_result(pad("edge"), a, "i64[5]", {1, 1, 1, 2, 3});
  check_result(pad("wrap"), a, "i64[5]", {2, 3, 1, 2, 3});
  check_result("e = Pad(a, p, v) r = Concat<axis = 0>(a, e)",
               "int64[2] a = {1, 2}, int64[2] p = {-3, 2}, int64 v = {9}", "i64[3]", {1, 2, 9});
  CHECK(list_nodes(read("float[4, 4] a", pad("reflect") + " y = Identity(r)", "int64[4] p = {1, 2, 3, 0}")) ==
        "pad ");
}

TEST_CASE("a max pool's indices count through the whole tensor, and MaxUnpool takes them") {
  std::string const a = "float[1, 2, 2, 3] a = {1, 9, 3, 4, 5, 6, 7, 8, 0, 10, 2, 1}";
  check_result("v, r = MaxPool<kernel_shape = [2, 2]>(a)", a, "i64[1, 2, 1, 2]", {1, 1, 9, 7});
  check_result("v, r = MaxPool<kernel_shape = [2, 2], storage_order = 1>(a)", a, "i64[1, 2, 1, 2]",
               {2, 2, 7, 8});

  std::string const window = "<kernel_shape = [2], strides = [2]>";
  std::string const both =
      "v, i = MaxPool" + window + "(a) s = Shape(a) r = MaxUnpool" + window + "(v, i, s)";
  check_result(both, "float[1, 2, 5] a = {1, 2, 4, 3, 9, 6, 5, 7, 8, 9}", "f32[1, 2, 5]",
               {0, 2, 4, 0, 0, 6, 0, 0, 8, 0});
  CHECK(list_nodes(read("float[1, 2, 5] a", both + " y = Identity(r)")) == "pool_1d max_unpool_1d ");
  check_result("r = MaxUnpool" + window + "(v, i)", "float[2, 1, 1] v = {5, 6}, int64[2, 1, 1] i = {1, 2}",
               "f32[2, 1, 2]", {0, 5, 6, 0});
  check_refused(read("float[1, 1, 1] v, int64[1, 1, 1] i", "y = MaxUnpool" + window + "(v, i, s)",
                     "int64[3] s = {2, 1, 2}"),
                "output_shape must have");
}

TEST_CASE("batch normalisation in training moves its statistics as ONNX does") {
  std::string const a =
      "float[2, 1] a = {1, 5}, float[1] w = {2}, float[1] b = {1}, float[1] m = {10}, float[1] v = {20}";
  std::string const norm =
      " = BatchNormalization<training_mode = 1, momentum = 0.75, epsilon = 0.0>(a, w, b, m, v)";
  check_result("r, p, q" + norm, a, "f32[2, 1]", {-1, 3});
  check_result("p, r, q" + norm, a, "f32[1]", {8.25});
  check_result("p, q, r" + norm, a, "f32[1]", {16});
  CHECK(list_nodes(read("float[2, 1] a", "y, p, q" + norm, a.substr(a.find("float[1]")))) ==
        "w:weight b:weight m:frozen_weight v:frozen_weight batch_norm ");
}

TEST_CASE("group and instance normalisation") {
  std::string const a =
      "float[1, 4, 1] a = {1, 3, 10, 0}, float[2] g = {2, 3}, float[4] c = {1, 2, 3, 4}, float[1, 2, 2] b = "
      "{1, 3, 10, 0}";
  std::string const groups = "r = GroupNormalization<num_groups = 2, epsilon = 0.0>";
  check_result(groups + "(a, g, g)", a, "f32[1, 4, 1]", {0, 4, 6, 0});
  check_result(groups + "(a, c, c)", a, "f32[1, 4, 1]", {0, 4, 6, 0});
  check_result("r = InstanceNormalization<epsilon = 0.0>(b, g, g)", a, "f32[1, 2, 2]", {0, 4, 6, 0});
  CHECK(list_nodes(read("float[1, 4, 9] x", "y = InstanceNormalization(x, c, c)", a)) ==
        "c:weight group_norm ");
}

TEST_CASE("unsigned, 4-bit and 8-bit floating-point types are decoded") {
  auto const decode = [](int type, std::int64_t count, std::string const& bytes) {
    ONNX_NAMESPACE::ModelProto model =
        parse("double[1] x",
              "c = Constant<value = float[1] {0}>() d = Cast<to = 11>(c) y = Concat<axis = 0>(x, d)");
    ONNX_NAMESPACE::TensorProto& tensor =
        *model.mutable_graph()->mutable_node(0)->mutable_attribute(0)->mutable_t();
    tensor.set_data_type(type);
    tensor.set_dims(0, count);
    tensor.set_raw_data(bytes);
    model.set_producer_name("pytorch");
    return fmt::format(
        "{}",
        fmt::join(require_value(read_onnx(model.SerializeAsString())).graph.constant_steps()[0].values, " "));
  };
  CHECK(decode(4, 1, "\xfe\xff") == "65534");
  CHECK(decode(12, 1, "\xfe\xff\xff\xff") == "4294967294");
  CHECK(decode(22, 3, "\x87\x0f") == "7 -8 -1");
  CHECK(decode(17, 4, "\x7e\x01\xb8\x7f") == "448 0.001953125 -1 nan");
  CHECK(decode(19, 4, "\x7b\x02\xfc\x7d") == "57344 3.0517578125e-05 -inf nan");
  CHECK(decode(16, 2, "\xc0\x3f\x80\xff") == "1.5 -inf");
  check_result("e = Cast<to = 17>(a) r = Cast<to = 1>(e)", "float[2] a = {1000, -0.5}", "f32[2]",
               {448, -0.5});
}

TEST_CASE("Einsum") {
  auto const einsum = [](std::string const& equation, std::string const& inputs) {
    return "r = Einsum<equation = \"" + equation + "\">(" + inputs + ")";
  };
  std::string const tensors =
      "int64[2, 3] a = {1, 2, 3, 4, 5, 6}, int64[3] v = {1, 0, -2}, int64[1] u = {10}, int64[2, 1, 3] b = "
      "{1, 0, 0, 0, 1, 1}";
  check_result(einsum("ji", "a"), tensors, "i64[3, 2]", {1, 4, 2, 5, 3, 6});
  check_result(einsum("ij -> j", "a"), tensors, "i64[3]", {5, 7, 9});
  check_result(einsum("ij,j", "a, v"), tensors, "i64[2]", {-5, -8});
  check_result(einsum("ij,j->i", "a, u"), tensors, "i64[2]", {60, 150});
  check_result(einsum("ij,ij->", "a, a"), tensors, "i64[]", {91});
  check_result(einsum("ij,k->ki", "a, v"), tensors, "i64[3, 2]", {6, 15, 0, 0, -12, -30});
  check_result(einsum("...j,...j->...", "a, b"), tensors, "i64[2, 2]", {1, 4, 5, 11});
  check_result(einsum("ij,kj,j->ik", "a, a, v"), tensors, "i64[2, 2]", {-17, -32, -32, -56});

  auto const check_error = [&](std::string const& equation, std::string const& inputs,
                               std::string const& text) {
    check_refused(read("float[1] x", einsum(equation, inputs) + " y = Identity(r)", tensors), text);
  };
  check_error("ij,j", "a", "a term for each of the 1 inputs");
  for (std::string const equation : {"ii->i", "ijk", "ij->k", "i0"}) {
    check_error(equation, "a", "einsum");
  }
  check_result(einsum("ii", "s"), "int64[2, 2] s = {1, 2, 3, 4}", "i64[]", {5});
  check_result(einsum("...j,...j,j", "a, b, v"), tensors, "i64[2, 2]", {1, 4, -6, -12});

  Graph const graph = require_value(read("float[2, 5] a, float[5, 7] b, float[7, 3] c",
                                         einsum("ij,jk,kl", "a, b, c") + " y = Identity(r)"))
                          .graph;
  CHECK(graph.nodes().end()[-3].op == EinsumAttrs{"ij,jk->ik"});
  CHECK(graph.nodes().end()[-2].op == EinsumAttrs{"ik,kl->il"});
  CHECK(graph.nodes().end()[-2].covers == std::vector<std::string>{"r", "y"});
}

TEST_CASE("losses") {
  std::string const tensors =
      "float[3, 2] a = {-1, -2, -3, -4, -5, -5}, int64[3] all = {1, 0, 1}, int64[3] some = {1, -100, 0}, "
      "float[2] w = {1, 3}";
  std::string const likelihood = "r = NegativeLogLikelihoodLoss";
  check_result(likelihood + "(a, all)", tensors, "f32[]", {10.0 / 3});
  check_result(likelihood + R"(<reduction = "sum">(a, all, w))", tensors, "f32[]", {24});
  check_result(likelihood + "<ignore_index = -100>(a, some)", tensors, "f32[]", {3.5});
  check_result(likelihood + "<ignore_index = -100>(a, some, w)", tensors, "f32[]", {11.0 / 4});
  check_result(R"(r = SoftmaxCrossEntropyLoss<reduction = "none", ignore_index = -100>(a, some))", tensors,
               "f32[3]", {std::log(1 + std::exp(1)), 0, std::log(2)});
  check_result("loss, r = SoftmaxCrossEntropyLoss(a, b)", "float[1, 2] a = {3, 3}, int64[1] b = {0}",
               "f32[1, 2]", {-std::log(2), -std::log(2)});

  std::string const loss = "y = SoftmaxCrossEntropyLoss(x, labels, w)";
  CHECK(list_nodes(read("float[3, 2] x, int64[3] labels", loss, tensors)) == "cross_entropy ");
  check_result("r = SoftmaxCrossEntropyLoss<ignore_index = -100>(a, some, w)", tensors, "f32[]",
               {(3 * std::log(1 + std::exp(1)) + std::log(2)) / 4});
  // The batch and the sequence stay apart.
  CHECK(list_nodes(read("float[4, 5, 2] x, int64[4, 5] labels",
                        "a = Flatten<axis = 2>(x) b = Reshape(labels, all) y = SoftmaxCrossEntropyLoss(a, b)",
                        "int64[1] all = {-1}")) == "cross_entropy ");
  check_refused(read("float[3, 2] x, int64[2] labels", loss, tensors), "i64[2] are no labels for f32[3, 2]");
  check_refused(read("float[3, 4] x, int64[3] labels", loss, tensors), "f32[2] are no weights for 4 classes");
}

TEST_CASE("ScatterND") {
  std::string const a =
      "int64[3, 2] a = {1, 2, 3, 4, 5, 6}, int64[2, 1] rows = {-1, 0}, int64[2, 2] u = {7, 8, 9, 10}, "
      "int64[2, 2] places = {1, 1, 0, -2}, int64[2] v = {7, 8}";
  check_result("r = ScatterND(a, rows, u)", a, "i64[3, 2]", {9, 10, 3, 4, 7, 8});
  check_result("r = ScatterND(u, places, v)",
               "int64[2] v = {7, 8}, int64[2, 2] u = {1, 2, 3, 4}, int64[2, 2] places = {1, 1, 0, -2}",
               "i64[2, 2]", {8, 2, 3, 7});
  check_refused(read("int64[3, 2] x", "y = ScatterND(x, rows, v)", a), "i64[2] are not the updates");
  check_result("r = ScatterND(a, i, u)", "int64[2, 1] i = {-1, 0}, " + a, "i64[3, 2]", {9, 10, 3, 4, 7, 8});
  check_result(R"(r = ScatterND<reduction = "add">(a, rows, u))", a, "i64[3, 2]", {10, 12, 3, 4, 12, 14});
  check_result(R"(r = ScatterND<reduction = "mul">(a, rows, u))", a, "i64[3, 2]", {9, 20, 3, 4, 35, 48});
  check_refused(read("int64[3, 2] x", "y = ScatterND(x, u, v)", a),
                "index 7 is outside a dimension of size 3");
  check_refused(read("int64[3, 2] x", "y = GatherND(x, u)", a), "index 7 is outside a dimension of size 3");

  // What is assigned may train, but not what is filled in.
  CHECK(list_nodes(read("float[2, 2] x", "a = ScatterND(x, i, token) y = ScatterND(zeros, both, a)",
                        "int64[1, 1] i = {0}, int64[2, 1] both = {1, 0}, float[1, 2] token = {1, 2}, "
                        "float[2, 2] zeros = {0, 0, 0, 0}")) == "token:weight scatter scatter ");
}

TEST_CASE("ScatterElements") {
  std::string const a =
      "int64[2, 2] i = {2, 0, -2, 1}, int64[2, 3] a = {1, 2, 3, 4, 5, 6}, int64[2, 2] u = {10, 20, 30, 40}";
  check_result(R"(r = ScatterElements<axis = 1, reduction = "add">(a, i, u))", a, "i64[2, 3]",
               {21, 2, 13, 4, 75, 6});
  check_result(R"(r = ScatterElements<axis = 1, reduction = "mul">(a, i, u))", a, "i64[2, 3]",
               {20, 2, 30, 4, 6000, 6});
  check_result("r = ScatterElements(a, i, u)",
               "int64[2, 2] a = {1, 2, 3, 4}, int32[1, 2] i = {1, 0}, int64[1, 2] u = {7, 8}", "i64[2, 2]",
               {1, 8, 7, 4});
  check_result("r = ScatterElements(a, i, u)",
               "int64[2, 3] a = {1, 2, 3, 4, 5, 6}, int64[1, 2] i = {1, 0}, int64[1, 2] u = {7, 8}",
               "i64[2, 3]", {1, 8, 3, 7, 5, 6});
  check_result(R"(r = ScatterElements<reduction = "max">(a, i, u))",
               "int64[2, 3] a = {1, 2, 3, 4, 5, 6}, int64[1, 2] i = {1, 0}, int64[1, 2] u = {7, 1}",
               "i64[2, 3]", {1, 2, 3, 7, 5, 6});
  CHECK(list_nodes(read("int64[99] x", "y = ScatterElements(x, x, x)")).ends_with(" scatter "));
  check_refused(read("int64[3, 1] x", "y = ScatterElements(x, i, u)", a), "are not the updates");
  check_refused(read("int64[17] x", R"(y = ScatterElements<reduction = "max">(x, x, x))"), "at most 16");
}

TEST_CASE("OneHot") {
  std::string const a = "int64[3] a = {1, -2, 2}, int64 depth = {2}, float[2] values = {5, 9}";
  check_result("r = OneHot(a, depth, values)", a, "f32[3, 2]", {5, 9, 9, 5, 5, 5});
  check_result("r = OneHot<axis = 0>(a, depth, values)", a, "f32[2, 3]", {5, 9, 5, 9, 5, 5});
  CHECK(list_nodes(read("int64[3] x", "y = OneHot(x, depth, values)", a)).find("weight") ==
        std::string::npos);
}

TEST_CASE("ConvTranspose with SAME padding or a given size") {
  // Uncropped, with a stride of 2, the result is 1, 10, 102, 20, 200.
  std::string const a = "float[1, 1, 2] a = {1, 2}, float[1, 1, 3] w = {1, 10, 100}";
  auto const check_cropped = [&](std::string const& attributes, std::vector<double> const& values) {
    check_result("r = ConvTranspose<strides = [2], " + attributes + ">(a, w)", a,
                 "f32[1, 1, " + std::to_string(values.size()) + "]", values);
  };
  check_cropped(R"(auto_pad = "SAME_UPPER")", {1, 10, 102, 20});
  check_cropped(R"(auto_pad = "SAME_LOWER")", {10, 102, 20, 200});
  check_cropped("output_shape = [2]", {102, 20});
  check_cropped("output_shape = [6]", {1, 10, 102, 20, 200, 0});
  check_cropped("output_shape = [5], output_padding = [1]", {10, 102, 20, 200, 0});
}

TEST_CASE("count_include_pad does not count what ceil_mode adds") {
  check_result(
      "r = AveragePool<kernel_shape = [2], dilations = [2], strides = [2], ceil_mode = 1, count_include_pad "
      "= 1>(a)",
      "float[1, 1, 4] a = {1, 2, 3, 4}", "f32[1, 1, 2]", {2, 3});
}

TEST_CASE("pooling by a norm") {
  std::string const a = "float[1, 1, 3] a = {3, -4, 12}";
  check_result("r = LpPool<kernel_shape = [2], strides = [2], ceil_mode = 1>(a)", a, "f32[1, 1, 2]", {5, 12});
  check_result("r = GlobalLpPool(a)", a, "f32[1, 1, 1]", {13});
  check_result("r = GlobalLpPool<p = 1>(a)", a, "f32[1, 1, 1]", {19});
  check_result("r = GlobalLpPool(a)", "float[1, 1, 1, 1, 2, 2] a = {1, -1, 1, 1}", "f32[1, 1, 1, 1, 1, 1]",
               {2});
  CHECK(list_nodes(read("float[1, 1, 3] x", "y = LpPool<kernel_shape = [2]>(x)")) == "pool_1d ");
  check_refused(read("float[1, 1, 3] x", "y = GlobalLpPool<p = 0>(x)"), "p is 0");
}

TEST_CASE("activations made of others") {
  std::string const a = "float[3] a = {-4, 1, 3}";
  check_result("r = Celu<alpha = 2.0>(a)", a, "f32[3]", {2 * std::expm1(-2), 1, 3});
  check_result("r = Softsign(a)", a, "f32[3]", {-0.8, 0.5, 0.75});
  check_result("r = ThresholdedRelu(a)", a, "f32[3]", {0, 0, 3});
}

}  // namespace shardwise::test

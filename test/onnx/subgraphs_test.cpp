#include "onnx/text_models.h"

namespace shardwise::test {
namespace {

/// Adds `local.<name>`, whose output is `y`.
ONNX_NAMESPACE::FunctionProto& add_function(ONNX_NAMESPACE::ModelProto& model, std::string const& name,
                                            std::string const& inputs, std::string const& body,
                                            int opset = 19) {
  ONNX_NAMESPACE::ModelProto const own = parse(inputs, body, "", opset);
  ONNX_NAMESPACE::FunctionProto& function = *model.add_functions();
  function.set_domain("local");
  function.set_name(name);
  for (ONNX_NAMESPACE::ValueInfoProto const& input : own.graph().input()) {
    function.add_input(input.name());
  }
  function.add_output("y");
  *function.mutable_node() = own.graph().node();
  *function.mutable_opset_import() = own.opset_import();
  return function;
}

}  // namespace

TEST_CASE("If takes the branch that the shapes choose") {
  auto const choose = [](std::string const& output, std::string const& condition, std::string const& first,
                         std::string const& second) {
    return output + " = If(" + condition + ") <then_branch = a () => (float[] t) {" + first +
           "}, else_branch = b () => (float[] t) {" + second + "}> ";
  };
  std::string const is_one = "n = Shape<start = 1>(x) c = Equal(n, one) ";
  std::string const one = "int64[1] one = {1}";
  std::string const squeeze = is_one + choose("y", "c", "t = Squeeze(x, one)", "t = Relu(x)");
  CHECK(get_shape("float[3, 1] x", squeeze, one) == "f32[3]");
  CHECK(get_shape("float[3, 2] x", squeeze, one) == "f32[3, 2]");
  CHECK(list_nodes(read("float[3, 2] x", squeeze, one)) == "element_unary ");
  CHECK(require_value(read("float[3, 2] x", squeeze, one)).tensors.size() == 3);

  // The inner condition is made before the outer one, and holds where that does not.
  std::string const nested =
      "d = Equal(one, one) " + is_one +
      choose("y", "c", choose("u", "d", "t = Squeeze(x, one)", "t = Identity(x)") + "t = Softmax(u)",
             "t = Transpose(x)");
  CHECK(get_shape("float[3, 1] x", nested, one) == "f32[3]");
  CHECK(get_shape("float[3, 2] x", nested, one) == "f32[2, 3]");

  check_refused(read("float[2] x, bool c", choose("y", "c", "t = Relu(x)", "t = Neg(x)")),
                "node 'y' (If): 'c' depends on an input");
  check_refused(read("float[2] x, bool c", choose("y", "c", "t = Unique(x)", "t = Neg(x)")), "Unique: 't'");
  check_refused(read("float[2] x, bool c", choose("y, z", "c", "t = Relu(x)", "t = Neg(x)")),
                "a then_branch with no inputs and 2 outputs");
  check_refused(read("bool c", "y = If(c)"), "needs one condition");
}

TEST_CASE("local functions") {
  ONNX_NAMESPACE::ModelProto model =
      parse("float[3, 2] x", "a = local.Layer<side = 0>(x, w, b) c = local.Layer(a, w) y = local.Outer(c)",
            "float[2, 2] w = {1, 2, 3, 4}, float[2] b = {5, 6}");
  ONNX_NAMESPACE::AttributeProto& axis = *add_function(model, "Layer", "float x, float m, float bias",
                                                       "a = Gemm(x, m, bias) y = Softmax<axis = 9>(a)")
                                              .mutable_node(1)
                                              ->mutable_attribute(0);
  axis.clear_i();
  axis.set_ref_attr_name("side");
  add_function(model, "Outer", "float x", "a = local.Same(x) y = Unsqueeze<axes = [0]>(a)", 11);
  add_function(model, "Same", "float y", "");

  OnnxModel const read_back = require_value(read(model));
  CHECK(read_back.tensors == std::vector<NamedShape>{{"a", whole("f32[3, 2]")},
                                                     {"c", whole("f32[3, 2]")},
                                                     {"y", whole("f32[1, 3, 2]")}});
  CHECK(list_nodes(read_back) == "w:weight transpose b:weight linear softmax linear softmax reshape ");
  std::vector<std::int64_t> dims;
  for (GraphNode const& node : read_back.graph.nodes()) {
    if (auto const* const softmax = std::get_if<SoftmaxAttrs>(&node.op)) {
      dims.push_back(softmax->dim);
    }
  }
  CHECK(dims == std::vector<std::int64_t>{-2, -1});
}

TEST_CASE("functions that never end, or multiply, are refused") {
  ONNX_NAMESPACE::ModelProto model = parse("float[2] x", "y = local.F0(x)");
  SUBCASE("recursion") {
    add_function(model, "F0", "float x", "y = local.F0(x)");
    check_refused(read(model), "nested too deeply");
  }
  SUBCASE("too many operands") {
    add_function(model, "F0", "", "y = Constant<value_int = 1>()");
    check_refused(read(model), "the function has only 0 inputs");
  }
  SUBCASE("doubling") {
    for (int level = 0; level < 30; ++level) {
      std::string const next = level < 29 ? "local.F" + std::to_string(level + 1) : "Relu";
      add_function(model, 'F' + std::to_string(level), "float x", fmt::format("a = {0}(x) y = {0}(a)", next));
    }
    // Too slow for a seed of the fuzzer.
    check_refused(read_onnx(model.SerializeAsString()), ErrorCode::TOO_LARGE,
                  "with its functions written out");
  }
}

TEST_CASE("a Loop of known length is unrolled") {
  auto const loop = [](std::string const& outputs, std::string const& inputs) {
    return outputs + " = Loop(" + inputs +
           ") <body = b (int64 i, bool c, int64[] v) => (bool d, int64[] u, int64[] v) {" +
           "u = Add(v, i) d = Less(i, two)}> ";
  };
  std::string const a =
      "int64[1] a = {10}, int64 n = {5}, int64 two = {2}, bool yes = {1}, int64 many = {1000000}";
  check_result(loop("r, all", "n, _, a"), a, "i64[1]", {20});
  check_result(loop("last, r", "n, _, a"), a, "i64[5, 1]", {10, 10, 11, 13, 16});
  check_result(loop("last, r", "many, yes, a"), a, "i64[3, 1]", {10, 10, 11});
  check_refused(read("int64[1] x", loop("y, all", "many, _, x"), a), ErrorCode::TOO_LARGE,
                "more than 8192 steps");
  check_refused(read("int64[1] x, bool go", loop("y, all", "n, go, x"), a),
                "whether it goes on depends on an input");
  check_refused(read("int64[1] x", loop("y, all", "n, _"), a), "it needs a body with 2 inputs");
}

TEST_CASE("a Scan is unrolled") {
  auto const scan = [](std::string const& outputs, std::string const& attributes) {
    return outputs + " = Scan(start, a) <num_scan_inputs = 1, " + attributes +
           "body = b (int64[] sum, int64[] x) => (int64[] s, int64[] t) {s = Add(sum, x) t = Identity(s)}> ";
  };
  std::string const a = "int64[2, 2] a = {1, 2, 3, 4}, int64[2] start = {10, 20}";
  check_result(scan("r, all", ""), a, "i64[2]", {14, 26});
  check_result(
      scan("last, r", "scan_input_axes = [1], scan_input_directions = [1], scan_output_axes = [-1], "), a,
      "i64[2, 2]", {12, 13, 24, 27});
}

TEST_CASE("scanned indices count from the end") {
  check_result(
      "r = Scan(a) <num_scan_inputs = 1, body = b (int64[] i) => (int64[] t) {t = Gather(table, i)}>",
      "int64[2] a = {-1, 0}, int64[3] table = {5, 6, 7}", "i64[2]", {7, 5});
}

TEST_CASE("what a loop or a call would multiply is bounded") {
  SUBCASE("an attribute") {
    check_refused(read("float[2] x", "y = Einsum<equation = \"i" + std::string(2000, ' ') + "\">(x)"),
                  "Einsum with more than 1024 values or bytes in equation");
  }
  SUBCASE("a name") {
    ONNX_NAMESPACE::ModelProto model = parse("float[2] x", "y = local.F(x)");
    add_function(model, "F", "float x", "y = Relu(x)").mutable_node(0)->set_name(std::string(1000, 'a'));
    model.mutable_graph()->mutable_node(0)->set_name(std::string(1000, 'b'));
    CHECK(require_value(read(model)).graph.nodes()[1].name.size() == MAX_ONNX_NAME_BYTES);
  }
}

TEST_CASE("sequences of known length") {
  std::string const a = "int64[5] a = {1, 2, 3, 4, 5}, int64 two = {2}, int64 back = {-1}, int64 zero = {0}";
  check_result("s = SplitToSequence(a, two) r = SequenceAt(s, back)", a, "i64[1]", {5});
  check_result(
      "s = SplitToSequence(a, two) e = SequenceErase(s, zero) i = SequenceInsert(e, a, back) r = "
      "ConcatFromSequence<axis = 0>(i)",
      a, "i64[8]", {3, 4, 1, 2, 3, 4, 5, 5});
  check_result(
      "s = SplitToSequence<keepdims = 0>(a) n = SequenceLength(s) l = SequenceAt(s, two) c = "
      "SequenceConstruct(n, l) "
      "r = ConcatFromSequence<axis = 0, new_axis = 1>(c)",
      a, "i64[2]", {5, 3});
  CHECK(list_nodes(read("float[3000] x", "s = SplitToSequence(x) y = ConcatFromSequence<axis = 0>(s)"))
            .starts_with("split "));
  check_refused(read("float[2] x", "s = SequenceEmpty() y = SequenceAt(s, zero)", a),
                "position 0 is outside a sequence of 0");
  check_refused(read("float[2] x", "s = SequenceConstruct(x) y = Shape(s)"),
                "is a sequence, but must be a tensor");
  check_refused(read("float[2] x", "y = SequenceLength(x)"), "is a tensor, but must be a sequence");
}

}  // namespace shardwise::test

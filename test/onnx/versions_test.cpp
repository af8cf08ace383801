#include "onnx/text_models.h"

namespace shardwise::test {

TEST_CASE("an opset that the reader does not know is refused") {
  for (int const opset : {FIRST_ONNX_OPSET, LAST_ONNX_OPSET}) {
    CHECK(read(parse("float[2] x", "y = Relu(x)", "", opset)));
  }
  for (int const opset : {FIRST_ONNX_OPSET - 1, LAST_ONNX_OPSET + 1}) {
    check_refused(read(parse("float[2] x", "y = Relu(x)", "", opset)), "from 7 to 29");
  }
}

TEST_CASE("attributes that became inputs") {
  std::string const a = "float[2, 3] a = {1, 2, 3, 4, 5, 6}";
  check_result("r = Clip<min = 2.0, max = 5.0>(a)", a, "f32[2, 3]", {2, 2, 3, 4, 5, 5}, 10);
  check_result("h = Cast<to = 10>(a) r = Clip<min = 5.0>(h)", a, "f16[2, 3]", {5, 5, 5, 5, 5, 6}, 10);
  check_result("r = Pad<pads = [0, 1, -1, 0], value = 9.0>(a)", a, "f32[1, 4]", {9, 1, 2, 3}, 10);
  check_result("r = Slice<starts = [1], ends = [100], axes = [1]>(a)", a, "f32[2, 2]", {2, 3, 5, 6}, 9);
  check_result("p, r = Split<axis = 1, split = [2, 1]>(a)", a, "f32[2, 1]", {3, 6}, 12);
  check_result("u = Unsqueeze<axes = [0, 3]>(a) r = Squeeze<axes = [0]>(u)", a, "f32[2, 3, 1]",
               {1, 2, 3, 4, 5, 6}, 12);
  check_result("r, i = TopK<k = 1>(a)", a, "f32[2, 1]", {3, 6}, 9);
  check_result("r = ReduceSum<axes = [0], keepdims = 0>(a)", a, "f32[3]", {5, 7, 9}, 12);
  check_result("r = ReduceMax<axes = [1]>(a)", a, "f32[2, 1]", {3, 6}, 17);
  check_result("d, r = Dropout<ratio = 0.5>(a)", a, "f32[2, 3]", {1, 1, 1, 1, 1, 1}, 7);
  check_refused(read("float[2] x", "y = Clip<min = 2.0>(x)"), "Clip with the attribute min");
  check_refused(
      read(parse("float[1, 1] x, float[1] w", "y = BatchNormalization<spatial = 0>(x, w, w, w, w)", "", 7)),
      "BatchNormalization with spatial=0");
}

TEST_CASE("before opset 13 a softmax takes its axis and all after it") {
  std::string const a = "float[1, 2, 2] a = {0, 0, 0, 0}";
  check_result("r = Softmax(a)", a, "f32[1, 2, 2]", {0.25, 0.25, 0.25, 0.25}, 12);
  check_result("r = Softmax<axis = 1>(a)", a, "f32[1, 2, 2]", {0.5, 0.5, 0.5, 0.5}, 13);
  std::string const b = "float[1, 2, 2] a = {1, 2, 4, 3}";
  check_result("r = Hardmax(a)", b, "f32[1, 2, 2]", {0, 0, 1, 0}, 11);
  check_result("r = Hardmax(a)", b, "f32[1, 2, 2]", {0, 1, 1, 0}, 13);
}

TEST_CASE("operators that were replaced, or changed their defaults") {
  std::string const a = "float[1, 1, 2] a = {0, 8}, float[3] s = {1, 1, 2}";
  check_result("r = Upsample<scales = [1.0, 1.0, 2.0]>(a)", a, "f32[1, 1, 4]", {0, 0, 8, 8}, 7);
  check_result(R"(r = Upsample<mode = "linear">(a, s))", a, "f32[1, 1, 4]", {0, 4, 8, 8}, 9);
  check_result(R"(r = Resize<mode = "linear">(a, s))", a, "f32[1, 1, 4]", {0, 4, 8, 8}, 10);
  check_result(R"(r = Resize<mode = "linear">(a, _, s))", a, "f32[1, 1, 4]", {0, 2, 6, 8}, 11);
  CHECK(list_nodes(read(parse("float[1, 1, 2] x", "y = Upsample(x, s)", a, 9))) == "resize ");
  std::string const row =
      "float[1, 1, 4] a = {1, 2, 3, 4}, float[3] s = {1, 1, 0.6}, float[3] half = {1, 1, 0.5}";
  check_result("r = Resize(a, s)", row, "f32[1, 1, 2]", {1, 3}, 10);
  CHECK(list_nodes(read(parse("float[1, 1, 4] x", "y = Resize(x, half)", row, 10))) == "resize ");
  check_result("r = Resize(a, s)", "float[7] a = {0, 1, 2, 3, 4, 5, 6}, float[1] s = {1.2}", "f32[8]",
               {0, 0, 1, 2, 3, 4, 5, 5}, 10);
  check_result("r = Scatter(a, i, u)", "int64[3] a = {1, 2, 3}, int64[1] i = {1}, int64[1] u = {9}", "i64[3]",
               {1, 9, 3}, 9);
  std::string const hot = "int64[1] i = {-1}, int64 depth = {2}, int64[2] values = {0, 1}";
  check_result("r = OneHot(i, depth, values)", hot, "i64[1, 2]", {0, 0}, 9);
  check_result("r = OneHot(i, depth, values)", hot, "i64[1, 2]", {0, 1}, 11);
  std::string const window = "w = HammingWindow(n) r = Mul(a, w)";
  check_result(window, "float a = {1}, int64 n = {2}", "f32[2]", {4.0 / 46, 1}, 28);
  check_result(window, "float a = {1}, int64 n = {2}", "f32[2]", {0.08, 1}, 29);
}

}  // namespace shardwise::test

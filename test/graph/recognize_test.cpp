#include <numbers>

#include "graph/recognizing.h"

namespace shardwise::test {
namespace {

TEST_CASE("spelled-out activations are recognised") {
  using enum UnaryOp;
  Spelling m;
  GraphValue const x = m.mul(m.input("x", "f64[3, 4]"), 2);
  auto const erf_gate = [&](double root) { return m.add(m.unary(ERF, m.with(BinaryOp::DIV, x, root)), 1); };
  auto const tanh_gate = [&](double cubic) {
    return m.add(m.unary(TANH, m.mul(m.add(x, m.mul(m.with(BinaryOp::POW, x, 3), cubic)),
                                     std::sqrt(2 / std::numbers::pi))),
                 1);
  };
  GraphValue const factored = m.mul(m.mul(x, 0.79788456), m.add(m.mul(m.mul(x, 0.044715), x), 1));
  std::vector<std::pair<GraphValue, UnaryOp>> const spellings{
      {m.mul(m.unary(SIGMOID, x), x), SILU},
      {m.div(x, m.add(m.unary(EXP, m.unary(NEG, x)), 1)), SILU},
      {m.mul(m.mul(x, erf_gate(std::numbers::sqrt2)), 0.5), GELU},
      {m.mul(x, m.mul(erf_gate(std::numbers::sqrt2), 0.5)), GELU},
      {m.mul(m.mul(x, 0.5), tanh_gate(0.044715)), GELU_TANH},
      {m.mul(m.mul(x, 0.5), m.add(m.unary(TANH, factored), 1)), GELU_TANH}};
  GraphValues const near_misses{m.mul(x, m.unary(SIGMOID, m.mul(x, 1.702))),
                                m.mul(x, m.unary(SIGMOID, m.unary(DETACH, x))),
                                m.mul(x, m.unary(SIGMOID, m.input("other", "f64[3, 4]"))),
                                m.mul(x, erf_gate(std::numbers::sqrt2)),
                                m.mul(m.mul(x, 0.5), erf_gate(1.414)),
                                m.mul(m.mul(x, 0.5), tanh_gate(0.045))};
  for (std::size_t index = 0; index < spellings.size(); ++index) {
    DOCTEST_SUBCASE(("spelling " + std::to_string(index)).c_str()) {
      Work const work = list_work(recognize(finish_covered(m, spellings[index].first), {}, 1e-8));
      CHECK(Work{work.begin() + 1, work.end()} ==
            Work{to_string(ElementUnaryAttrs{spellings[index].second})});
    }
    DOCTEST_SUBCASE(("near miss " + std::to_string(index)).c_str()) {
      check_not_recognized(finish_covered(m, near_misses[index]));
    }
  }
}

TEST_CASE("an instance norm between two reshapes is a group norm") {
  Spelling m;
  auto const normalise = [&](double scale, Dims const& dims) {
    GraphValues const inputs{m.reshape(m.mul(m.input("x", "f64[2, 4, 3]"), 2), {2, 2, 6}),
                             m.expand(m.number(scale), {2}), m.expand(m.number(0), {2})};
    return m.reshape(m.apply(GroupNormAttrs{2, true}, inputs), dims);
  };
  auto const find_norm = [&](GraphValue const& y) {
    Graph const graph = recognize(finish_covered(m, y));
    std::vector<GraphNode> const norms = find_nodes<GroupNormAttrs>(graph);
    REQUIRE(norms.size() == 1);
    return fmt::format("{} of {}", norms[0].inputs.size(), graph.get_operand_shapes(norms[0])[0]);
  };
  auto const scale_and_shift = [&](GraphValue const& y, std::string_view shape) {
    return m.add(m.weight("shift", shape), m.mul(m.weight("scale", shape), y));
  };
  SUBCASE("with a weight for each channel") {
    CHECK(find_norm(scale_and_shift(normalise(1, {2, 4, 3}), "f64[4, 1]")) == "3 of f64[2, 4, 3]");
  }
  SUBCASE("with other weights, which stay apart") {
    CHECK(find_norm(scale_and_shift(normalise(1, {2, 4, 3}), "f64[3]")) == "1 of f64[2, 4, 3]");
  }
  SUBCASE("once, if its unscaled result is read too") {
    GraphValue const y = normalise(1, {2, 4, 3});
    CHECK(find_norm(m.sub(scale_and_shift(y, "f64[4, 1]"), y)) == "1 of f64[2, 4, 3]");
  }
  SUBCASE("not if it scales") {
    CHECK(find_norm(normalise(2, {2, 4, 3})) == "3 of f64[2, 2, 6]");
  }
  SUBCASE("not if a channel lies in two groups") {
    CHECK(find_norm(normalise(1, {2, 3, 4})) == "3 of f64[2, 2, 6]");
  }
}

TEST_CASE("spelled-out norms are recognised") {
  using enum UnaryOp;
  Spelling m;
  GraphValue const x = m.input("x", "f64[2, 3, 4]");
  GraphValue const w = m.weight("w", "f64[4]");
  auto const inverse_root = [&](GraphValue const& of) {
    return m.unary(RSQRT, m.add(m.mean(m.unary(SQUARE, of), {-1}), 0.25));
  };
  GraphValue const narrow = m.cast(x, DataType::F32);
  GraphValue const centred = m.sub(x, m.mean(x, {-1}));
  Work wanted{to_string(RmsNormAttrs{{2}, true, 0.25})};
  GraphValue y;
  SUBCASE("Llama's, between casts") {
    y = m.mul(w, m.cast(m.mul(narrow, inverse_root(narrow)), DataType::F64));
  }
  SUBCASE("T5's, which casts only for the statistic") {
    y = m.mul(w, m.mul(x, m.cast(inverse_root(narrow), DataType::F64)));
  }
  SUBCASE("Gemma's") {
    GraphValue const scale = m.add(w, 1);
    y = m.cast(m.mul(m.mul(narrow, inverse_root(narrow)), m.cast(scale, DataType::F32)), DataType::F64);
    wanted.insert(wanted.begin(), to_string(ElementScalarAttrs{BinaryOp::ADD, 1}));
  }
  SUBCASE("with a division") {
    y = m.mul(m.div(x, m.unary(SQRT, m.add(m.mean(m.mul(x, x), {2}), 0.25))), w);
  }
  SUBCASE("with a sum and a reciprocal") {
    GraphValue const mean = m.mul(m.reshape(m.sum(m.with(BinaryOp::POW, x, 2), {2}), {2, 3, 1}), 0.25);
    y = m.mul(m.mul(m.unary(RECIPROCAL, m.unary(SQRT, m.add(mean, 0.25))), x), w);
  }
  SUBCASE("with a scale along another dimension, which stays") {
    y = m.mul(m.mul(x, inverse_root(x)), m.weight("rows", "f64[3, 1]"));
    wanted = {to_string(RmsNormAttrs{{2}, false, 0.25}), to_string(ElementBinaryAttrs{BinaryOp::MUL})};
  }
  SUBCASE("a layer norm") {
    y = m.add(m.mul(m.mul(centred, inverse_root(m.sub(x, m.mean(x, {-1})))), w), m.weight("b", "f64[4]"));
    wanted = {to_string(LayerNormAttrs{{2}, true, 0.25})};
  }
  SUBCASE("a layer norm over channels, by its variance and without a shift") {
    GraphValue const variance = m.apply(
        ReduceAttrs{.function = ReduceOp::VARIANCE, .dims = {1}, .keep_dims = true, .correction = 0}, {x});
    y = m.mul(m.div(m.sub(x, m.mean(x, {1})), m.unary(SQRT, m.add(variance, 0.25))),
              m.weight("rows", "f64[3, 1]"));
    wanted = {to_string(LayerNormAttrs{{1}, true, 0.25})};
  }
  CHECK(list_work(recognize(finish_covered(m, y))) == wanted);
}

TEST_CASE("what only resembles a norm stays") {
  using enum UnaryOp;
  Spelling m;
  GraphValue const x = m.input("x", "f64[4, 4]");
  GraphValue const square = m.unary(SQUARE, x);
  GraphValue const root = m.unary(SQRT, m.mean(square, {1}));
  GraphValue y;
  SUBCASE("epsilon outside the root") {
    y = m.div(x, m.add(root, 0.25));
  }
  SUBCASE("another tensor's statistic") {
    y = m.div(m.input("other", "f64[4, 4]"), root);
  }
  SUBCASE("a statistic without a gradient") {
    y = m.div(x, m.unary(DETACH, root));
  }
  SUBCASE("a statistic that broadcasts along the other dimension") {
    y = m.div(x, m.unary(SQRT, m.mean(square, {1}, false)));
  }
  SUBCASE("a statistic that is rounded") {
    y = m.div(x, m.cast(m.cast(root, DataType::BF16), DataType::F64));
  }
  SUBCASE("a statistic that something else reads") {
    m.output(root, "root");
    y = m.div(x, root);
  }
  SUBCASE("the unbiased variance") {
    y = m.div(m.sub(x, m.mean(x, {1})),
              m.unary(SQRT, m.apply(ReduceAttrs{ReduceOp::VARIANCE, {1}, true}, {x})));
  }
  check_not_recognized(finish_covered(m, y));
}

TEST_CASE("a log-softmax at the labels is a cross-entropy") {
  Spelling m;
  GraphValue const logits = m.input("logits", "f64[2, 3, 5]");
  GraphValue const labels = m.input("labels", "i64[6, 1]");
  GraphValue const rows = m.reshape(m.apply(SoftmaxAttrs{.log = true}, {logits}), {6, 5});
  auto const pick = [&](GraphValue const& from) { return m.apply(GatherElementsAttrs{1}, {from, labels}); };
  std::string const each = to_string(CrossEntropyAttrs{.reduction = LossReduction::NONE});
  SUBCASE("negated") {
    CHECK(list_work(recognize(finish_covered(m, m.unary(UnaryOp::NEG, m.reshape(pick(rows), {6}))))) ==
          Work{each});
  }
  SUBCASE("as the logarithm of a softmax") {
    GraphValue const spelled = m.unary(UnaryOp::LOG, m.softmax(m.reshape(logits, {6, 5})));
    CHECK(list_work(recognize(finish_covered(m, pick(spelled)))) ==
          Work{each, to_string(ElementUnaryAttrs{UnaryOp::NEG})});
  }
  SUBCASE("before a cross-entropy") {
    CrossEntropyAttrs const loss{.ignore_index = 1};
    CHECK(list_work(recognize(finish_covered(m, m.apply(loss, {rows, m.reshape(labels, {6})})))) ==
          Work{to_string(loss)});
  }
  SUBCASE("which also takes over the widening of its logits") {
    GraphValue const wide = m.reshape(m.cast(m.input("narrow", "f32[2, 3, 5]"), DataType::F64), {6, 5});
    CHECK(list_work(
              recognize(finish_covered(m, m.apply(CrossEntropyAttrs{}, {wide, m.reshape(labels, {6})})))) ==
          Work{to_string(CrossEntropyAttrs{.output_dtype = DataType::F64})});
  }
  SUBCASE("but not along another dimension") {
    check_not_recognized(
        finish_covered(m, pick(m.apply(SoftmaxAttrs{0, true}, {m.reshape(logits, {6, 5})}))));
  }
  SUBCASE("nor without the logarithm") {
    check_not_recognized(finish_covered(m, pick(m.softmax(m.reshape(logits, {6, 5})))));
  }
}

TEST_CASE("operators that change nothing are left out") {
  Spelling m;
  GraphValue const x = m.unary(UnaryOp::TANH, m.input("x", "f64[3, 4]"));
  GraphValue const same = m.apply(
      DropoutAttrs{}, {m.expand(m.slice(m.cast(m.add(m.mul(x, 1), 0), DataType::F64), 1, 0, 4), {3, 4})});
  ElementScalarAttrs const negation{BinaryOp::SUB, 0, true};
  CHECK(list_work(recognize(finish_covered(m, m.apply(negation, {same})))) ==
        Work{to_string(ElementUnaryAttrs{UnaryOp::TANH}), to_string(negation)});
}

}  // namespace
}  // namespace shardwise::test

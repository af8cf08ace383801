#include "graph/recognizing.h"

namespace shardwise::test {
namespace {

constexpr double LOWEST_SCORE = std::numeric_limits<float>::lowest();

/// Attention over `[2, 4, length, 4]`, with what its spellings are made of.
struct Heads : Spelling {
  std::int64_t length = 6;
  GraphValue q = source("q", 4);
  GraphValue k = source("k", 4);
  GraphValue v = source("v", 4);

  GraphValue source(std::string const& name, std::int64_t heads) {
    return require_value(builder.add_input(name, {{2, heads, length, 4}, DataType::F64}));
  }
  GraphValue products() { return matmul(q, transpose(k, {0, 1, 3, 2})); }
  GraphValue scores() { return mul(products(), 0.5); }
  GraphValue mix(Value scores) { return matmul(softmax(scores), v); }
  GraphValue attend(Value mask) { return apply(AttentionAttrs{.use_mask = true}, {q, k, v, mask}); }
  GraphValue as_bias(Value shown, double fill) { return where(shown, number(0), number(fill)); }
  GraphValue both(Value a, Value b) { return binary(BinaryOp::AND, a, b); }
  GraphValue padding() {
    return reshape(require_value(builder.add_input("padding", {{2, length}, DataType::BOOL})),
                   {2, 1, 1, length});
  }
  /// True where `key - query` is at most `highest`.
  GraphValue up_to(double highest) {
    GraphValue const positions = range(length, DataType::I64);
    return binary(BinaryOp::LESS_EQUAL, positions, reshape(add(positions, highest), {length, 1}));
  }
  GraphValue between(double lowest, double highest) {
    return both(up_to(highest), unary(UnaryOp::NOT, up_to(lowest - 1)));
  }
  /// As Transformers makes it, with a test for packed sequences that finds none.
  GraphValue library_mask() {
    GraphValue const positions = expand(range(length, DataType::I64), {2, length});
    GraphValue const longer = apply(ConcatAttrs{1}, {add(slice(positions, 1, 0, 1), -1), positions});
    GraphValue const starts =
        with(BinaryOp::NOT_EQUAL, sub(slice(longer, 1, 1, length + 1), slice(longer, 1, 0, length)), 1);
    GraphValue const documents = apply(CumulativeSumAttrs{1}, {cast(starts, DataType::I64)});
    auto const compare = [&](BinaryOp function, Value of) {
      return binary(function, reshape(of, {2, 1, 1, length}), reshape(of, {2, 1, length, 1}));
    };
    return both(compare(BinaryOp::LESS_EQUAL, positions), compare(BinaryOp::EQUAL, documents));
  }
};

GraphNode get_attention(Graph const& graph) {
  std::vector<GraphNode> const found = find_nodes<AttentionAttrs>(graph);
  REQUIRE_MESSAGE(found.size() == 1, graph);
  return found[0];
}

TEST_CASE("spelled-out attention becomes one operator") {
  Heads m;
  AttentionAttrs wanted;
  GraphValue y;
  SUBCASE("plain") {
    y = m.mix(m.scores());
  }
  SUBCASE("with its scale on the queries and the keys") {
    y = m.mix(m.matmul(m.mul(m.q, 0.25), m.mul(m.transpose(m.k, {0, 1, 3, 2}), 3)));
    wanted.scale = 0.75;
  }
  SUBCASE("with its scale after the mask") {
    y = m.mix(m.mul(m.add(m.products(), m.as_bias(m.up_to(0), -HUGE_VAL)), 0.5));
    wanted.causal = true;
  }
  SUBCASE("with casts and the guard against NaN") {
    GraphValue const weights = m.cast(m.softmax(m.cast(m.scores(), DataType::F32)), DataType::F64);
    y = m.matmul(m.where(m.unary(UnaryOp::IS_NAN, weights), m.number(0), weights), m.v);
  }
  SUBCASE("less each row's maximum") {
    GraphValue const scores = m.scores();
    y = m.mix(m.sub(scores, m.apply(ReduceAttrs{ReduceOp::MAX, {-1}, true}, {scores})));
  }
  SUBCASE("with dropout") {
    y = m.matmul(m.apply(DropoutAttrs{0.25}, {m.softmax(m.scores())}), m.v);
    wanted.dropout = 0.25;
  }
  SUBCASE("with the future filled in") {
    y = m.mix(m.where(m.unary(UnaryOp::NOT, m.up_to(0)), m.number(-1e9), m.scores()));
    wanted.causal = true;
  }
  SUBCASE("with the heads merged into the batch") {
    GraphValue const scores = m.apply(
        BatchMatmulAttrs{}, {m.reshape(m.q, {8, 6, 4}), m.transpose(m.reshape(m.k, {8, 6, 4}), {0, 2, 1})});
    GraphValue const masked = m.add(m.reshape(scores, {2, 4, 6, 6}), m.weight("bias", "f64[4, 6, 6]"));
    y = m.matmul(m.softmax(masked), m.v);
    wanted = {.use_mask = true, .scale = 1};
  }
  SUBCASE("as einsums, with the sequence before the heads") {
    GraphValue const scores = m.apply(EinsumAttrs{"bkhd,bqhd->bhqk"}, {m.k, m.q});
    y = m.apply(EinsumAttrs{"bkhd,bhqk->bqhd"}, {m.v, m.softmax(m.mul(scores, 0.5))});
  }
  SUBCASE("of matrices") {
    auto const rows = [&](GraphValue const& x) { return m.reshape(x, {48, 4}); };
    y = m.apply(BatchMatmulAttrs{},
                {m.softmax(m.mul(m.apply(LinearAttrs{48}, {rows(m.q), rows(m.k)}), 0.5)), rows(m.v)});
  }
  SUBCASE("with key heads that broadcast") {
    auto const shared = [&](std::string const& name) {
      return m.reshape(m.source(name, 2), {2, 2, 1, 6, 4});
    };
    GraphValue const scores =
        m.matmul(m.reshape(m.q, {2, 2, 2, 6, 4}), m.transpose(shared("keys"), {0, 1, 2, 4, 3}));
    y = m.matmul(m.softmax(m.add(m.mul(scores, 0.5), m.weight("bias", "f64[2, 1, 1, 1, 6]"))),
                 shared("values"));
    wanted.use_mask = true;
  }
  CHECK(list_work(recognize(finish_covered(m, y))) == Work{to_string(Operator{wanted})});
}

TEST_CASE("attention on widened 8-bit floats stays wide") {
  Spelling m;
  auto const widened = [&](std::string const& name) {
    return m.cast(m.input(name, "f8_e4m3[1, 2, 4, 4]"), DataType::F32);
  };
  GraphValue const weights = m.softmax(m.matmul(widened("q"), widened("k")));
  Graph const graph = require_value(recognize_operators(m.finish(m.matmul(weights, widened("v")))));
  CHECK(graph.get_operand_shapes(get_attention(graph))[0].dtype == DataType::F32);
}

TEST_CASE("what only resembles attention stays") {
  Heads m;
  GraphValue y;
  SUBCASE("a softmax over the queries") {
    y = m.matmul(m.apply(SoftmaxAttrs{2}, {m.scores()}), m.v);
  }
  SUBCASE("transposed weights") {
    y = m.apply(EinsumAttrs{"bhkq,bhkd->bhqd"}, {m.softmax(m.scores()), m.v});
  }
  SUBCASE("capped scores") {
    y = m.mix(m.unary(UnaryOp::TANH, m.scores()));
  }
  SUBCASE("a fill that hides nothing") {
    y = m.mix(m.where(m.up_to(0), m.scores(), m.number(-3)));
  }
  SUBCASE("weights that are also an output") {
    GraphValue const weights = m.softmax(m.scores());
    m.output(weights, "weights");
    y = m.matmul(weights, m.v);
  }
  SUBCASE("keys that the batch shares") {
    y = m.mix(m.matmul(m.q, m.weight("keys", "f64[4, 4, 6]")));
  }
  check_not_recognized(finish_covered(m, y));
}

TEST_CASE("a query whose every score is filled in attends to all keys alike") {
  Heads m;
  GraphValue const shown =
      m.both(m.up_to(0), m.both(m.padding(), m.with(BinaryOp::GREATER, m.range(6, DataType::I64), 1)));
  Graph const found = recognize(finish_covered(m, m.mix(m.where(shown, m.scores(), m.number(-1e9)))));
  CHECK(get_attention(found).op == Operator{AttentionAttrs{.use_mask = true}});
}

TEST_CASE("every band of diagonals becomes attributes, if they can say it") {
  for (int lowest = -6; lowest <= 2; ++lowest) {
    for (int highest = std::max(lowest, -1); highest <= 5; highest += 1 + static_cast<int>(highest > 1)) {
      Heads m;
      m.q = m.slice(m.q, 2, 0, 5);
      GraphValue const shown = m.slice(m.between(lowest, highest), 0, 0, 5);
      bool const is_finite = (lowest + highest) % 2 == 0;
      Graph const graph = m.finish(m.attend(is_finite ? m.as_bias(shown, LOWEST_SCORE) : shown));
      Graph const found = require_value(recognize_operators(graph));
      INFO(lowest, " to ", highest);
      check_close(run_outputs(found, make_sources(graph)), run_outputs(graph, make_sources(graph)));
      CHECK(std::get<AttentionAttrs>(get_attention(found).op).use_mask ==
            (highest < 0 || (is_finite && lowest > 1)));
    }
  }
}

TEST_CASE("a mask is proved from its recipe") {
  for (std::int64_t const length : {40, 1 << 15}) {
    auto const find = [&](auto const& make_mask) {
      Heads m{{}, length};
      Graph const graph = m.finish(m.attend(make_mask(m)));
      Graph const found = require_value(recognize_operators(graph));
      if (length < 100) {
        check_close(run_outputs(found, make_sources(graph)), run_outputs(graph, make_sources(graph)));
      }
      return std::get<AttentionAttrs>(get_attention(found).op);
    };
    CHECK(find([](Heads& m) { return m.library_mask(); }) == AttentionAttrs{.causal = true});
    // One element in the far corner differs.
    CHECK(find([](Heads& m) {
            GraphValue const corner =
                m.between(static_cast<double>(m.length - 1), static_cast<double>(m.length - 1));
            return m.binary(BinaryOp::OR, m.up_to(0), corner);
          }) == AttentionAttrs{.use_mask = true});
    if (length > 100) {
      continue;
    }
    CHECK(find([](Heads& m) { return m.as_bias(m.between(-6, 0), LOWEST_SCORE); }) ==
          AttentionAttrs{.causal = true, .window = 7});
    CHECK(find([](Heads& m) {
            return m.transpose(m.unary(UnaryOp::NOT, m.up_to(-2)), {1, 0});
          }) == AttentionAttrs{.causal = true, .query_offset = 1});
    CHECK(find([](Heads& m) { return m.as_bias(m.up_to(0), -100); }).use_mask);
    CHECK(find([](Heads& m) {
            return m.both(m.up_to(0), m.with(BinaryOp::NOT_EQUAL, m.range(m.length, DataType::I64), 17));
          }).use_mask);
    CHECK(find([](Heads& m) {
            return m.binary(BinaryOp::LESS_EQUAL, m.range(m.length, DataType::I64),
                            m.reshape(m.range(m.length, DataType::I64, 0, 2), {m.length, 1}));
          }).use_mask);
    CHECK(find([](Heads& m) {
            GraphValue const all = m.causal_mask(m.length + 9);
            return m.slice(m.slice(all, 0, 5, m.length + 5), 1, 2, m.length + 2);
          }) == AttentionAttrs{.causal = true, .query_offset = 3});
  }
}

/// A matrix of integers from ranges, by the operators that masks are made with.
GraphValue draw_positions(Heads& m, std::int64_t rows, std::int64_t columns, int depth) {
  auto const draw_range = [&](std::int64_t count) {
    return m.range(count, DataType::I64, draw_int(-2, 2), draw_from({1, 1, 1, 1, -1, 2, 0}));
  };
  switch (depth == 0 ? draw(0, 1) : draw(0, 6)) {
    case 0:
      return m.binary(draw_from({BinaryOp::SUB, BinaryOp::SUB, BinaryOp::ADD}), draw_range(columns),
                      m.reshape(draw_range(rows), {rows, 1}));
    case 1:
      return m.cast(m.binary(draw_from({BinaryOp::LESS, BinaryOp::GREATER_EQUAL}),
                             m.reshape(draw_range(rows), {rows, 1}), draw_range(columns)),
                    DataType::I64);
    case 2:
      return m.transpose(draw_positions(m, columns, rows, depth - 1), {1, 0});
    case 3: {
      std::int64_t const start = draw(0, 3);
      return m.slice(draw_positions(m, rows + 3, columns, depth - 1), 0, start, start + rows);
    }
    case 4: {
      std::int64_t const start = draw(0, 3);
      return m.slice(draw_positions(m, rows, columns + 3, depth - 1), 1, start, start + columns);
    }
    case 5:
      return m.unary(UnaryOp::ABS, draw_positions(m, rows, columns, depth - 1));
    default: {
      GraphValue const first = draw_positions(m, rows, columns, depth - 1);
      return m.binary(draw_from({BinaryOp::MAX, BinaryOp::MUL}), first,
                      draw_positions(m, rows, columns, depth - 1));
    }
  }
}

TEST_CASE("a mask becomes attributes exactly where its elements are a band") {
  check_property("masks", 60, [] {
    // Too large to be folded.
    std::int64_t const queries = 33;
    Heads m{{}, draw(33, 35)};
    m.q = m.slice(m.q, 2, 0, queries);
    GraphValue const positions = draw_positions(m, queries, m.length, 3);
    BinaryOp const comparison = draw_from({BinaryOp::LESS, BinaryOp::GREATER_EQUAL});
    Graph const graph = m.finish(m.attend(m.with(comparison, positions, draw_int(0, 3))));
    reference::Tensor const mask = require_value(evaluate_constant(graph, get_attention(graph).inputs[3]));
    auto const is_band = [&](std::int64_t lowest, std::int64_t highest) {
      return mask == reference::Tensor::generate(mask.shape, [&](Dims const& at) {
               return at[1] - at[0] >= lowest && at[1] - at[0] <= highest ? 1.0 : 0.0;
             });
    };
    auto const found = std::get<AttentionAttrs>(get_attention(require_value(recognize_operators(graph))).op);
    if (!found.use_mask) {
      std::int64_t const reach = found.window.value_or(100) - 1;
      PROPERTY_REQUIRE(is_band(found.query_offset - reach, found.query_offset + (found.causal ? 0 : reach)));
      return;
    }
    Range seen{100, -100};
    reference::for_each_position(mask.box(), [&](Dims const& at) {
      seen = mask[at] == 0
                 ? seen
                 : Range{std::min(seen.begin, at[1] - at[0]), std::max(seen.end, at[1] - at[0] + 1)};
    });
    PROPERTY_REQUIRE(seen.end <= 0 || !is_band(seen.begin, seen.end - 1));
  });
}

TEST_CASE("a stored mask is recognised only if it can be loaded") {
  ConstantSources const sources{[](std::string const& /*key*/, Box const& piece) {
    return reference::Tensor::generate({get_dims(piece), DataType::BOOL}, [&](Dims const& at) {
      return at[1] + piece[1].begin <= at[0] + piece[0].begin ? 1.0 : 0.0;
    });
  }};
  Heads m;
  GraphValue const stored = require_value(m.builder.make_stored(whole("bool[50, 50]"), "bias"));
  Graph const graph = finish_covered(
      m, m.mix(m.where(m.slice(m.slice(stored, 0, 0, 6), 1, 0, 6), m.scores(), m.number(LOWEST_SCORE))));
  CHECK(list_work(recognize(graph, sources)) == Work{to_string(AttentionAttrs{.causal = true})});
  CHECK(get_attention(require_value(recognize_operators(graph))).op ==
        Operator{AttentionAttrs{.use_mask = true}});
}

TEST_CASE("a causal mask is taken out of one that depends on inputs or weights") {
  Heads m;
  GraphValue mask;
  Dims wanted{2, 1, 1, 6};
  SUBCASE("padding") {
    mask = m.expand(m.both(m.library_mask(), m.padding()), {2, 4, 6, 6});
  }
  SUBCASE("padding, as an infinite bias") {
    mask = m.as_bias(m.both(m.up_to(0), m.padding()), -HUGE_VAL);
  }
  SUBCASE("a learned bias") {
    mask =
        m.where(m.up_to(0), m.transpose(m.weight("bias", "f64[6, 6, 4]"), {2, 0, 1}), m.number(LOWEST_SCORE));
    wanted = {4, 6, 6};
  }
  SUBCASE("but not a finite one, beside which padding may hide every key") {
    mask = m.add(m.as_bias(m.up_to(0), LOWEST_SCORE), m.as_bias(m.padding(), LOWEST_SCORE));
    wanted = {2, 1, 6, 6};
  }
  Graph const found = recognize(finish_covered(m, m.attend(mask)));
  CHECK(found.get_operand_shapes(get_attention(found)).at(3).dims == wanted);
  CHECK(std::get<AttentionAttrs>(get_attention(found).op).causal == (wanted != Dims{2, 1, 6, 6}));
}

TEST_CASE("repeated key heads are shared instead") {
  for (int const spelling : {0, 1, 2, 3}) {
    Heads m;
    auto const repeat = [&](std::string const& name) {
      GraphValue const x = m.source(name, spelling == 2 ? 1 : 2);
      switch (spelling) {
        case 0:
          return m.reshape(m.expand(m.reshape(x, {2, 2, 1, 6, 4}), {2, 2, 2, 6, 4}), {2, 4, 6, 4});
        case 1:
          return m.transpose(
              m.reshape(m.expand(m.reshape(x, {2, 6, 2, 1, 4}), {2, 6, 2, 2, 4}), {2, 6, 4, 4}),
              {0, 2, 1, 3});
        case 2:
          return m.expand(x, {2, 4, 6, 4});
        default:  // All the heads follow one another twice, which is not how attention shares them.
          return m.reshape(m.expand(m.reshape(x, {2, 1, 2, 6, 4}), {2, 2, 2, 6, 4}), {2, 4, 6, 4});
      }
    };
    m.k = repeat("keys");
    m.v = repeat("values");
    Graph const found = recognize(finish_covered(m, m.mix(m.scores())));
    CHECK(found.get_operand_shapes(get_attention(found)).at(1).dims[1] == std::array{2, 2, 1, 4}[spelling]);
  }
}

}  // namespace
}  // namespace shardwise::test

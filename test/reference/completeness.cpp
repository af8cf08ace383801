#include <shardwise/reference/pieces.h>

#include "support/answers.h"
#include "support/property.h"
#include "support/random_operators.h"

namespace shardwise::test {
namespace {

using namespace reference;

std::vector<MeshLayout> list_layouts(TensorShape const& tensor, std::int64_t tasks) {
  std::vector<MeshLayout> layouts;
  for (int role = -2; role < tensor.rank(); ++role) {
    MeshLayout const layout{
        tensor,
        {tasks},
        {role == -2 ? Placement::copy() : (role == -1 ? Placement::sum() : Placement::shard(role))}};
    if (get_parallel_shape(layout)) {
      layouts.push_back(layout);
    }
  }
  return layouts;
}

/// The operator as a framework would run it on pieces: attributes that only restate sizes follow the pieces.
Operator refit(Operator op, Tensors const& pieces, Dims const& output) {
  std::visit(
      [&]<typename Attrs>(Attrs& attrs) {
        if constexpr (requires {
                        attrs.kernel;
                        attrs.groups;
                      }) {
          std::int64_t const channels = pieces[0].size(1);
          attrs.groups = attrs.window(0).transposed ? std::max<std::int64_t>(output[1] / pieces[1].size(1), 1)
                                                    : std::max<std::int64_t>(channels / pieces[1].size(1), 1);
          attrs.out_channels = output[1];
        } else if constexpr (std::is_same_v<Attrs, LinearAttrs> || std::is_same_v<Attrs, EmbeddingAttrs>) {
          attrs.out_channels = output.back();
        } else if constexpr (std::is_same_v<Attrs, MultiHeadAttentionAttrs>) {
          attrs.embed_dim = output.back();
          attrs.num_heads = pieces[3].size(0);
          attrs.head_dim = pieces[3].size(1);
          attrs.value_head_dim = pieces[5].size(1);
        } else if constexpr (std::is_same_v<Attrs, ReshapeAttrs> || std::is_same_v<Attrs, BroadcastAttrs>) {
          attrs.dims = output;
        } else if constexpr (requires { attrs.shape; }) {
          attrs.shape = pieces[0].shape;
        }
      },
      op);
  return op;
}

bool computes(Application const& application, std::vector<MeshLayout> const& inputs, MeshLayout const& output,
              Random& random) {
  Tensors const values = make_random_inputs(application.op, application.inputs, random);
  std::vector<Tensors> by_task(output.mesh[0]);
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    Spread const held = spread(values[input], inputs[input], random);
    for (std::size_t task = 0; task < by_task.size(); ++task) {
      by_task[task].push_back(held[task].tensor);
    }
  }
  Spread made;
  for (Tensors const& pieces : by_task) {
    Piece const piece = get_device_piece(output, std::ssize(made));
    Result<Tensors> const local = evaluate(refit(application.op, pieces, get_dims(piece.box)), pieces);
    if (!local) {
      return false;
    }
    made.push_back({piece, local->front()});
  }
  Checked<Tensor> const assembled = assemble(made, output.tensor);
  return assembled && get_difference(*assembled, evaluate(application.op, values)->front()) < TOLERANCE;
}

/// The layouts that run and are refused all the same. docs/concepts.md gives the reasons.
bool is_deliberate_exception(Operator const& op, std::vector<MeshLayout> const& inputs) {
  constexpr std::size_t KEY_BIAS = 8;
  if (std::holds_alternative<MultiHeadAttentionAttrs>(op)) {
    return inputs.size() > KEY_BIAS && inputs[KEY_BIAS].placements[0] == Placement::sum();
  }
  if (std::holds_alternative<WeightAttrs>(op)) {
    return inputs[0].placements[0] == Placement::sum();
  }
  auto const* const unary = std::get_if<ElementUnaryAttrs>(&op);
  bool const looks_for_special_values =
      unary != nullptr && (unary->function == UnaryOp::IS_NAN || unary->function == UnaryOp::IS_INF);
  auto const* const binary = std::get_if<ElementBinaryAttrs>(&op);
  auto const* const scalar = std::get_if<ElementScalarAttrs>(&op);
  BinaryOp const function =
      binary != nullptr ? binary->function : (scalar != nullptr ? scalar->function : BinaryOp::ADD);
  // Random numbers are never special, zero or equal, so these results are constant whatever the layout.
  auto const* const cast = std::get_if<CastAttrs>(&op);
  return looks_for_special_values || function == BinaryOp::EQUAL || function == BinaryOp::NOT_EQUAL ||
         (cast != nullptr && cast->dtype == DataType::BOOL);
}

/// Any layouts at all, or a valid choice with one or two inputs changed, which comes much nearer to working.
std::vector<MeshLayout> draw_layouts(Application const& application,
                                     std::vector<OperatorLayout> const& valid) {
  std::vector<MeshLayout> inputs = valid[draw(0, std::ssize(valid) - 1)].inputs;
  for (std::int64_t changes = draw_from<std::int64_t>({1, 1, 2, std::ssize(inputs) * 2}); changes > 0;
       --changes) {
    std::int64_t const changed = draw(0, std::ssize(inputs) - 1);
    std::vector<MeshLayout> const layouts = list_layouts(application.inputs[changed], inputs[0].mesh[0]);
    inputs[changed] = layouts[draw(0, std::ssize(layouts) - 1)];
  }
  return inputs;
}

TEST_CASE("a refused layout gives no valid output layout, and an accepted one is listed") {
  check_property("complete", 2000, [] {
    Application const application = draw_application(Sizes::GENERIC);
    std::int64_t const tasks = draw(2, 3);
    std::vector const valid = get_valid_layouts(application.op, application.inputs, {tasks}).value();
    std::vector<MeshLayout> const inputs = draw_layouts(application, valid);
    for (MeshLayout const& input : inputs) {
      note(to_string(input));
    }
    bool const is_listed = std::any_of(valid.begin(), valid.end(),
                                       [&](OperatorLayout const& layout) { return layout.inputs == inputs; });
    PROPERTY_REQUIRE(get_output_shape(application.op, get_parallel_shapes(inputs).value()).has_value() ==
                     is_listed);
    if (is_listed || is_deliberate_exception(application.op, inputs)) {
      return;
    }
    Random random{1};
    for (MeshLayout const& output : list_layouts(valid[0].outputs[0].tensor, tasks)) {
      // Comparisons and the like can agree by luck on one draw of the data, but not on many.
      int agreements = 0;
      while (agreements < 200 && computes(application, inputs, output, random)) {
        ++agreements;
      }
      note("against " + to_string(output));
      PROPERTY_REQUIRE(agreements < 200);
    }
  });
}

TEST_CASE("the search for an output layout finds one where there is one") {
  Application const application{BatchMatmulAttrs{}, {whole("f32[4, 6]"), whole("f32[6, 5]")}};
  std::vector<MeshLayout> const inputs{{application.inputs[0], {2}, {Placement::shard(1)}},
                                       {application.inputs[1], {2}, {Placement::shard(0)}}};
  Random random{1};
  CHECK(computes(application, inputs, {whole("f32[4, 5]"), {2}, {Placement::sum()}}, random));
  CHECK(!computes(application, inputs, {whole("f32[4, 5]"), {2}, {Placement::copy()}}, random));
}

}  // namespace
}  // namespace shardwise::test

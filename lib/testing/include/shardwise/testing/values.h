#pragma once

#include <shardwise/op-attrs/mesh_layout.h>
#include <shardwise/op-attrs/operator.h>
#include <shardwise/testing/draws.h>

// Valid random values, small enough to execute. generators.h turns these into RapidCheck's generators.

namespace shardwise::testing {

using shardwise::operator<<;

/// A valid operator, with all of its inputs whole. Weights are among them.
struct Application {
  Operator op{};
  std::vector<TensorShape> inputs{};

  auto operator<=>(Application const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("op", &Application::op), required("inputs", &Application::inputs)};
  }
};

enum class Sizes : std::uint8_t {
  /// Down to 1, with every type and every odd attribute.
  ANY,
  /// Floats, no size of 1 but by broadcasting, and no attribute that makes the operator trivial. Pieces then
  /// never give the right values by coincidence.
  GENERIC,
};

constexpr auto enum_names(Sizes) {
  return make_names("any", "generic");
}

struct QueryOptions {
  /// What a query may need. It asks for no more than it does need.
  Allowances allowances{};
  std::int64_t max_tasks = 8;
  Sizes sizes = Sizes::ANY;
};

TensorShape draw_tensor_shape(Draws& draws);
/// Cuts may be nested, and with `Cuts::ANY` also in blocks or with empty pieces.
ParallelTensorShape draw_parallel_shape(Draws& draws, Allowances allowances = {});
/// Equal or not, and more than one.
Blocks draw_blocks(Draws& draws);
/// Into `degree` pieces. It may be nested, and with `Cuts::ANY` also in blocks.
Cut draw_cut(Draws& draws, std::int64_t degree, Allowances allowances = {});
Activation draw_activation(Draws& draws);
/// No attribute is above `largest`.
Window draw_window(Draws& draws, std::int64_t largest = 4);
Mesh draw_mesh(Draws& draws);
MeshLayout draw_layout(Draws& draws, TensorShape const& tensor, Mesh const& mesh);

/// Of any built-in operator but the four parallel ones, which need inputs that are not whole.
Application draw_application(Draws& draws, Sizes sizes = Sizes::ANY);
/// Of the same built-in type as `prototype`, with any attributes.
Application draw_application_like(Draws& draws, Operator const& prototype, Sizes sizes = Sizes::ANY);
/// Of exactly this operator, which may be custom. Its inputs are found by trial, among small shapes.
Application draw_application_of(Draws& draws, Operator const& op);

// These give queries that are accepted, with the weights among their inputs.

Query draw_query(Draws& draws, QueryOptions const& options = {});
Query draw_query_like(Draws& draws, Operator const& prototype, QueryOptions const& options = {});
Query draw_query_of(Draws& draws, Operator const& op, QueryOptions const& options = {});
/// The application may leave its weights out.
Query draw_query_of(Draws& draws, Application const& application, QueryOptions const& options = {});

}  // namespace shardwise::testing

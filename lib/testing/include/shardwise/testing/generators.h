#pragma once

#include <rapidcheck.h>

#include <any>

#include <shardwise/testing/values.h>

// RapidCheck generators. Every value is valid, and so is each of its shrinks.

namespace shardwise::testing {

namespace detail {
using MakeAny = std::function<std::any(Draws&)>;
rc::Gen<std::any> generate_any(MakeAny make);
}  // namespace detail

/// The generator of what `make(draws)` returns. `make` must depend on nothing but its draws.
template <std::invocable<Draws&> Make>
auto from_draws(Make make) {
  using Value = std::invoke_result_t<Make, Draws&>;
  return rc::gen::map(detail::generate_any(std::move(make)),
                      [](std::any const& value) { return std::any_cast<Value>(value); });
}

template <typename Attrs>
concept BuiltInAttrs = OperatorAlternative<Attrs> && OperatorAttrs<Attrs>;

/// With `Cuts::ANY`, also in blocks and with empty pieces.
rc::Gen<ParallelTensorShape> parallel_shapes(Allowances allowances);

/// Of any built-in operator but the four parallel ones.
rc::Gen<Application> applications(Sizes sizes = Sizes::ANY);

/// Accepted queries of any built-in operator.
rc::Gen<Query> valid_queries(QueryOptions const& options = {});

/// Of one type of operator: `valid_queries<Pool2DAttrs>()`.
template <BuiltInAttrs Attrs>
rc::Gen<Query> valid_queries(QueryOptions const& options = {}) {
  return from_draws([options](Draws& draws) { return draw_query_like(draws, Attrs{}, options); });
}

/// Of exactly this operator, built-in or custom, on small inputs that are found by trial.
rc::Gen<Query> valid_queries_of(Operator const& op, QueryOptions const& options = {});

/// The splits of an operator on these inputs.
rc::Gen<Query> valid_queries_of(Application const& application, QueryOptions const& options = {});

/// The splits of whatever your own generator makes.
rc::Gen<Query> valid_queries_of(rc::Gen<Application> const& generator, QueryOptions const& options = {});

rc::Gen<MeshLayout> layouts_of(TensorShape const& tensor, Mesh const& mesh);

}  // namespace shardwise::testing

#define SHARDWISE_DECLARE_ARBITRARY(Type)        \
  template <>                                    \
  struct rc::Arbitrary<shardwise::Type> {        \
    static rc::Gen<shardwise::Type> arbitrary(); \
  }

SHARDWISE_DECLARE_ARBITRARY(TensorShape);
SHARDWISE_DECLARE_ARBITRARY(ParallelTensorShape);
SHARDWISE_DECLARE_ARBITRARY(Cut);
SHARDWISE_DECLARE_ARBITRARY(Allowances);
SHARDWISE_DECLARE_ARBITRARY(Activation);
SHARDWISE_DECLARE_ARBITRARY(Window);
SHARDWISE_DECLARE_ARBITRARY(Mesh);
SHARDWISE_DECLARE_ARBITRARY(MeshLayout);
SHARDWISE_DECLARE_ARBITRARY(Operator);
SHARDWISE_DECLARE_ARBITRARY(testing::Application);
/// Accepted, with whatever allowances it needs.
SHARDWISE_DECLARE_ARBITRARY(Query);

#undef SHARDWISE_DECLARE_ARBITRARY

/// Attributes that are valid for some inputs.
template <shardwise::testing::BuiltInAttrs Attrs>
struct rc::Arbitrary<Attrs> {
  static rc::Gen<Attrs> arbitrary() {
    return shardwise::testing::from_draws([](shardwise::testing::Draws& draws) {
      return std::get<Attrs>(shardwise::testing::draw_query_like(draws, Attrs{}).op);
    });
  }
};

template <shardwise::NamedEnum E>
struct rc::Arbitrary<E> {
  static rc::Gen<E> arbitrary() {
    return shardwise::testing::from_draws(
        [](shardwise::testing::Draws& draws) { return draws.enumerator<E>(); });
  }
};

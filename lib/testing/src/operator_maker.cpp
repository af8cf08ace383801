#include "operator_maker.h"

#include "makers/elementwise.h"
#include "makers/lookup.h"
#include "makers/movement.h"
#include "makers/parallel.h"
#include "makers/products.h"
#include "makers/statistics.h"
#include "makers/windows.h"

namespace shardwise::testing {
namespace {

template <typename Family, typename Attrs>
concept Makes = requires(Family family, Attrs& attrs) {
  family.make(attrs);
};

template <typename Family, typename... Others, typename Attrs>
Maker::Shapes make_in_family(Draws& draws, Sizes sizes, Attrs& attrs) {
  if constexpr (Makes<Family, Attrs>) {
    return Family{draws, sizes}.make(attrs);
  } else if constexpr (std::is_same_v<Attrs, CustomOperator>) {
    throw Draws::Rejected{"the attributes of a custom operator cannot be made up"};
  } else {
    static_assert(sizeof...(Others) > 0, "an operator needs a make function in makers/");
    return make_in_family<Others...>(draws, sizes, attrs);
  }
}

}  // namespace

bool is_parallel_operator(Operator const& op) {
  return std::visit([]<typename Attrs>(Attrs const& /*attrs*/) { return Makes<ParallelMaker, Attrs>; }, op);
}

Application make_application(Draws& draws, Operator const& prototype, Sizes sizes) {
  Application application{
      prototype.index() < BUILT_IN_OPERATOR_COUNT ? get_operator_prototypes()[prototype.index()] : prototype};
  application.inputs = std::visit(
      [&](auto& attrs) {
        return make_in_family<WindowMaker, ProductMaker, StatisticMaker, ElementwiseMaker, MovementMaker,
                              LookupMaker, ParallelMaker>(draws, sizes, attrs);
      },
      application.op);
  return application;
}

}  // namespace shardwise::testing

#include <shardwise/op-attrs/operator.h>

namespace shardwise {
namespace {

template <std::size_t... Index>
std::vector<Operator> make_prototypes(std::index_sequence<Index...> /*indices*/) {
  return {Operator{std::in_place_index<Index>}...};
}

}  // namespace

Label get_type_name(Operator const& op) {
  return std::visit([](auto const& attrs) { return get_type_name(attrs); }, op);
}

Status describe(Operator const& op, InputShapes inputs, Signature& signature) {
  return std::visit([&](auto const& attrs) { return describe(attrs, inputs, signature); }, op);
}

Result<ParallelTensorShape> get_output_shape(Operator const& op, ParallelShapes inputs, Halos halos) {
  return std::visit(
      [&]<typename Attrs>(Attrs const& attrs) {
        // Pools have a path of their own; one copy of the general path serves the rest.
        if constexpr (requires { attrs.pool_type; }) {
          return get_output_shape(attrs, inputs, halos);
        } else {
          return get_output_shape(op, inputs, halos, 0);
        }
      },
      op);
}

Operator get_local_operator(Operator const& op, InputShapes whole, TaskPieces const& task) {
  return std::visit([&](auto const& attrs) -> Operator { return get_local_operator(attrs, whole, task); },
                    op);
}

std::vector<Operator> const& get_operator_prototypes() {
  static std::vector<Operator> const prototypes =
      make_prototypes(std::make_index_sequence<BUILT_IN_OPERATOR_COUNT>{});
  return prototypes;
}

}  // namespace shardwise

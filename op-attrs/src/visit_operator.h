#pragma once

#include <shardwise/op-attrs/operator.h>

// Each `std::visit` of an `Operator` takes seconds to compile. This does the same in a fraction of that.

namespace shardwise {

/// Gives a template the alternatives.
inline constexpr OperatorVariant const* OPERATOR_TYPES = nullptr;

void const* get_attrs_address(Operator const& op);

namespace detail {

template <typename Attrs, typename Visitor>
auto visit_as(void const* attrs, Visitor const& visitor) {
  return visitor(*const_cast<Attrs*>(static_cast<Attrs const*>(attrs)));
}

template <bool IsConst, typename Visitor, typename... Attrs>
auto visit_one_of(Operator const& op, Visitor const& visitor, std::variant<Attrs...> const* /*tag*/) {
  static constexpr std::array VISITS{&visit_as<std::conditional_t<IsConst, Attrs const, Attrs>, Visitor>...};
  return VISITS[op.index()](get_attrs_address(op), visitor);
}

}  // namespace detail

template <typename Visitor>
auto visit_operator(Operator const& op, Visitor const& visitor) {
  return detail::visit_one_of<true>(op, visitor, OPERATOR_TYPES);
}

template <typename Visitor>
auto visit_operator(Operator& op, Visitor const& visitor) {
  return detail::visit_one_of<false>(op, visitor, OPERATOR_TYPES);
}

}  // namespace shardwise

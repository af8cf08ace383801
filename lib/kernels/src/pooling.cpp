#include <shardwise/kernels/pooling.h>

#include <shardwise/op-attrs/operator.h>

namespace shardwise::kernels {

Pooling::Pooling(AnyPoolAttrs const& pool)
    : PoolingVariant(std::visit([](auto const& attrs) { return PoolingVariant{attrs}; }, pool)) {}

Layout Pooling::layout() const {
  return std::visit([](auto const& attrs) { return attrs.layout; }, *this);
}

bool Pooling::returns_indices() const {
  return std::visit(
      [](auto const& attrs) {
        if constexpr (requires { attrs.return_indices; }) {
          return attrs.return_indices;
        }
        return false;
      },
      *this);
}

bool Pooling::unpools() const {
  return std::holds_alternative<MaxUnpool1DAttrs>(*this) || std::holds_alternative<MaxUnpool2DAttrs>(*this) ||
         std::holds_alternative<MaxUnpool3DAttrs>(*this);
}

KernelResult<Pooling> as_pooling(Operator const& op) {
  return std::visit(
      [&]<typename Attrs>(Attrs const& attrs) -> KernelResult<Pooling> {
        if constexpr (std::is_constructible_v<PoolingVariant, std::in_place_type_t<Attrs>>) {
          return Pooling{attrs};
        } else {
          return failure(ErrorCode::INVALID_ATTRS,
                         "there are kernels only for pools, but the type is " + to_string(get_type_name(op)));
        }
      },
      op);
}

std::string to_string(Pooling const& attrs) {
  return std::visit([](auto const& ranked) { return to_string(Operator{ranked}); }, attrs);
}

}  // namespace shardwise::kernels

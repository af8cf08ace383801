#pragma once

#include <variant>

#include <shardwise/kernels/error.h>
#include <shardwise/op-attrs/ops/adaptive_pool.h>
#include <shardwise/op-attrs/ops/pool.h>
#include <shardwise/op-attrs/ops/unpool.h>

namespace shardwise {
struct Operator;
}  // namespace shardwise

namespace shardwise::kernels {

using PoolingVariant =
    std::variant<Pool1DAttrs, Pool2DAttrs, Pool3DAttrs, AdaptivePool1DAttrs, AdaptivePool2DAttrs,
                 AdaptivePool3DAttrs, MaxUnpool1DAttrs, MaxUnpool2DAttrs, MaxUnpool3DAttrs>;

/// Any operator that has kernels. Its attributes convert to this.
struct Pooling : PoolingVariant {
  using PoolingVariant::PoolingVariant;
  Pooling() = default;
  Pooling(AnyPoolAttrs const& pool);

  Layout layout() const;
  bool returns_indices() const;
  bool unpools() const;
};

/// Refuses an operator that has no kernels.
KernelResult<Pooling> as_pooling(Operator const& op);

std::string to_string(Pooling const& attrs);

}  // namespace shardwise::kernels

template <>
inline constexpr bool shardwise::IS_PRINTABLE<shardwise::kernels::Pooling> = true;

template <>
struct std::hash<shardwise::kernels::Pooling> : std::hash<shardwise::kernels::PoolingVariant> {};

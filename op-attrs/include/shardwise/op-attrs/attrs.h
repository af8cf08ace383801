#pragma once

// What every operator's header needs.

#include <compare>
#include <optional>

#include <shardwise/op-attrs/activation.h>
#include <shardwise/op-attrs/halo.h>
#include <shardwise/op-attrs/infer.h>
#include <shardwise/op-attrs/layout.h>
#include <shardwise/op-attrs/tasks.h>
#include <shardwise/op-attrs/weights.h>

namespace shardwise {

/// The attributes of one of the library's operators. `TYPE` is its name in JSON and in errors.
template <typename Attrs>
concept OperatorAttrs = Record<Attrs> && requires {
  Attrs::TYPE;
};

template <OperatorAttrs Attrs>
constexpr Label const& get_type_name(Attrs const& /*attrs*/) {
  return Attrs::TYPE;
}

}  // namespace shardwise

#pragma once

#include <shardwise/targets/lowering.h>

namespace shardwise::test {

/// From the JSON fields of a pool but for its type, in which `'` stands for `"`.
AnyPoolAttrs make_pool(int rank, std::string fields);

targets::Target get_target(std::string_view name);

/// The lowering of a valid pool whose rank is that of `input`.
targets::Lowering lower_on(std::string_view target, std::string const& fields, std::string_view input);

Operator to_operator(AnyPoolAttrs const& pool);

/// `pad; pool_2d`
std::string list_types(std::vector<Operator> const& steps);

struct PoolCase {
  AnyPoolAttrs pool;
  TensorShape input;
};

/// Inside a property: a small valid pool with any attributes and type, more often than not of rank 2.
PoolCase draw_pool_case();

}  // namespace shardwise::test

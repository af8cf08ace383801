#pragma once

#include "bound_pool.h"

// The one reader of a target's rules. Pools come without idle attributes.

namespace shardwise::targets {

/// A search asks often and reads only `Violation::limit`, so it skips the text.
enum class Detail : std::uint8_t { LIMITS_ONLY, FULL };

std::vector<Violation> find_violations(Target const& target, BoundPool const& pool, Detail detail);

inline bool is_supported(Target const& target, BoundPool const& pool) {
  return find_violations(target, pool, Detail::LIMITS_ONLY).empty();
}

/// The limits on size, of the rules that the pool matches, that a tensor on the way to or from it breaks.
std::vector<Violation> find_size_violations(Target const& target, BoundPool const& pool,
                                            std::span<TensorShape const> tensors);

std::vector<std::string> get_notes(Target const& target, BoundPool const& pool);

template <typename T>
bool contains(std::vector<T> const& items, T const& item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

}  // namespace shardwise::targets

#include "ops/spatial.h"

#include "shape_checks.h"

namespace shardwise {

Status check_plane(std::span<std::int64_t const> sizes) {
  std::int64_t elements = 1;
  for (std::int64_t const size : sizes) {
    if (!multiply(elements, size)) {
      return refuse_at({"the whole plane"}, Problem::COUNT_OVERFLOWS, "elements");
    }
  }
  return {};
}

}  // namespace shardwise

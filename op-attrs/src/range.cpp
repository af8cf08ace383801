#include <shardwise/op-attrs/range.h>

#include <shardwise/op-attrs/region.h>

namespace shardwise {

Box intersect(Box const& a, Box const& b) {
  Box overlap;
  for (int dim = 0; dim < a.size(); ++dim) {
    overlap.push_back(intersect(a[dim], b[dim]));
  }
  return overlap;
}

Box get_whole_box(Dims const& dims) {
  Box box;
  for (std::int64_t const size : dims) {
    box.push_back({0, size});
  }
  return box;
}

Dims get_dims(Box const& box) {
  Dims dims;
  for (Range const range : box) {
    dims.push_back(std::max<std::int64_t>(range.size(), 0));
  }
  return dims;
}

std::int64_t get_num_elements(Box const& box) {
  std::int64_t count = 1;
  for (Range const range : box) {
    count *= std::max<std::int64_t>(range.size(), 0);
  }
  return count;
}

std::string to_string(Range range) {
  return '[' + std::to_string(range.begin) + ", " + std::to_string(range.end) + ')';
}

std::string to_string(Box const& box) {
  return to_string(Region{box});
}

}  // namespace shardwise

#pragma once

#include <numeric>

#include "evaluation.h"

// A lane is a box that spans some dimensions, at one position of the others.

namespace shardwise::reference {

using Lane = std::vector<double>;

inline IndexSet resolve_all(Dims const& dims, int rank) {
  IndexSet set;
  for (std::int64_t const dim : dims) {
    set.insert(resolve(dim, rank));
  }
  return set;
}

/// Calls `visit` with each lane and its number, in row-major order.
template <typename Visit>
void for_each_lane(Tensor const& x, IndexSet along, Visit const& visit) {
  Box starts = x.box();
  for (int const dim : along) {
    starts[dim].end = 1;
  }
  std::size_t number = 0;
  for_each_position(starts, [&](Dims const& start) {
    Box lane = x.box();
    for (int dim = 0; dim < x.rank(); ++dim) {
      lane[dim] = along.contains(dim) ? lane[dim] : Range{start[dim], start[dim] + 1};
    }
    visit(lane, number++);
  });
}

inline Lane read_lane(Tensor const& x, Box const& lane) {
  return crop(x, x.box(), lane).values;
}

inline void write_lane(Tensor& y, Box const& lane, Lane values) {
  copy_overlap({{get_dims(lane)}, std::move(values)}, lane, y, y.box());
}

inline Sum sum_lane(DataType dtype, Lane const& values) {
  Sum sum{dtype};
  for (double const value : values) {
    sum.add(value);
  }
  return sum;
}

inline double multiply_lane(DataType dtype, Lane const& values) {
  return std::accumulate(values.begin(), values.end(), 1.0,
                         [&](double a, double b) { return multiply(dtype, a, b); });
}

/// The places of the values from the least to the greatest, or back. Ties keep their order, and NaN is the
/// greatest.
inline std::vector<std::size_t> sort_lane(Lane const& values, bool descending) {
  std::vector<std::size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
    return descending ? is_more_extreme(values[a], values[b], true)
                      : is_more_extreme(values[b], values[a], true);
  });
  return order;
}

/// Of a lane that is not empty: the first NaN, or the first extreme.
inline std::size_t find_extreme(Lane const& values, bool largest) {
  return std::min_element(values.begin(), values.end(),
                          [&](double a, double b) { return is_more_extreme(a, b, largest); }) -
         values.begin();
}

/// A row of `Combination::MOMENTS`.
struct Moments {
  double count = 0;
  double mean = 0;
  double squares = 0;

  static Moments measure(Lane const& values) {
    Moments moments{static_cast<double>(values.size())};
    moments.mean = values.empty() ? 0 : sum_lane(DataType::F64, values).divided_by(moments.count);
    for (double const value : values) {
      moments.squares += (value - moments.mean) * (value - moments.mean);
    }
    return moments;
  }

  static Moments read(Rows const& rows, std::size_t row) {
    return {rows[3 * row], rows[3 * row + 1], rows[3 * row + 2]};
  }
  void append_to(Rows& rows) const { rows.insert(rows.end(), {count, mean, squares}); }

  double variance(std::int64_t correction = 0) const {
    return squares / std::max(count - static_cast<double>(correction), 0.0);
  }
};

/// The start of a row of `Combination::LOG_SUM_EXP`.
struct Exponentials {
  double greatest = -HUGE_VAL;
  double total = 0;

  static Exponentials measure(Lane const& values) {
    Exponentials measured{std::accumulate(values.begin(), values.end(), -HUGE_VAL, max_of)};
    for (double const value : values) {
      measured.total += value == -HUGE_VAL ? 0 : std::exp(value - measured.greatest);
    }
    return measured;
  }

  static Exponentials read(Rows const& rows, std::size_t start) { return {rows[start], rows[start + 1]}; }
  void append_to(Rows& rows) const { rows.insert(rows.end(), {greatest, total}); }

  double share(double value) const { return std::exp(value - greatest) / total; }
  double log_share(double value) const { return value - greatest - std::log(total); }
};

}  // namespace shardwise::reference

#pragma once

#include <random>
#include <utility>
#include <vector>

#include <shardwise/op-attrs/region.h>
#include <shardwise/op-attrs/tensor_shape.h>

namespace shardwise::reference {

using shardwise::operator<<;
using shardwise::to_string;

/// Calls `visit` with each position of `box`, in row-major order.
template <typename Visit>
void for_each_position(Box const& box, Visit const& visit) {
  Dims position = box.map([](Range range) { return range.begin; });
  for (std::int64_t left = get_num_elements(box); left > 0; --left) {
    visit(std::as_const(position));
    for (int dim = box.size() - 1; dim >= 0 && ++position[dim] == box[dim].end; --dim) {
      position[dim] = box[dim].begin;
    }
  }
}

/// `value` as an element of `dtype`: an integer loses its fraction and wraps around. Others stay as they are.
double wrap(DataType dtype, double value);

/// Values in row-major order. Every type is held as doubles: floats are never rounded to a narrower type,
/// and 64-bit integers past 2^53 are rounded to the nearest double.
struct Tensor {
  TensorShape shape{};
  std::vector<double> values{};

  static Tensor filled(TensorShape const& shape, double value = 0) {
    return {shape, std::vector<double>(static_cast<std::size_t>(get_num_elements(get_whole_box(shape.dims))),
                                       value)};
  }

  /// Makes each element from its position.
  template <typename Element>
  static Tensor generate(TensorShape const& shape, Element const& element) {
    Tensor tensor{shape};
    tensor.values.reserve(static_cast<std::size_t>(get_num_elements(get_whole_box(shape.dims))));
    for_each_position(tensor.box(),
                      [&](Dims const& position) { tensor.values.push_back(element(position)); });
    return tensor;
  }

  int rank() const { return shape.rank(); }
  std::int64_t size(int dim) const { return shape.dims[dim]; }
  Box box() const { return get_whole_box(shape.dims); }

  double& operator[](Dims const& position) {
    return values[static_cast<std::size_t>(ravel(position, shape.dims))];
  }
  double operator[](Dims const& position) const {
    return values[static_cast<std::size_t>(ravel(position, shape.dims))];
  }

  auto operator<=>(Tensor const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("shape", &Tensor::shape), required("values", &Tensor::values)};
  }
};

using Random = std::mt19937_64;

/// What random numbers are drawn from. None is zero, and floats have a magnitude of 0.25 to 1.25.
enum class Variety : std::uint8_t {
  LARGE,  ///< Integers fill their type, so that sums wrap.
  SMALL,  ///< Integers of more than 16 bits have a magnitude of 1 to 9.
  FEW,    ///< Every number has a magnitude of 1 or 2, so that there are ties.
};

constexpr auto enum_names(Variety) {
  return make_names("large", "small", "few");
}

Tensor make_random_tensor(TensorShape const& shape, Random& random, Variety variety = Variety::LARGE);

/// `region` of a larger tensor, from `part`, which covers `part_region` of it.
Tensor crop(Tensor const& part, Region const& part_region, Region const& region);

/// Copies `source` to `target` where their regions in a larger tensor overlap, and counts those elements.
std::int64_t copy_overlap(Tensor const& source, Region const& source_region, Tensor& target,
                          Region const& target_region);

/// The same, but adds.
void add_overlap(Tensor const& source, Region const& source_region, Tensor& target,
                 Region const& target_region);

/// The greatest of `|a - b| / (1 + |b|)`, or of `|a - b|` for integers. It is infinite if the shapes differ
/// or only one has a NaN somewhere.
double get_difference(Tensor const& a, Tensor const& b);

/// A difference up to this is put down to rounding.
inline constexpr double TOLERANCE = 1e-8;

}  // namespace shardwise::reference

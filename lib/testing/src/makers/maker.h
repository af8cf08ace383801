#pragma once

#include <shardwise/testing/values.h>

namespace shardwise::testing {

/// A family of operators derives from this. Each of its `make` functions fills in attributes, and returns
/// the data inputs. A draw that is invalid is tried again.
class Maker {
 public:
  using Shapes = std::vector<TensorShape>;

  Maker(Draws& draws, Sizes sizes)
      : draws_(draws),
        is_generic_(sizes == Sizes::GENERIC),
        dtype_(is_generic_ || !draws.chance(4) ? DataType::F32 : draws.enumerator<DataType>()) {}

 protected:
  std::int64_t size() const { return is_generic_ ? draws_.between(5, 7) : draws_.between(1, 7); }

  std::int64_t small() const { return is_generic_ ? draws_.between(3, 4) : draws_.between(1, 4); }

  std::int64_t few() const { return is_generic_ ? draws_.between(2, 3) : draws_.between(1, 3); }

  static int resolved(std::int64_t dim, TensorShape const& x) {
    return static_cast<int>((dim + x.rank()) % x.rank());
  }

  TensorShape tensor(int least_rank, int most_rank) const {
    TensorShape shape{{}, dtype_};
    for (int rank = draws_.int_between(
             is_generic_ ? std::min(std::max(least_rank, 1), most_rank) : least_rank, most_rank);
         rank > 0; --rank) {
      shape.dims.push_back(size());
    }
    return shape;
  }

  TensorShape broadcast_source(TensorShape const& result) const {
    int const dropped =
        draws_.chance(3) ? draws_.int_between(0, std::max(result.rank() - (is_generic_ ? 1 : 0), 0)) : 0;
    Dims const kept{result.dims.begin() + dropped, result.dims.end()};
    return {kept.map([&](std::int64_t given) { return draws_.chance(4) ? 1 : given; }), dtype_};
  }

  Shapes along(std::int64_t& dim, int most_rank = 3) const {
    TensorShape const x = tensor(1, most_rank);
    dim = draws_.between(-x.rank(), x.rank() - 1);
    return {x};
  }

  std::optional<Activation> activation() const {
    if (!draws_.chance(4)) {
      return std::nullopt;
    }
    return draw_activation(draws_);
  }

  template <typename T>
  std::optional<T> sometimes(T const& value, int odds = 3) const {
    return draws_.chance(odds) ? std::optional{value} : std::nullopt;
  }

  /// For an operator's `output_dtype`.
  std::optional<DataType> wider_dtype() const {
    if (!draws_.chance(is_generic_ || dtype_ == DataType::F32 ? 6 : 2)) {
      return std::nullopt;
    }
    return is_generic_ ? DataType::F64
                       : draws_.among({DataType::F64, DataType::F32, DataType::I32, DataType::I64});
  }

  DataType index_dtype() const { return draws_.among({DataType::I64, DataType::I32}); }

  template <typename Attrs>
  void draw_seed(Attrs& attrs) const {
    attrs.seed = draws_.between(0, 99);
    attrs.step = draws_.between(0, 2);
  }

  Draws& draws_;
  bool is_generic_;
  DataType dtype_;
};

}  // namespace shardwise::testing

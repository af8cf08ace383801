#pragma once

#include <shardwise/op-attrs/data_type.h>
#include <shardwise/op-attrs/error.h>
#include <shardwise/op-attrs/range.h>

namespace shardwise {

struct TensorShape {
  Dims dims{};
  DataType dtype = DataType::F32;

  int rank() const { return dims.size(); }

  auto operator<=>(TensorShape const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("dims", &TensorShape::dims), required("dtype", &TensorShape::dtype)};
  }
};

/// Checks the rank, that every size is positive, and that the element count fits in 63 bits.
Status validate(TensorShape const& shape);

/// Of a valid shape.
std::int64_t get_num_elements(TensorShape const& shape);
Result<std::int64_t> get_size_in_bytes(TensorShape const& shape);

/// `f32[64, 3, 224, 224]`
std::string to_string(TensorShape const& shape);

}  // namespace shardwise

#include <shardwise/op-attrs/tensor_shape.h>

#include "shape_checks.h"

namespace shardwise {

Status validate(TensorShape const& shape) {
  return validate(lift_to_parallel(shape));
}

std::int64_t get_num_elements(TensorShape const& shape) {
  return get_num_elements(get_whole_box(shape.dims));
}

Result<std::int64_t> get_size_in_bytes(TensorShape const& shape) {
  SHARDWISE_TRY(validate(shape));
  std::int64_t bytes = get_num_elements(shape);
  if (!convert_to_bytes(bytes, shape.dtype)) {
    return refuse(Problem::COUNT_OVERFLOWS, "bytes");
  }
  return bytes;
}

}  // namespace shardwise

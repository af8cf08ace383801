#pragma once

#include <vector>

#include <shardwise/op-attrs/parallel_tensor_shape.h>
#include <shardwise/testing/doctest.h>

namespace shardwise::test {

/// From the printed notation.
inline ParallelTensorShape parallel(std::string_view text) {
  return parse_shape(text).value();
}

inline TensorShape whole(std::string_view text) {
  return get_reduced_shape(parallel(text));
}

inline std::vector<ParallelTensorShape> shapes(std::initializer_list<std::string_view> texts) {
  std::vector<ParallelTensorShape> result;
  for (std::string_view const text : texts) {
    result.push_back(parallel(text));
  }
  return result;
}

/// The error's code, or "accepted".
template <typename T>
std::string code_of(Result<T> const& result) {
  return result ? "accepted" : std::string{to_string(result.error().code)};
}

}  // namespace shardwise::test

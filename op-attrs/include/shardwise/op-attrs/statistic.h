#pragma once

#include <shardwise/op-attrs/data_type.h>
#include <shardwise/op-attrs/index_set.h>

namespace shardwise {

inline constexpr int MAX_STATISTICS = 2;

/// How the tasks of a group combine one row of a statistic. A task with an empty piece gives the identity.
enum class Combination : std::uint8_t {
  SUM,          ///< `width` numbers, each added up.
  PRODUCT,      ///< `width` numbers, each multiplied up.
  LOG_SUM_EXP,  ///< A maximum `m`, the sum of `exp(x - m)`, and then `width` numbers that are added up.
  MOMENTS,      ///< A count, a mean, and the sum of squared deviations from that mean.
  /// The `width` largest values, each with its i64 position in the whole tensor. NaN comes first, and of
  /// equal values that with the lower position.
  LARGEST,
  SMALLEST,  ///< Likewise, and NaN comes first here too, except in `topk`.
  PREFIX,    ///< `width` numbers. Each task gets their sums over the members before it.
  SUFFIX,    ///< The same, over the members after it.
};

constexpr auto enum_names(Combination) {
  return make_names("sum", "product", "log_sum_exp", "moments", "largest", "smallest", "prefix", "suffix");
}

/// What lets an operator be split where it needs a dimension whole: each task reduces its piece to a few
/// numbers, the tasks that differ only along the factors in `over` combine them, and each finishes alone.
/// Backward, the group adds up its gradients of the combined numbers; a prefix goes back as a suffix.
struct Statistic {
  Label name{};
  Combination combination = Combination::SUM;
  DataType dtype = DataType::F32;
  bool has_gradient = true;
  IndexSet over{};
  IndexSet per{};  ///< It has a row for each combination of these factors.
  std::int64_t width = 1;

  auto operator<=>(Statistic const&) const = default;
  static constexpr auto fields() {
    using A = Statistic;
    return std::tuple{required("name", &A::name),   required("combination", &A::combination),
                      required("dtype", &A::dtype), required("has_gradient", &A::has_gradient),
                      required("over", &A::over),   required("per", &A::per),
                      required("width", &A::width)};
  }
};

/// The type in which values of `dtype` are added up: at least f32, for floating-point ones.
constexpr DataType get_accumulator_dtype(DataType dtype) {
  return is_floating(dtype) && dtype != DataType::F64 ? DataType::F32 : dtype;
}

}  // namespace shardwise

#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

/// Takes `x`, and with `affine` also `scale` and `shift`.
struct LayerNormAttrs {
  static constexpr Label TYPE = "layer_norm";

  Dims dims{};  ///< The normalised dimensions; the weights have their sizes, in ascending order.
  bool affine = false;
  double epsilon = 1e-5;

  auto operator<=>(LayerNormAttrs const&) const = default;
  static constexpr auto fields() {
    using A = LayerNormAttrs;
    return std::tuple{required("dims", &A::dims), required("affine", &A::affine),
                      defaulted("epsilon", &A::epsilon)};
  }
};

Status describe(LayerNormAttrs const& attrs, InputShapes inputs, Signature& signature);

/// Takes `x`, and with `affine` also `scale`.
struct RmsNormAttrs {
  static constexpr Label TYPE = "rms_norm";

  Dims dims{};  ///< The normalised dimensions; the weights have their sizes, in ascending order.
  bool affine = false;
  double epsilon = 1e-5;

  auto operator<=>(RmsNormAttrs const&) const = default;
  static constexpr auto fields() {
    using A = RmsNormAttrs;
    return std::tuple{required("dims", &A::dims), required("affine", &A::affine),
                      defaulted("epsilon", &A::epsilon)};
  }
};

Status describe(RmsNormAttrs const& attrs, InputShapes inputs, Signature& signature);

/// Takes `x[batch, channels, ...]`, `scale` and `shift`; unless `training`, also the stored `mean` and
/// `variance`.
struct BatchNormAttrs {
  static constexpr Label TYPE = "batch_norm";

  bool training = false;
  /// In training, each of this many equal slices of the batch has its own statistics, as under data
  /// parallelism.
  std::int64_t groups = 1;
  double epsilon = 1e-5;
  /// With this, training also takes the running `mean` and `variance`, and gives them as two more outputs,
  /// moved by this share towards the batch's. As in PyTorch, that variance is the unbiased one.
  std::optional<double> momentum{};

  auto operator<=>(BatchNormAttrs const&) const = default;
  static constexpr auto fields() {
    using A = BatchNormAttrs;
    return std::tuple{required("training", &A::training), defaulted("groups", &A::groups),
                      defaulted("epsilon", &A::epsilon), defaulted("momentum", &A::momentum)};
  }
};

Status describe(BatchNormAttrs const& attrs, InputShapes inputs, Signature& signature);
BatchNormAttrs get_local_operator(BatchNormAttrs const& attrs, InputShapes whole, TaskPieces const& task);

/// Takes `x[batch, channels, ...]`, and with `affine` also `scale` and `shift` for each channel. With a group
/// for each channel it is instance norm.
struct GroupNormAttrs {
  static constexpr Label TYPE = "group_norm";

  std::int64_t groups = 1;
  bool affine = false;
  double epsilon = 1e-5;

  auto operator<=>(GroupNormAttrs const&) const = default;
  static constexpr auto fields() {
    using A = GroupNormAttrs;
    return std::tuple{required("groups", &A::groups), required("affine", &A::affine),
                      defaulted("epsilon", &A::epsilon)};
  }
};

Status describe(GroupNormAttrs const& attrs, InputShapes inputs, Signature& signature);
GroupNormAttrs get_local_operator(GroupNormAttrs const& attrs, InputShapes whole, TaskPieces const& task);

}  // namespace shardwise

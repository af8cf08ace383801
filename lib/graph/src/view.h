#pragma once

#include <optional>
#include <vector>

#include <shardwise/op-attrs/range.h>

namespace shardwise::graphs {

/// Any chain of reshapes and transposes of one tensor, in a normal form: split the dimensions into parts,
/// reorder the parts, and regroup them. A chain that merges two dimensions and later parts them again thus
/// never merges them.
class View {
 public:
  /// A transpose by `values`, or else a reshape to them.
  struct Step {
    bool is_transpose = false;
    Dims values{};

    auto operator<=>(Step const&) const = default;
  };

  explicit View(Dims const& base = {});

  Dims const& dims() const { return dims_; }

  /// To sizes that hold as many elements.
  View reshaped(Dims const& dims) const;
  /// Empty where the dimensions do not fall between parts, as when 2x3 is reshaped to 3x2.
  std::optional<View> transposed(Dims const& permutation) const;

  /// The sizes that were merged into the first dimension, if that is several.
  Dims get_merged_leading_sizes() const;

  /// At most a reshape, a transpose and a reshape.
  std::vector<Step> get_steps() const;

 private:
  struct Part {
    std::int64_t size;
    std::int64_t stride;  ///< In the base tensor.
  };
  using Parts = InlineVector<Part, MAX_RANK>;

  std::optional<std::vector<Parts>> group_parts() const;

  Dims base_;
  Parts parts_;  ///< In this view's order. None has size 1.
  Dims dims_;
};

}  // namespace shardwise::graphs

#pragma once

#include <map>
#include <string>

#include <shardwise/op-attrs/enum_names.h>
#include <shardwise/op-attrs/error.h>

namespace shardwise {

inline constexpr std::int64_t MAX_RECIPE_FILE_BYTES = std::int64_t{1} << 24;
inline constexpr std::size_t MAX_PIN_LAYOUT_BYTES = 1 << 10;

/// Which activations the backward pass makes again.
enum class Recompute : std::uint8_t {
  NONE,
  SELECTIVE,  ///< Those that take little arithmetic for their size. The results of large products are kept.
  FULL,       ///< Each repeated block keeps only its input.
};

constexpr auto enum_names(Recompute) {
  return make_names("none", "selective", "full");
}

/// Restricts the search, which chooses whatever is left out.
struct Recipe {
  /// Devices among which activations are split by the batch only, which is dimension 0 of the inputs.
  std::optional<std::int64_t> data{};
  /// Devices among which they are split by dimension 1 only. Attention may gather keys or exchange there.
  std::optional<std::int64_t> sequence{};
  /// Devices among which weights stay split while they are used. It takes the fastest links, then
  /// `sequence`, then `data`.
  std::optional<std::int64_t> tensor{};
  /// What is split among the `data` and `sequence` devices: 0 nothing, 1 the optimiser's state, 2 also
  /// gradients, 3 also weights.
  std::optional<int> zero_stage{};
  /// Samples that one `data` replica takes at a time.
  std::optional<std::int64_t> micro_batch{};
  std::optional<Recompute> recompute{};

  /// The executor fuses elementwise chains, as `torch.compile` does.
  bool fused_elementwise = false;
  /// The executor overlaps tensor-parallel collectives with their products.
  bool overlap_tensor = false;

  /// Layouts of weights and inputs, by a name in which a final `*` matches any ending. A layout is DTensor's
  /// text, as in `[Shard(0), Replicate()]`. It has a placement for each axis of the cluster as that is
  /// written, so a recipe with pins keeps that mesh.
  std::map<std::string, std::string> pins{};

  auto operator<=>(Recipe const&) const = default;
  static constexpr auto fields() {
    using R = Recipe;
    return std::tuple{defaulted("data", &R::data),
                      defaulted("sequence", &R::sequence),
                      defaulted("tensor", &R::tensor),
                      defaulted("zero_stage", &R::zero_stage),
                      defaulted("micro_batch", &R::micro_batch),
                      defaulted("recompute", &R::recompute),
                      defaulted("fused_elementwise", &R::fused_elementwise),
                      defaulted("overlap_tensor", &R::overlap_tensor),
                      defaulted("pins", &R::pins)};
  }
};

/// Checks each field by itself, and names the first at fault. `find_plan` finds any conflict with a graph or
/// a cluster.
Parsed<void> validate(Recipe const& recipe);

/// From JSON text. The result is valid.
Parsed<Recipe> read_recipe(std::string_view text);

}  // namespace shardwise

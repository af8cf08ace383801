#pragma once

#include <shardwise/op-attrs/shapes_one_by_one.h>

namespace shardwise {

inline constexpr std::int64_t MAX_HALO_TRANSFERS = std::int64_t{1} << 18;

struct HaloPiece {
  Range owns{};
  /// The smallest range that holds all that the piece's windows read; empty if it has none. Past an end of
  /// the
  /// dimension it wraps around.
  Range needs{};

  auto operator<=>(HaloPiece const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("owns", &HaloPiece::owns), required("needs", &HaloPiece::needs)};
  }
};

/// A dimension of the first input along which some piece needs more than it owns.
struct HaloDim {
  int dim = 0;
  std::vector<HaloPiece> pieces{};

  auto operator<=>(HaloDim const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("dim", &HaloDim::dim), required("pieces", &HaloDim::pieces)};
  }
};

/// Task `from` sends `box` of an input, in whole-tensor coordinates, to task `to`. It is broken only along
/// dimensions that are in blocks, where both tasks hold the same runs.
struct HaloTransfer {
  std::int64_t from = 0;
  std::int64_t to = 0;
  Region box{};
  std::int64_t bytes = 0;
  int input = 0;  ///< Another than the first only if the same windows slide over it, as over the indices of
                  ///< an unpooling.

  auto operator<=>(HaloTransfer const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("from", &HaloTransfer::from), required("to", &HaloTransfer::to),
                      required("box", &HaloTransfer::box), required("bytes", &HaloTransfer::bytes),
                      defaulted("input", &HaloTransfer::input)};
  }
};

/// The exchange that lets a split run. The backward pass makes each transfer in reverse, and adds.
struct HaloPlan {
  ParallelTensorShape output{};
  std::vector<HaloDim> dims{};  ///< In order; empty if nothing moves.
  std::vector<HaloTransfer>
      transfers{};  ///< By receiver, then input, then sender. Corners come from their owners.
  std::int64_t total_bytes = 0;

  auto operator<=>(HaloPlan const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("output", &HaloPlan::output), required("dims", &HaloPlan::dims),
                      required("transfers", &HaloPlan::transfers),
                      required("total_bytes", &HaloPlan::total_bytes)};
  }
};

/// The `dims` of the halo plan, at a cost that grows with their degrees and not with the number of tasks.
std::vector<HaloDim> get_halo_dims(Signature const& signature, TaskGrid const& grid);

Result<HaloPlan> get_halo_plan(Signature const& signature, TaskGrid const& grid);

template <Described Attrs>
Result<HaloPlan> get_halo_plan(Attrs const& attrs, ParallelShapes inputs, Allowances allowances = {}) {
  Inference inference;
  SHARDWISE_TRY(infer(attrs, inputs, allowances | Halos::ALLOW, inference));
  return get_halo_plan(inference.signature, inference.grid);
}

SHARDWISE_TAKES_ANY_SHAPES(get_halo_plan)

}  // namespace shardwise

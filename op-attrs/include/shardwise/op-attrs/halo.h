#pragma once

#include <shardwise/op-attrs/engine.h>

namespace shardwise {

inline constexpr std::int64_t MAX_HALO_TRANSFERS = std::int64_t{1} << 18;

struct HaloPiece {
  Range owns{};
  Range needs{};  ///< The smallest range that holds all that the piece's windows read.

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

/// Task `from` sends `box` of the first input, in whole-tensor coordinates, to task `to`.
struct HaloTransfer {
  std::int64_t from = 0;
  std::int64_t to = 0;
  Box box{};
  std::int64_t bytes = 0;

  auto operator<=>(HaloTransfer const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("from", &HaloTransfer::from), required("to", &HaloTransfer::to),
                      required("box", &HaloTransfer::box), required("bytes", &HaloTransfer::bytes)};
  }
};

/// The exchange that lets a split run. The backward pass makes each transfer in reverse, and adds.
struct HaloPlan {
  ParallelTensorShape output{};
  std::vector<HaloDim> dims{};            ///< In order; empty if nothing moves.
  std::vector<HaloTransfer> transfers{};  ///< By receiver, then sender. Corners come from their owners.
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
Result<HaloPlan> get_halo_plan(Attrs const& attrs, ParallelShapes inputs) {
  Inference inference;
  SHARDWISE_TRY(infer(attrs, inputs, Halos::ALLOW, inference));
  return get_halo_plan(inference.signature, inference.grid);
}

template <Described Attrs>
Result<HaloPlan> get_halo_plan(Attrs const& attrs, ParallelTensorShape const& input) {
  return get_halo_plan(attrs, ParallelShapes{&input, 1});
}

}  // namespace shardwise

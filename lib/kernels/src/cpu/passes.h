#pragma once

#include <array>
#include <span>
#include <vector>

#include "problem.h"

// The vector loops of the tuned path. Each reduces along one axis, between a tensor and scratch memory.
//
// Scratch memory holds "lanes": integers that are ordered as the elements are, for a max or a min, and
// floating-point numbers for a sum. So there are two reductions: the greatest integer, and the sum.
// All pitches, widths and offsets are in elements.

namespace shardwise::kernels {

/// The loops take two vectors at a time, so they may read this far past the last element they need.
inline constexpr int64_t MAX_PACK_BYTES = 128;

/// How many overlapping windows can share the reduction of the lines that they have in common.
inline constexpr int MAX_GROUP = 4;

/// How the elements of a tensor become lanes, and back.
class Coding {
 public:
  /// The loops will read `count` elements of type `type` at `source`.
  Coding(PoolOp op, DataType type, void const* source, int64_t count);

  std::uint64_t flipped_bits = 0;    ///< Reverses the order for a min, and makes u8 signed.
  std::uint64_t magnitude_bits = 0;  ///< Of a floating-point type, as is the next.
  std::uint64_t fraction_bits = 0;
  void const* origin = nullptr;  ///< Where positions count from.

  /// A read that starts beyond `last_safe_read` would leave the source, so it takes this copy of its end.
  std::uintptr_t last_safe_read = 0;
  std::array<std::byte, 2 * MAX_PACK_BYTES> tail{};
};

struct LineWindow {
  Span lines{};
  int group = 1;  ///< This many windows, from this one on, are reduced together.
};

/// Reduces whole lines, such as rows or pixels, element by element: window `i` makes line `i`.
struct LinePass {
  void const* from = nullptr;
  void* to = nullptr;
  std::span<LineWindow const> windows{};
  int64_t step = 1;  ///< Between the lines of a window.
  int64_t width = 0;
  int64_t from_pitch = 0;
  int64_t to_pitch = 0;
  int64_t repeats = 1;
  int64_t from_stride = 0;  ///< Between repeats.
  int64_t to_stride = 0;
  // A sum that is written to a tensor is scaled by the product of these, of which the arrays may be null.
  double scale = 1;
  double const* window_scales = nullptr;
  double const* repeat_scales = nullptr;
};

/// Works along rows: column `i` reduces the elements at `i * stride` plus each offset.
struct RowPass {
  void const* from = nullptr;
  void* to = nullptr;
  std::span<int64_t const> offsets{};
  int64_t stride = 1;
  int64_t width = 0;
  int64_t rows = 1;
  int64_t from_pitch = 0;
  int64_t to_pitch = 0;
  double scale = 1;
  double const* column_scales = nullptr;
  double const* row_scales = nullptr;
};

/// The loops for one pair of types, on the best vector target that the CPU has.
struct Passes {
  using OnLines = void (*)(LinePass const&, Coding const&);
  using OnRows = void (*)(RowPass const&, Coding const&);

  int64_t lane_bytes = 0;
  int64_t pack = 0;       ///< The lanes in two vectors.
  bool divides = false;   ///< Whether the scales are divisors, or else their reciprocals.
  void (*clear)(void* lanes, int64_t count) = nullptr;  ///< Fills whole packs with the identity.

  // From the tensor to lanes.
  OnLines read_lines = nullptr;
  OnRows reduce_rows = nullptr;  ///< Each row to one lane.
  OnRows spread_rows = nullptr;  ///< Multiplies by the scales, and leaves `stride` between the results.

  // From lanes to lanes.
  OnLines combine_lines = nullptr;
  OnRows combine_along_rows = nullptr;

  // From lanes to the tensor.
  OnLines write_lines = nullptr;
  OnRows write_along_rows = nullptr;  ///< With a stride of 1 or 2.
  OnRows fill_rows = nullptr;         ///< Each lane to one row.
};

enum class Reduce : std::uint8_t {
  EXTREME,
  SUM,
  /// Writes 64 bits whose low half is the complement of the first extreme element's position.
  WINNER,
};

/// The most that the taps of a window of 8-bit integers, and its divisor, may be for f32 to be exact.
inline constexpr double MAX_EXACT_BYTE_TAPS = 1 << 13;

/// Nothing if these types, or this CPU, have no tuned loops.
std::optional<Passes> find_passes(Reduce reduce, DataType from, DataType to);

/// Highway's identifiers of the targets that are compiled in and that this CPU has.
std::vector<int64_t> get_vector_targets();

}  // namespace shardwise::kernels

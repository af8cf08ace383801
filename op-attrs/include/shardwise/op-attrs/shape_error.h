#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <tl/expected.hpp>

#include <shardwise/op-attrs/allowances.h>

namespace shardwise {

/// What a planner branches on.
enum class ErrorCode : std::uint8_t {
  INVALID_ATTRS,
  INVALID_SHAPE,
  EMPTY_WINDOW,
  TOO_LARGE,
  EMPTY_SHARD,
  NEEDS_HALO,
  NOT_LINEAR,
  CANNOT_SHARD,
  DEGREE_MISMATCH,
  DOES_NOT_FIT,
  UNREADABLE,  ///< Text or a file is not in its format.
  FAILED,      ///< Memory, a file, the GPU or MPI failed, or running showed a fault.
};

constexpr auto enum_names(ErrorCode) {
  return make_names("invalid_attrs", "invalid_shape", "empty_window", "too_large", "empty_shard",
                    "needs_halo", "not_linear", "cannot_shard", "degree_mismatch", "does_not_fit",
                    "unreadable", "failed");
}

inline constexpr int PROBLEMS_PER_CODE = 32;

constexpr int first_problem(ErrorCode code) {
  return static_cast<int>(code) * PROBLEMS_PER_CODE;
}

/// The exact rule that was broken. The comments list `ShapeError::values`.
enum class Problem : std::uint16_t {
  ATTRIBUTE_TOO_SMALL = first_problem(ErrorCode::INVALID_ATTRS),  // value, minimum
  ATTRIBUTE_TOO_BIG,                                              // value, maximum
  ATTRIBUTE_NOT_A_MULTIPLE,                                       // value, divisor
  ATTRIBUTE_NOT_APPLICABLE,
  ATTRIBUTE_NOT_A_NUMBER,
  ATTRIBUTE_NOT_FINITE,
  ATTRIBUTE_NOT_POSITIVE,
  ATTRIBUTE_NOT_A_SHARE,
  UNUSABLE_LINK,
  ATTRIBUTE_UNKNOWN,  // value
  DIM_REPEATED,       // dimension
  CLIP_REVERSED,
  RATE_OUT_OF_RANGE,
  NOT_A_WIDENING,      // input type, output type
  NO_EQUIVALENT_POOL,  // input size, output size
  MALFORMED_SIGNATURE,
  NO_EVALUATION,
  MALFORMED_EQUATION,  // column
  PART_DOES_NOT_FIT,

  INPUT_COUNT = first_problem(ErrorCode::INVALID_SHAPE),  // given, wanted, without weights, without buffers
  WRONG_RANK,                                             // rank, wanted
  RANK_TOO_LOW,                                           // rank, minimum
  WRONG_SIZE,                                             // size, wanted
  SIZE_TOO_SMALL,                                         // size, minimum
  SIZE_NOT_A_MULTIPLE,                                    // size, divisor
  WRONG_TYPE,                                             // type, wanted
  UNSUITABLE_TYPE,                                        // type
  DEGREE_NOT_POSITIVE,                                    // degree
  NO_SUCH_DIM,                                            // dimension, rank
  NO_WINDOW_FITS,                                         // size, padded size, window's extent
  EMPTY_RESULT,                                           // size
  ELEMENT_COUNT,                                          // elements, wanted
  VALUES_DO_NOT_FIT,
  NO_SUCH_INDEX,  // index, count
  MALFORMED_CUT,

  EMPTY_WINDOW = first_problem(ErrorCode::EMPTY_WINDOW),  // size, padding before, after, extent

  OVER_LIMIT = first_problem(ErrorCode::TOO_LARGE),  // limit
  COUNT_OVERFLOWS,

  EMPTY_SHARD = first_problem(ErrorCode::EMPTY_SHARD),  // size, degree
  EMPTY_INNER_SHARD,                                    // size, degree
  ONE_WINDOW,                                           // size, degree
  PIECE_HAS_NO_TAP,                                     // size, degree

  NEEDS_HALO = first_problem(ErrorCode::NEEDS_HALO),  // size, degree, piece, needs (two), owns (two)

  PARTIAL_INPUT = first_problem(ErrorCode::NOT_LINEAR),  // sum degree
  PARTIAL_OUTPUT,                                        // sum degree
  PARTIAL_BOOLEANS,                                      // sum degree
  TOO_MANY_TERMS,                                        // sum degree, wanted
  ADDEND_NOT_PARTIAL,                                    // sum degree, wanted

  NEEDED_WHOLE = first_problem(ErrorCode::CANNOT_SHARD),  // degree
  CUTS_INSIDE_GROUP,                                      // size, degree, groups
  CUTS_DO_NOT_LINE_UP,                                    // degree
  PIECE_READS_NOTHING,                                    // size, degree, piece
  NESTED_CUTS_DIFFER,                                     // size, degree
  OUT_OF_MESH_ORDER,
  COMMUNICATES,
  OUTPUT_IN_BLOCKS,
  NEEDED_UNBROKEN,
  PARTS_DO_NOT_LINE_UP,  // size, degree

  SHARD_DEGREES_DIFFER = first_problem(ErrorCode::DEGREE_MISMATCH),  // degree, wanted
  PIECE_COUNTS_DIFFER,                                               // pieces, wanted
  TOO_FEW_COPIES,                                                    // pieces, combinations
  DEGREE_NOT_A_MULTIPLE,                                             // degree, divisor
  MESH_AXES_DISAGREE,
  LAYOUTS_UNRELATED,
  LAYOUT_AXIS_COUNT,      // roles, mesh axes
  CUTS_DIFFER,            // degree
  SHARED_DEGREE_DIFFERS,  // degree, wanted, the factor's degree
};

template <>
inline constexpr bool IS_PRINTABLE<Problem> = true;

/// Why a query was refused. It holds only facts; `message()` makes the sentence.
struct ShapeError {
  ErrorCode code = ErrorCode::INVALID_ATTRS;
  Problem problem = Problem::ATTRIBUTE_TOO_SMALL;
  int operand = -1;  ///< The input at fault, or -1.
  int dim = -1;      ///< Its dimension, or -1.
  Label op{};
  Label operand_name{};
  Label subject{};  ///< The attribute, factor or limit that the problem is about.
  std::array<std::int64_t, 7> values{};
  Allowances way_out{};  ///< What a query could allow to get past this refusal.

  std::string message() const;

  auto operator<=>(ShapeError const&) const = default;
  static constexpr auto fields() {
    using E = ShapeError;
    return std::tuple{required("code", &E::code),       required("problem", &E::problem),
                      required("operand", &E::operand), required("dim", &E::dim),
                      required("op", &E::op),           required("operand_name", &E::operand_name),
                      required("subject", &E::subject), required("values", &E::values),
                      defaulted("way_out", &E::way_out)};
  }
};

std::string to_string(ShapeError const& error);
std::string_view to_string(Problem problem);
std::optional<Problem> parse_problem(std::string_view name);

template <typename T>
using Result = tl::expected<T, ShapeError>;
using Status = Result<void>;

/// Where in a query a problem lies.
struct Place {
  Label operand_name{};
  int operand = -1;
  int dim = -1;
};

/// Fills in a new error where it lies, and returns false. The rules that a planner meets in its inner loop
/// refuse this way, because passing an error up by value costs more than finding it.
template <typename... Values>
[[gnu::always_inline]] inline bool refuse_into(ShapeError& error, Place const& place, Problem problem,
                                               Label const& subject, Values... values) {
  error.code = static_cast<ErrorCode>(static_cast<int>(problem) / PROBLEMS_PER_CODE);
  error.problem = problem;
  error.operand = place.operand;
  error.dim = place.dim;
  error.operand_name = place.operand_name;
  error.subject = subject;
  [[maybe_unused]] std::size_t next = 0;
  ((error.values[next++] = static_cast<std::int64_t>(values)), ...);
  return false;
}

/// The same, where an allowance would have let the split pass.
template <typename... Values>
[[gnu::always_inline]] inline bool refuse_unless(Allowances way_out, ShapeError& error, Place const& place,
                                                 Problem problem, Label const& subject, Values... values) {
  error.way_out = way_out;
  return refuse_into(error, place, problem, subject, values...);
}

namespace detail {
/// Copying this takes a few vector moves, whereas GCC clears an error with a slow string instruction.
extern ShapeError const NEW_ERROR;

[[gnu::cold, gnu::pure]] tl::unexpected<ShapeError> make_refusal(Place const& place, Problem problem,
                                                                 Label const& subject,
                                                                 std::initializer_list<std::int64_t> values);

/// What `.value()` throws for a failed result. Unlike tl::expected's own, its `what()` says why.
template <typename E>
class FailedAccess : public std::exception {
 public:
  explicit FailedAccess(E error) : error_(std::move(error)), text_(to_string(error_)) {}

  char const* what() const noexcept override { return text_.c_str(); }
  E const& error() const { return error_; }
  E& error() { return error_; }

 private:
  E error_;
  std::string text_;
};
}  // namespace detail

template <typename... Values>
[[gnu::always_inline]] inline tl::unexpected<ShapeError> refuse_at(Place const& place, Problem problem,
                                                                   Label const& subject, Values... values) {
  static_assert(sizeof...(values) <= ShapeError{}.values.size());
  return detail::make_refusal(place, problem, Label{subject}, {static_cast<std::int64_t>(values)...});
}

template <typename... Values>
[[gnu::always_inline]] inline tl::unexpected<ShapeError> refuse(Problem problem, Label const& subject,
                                                                Values... values) {
  return refuse_at({}, problem, subject, values...);
}

}  // namespace shardwise

template <>
class tl::bad_expected_access<shardwise::ShapeError>
    : public shardwise::detail::FailedAccess<shardwise::ShapeError> {
  using FailedAccess::FailedAccess;
};

/// Returns from the calling function with the error of a failed `tl::expected`.
#define SHARDWISE_TRY(...)                                                       \
  do {                                                                           \
    if (auto&& shardwise_tried = (__VA_ARGS__); !shardwise_tried) [[unlikely]] { \
      return ::tl::make_unexpected(shardwise_tried.error());                     \
    }                                                                            \
  } while (false)

#define SHARDWISE_JOIN_TOKENS(a, b) a##b
#define SHARDWISE_JOIN(a, b) SHARDWISE_JOIN_TOKENS(a, b)
#define SHARDWISE_ASSIGN_THROUGH(holder, target, ...) \
  auto holder = (__VA_ARGS__);                        \
  if (!holder) [[unlikely]] {                         \
    return ::tl::make_unexpected(holder.error());     \
  }                                                   \
  target = std::move(*holder)

/// As `SHARDWISE_TRY`, and moves the value into `target`, which may be a declaration.
#define SHARDWISE_ASSIGN(target, ...) \
  SHARDWISE_ASSIGN_THROUGH(SHARDWISE_JOIN(shardwise_held_, __COUNTER__), target, __VA_ARGS__)

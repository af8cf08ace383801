#pragma once

#include <shardwise/op-attrs/operator.h>
#include <shardwise/targets/target.h>

// Whether a pool runs on a target, and a chain of operators that does if it does not.

namespace shardwise::targets {

/// The most distinct local operators that one parallel query may have.
inline constexpr std::int64_t MAX_DISTINCT_PIECES = 4096;

/// A number, or words such as `f32` and `i8 or u8`.
using Quantity = std::variant<std::int64_t, std::string>;

struct Violation {
  std::string_view limit{};  ///< The name of a rule's field, of a `Constraint` or of a `Feature`.
  int dim = -1;              ///< The input's dimension, or -1.
  Quantity value{};
  Quantity bound{};
  std::string message{};

  bool operator==(Violation const&) const = default;
};

/// Every limit that the pool breaks as written. An attribute with no effect on this input breaks none.
Result<std::vector<Violation>> get_violations(Target const& target, AnyPoolAttrs const& pool,
                                              TensorShape const& input);

/// Ordered from best to worst.
enum class Verdict : std::uint8_t { SUPPORTED, REWRITTEN, UNSUPPORTED };

constexpr auto enum_names(Verdict) {
  return make_names("supported", "rewritten", "unsupported");
}

struct Lowering {
  Verdict verdict = Verdict::SUPPORTED;
  std::vector<Violation> violations{};  ///< Empty only when supported.
  /// Run in order, they give the pool's result, and their one pool is supported. Empty when unsupported.
  std::vector<Operator> steps{};
  std::vector<std::string> notes{};  ///< Where NaN or rounding may differ from the library's kernels.
  std::string reason{};              ///< When unsupported, why there is no rewrite.
};

/// An error means that the pool is not valid for this input on any target.
Result<Lowering> lower(Target const& target, AnyPoolAttrs const& pool, TensorShape const& input);

/// The tasks that run one local operator on one shape.
struct LoweredPiece {
  std::int64_t first_task = 0;
  std::int64_t task_count = 0;
  Operator local_op{};
  TensorShape input{};  ///< What each of them reads, halo included.
  Lowering lowering{};
};

struct ParallelLowering {
  /// The worst verdict, and the violations and notes of all pieces. It has steps only if all share them.
  Lowering overall{};
  std::vector<LoweredPiece> pieces{};  ///< In the order of their first tasks.
};

/// Lowers each distinct local operator once, at a cost that does not depend on the number of tasks.
Result<ParallelLowering> lower(Target const& target, AnyPoolAttrs const& pool,
                               ParallelTensorShape const& input, Halos halos = Halos::FORBID);

}  // namespace shardwise::targets

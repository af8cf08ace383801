#pragma once

#include <shardwise/reference/pieces.h>

namespace shardwise::reference {

struct Verification {
  std::int64_t task_count = 0;
  double difference = 0;   ///< The greatest, as `get_difference` measures it.
  std::string mismatch{};  ///< How the pieces' result differs from the whole's; empty if it does not.

  bool matches() const { return mismatch.empty(); }

  auto operator<=>(Verification const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("tasks", &Verification::task_count),
                      required("difference", &Verification::difference),
                      defaulted("mismatch", &Verification::mismatch)};
  }
};

struct VerifyOptions {
  std::uint64_t seed = 1;
  Evaluator evaluator = evaluate;
  /// Values for every input, weights included, in place of random ones.
  Tensors inputs{};
  /// These two are as in `RunOptions`.
  TaskEvaluator task_evaluator{};
  bool rounds_statistics = false;
  double tolerance = TOLERANCE;
  /// Also compares the gradients of every floating-point input, through the backward phases.
  bool gradients = false;
};

/// Runs a query whole and as its tasks, and compares. The error is the query's refusal, or a limit.
Result<Verification> verify(Query const& query, VerifyOptions const& options = {});

}  // namespace shardwise::reference

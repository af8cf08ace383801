#pragma once

#include <shardwise/reference/verify.h>

#include "support/answers.h"

namespace shardwise::test {

using namespace reference;
using Values = std::vector<double>;

inline Tensor tensor(std::string_view shape, Values const& values) {
  return {whole(shape), values};
}

inline bool gives(Operator const& op, Tensors const& inputs, Values const& correct, std::size_t output = 0) {
  Tensor const result = evaluate(op, inputs).value()[output];
  return get_difference(result, {result.shape, correct}) < 1e-4;
}

/// One of the library's operators under a signature that claims too much.
struct WrongRule {
  Operator real;
  void (*spoil)(Signature&);

  bool operator==(WrongRule const&) const = default;

  Status describe(InputShapes inputs, Signature& signature) const {
    SHARDWISE_TRY(shardwise::describe(real, inputs, signature));
    spoil(signature);
    return {};
  }
};

inline Result<Tensors> evaluate_wrong_rule(Operator const& op, std::span<Tensor const> values) {
  return evaluate(std::get<CustomOperator>(op).get_if<WrongRule>()->real, values);
}

inline Verification verify_wrong_rule(Operator const& real, Texts inputs, void (*spoil)(Signature&)) {
  return verify({CustomOperator{"wrong", WrongRule{real, spoil}}, shapes(inputs)}, {.evaluator = evaluate_wrong_rule})
      .value();
}

inline void claim_linearity(Signature& signature) {
  signature.nonlinearity = {};
  signature.linear_sets = {{0}};
}

}  // namespace shardwise::test

#pragma once

#include <shardwise/op-attrs/operator.h>

#include "support/shapes.h"

// Queries and answers in the printed notation, so that a test reads like a table.

namespace shardwise::test {

using Texts = std::initializer_list<std::string_view>;

/// The outputs, separated by "; ", or the error's code.
std::string answer(Operator const& op, Texts inputs, Allowances allowances = {});

/// The derived weights, separated by "; ", or the error's code.
std::string weights(Operator const& op, Texts inputs);

/// The first task's, as `sum among 4: 8 bytes`, separated by "; ". Or the error's code.
std::string exchanges(Operator const& op, Texts inputs);

/// The error's sentence, or "accepted".
std::string refusal(Operator const& op, Texts inputs);

/// Of a query that is accepted; throws otherwise.
Inference infer_accepted(Query const& query);
Inference infer_accepted(Operator const& op, Texts inputs);

/// The local operator of one task, with everything allowed.
Operator local_operator(Operator const& op, Texts inputs, std::int64_t task);

}  // namespace shardwise::test

#pragma once

#include <shardwise/op-attrs/operator.h>

#include "support/shapes.h"

// Queries and answers in the printed notation, so that a test reads like a table.

namespace shardwise::test {

using Texts = std::initializer_list<std::string_view>;

/// The outputs, separated by "; ", or the error's code.
std::string answer(Operator const& op, Texts inputs, Halos halos = Halos::FORBID);

/// The derived weights, separated by "; ", or the error's code.
std::string weights(Operator const& op, Texts inputs);

/// The error's sentence, or "accepted".
std::string refusal(Operator const& op, Texts inputs);

/// The local operator of one task, halos allowed.
Operator local_operator(Operator const& op, Texts inputs, std::int64_t task);

}  // namespace shardwise::test

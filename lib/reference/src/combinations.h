#pragma once

#include <shardwise/reference/task_context.h>

// What a group does with a statistic, whatever the operator.

namespace shardwise::reference {

std::int64_t count_rows(Exchange const& exchange);
std::int64_t count_numbers_in_row(Exchange const& exchange);

/// The places in a row whose gradients go back through the group.
std::vector<std::int64_t> list_gradient_places(Exchange const& exchange);

/// Of one task's contribution, worked out from its rows.
std::int64_t count_bytes(Exchange const& exchange);

/// What a task contributes when it holds nothing.
Rows make_identity(Exchange const& exchange);

/// What each member gets. With `rounds`, every step's result is rounded to the statistic's type.
std::vector<Rows> combine_members(Exchange const& exchange, std::vector<Rows> members, bool rounds);

/// The exchange of the backward pass, whose rows hold the gradients at `list_gradient_places`.
Exchange get_backward_exchange(Exchange exchange);

/// The gradient of a task's contribution, from the group's gradient of the result. It needs no other task.
Rows get_contribution_gradient(Exchange const& exchange, Rows const& contribution, Rows const& result,
                               Rows const& gradient);

}  // namespace shardwise::reference

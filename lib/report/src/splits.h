#pragma once

#include <shardwise/op-attrs/exchange.h>

// Words for cuts and exchanges that several reports share.

namespace shardwise::report {

/// `[0, 4) + [8, 12)`, or `nothing`. Past `most` runs it only counts them.
std::string format_runs(Runs const& runs, std::size_t most);

/// Whether the pieces are other than one range each, all but the last equally long.
bool is_irregular(std::int64_t size, Cut const& cut);

std::vector<std::string> list_factor_names(Signature const& signature, IndexSet factors);

/// What a task contributes to all of its exchanges.
struct ExchangedBytes {
  std::int64_t forward = 0;
  std::int64_t backward = 0;
};

ExchangedBytes add_up(std::span<Exchange const> exchanges);

}  // namespace shardwise::report

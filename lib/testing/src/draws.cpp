#include <algorithm>
#include <limits>

#include <shardwise/testing/draws.h>

namespace shardwise::testing {

std::int64_t Draws::between(std::int64_t low, std::int64_t high) {
  if (low > high) {
    throw Rejected{"there is nothing to draw from " + std::to_string(low) + " to " + std::to_string(high)};
  }
  std::uint64_t const span = static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low);
  std::uint64_t offset = 0;
  if (random_) {
    offset = span == std::numeric_limits<std::uint64_t>::max() ? random_() : random_() % (span + 1);
  } else if (tape_.size() < script_.size()) {
    offset = std::min(script_[tape_.size()], span);
  }
  tape_.push_back(offset);
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(low) + offset);
}

void Draws::retry(int attempts, std::string const& complaint, std::function<bool()> const& attempt) {
  std::size_t const start = tape_.size();
  // A script would only give the same attempt again.
  for (int left = random_ ? attempts : 1; left > 0; --left) {
    if (attempt()) {
      return;
    }
    tape_.resize(start);
  }
  throw Rejected{complaint};
}

}  // namespace shardwise::testing

#pragma once

#include "search/search_space.h"

namespace shardwise::planner {

/// What the buckets of each stage cost beyond their bytes. Each way that a weight could take is a fee. A
/// stage's costs are sums of fees, and are numbered on from the space's values.
class Buckets {
 public:
  /// Adds the fees to the space.
  Buckets(SearchSpace& space, MenuBook const& book);

  enum Purpose : std::uint8_t { GATHERING, GATHERING_AGAIN, REDUCING, PURPOSES };

  MoveCosts<TermId> const& get_costs(int stage, Purpose purpose) const {
    return costs_[kinds_of_stages_[stage]][purpose];
  }
  /// The space's values, and then these sums.
  Row extend(Row values) const;
  /// Passes the sums' weights on to their fees.
  Row contract(Row weights) const;
  /// With the sums.
  std::size_t value_count() const { return first_sum_ + sums_.size(); }

 private:
  /// An operator's read of a weight.
  struct Passenger {
    int group = 0;  ///< Among the distinct ones.
    double elements = 0;
    bool is_saved = false;
    bool is_followed = false;  ///< Its weight's own reduction is known to follow its bucket.

    auto operator<=>(Passenger const&) const = default;
  };

  struct Toll {
    std::size_t fee;  ///< Its place among the values.
    double seconds;
  };

  MoveCosts<TermId> add_buckets(SearchSpace& space, MenuBook const& book,
                                std::vector<Passenger> const& passengers, Purpose purpose);

  std::size_t first_sum_ = 0;
  std::vector<std::vector<Toll>> sums_;
  std::vector<int> kinds_of_stages_;
  std::vector<std::array<MoveCosts<TermId>, PURPOSES>> costs_;  ///< For each kind of stage.
};

}  // namespace shardwise::planner

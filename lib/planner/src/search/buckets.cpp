#include "search/buckets.h"

namespace shardwise::planner {

Buckets::Buckets(SearchSpace& space, MenuBook const& book) {
  FoldedGraph const& folded = *space.folded;
  std::vector<std::vector<Passenger>> stages(folded.stage_count);
  std::vector<int> reads_left(folded.node_count());
  std::vector<bool> is_tied(folded.node_count());
  auto const visit_reads = [&](auto const& visit) {
    for (std::size_t index = folded.groups.size(); index-- > 0;) {
      if (ReadGroup const& group = folded.groups[index];
          group.is_weight && !folded.gives_weight(group.reads[0].node)) {
        visit(index, group.reads[0], folded.find_origin(group.tensor).node);
      }
    }
  };
  std::vector<int> stage_reads(folded.stage_count);
  visit_reads([&](std::size_t /*index*/, Read read, int weight) {
    is_tied[weight] = ++reads_left[weight] > 1;
    ++stage_reads[folded.stages[read.node]];
  });
  visit_reads([&](std::size_t index, Read read, int weight) {
    int const stage = folded.stages[read.node];
    stages[stage].push_back({space.group_numbers[index],
                             static_cast<double>(get_num_elements(folded.workload(weight).operands[0])),
                             folded.get_use(read).is_saved && folded.runs_kernel(read.node),
                             --reads_left[weight] == 0 && (!is_tied[weight] || stage_reads[stage] == 1)});
  });
  std::map<std::vector<Passenger>, int> kinds;
  for (std::vector<Passenger> const& passengers : stages) {
    auto const [known, is_new] = kinds.try_emplace(passengers, static_cast<int>(kinds.size()));
    kinds_of_stages_.push_back(known->second);
    if (is_new) {
      costs_.push_back({add_buckets(space, book, passengers, GATHERING),
                        add_buckets(space, book, passengers, GATHERING_AGAIN),
                        add_buckets(space, book, passengers, REDUCING)});
    }
  }
  first_sum_ = space.choices.value_count();
  for (auto& of_stage : costs_) {
    for (MoveCosts<TermId>& costs : of_stage) {
      auto const renumber = [&](TermId& sum) { sum = sum ? TermId{first_sum_ + *sum} : TermId{}; };
      renumber(costs.main);
      std::for_each(costs.background.begin(), costs.background.end(), renumber);
    }
  }
}

MoveCosts<TermId> Buckets::add_buckets(SearchSpace& space, MenuBook const& book,
                                       std::vector<Passenger> const& passengers, Purpose purpose) {
  std::map<Way, Fee> by_way;
  for (Passenger const& passenger : passengers) {
    EdgeCosts<TermId> const& edge = space.distinct_groups[passenger.group].costs;
    for (auto const& [way, term] : (purpose == REDUCING ? edge.backward : edge.forward).ways) {
      if ((purpose != GATHERING_AGAIN || passenger.is_saved) &&
          (way.then_reduced.empty() || passenger.is_followed)) {
        by_way[way].push_back({term.value(), passenger.elements});
      }
    }
  }
  MoveCosts<TermId> costs;
  for (auto& [way, payers] : by_way) {
    MovePrice const price = book.model().price_move(true, {book.get_latency(way), 0});
    for (auto const& [sum, seconds] :
         {std::pair{&costs.main, price.main + book.model().device().launch_seconds},
          {&costs.background[book.get_link_kind(way.get_busy_axes())], price.background}}) {
      if (seconds > 0 && !*sum) {
        *sum = static_cast<int>(sums_.size());
        sums_.emplace_back();
      }
      if (seconds > 0) {
        sums_[sum->value()].push_back({space.choices.value_count(), seconds});
      }
    }
    space.choices.fees.push_back(std::move(payers));
  }
  return costs;
}

Row Buckets::extend(Row values) const {
  for (std::vector<Toll> const& sum : sums_) {
    double seconds = 0;
    for (Toll const toll : sum) {
      seconds += toll.seconds * values[toll.fee];
    }
    values.push_back(seconds);
  }
  return values;
}

Row Buckets::contract(Row weights) const {
  for (std::size_t sum = 0; sum < sums_.size(); ++sum) {
    for (Toll const toll : sums_[sum]) {
      weights[toll.fee] += toll.seconds * weights[first_sum_ + sum];
    }
  }
  weights.resize(first_sum_);
  return weights;
}

}  // namespace shardwise::planner

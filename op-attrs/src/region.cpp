#include <shardwise/op-attrs/region.h>

#include <utility>

namespace shardwise {
namespace {

/// Where each run is stored, and last the total.
std::vector<std::int64_t> get_starts(Runs const& runs) {
  std::vector<std::int64_t> starts{0};
  for (Range const run : runs) {
    starts.push_back(starts.back() + std::max<std::int64_t>(run.size(), 0));
  }
  return starts;
}

Runs select_runs(Runs const& outer, Runs const& inner) {
  std::vector<std::int64_t> const starts = get_starts(outer);
  Runs selected;
  for (Range const wanted : inner) {
    auto const after = std::upper_bound(starts.begin() + 1, starts.end() - 1, wanted.begin);
    std::size_t run = static_cast<std::size_t>(after - starts.begin()) - 1;
    do {
      Range const stored = intersect(wanted, {starts[run], starts[run + 1]});
      std::int64_t const shift = outer[run].begin - starts[run];
      selected.push_back({std::min(stored.begin, stored.end) + shift, stored.end + shift});
    } while (++run < outer.size() && starts[run] < wanted.end);
  }
  return selected;
}

}  // namespace

void Region::set_runs(int dim, Runs const& runs) {
  Runs joined;
  std::int64_t total = 0;
  for (Range const run : runs) {
    if (run.empty()) {
      continue;
    }
    total += run.size();
    if (!joined.empty() && joined.back().end == run.begin) {
      joined.back().end = run.end;
    } else {
      joined.push_back(run);
    }
  }
  std::int64_t const first = !joined.empty() ? joined[0].begin : (runs.empty() ? 0 : runs.back().begin);
  (*this)[dim] = {first, first + total};
  if (is_box() && joined.size() <= 1) {
    return;
  }
  broken_.resize(MAX_RANK);
  broken_[dim] = joined.size() > 1 ? std::move(joined) : Runs{};
  if (std::all_of(broken_.begin(), broken_.end(), [](Runs const& listed) { return listed.empty(); })) {
    broken_.clear();
  }
}

std::int64_t Region::get_position(int dim, std::int64_t local) const {
  if (!is_broken(dim)) {
    return (*this)[dim].begin + local;
  }
  for (Range const run : broken_[dim]) {
    if (local < run.size()) {
      return run.begin + local;
    }
    local -= run.size();
  }
  return broken_[dim].back().end + local;
}

Dims Region::get_position(Dims const& local) const {
  Dims position = local;
  for (int dim = 0; dim < size(); ++dim) {
    position[dim] = get_position(dim, local[dim]);
  }
  return position;
}

std::string to_string(Region const& region) {
  std::string text;
  for (int dim = 0; dim < region.size(); ++dim) {
    char const* separator = dim == 0 ? "" : ", ";
    for (Range const run : region.runs(dim)) {
      text += fmt::format("{}{}:{}", std::exchange(separator, "+"), run.begin, run.end);
    }
  }
  return '[' + text + ']';
}

Runs wrap_around(Range range, std::int64_t size) {
  Runs runs;
  std::int64_t begin = (range.begin % size + size) % size;
  for (std::int64_t left = range.size(); left > 0; left -= runs.back().size(), begin = 0) {
    runs.push_back({begin, begin + std::min(left, size - begin)});
  }
  return runs;
}

Region select(Region const& outer, Region const& inner) {
  Region selected = outer;
  for (int dim = 0; dim < outer.size(); ++dim) {
    selected.set_runs(dim, select_runs(outer.runs(dim), inner.runs(dim)));
  }
  return selected;
}

std::vector<SharedRun> find_shared_runs(Runs const& first, Runs const& second) {
  std::vector<std::int64_t> const starts = get_starts(second);
  bool const ascends = std::adjacent_find(second.begin(), second.end(),
                                          [](Range a, Range b) { return b.begin < a.end; }) == second.end();
  std::vector<SharedRun> shared;
  std::int64_t stored = 0;
  for (Range const run : first) {
    auto other = ascends ? std::partition_point(second.begin(), second.end(),
                                                [&](Range some) { return some.end <= run.begin; })
                         : second.begin();
    for (; other != second.end() && !(ascends && other->begin >= run.end); ++other) {
      if (Range const both = intersect(run, *other); !both.empty()) {
        shared.push_back({stored + both.begin - run.begin,
                          starts[other - second.begin()] + both.begin - other->begin, both.size()});
      }
    }
    stored += std::max<std::int64_t>(run.size(), 0);
  }
  return shared;
}

}  // namespace shardwise

std::size_t std::hash<shardwise::Region>::operator()(shardwise::Region const& region) const {
  std::uint64_t seed = 0;
  for (int dim = 0; dim < region.size(); ++dim) {
    seed = shardwise::hash_value(region.runs(dim), seed);
  }
  return seed;
}

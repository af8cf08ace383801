#include <fmt/format.h>

#include <cctype>
#include <map>

#include "planner/summary.h"

namespace shardwise::report {
namespace plans {
namespace {

using Tally = std::array<double, static_cast<std::size_t>(AxisUse::NOTHING) + 1>;

AxisUse find_commonest(Tally const& tally) {
  return static_cast<AxisUse>(std::max_element(tally.begin(), tally.end()) - tally.begin());
}

/// By its name, to which the search adds a number when it divides the axis.
bool counts_machines(ClusterAxis const& axis) {
  constexpr std::array<std::string_view, 4> WORDS{"node", "machine", "host", "server"};
  std::string_view const word =
      std::string_view{axis.name}.substr(0, axis.name.find_last_not_of("s0123456789") + 1);
  return std::find(WORDS.begin(), WORDS.end(), word) != WORDS.end();
}

class StrategyWords {
 public:
  explicit StrategyWords(AnnotatedPlan const& annotated)
      : plan_(annotated.plan), graph_(plan_.graph), notes_(annotated.nodes) {}

  /// The axes are named after what they do for most of the layers' time. A network with convolutions and
  /// dense layers may have most of its weights elsewhere, and treat those otherwise.
  std::string describe() const {
    std::vector<AxisUse> const by_time = find_uses([&](int node) {
      // Other operators only decide where there is no layer.
      return (notes_[node].read && notes_[node].multiplies ? 1 : 1e-6) * plan_.nodes[node].cost.time.compute;
    });
    bool const has_weights = std::any_of(notes_.begin(), notes_.end(),
                                         [](NodeNotes const& notes) { return notes.read.has_value(); });
    std::vector<AxisUse> const by_weights = find_uses(
        [&](int node) { return notes_[node].read ? count_elements(notes_[node].read->weight) : 0; });
    bool const is_mixed = has_weights && by_weights != by_time;
    std::string text = describe_axes(by_time, !is_mixed);
    if (plan_.schedule.micro_batches > 1) {
      text += fmt::format(", {} micro-batches", plan_.schedule.micro_batches);
    }
    if (std::any_of(plan_.nodes.begin(), plan_.nodes.end(), is_recomputed)) {
      text += ", " + describe_recomputation();
    }
    if (is_mixed) {
      text += "; for most weights, " + describe_axes(by_weights, true);
    }
    text[0] = static_cast<char>(std::toupper(text[0]));
    return text;
  }

 private:
  double count_elements(int weight) const {
    return static_cast<double>(get_num_elements(plan_.nodes[weight].layout.outputs[0].tensor));
  }

  /// The commonest use of each axis, where a node counts as much as `weigh` says.
  template <typename Weigh>
  std::vector<AxisUse> find_uses(Weigh weigh) const {
    std::vector<Tally> tallies(plan_.cluster.mesh.size());
    for (int node = 0; node < std::ssize(notes_); ++node) {
      for (int axis = 0; axis < std::ssize(tallies); ++axis) {
        tallies[axis][static_cast<std::size_t>(notes_[node].uses[axis])] +=
            plan_.cluster.mesh[axis].size > 1 ? weigh(node) : 0;
      }
    }
    std::vector<AxisUse> uses(tallies.size());
    std::transform(tallies.begin(), tallies.end(), uses.begin(), find_commonest);
    return uses;
  }

  /// How most of the weights are stored along an axis on which they are used whole.
  std::string describe_storage(int axis) const {
    std::map<std::string, double> elements;
    for (int node = 0; node < std::ssize(plan_.nodes); ++node) {
      if (is_weight(graph_.nodes()[node].role)) {
        Placement const stored = plan_.nodes[node].layout.outputs[0].placements[axis];
        NodeSchedule const chosen = plan_.schedule.at(node);
        bool const holds_whole_gradients = chosen.reduces_once && plan_.schedule.micro_batches > 1;
        elements[stored.kind != PlacementKind::SHARD ? ""
                 : !chosen.keeps_gathered            ? "FSDP"
                 : holds_whole_gradients             ? "ZeRO-1"
                                                     : "ZeRO-2"] += count_elements(node);
      }
    }
    auto const most = std::max_element(elements.begin(), elements.end(),
                                       [](auto const& a, auto const& b) { return a.second < b.second; });
    return most == elements.end() ? "" : most->first;
  }

  std::string describe_use(AxisUse use, int axis, bool tells_storage) const {
    constexpr std::array NAMES{"data parallel",   "sequence parallel", "spatial tiles",
                               "tensor parallel", "split by features", "replicated"};
    std::string const name = NAMES[static_cast<std::size_t>(use)];
    std::string const storage = tells_storage && use != AxisUse::WEIGHTS ? describe_storage(axis) : "";
    return storage.empty() ? name : use == AxisUse::BATCH ? storage : name + " with " + storage;
  }

  /// In the mesh's order, with neighbours that do the same as one.
  std::string describe_axes(std::vector<AxisUse> const& uses, bool tells_storage) const {
    struct Run {
      std::string words;
      std::int64_t size = 1;
      bool is_of_machines = true;
    };
    std::vector<Run> runs;
    for (int axis = 0; axis < std::ssize(uses); ++axis) {
      if (ClusterAxis const& own = plan_.cluster.mesh[axis]; own.size > 1) {
        std::string const words = describe_use(uses[axis], axis, tells_storage);
        Run& run = runs.empty() || runs.back().words != words ? runs.emplace_back(Run{words}) : runs.back();
        run.size *= own.size;
        run.is_of_machines = run.is_of_machines && counts_machines(own);
      }
    }
    std::vector<std::string> parts(runs.size());
    std::transform(runs.begin(), runs.end(), parts.begin(), [](Run const& run) {
      return fmt::format("{} over {}{}", run.words, run.size, run.is_of_machines ? " machines" : "");
    });
    return parts.empty() ? "one device" : fmt::format("{}", fmt::join(parts, ", "));
  }

  std::string describe_recomputation() const {
    bool has_layers = false;
    bool has_products = false;
    for (std::size_t node = 0; node < notes_.size(); ++node) {
      if (is_recomputed(plan_.nodes[node]) && notes_[node].multiplies) {
        (notes_[node].read ? has_layers : has_products) = true;
      }
    }
    // These are the blocks that the search chose among.
    std::vector<RepeatedBlock> const blocks = find_repeated_blocks(graph_);
    auto const count = std::count_if(blocks.begin(), blocks.end(), [&](RepeatedBlock const& block) {
      return std::any_of(plan_.nodes.begin() + block.begin, plan_.nodes.begin() + block.end, is_recomputed);
    });
    std::string const which = count == std::ssize(blocks) ? "all" : fmt::format("{} of", count);
    if (has_layers) {
      return count > 0 ? fmt::format("{} {} blocks recomputed", which, blocks.size()) : "layers recomputed";
    }
    return std::string{has_products ? "attention" : "elementwise results"} + " recomputed" +
           (count == 0 || which == "all" ? "" : fmt::format(" in {} {} blocks", which, blocks.size()));
  }

  Plan const& plan_;
  Graph const& graph_;
  std::vector<NodeNotes> const& notes_;
};

}  // namespace

std::string describe_strategy(AnnotatedPlan const& annotated) {
  return StrategyWords{annotated}.describe();
}

}  // namespace plans

std::string describe_strategy(Plan const& plan) {
  return plans::describe_strategy(plans::annotate(plan));
}

}  // namespace shardwise::report

#include "planner/folding.h"

#include <fmt/format.h>

#include <charconv>
#include <map>

#include <shardwise/report/text.h>

namespace shardwise::report::plans {
namespace {

/// `0-3, 7` or `0, 2, ..., 30`
std::string list_numbers(std::vector<std::int64_t> const& numbers) {
  if (numbers.size() > 4) {
    std::int64_t const gap = numbers[1] - numbers[0];
    auto const has_other_gap = [gap](std::int64_t a, std::int64_t b) { return b - a != gap; };
    if (gap > 1 && std::adjacent_find(numbers.begin(), numbers.end(), has_other_gap) == numbers.end()) {
      return fmt::format("{}, {}, ..., {}", numbers[0], numbers[1], numbers.back());
    }
  }
  std::vector<std::string> runs;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] - 1 == numbers[last]) {
      ++last;
    }
    runs.push_back(first == last ? std::to_string(numbers[first])
                                 : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  return fmt::format("{}", fmt::join(runs, ", "));
}

/// `layers.0-31` or `features.5-6.block`, if the modules differ in one number that rises.
std::optional<std::string> join_numbered(std::vector<std::string_view> const& modules) {
  constexpr std::string_view DIGITS = "0123456789";
  std::string_view const first = modules[0];
  auto const same =
      std::mismatch(first.begin(), first.end(), modules[1].begin(), modules[1].end()).first - first.begin();
  std::string_view const before = first.substr(0, first.substr(0, same).find_last_not_of(DIGITS) + 1);
  std::string_view const after =
      first.substr(std::min(first.find_first_not_of(DIGITS, before.size()), first.size()));
  std::vector<std::int64_t> numbers;
  for (std::string_view const module : modules) {
    char const* const end = module.data() + module.size();
    std::int64_t number = -1;
    if (!module.starts_with(before) ||
        std::string_view{std::from_chars(module.data() + before.size(), end, number).ptr, end} != after ||
        number <= (numbers.empty() ? -1 : numbers.back())) {
      return std::nullopt;
    }
    numbers.push_back(number);
  }
  return fmt::format("{}{}{}", before, list_numbers(numbers), after);
}

/// By their modules, or by their places among all blocks where those do not tell them apart.
std::string name_blocks(std::vector<RepeatedBlock> const& blocks, std::vector<std::int64_t> const& places) {
  std::vector<std::string_view> modules(places.size());
  std::transform(places.begin(), places.end(), modules.begin(),
                 [&](std::int64_t place) -> std::string_view { return blocks[place].module; });
  std::string const first{modules[0]};
  if (places.size() == 1) {
    return first.empty() ? "block " + list_numbers(places) : first;
  }
  if (first.empty() || modules.back().empty() || modules.back() == first) {
    return "blocks " + list_numbers(places) + (first.empty() ? "" : " in " + first);
  }
  return join_numbered(modules).value_or(
      fmt::format("{}, {}{}", first, places.size() > 2 ? "..., " : "", modules.back()));
}

void add_time(StepTime& sum, StepTime const& time) {
  for_each_field<StepTime>([&](auto const& field) { sum.*field.member += time.*field.member; });
}

std::vector<StepTime> add_up_times(AnnotatedPlan const& annotated) {
  std::vector<StepTime> times(annotated.nodes.size());
  for (std::size_t node = 0; node < times.size(); ++node) {
    add_time(times[annotated.nodes[node].owner], annotated.plan.nodes[node].cost.time);
  }
  for (Transfer const& transfer : annotated.plan.transfers) {
    add_time(times[annotated.nodes[transfer.consumer].owner], transfer.cost.time);
  }
  return times;
}

std::string describe_stored_weight(AnnotatedPlan const& annotated, int node) {
  std::optional<WeightRead> const& read = annotated.nodes[node].read;
  return read ? to_string(annotated.plan.nodes[read->weight].layout.outputs[0].placements) : "";
}

std::string name_within(std::string const& path, std::string_view block) {
  if (block.empty() || !is_within(path, block)) {
    return path;
  }
  return path == block ? "(block)" : path.substr(block.size() + 1);
}

class Folder {
 public:
  Folder(AnnotatedPlan const& annotated, Shown shown)
      : annotated_(annotated),
        plan_(annotated.plan),
        shown_(shown),
        times_(add_up_times(annotated)),
        arrivals_(list_arrivals(annotated)) {}

  Folding fold() {
    std::vector<RepeatedBlock> const& blocks = annotated_.blocks;
    int done = 0;
    for (std::size_t place = 0; place < blocks.size(); ++place) {
      add_loose_nodes(done, blocks[place].begin);
      // What lies between two like blocks, such as a residual sum, would keep them apart.
      bool const continues = place + 1 < blocks.size() && blocks[place + 1].stack == blocks[place].stack &&
                             blocks[place + 1].kind == blocks[place].kind;
      done = continues ? blocks[place + 1].begin : blocks[place].end;
      add_block(static_cast<std::int64_t>(place), done);
    }
    add_loose_nodes(done, static_cast<int>(plan_.nodes.size()));
    name_open_sections();
    return std::move(folding_);
  }

 private:
  /// A section that later blocks may still join.
  struct OpenSection {
    std::size_t index;
    std::vector<std::int64_t> blocks{};
  };

  Section list_rows(int begin, int end, std::string_view module) const {
    Section section;
    for (int index = begin; index < end; ++index) {
      NodeNotes const& notes = annotated_.nodes[index];
      if (shown_ == Shown::LAYERS ? notes.is_layer : notes.weight == NO_NODE) {
        section.rows.push_back({index, name_within(notes.module, module), times_[index]});
      } else {
        add_time(section.others, times_[index]);
      }
      add_time(section.total, times_[index]);
      section.is_recomputed = section.is_recomputed || is_recomputed(plan_.nodes[index]);
    }
    return section;
  }

  void add_loose_nodes(int begin, int end) {
    Section section = list_rows(begin, end, "");
    add_time(folding_.others, std::exchange(section.others, {}));
    if (!section.rows.empty()) {
      name_open_sections();
      folding_.sections.push_back(std::move(section));
    }
  }

  /// Equal for two blocks if either's rows can stand for both.
  std::string spell(RepeatedBlock const& block, Section const& section) const {
    std::string text = fmt::format("{} {} {} {}", section.rows.size(), block.stack,
                                   shown_ == Shown::LAYERS ? 0 : block.kind, section.is_recomputed);
    for (FoldedRow const& row : section.rows) {
      NodeNotes const& notes = annotated_.nodes[row.node];
      text +=
          fmt::format("\n{} {} {} {}", notes.type, notes.split, describe_stored_weight(annotated_, row.node),
                      to_string(plan_.nodes[row.node].layout.outputs[0]));
      if (notes.read) {
        text += to_string(plan_.nodes[notes.read->weight].layout.outputs[0].tensor);
      }
      if (shown_ == Shown::OPERATORS) {
        for (Transfer const* const transfer : arrivals_[row.node]) {
          text += fmt::format(" {} {}", transfer->input, list_collectives(transfer->forward, plan_.cluster));
        }
      }
    }
    return text;
  }

  void add_block(std::int64_t place, int end) {
    RepeatedBlock const& block = annotated_.blocks[place];
    Section own = list_rows(block.begin, end, block.module);
    auto const [open, is_new] = open_.try_emplace(spell(block, own), OpenSection{folding_.sections.size()});
    open->second.blocks.push_back(place);
    if (is_new) {
      folding_.sections.push_back(std::move(own));
      return;
    }
    Section& section = folding_.sections[open->second.index];
    for (std::size_t row = 0; row < own.rows.size(); ++row) {
      add_time(section.rows[row].time, own.rows[row].time);
    }
    add_time(section.total, own.total);
    add_time(section.others, own.others);
  }

  void name_open_sections() {
    for (auto const& [spelling, open] : std::exchange(open_, {})) {
      folding_.sections[open.index].repeats = static_cast<int>(open.blocks.size());
      folding_.sections[open.index].name = name_blocks(annotated_.blocks, open.blocks);
    }
  }

  AnnotatedPlan const& annotated_;
  Plan const& plan_;
  Shown shown_;
  std::vector<StepTime> times_;  ///< For each node.
  std::vector<std::vector<Transfer const*>> arrivals_;
  std::map<std::string, OpenSection> open_;  ///< By their spelling.
  Folding folding_;
};

}  // namespace

LayerCells list_cells(std::string name, StepTime const& time) {
  std::array<double, 2> seconds{};
  for_each_field<StepTime>(
      [&](auto const& field) { seconds[is_work(field.member) ? 0 : 1] += time.*field.member; });
  return {std::move(name),
          "",
          "",
          "",
          format_seconds(seconds[0]),
          seconds[1] > 0 ? format_seconds(seconds[1]) : ""};
}

LayerCells list_cells(AnnotatedPlan const& annotated, FoldedRow const& row) {
  LayerCells cells = list_cells(row.name, row.time);
  cells[1] = annotated.nodes[row.node].type;
  cells[2] = annotated.nodes[row.node].split;
  cells[3] = describe_stored_weight(annotated, row.node);
  return cells;
}

Folding fold(AnnotatedPlan const& annotated, Shown shown) {
  return Folder{annotated, shown}.fold();
}

std::string describe_section(Section const& section, std::string_view times) {
  return (section.repeats > 1 ? fmt::format("{} {} ", section.repeats, times) : "") + section.name +
         (section.is_recomputed ? ", recomputed" : "");
}

std::vector<std::vector<Transfer const*>> list_arrivals(AnnotatedPlan const& annotated) {
  std::vector<std::vector<Transfer const*>> arrivals(annotated.nodes.size());
  for (Transfer const& transfer : annotated.plan.transfers) {
    if (communicates(transfer) && !moves_weight(annotated, transfer)) {
      arrivals[transfer.consumer].push_back(&transfer);
    }
  }
  return arrivals;
}

}  // namespace shardwise::report::plans

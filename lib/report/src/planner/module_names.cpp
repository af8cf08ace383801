#include "planner/nodes.h"

namespace shardwise::report::plans {
namespace {

/// Any number of nodes may get a copy of a module that the file spells once.
constexpr std::size_t MAX_SHARED_MODULE_BYTES = 1024;

std::string_view get_parent(std::string_view path) {
  std::size_t const dot = path.rfind('.');
  return path.substr(0, dot == std::string_view::npos ? 0 : dot);
}

/// The innermost module that has both.
std::string_view get_common_module(std::string_view a, std::string_view b) {
  auto const same = std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
  std::string_view const start = a.substr(0, same);
  return is_within(a, start) && is_within(b, start) ? start : get_parent(start);
}

/// For each node, the module that the graph states, or else the one whose weight it is the first to read.
std::vector<std::string_view> list_known_modules(AnnotatedPlan const& annotated) {
  std::vector<GraphNode> const& nodes = annotated.plan.graph.nodes();
  std::vector<std::string_view> modules(nodes.size());
  std::transform(nodes.begin(), nodes.end(), modules.begin(),
                 [](GraphNode const& node) -> std::string_view { return node.module; });
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    // An exporter may rename a layer's matrix, and leave its bias.
    if (std::string_view& module = modules[annotated.nodes[index].owner];
        is_weight(nodes[index].role) && module.empty()) {
      module = get_parent(nodes[index].name);
    }
  }
  return modules;
}

/// A block that was found by its structure may begin at any point of the cycle, such as at the norm that ends
/// the layer before. This moves it to where one module begins and ends.
class BlockAligner {
 public:
  BlockAligner(std::vector<RepeatedBlock>& blocks, std::vector<std::string_view> const& modules)
      : blocks_(blocks), modules_(modules) {
    for (RepeatedBlock const& block : blocks) {
      std::vector<int>& named = named_.emplace_back();
      for (int node = block.begin; node < block.end && block.module.empty(); ++node) {
        if (!modules[node].empty()) {
          named.push_back(node);
        }
      }
    }
  }

  void align() {
    for (std::size_t place = 0; place < blocks_.size(); ++place) {
      int const lower = place > 0 ? blocks_[place - 1].end : 0;
      blocks_[place].begin = std::max(blocks_[place].begin, lower);
      if (are_siblings(place, place + 1)) {
        move(place, place + 1, lower, get_middle(place + 1));
      } else if (place > 0 && are_siblings(place, place - 1)) {
        move(place, place - 1, lower,
             place + 1 < blocks_.size() ? blocks_[place + 1].begin : static_cast<int>(modules_.size()));
      }
    }
  }

 private:
  int get_middle(std::size_t place) const { return named_[place][named_[place].size() / 2]; }

  bool are_siblings(std::size_t place, std::size_t other) const {
    return other < blocks_.size() && blocks_[place].stack == blocks_[other].stack && !named_[place].empty() &&
           !named_[other].empty();
  }

  /// Its module is the outermost that has its middle, but not its sibling's. It stays within the two limits.
  void move(std::size_t place, std::size_t sibling, int lower, int upper) {
    int const middle = get_middle(place);
    std::string_view const path = modules_[middle];
    std::string_view const module =
        path.substr(0, path.find('.', get_common_module(path, modules_[get_middle(sibling)]).size() + 1));
    std::size_t count = 1;
    auto const find_last = [&](int direction) {
      int last = middle;
      for (int node = middle + direction; node >= lower && node < upper; node += direction) {
        if (is_within(modules_[node], module)) {
          last = node;
          ++count;
        } else if (!modules_[node].empty()) {
          break;
        }
      }
      return last;
    };
    int const first = find_last(-1);
    int const last = find_last(1);
    if (count == named_[place].size()) {
      blocks_[place].begin = first == named_[place].front() ? blocks_[place].begin : first;
      blocks_[place].end = last == named_[place].back() ? blocks_[place].end : last + 1;
    }
  }

  std::vector<RepeatedBlock>& blocks_;
  std::vector<std::string_view> const& modules_;
  std::vector<std::vector<int>> named_;  ///< For each block without a module, its nodes that have one.
};

std::string_view find_block_module(RepeatedBlock const& block, std::vector<std::string_view> const& modules) {
  std::optional<std::string_view> common;
  for (int index = block.begin; index < block.end; ++index) {
    if (!modules[index].empty()) {
      common = get_common_module(common.value_or(modules[index]), modules[index]);
    }
  }
  return common.value_or("");
}

/// Puts each of a block's other operators in the module that has the known ones before and after it.
void place_between_neighbours(RepeatedBlock const& block, std::vector<std::string_view>& modules) {
  std::string_view before = block.module;
  for (int index = block.begin, first_unknown = index; index <= block.end; ++index) {
    if (std::string_view const after = index < block.end ? modules[index] : block.module; !after.empty()) {
      if (std::string_view const common = get_common_module(before, after);
          common.size() <= MAX_SHARED_MODULE_BYTES) {
        std::fill(modules.begin() + first_unknown, modules.begin() + index, common);
      }
      before = after;
      first_unknown = index + 1;
    }
  }
}

}  // namespace

bool is_within(std::string_view path, std::string_view module) {
  return path.starts_with(module) && (path.size() == module.size() || path[module.size()] == '.');
}

void name_modules(AnnotatedPlan& annotated) {
  std::vector<GraphNode> const& nodes = annotated.plan.graph.nodes();
  std::vector<std::string_view> modules = list_known_modules(annotated);
  BlockAligner{annotated.blocks, modules}.align();
  for (RepeatedBlock& block : annotated.blocks) {
    if (block.module.empty()) {
      block.module = find_block_module(block, modules);
      place_between_neighbours(block, modules);
    }
  }
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    GraphNode const& node = nodes[index];
    NodeNotes& notes = annotated.nodes[index];
    std::string_view const tied =
        notes.read ? get_parent(nodes[notes.read->weight].name) : std::string_view{};
    if (modules[index].empty()) {
      notes.module = tied.empty() ? node.name : std::string{tied} + " (tied)";
    } else {
      // A graph that was built by hand has its paths in the nodes' names.
      notes.module = node.module.empty() && is_within(node.name, modules[index]) ? node.name : modules[index];
    }
  }
}

}  // namespace shardwise::report::plans

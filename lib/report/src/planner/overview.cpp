#include <fmt/format.h>

#include <cmath>
#include <map>
#include <set>

#include "planner/summary.h"

namespace shardwise::report::plans {
namespace {

constexpr std::size_t LISTED_NAMES = 3;

/// `25,557,032`
std::string group_digits(double number) {
  std::string text = fmt::format("{:.0f}", number);
  for (auto place = std::ssize(text) - 3; place > 0; place -= 3) {
    text.insert(place, ",");
  }
  return text;
}

/// The elements of the largest matrix of integers among the inputs, if they are looked up and then pass
/// through layers as a sequence.
double count_tokens(AnnotatedPlan const& annotated) {
  bool has_lookup = false;
  bool has_layer = false;
  for (std::size_t index = 0; index < annotated.nodes.size(); ++index) {
    if (NodeNotes const& notes = annotated.nodes[index]; notes.has_sequence && notes.read) {
      bool const looks_up = std::holds_alternative<EmbeddingAttrs>(annotated.plan.graph.nodes()[index].op);
      has_lookup = has_lookup || looks_up;
      has_layer = has_layer || (notes.multiplies && !looks_up);
    }
  }
  Graph const& graph = get_whole_graph(annotated.plan);
  std::int64_t tokens = 0;
  for (GraphNode const& node : graph.nodes()) {
    TensorShape const& shape = graph.tensors()[node.outputs[0]].shape;
    if (node.role == NodeRole::INPUT && is_integer(shape.dtype) && shape.dims.size() == 2) {
      tokens = std::max(tokens, get_num_elements(shape));
    }
  }
  return has_lookup && has_layer ? static_cast<double>(tokens) : 0;
}

/// As is usual for the utilisation of a model, a product counts once forward and once for each of its two
/// operands that gets a gradient. Recomputation does not count.
double get_ideal_seconds(AnnotatedPlan const& annotated, Step const& step) {
  double seconds = 0;
  for (NodeNotes const& notes : annotated.nodes) {
    seconds += notes.ideal_seconds;
  }
  for (Action const& action : step.actions) {
    if (action.kind == ActionKind::BACKWARD && annotated.nodes[action.node].multiplies) {
      for (SlotId const gradient : std::span{action.outputs}.first(2)) {
        seconds += gradient == NO_SLOT ? 0 : annotated.nodes[action.node].ideal_seconds;
      }
    }
  }
  return seconds * static_cast<double>(step.micro_batches) /
         static_cast<double>(get_device_count(get_mesh(annotated.plan.cluster)));
}

struct TensorList {
  std::vector<std::string_view> names{};
  double elements = 0;

  void add(std::string_view name, TensorShape const& shape) {
    names.push_back(name);
    elements += static_cast<double>(get_num_elements(shape));
  }

  std::string count(std::string_view noun) const {
    return fmt::format("{} {}{} in {}", group_digits(elements), noun, elements == 1 ? "" : "s",
                       format_count(std::ssize(names), "tensor"));
  }
};

}  // namespace

std::string describe_step(Plan const& plan) {
  std::vector<std::string> axes;
  axes.reserve(plan.cluster.mesh.size());
  for (ClusterAxis const& axis : plan.cluster.mesh) {
    axes.push_back(fmt::format("{} {}", axis.name, axis.size));
  }
  std::optional<DataType> const precision = plan.graph.precision();
  return fmt::format("A {}{} on {} ({})", plan.schedule.forward_only ? "forward pass" : "training step",
                     precision ? fmt::format(" in {}", *precision) : "",
                     format_count(get_device_count(get_mesh(plan.cluster)), "device"),
                     fmt::join(axes, " x "));
}

std::string Work::format_utilisation(double seconds) const {
  double const percent = 100 * ideal_seconds / seconds;
  return seconds > 0 ? fmt::format("{:.{}f}%", percent, percent > 0 && percent < 1 ? 2 : 0) : "-";
}

Work measure_work(AnnotatedPlan const& annotated, Step const& step) {
  return {static_cast<double>(get_batch_size(get_whole_graph(annotated.plan))), count_tokens(annotated),
          get_ideal_seconds(annotated, step)};
}

std::string format_rate(double amount, double seconds) {
  double const rate = amount / seconds;
  if (seconds <= 0 || rate < 100) {
    return seconds > 0 ? fmt::format("{:.3g}", rate) : "-";
  }
  double const unit = std::pow(10, std::floor(std::log10(rate)) - 2);
  return group_digits(std::round(rate / unit) * unit);
}

Comparison compare(Plan const& plan, Work const& work) {
  Comparison table{
      {{"predicted", "step", work.tokens > 0 ? "tokens/s" : "samples/s", "utilisation", "memory", ""}}, {}};
  auto const add = [&](std::string const& name, double seconds, std::optional<double> bytes,
                       std::string const& remark) {
    table.rows.push_back({name, format_seconds(seconds),
                          format_rate(work.tokens > 0 ? work.tokens : work.samples, seconds),
                          work.format_utilisation(seconds), bytes ? format_bytes(*bytes) : "", remark});
    table.seconds.push_back(seconds);
  };
  double const step = plan.step_seconds();
  add("this plan", step, plan.cost.memory.total(),
      "of " + format_bytes(static_cast<double>(get_usable_bytes(plan.cluster.device))) + " a device");
  if (!plan.lower_bound_seconds) {
    return table;
  }
  auto const get_ratio = [&](double seconds) { return step > 0 ? seconds / step : 1; };
  std::vector<ClusterAxis> const& mesh = plan.cluster.mesh;
  bool const has_two_links = std::any_of(mesh.begin(), mesh.end(), [&](ClusterAxis const& axis) {
    return axis.bytes_per_second != mesh[0].bytes_per_second;
  });
  Baselines const& all = plan.baselines;
  for (auto const& [name, baseline, applies] :
       {std::tuple{"DDP", all.ddp, true},
        {"FSDP", all.fsdp, true},
        {"HSDP", all.hsdp, has_two_links},
        {"tensor + FSDP", all.tensor_fsdp, get_device_count(get_mesh(plan.cluster)) > 1}}) {
    if (baseline) {
      add(name, baseline->step_seconds, static_cast<double>(baseline->peak_bytes),
          fmt::format("{:.2f} times as long", get_ratio(baseline->step_seconds)));
    } else if (applies && all != Baselines{}) {
      table.rows.push_back({name, "", "", "", "", "does not fit"});
      table.seconds.push_back(0);
    }
  }
  // Only a recipe keeps the search from the baselines.
  bool const has_recipe = std::any_of(table.seconds.begin(), table.seconds.end(), [&](double seconds) {
    return seconds > 0 && seconds < 0.99 * *plan.lower_bound_seconds;
  });
  std::string_view const scope = has_recipe ? "by the recipe" : "in the search's space";
  double const gap = 1 - get_ratio(*plan.lower_bound_seconds);
  add("lower bound", *plan.lower_bound_seconds, std::nullopt,
      gap < 1e-9 ? fmt::format("this is the best plan {}", scope)
                 : fmt::format("no plan {} saves more than {:g}%", scope, std::ceil(1000 * gap) / 10));
  return table;
}

Rows get_parameter_rows(Plan const& plan) {
  Graph const& graph = get_whole_graph(plan);
  std::map<std::string_view, TensorList> by_reason;
  std::set<std::string_view> explained;
  for (UntrainedTensor const& tensor : graph.untrained()) {
    by_reason[tensor.reason].add(tensor.name, tensor.shape);
    explained.insert(tensor.name);
  }
  TensorList trained;
  for (GraphNode const& node : graph.nodes()) {
    TensorShape const& shape = graph.tensors()[node.outputs[0]].shape;
    if (node.role == NodeRole::WEIGHT) {
      trained.add(node.name, shape);
    } else if (node.role == NodeRole::FROZEN_WEIGHT && !explained.contains(node.name)) {
      by_reason["frozen"].add(node.name, shape);
    }
  }
  Rows rows{{"trained", trained.count("parameter")}};
  for (auto const& [reason, list] : by_reason) {
    std::size_t const shown = std::min(list.names.size(), LISTED_NAMES);
    rows.push_back({"not trained", fmt::format("{} ({}): {}{}", list.count("element"), reason,
                                               fmt::join(std::span{list.names}.first(shown), ", "),
                                               shown < list.names.size()
                                                   ? fmt::format(" and {} more", list.names.size() - shown)
                                                   : "")});
  }
  return rows;
}

}  // namespace shardwise::report::plans

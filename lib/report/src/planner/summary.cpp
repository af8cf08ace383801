#include "planner/summary.h"

#include <fmt/format.h>

#include <cmath>
#include <map>

#include <shardwise/op-attrs/exchange.h>
#include <shardwise/planner/files.h>

namespace shardwise::report {
namespace {

constexpr std::size_t LONGEST_REPEATED_BLOCK = 64;
constexpr std::size_t ROWS_ON_TERMINAL = 5;

template <typename Parts>
std::vector<Share> list_fields(Parts const& parts) {
  std::vector<Share> shares;
  for_each_field<Parts>([&](auto const& field) {
    if (parts.*field.member > 0) {
      std::string& name = shares.emplace_back(Share{std::string{field.name}, parts.*field.member}).name;
      std::replace(name.begin(), name.end(), '_', ' ');
    }
  });
  return shares;
}

/// The weight that a tensor is, or is a view of.
std::optional<int> find_weight(Graph const& graph, TensorId id) {
  int node = graph.tensors()[id].producer;
  while (node != NO_NODE && graph.is_view(graph.nodes()[node])) {
    node = graph.tensors()[graph.nodes()[node].inputs[0]].producer;
  }
  return node != NO_NODE && is_weight(graph.nodes()[node].role) ? std::optional{node} : std::nullopt;
}

bool has_windows_or_products(Signature const& signature) {
  // A product takes several inputs, and has a factor that its output lacks.
  IndexSet kept;
  for (Axis const axis : signature.outputs[0].axes) {
    kept.insert(axis.factor);
  }
  bool const contracts = kept.size() < signature.factors.size();
  bool const computes = signature.operations_per_point > 0 || !signature.extra_work.empty();
  return computes && (!signature.windows.empty() || (signature.inputs.size() > 1 && contracts));
}

struct Layer {
  std::string name;
  std::vector<std::string> strategy;  ///< Its type, its split, and how its first weight is stored.
  double seconds;
};

std::vector<Layer> list_layers(Plan const& plan) {
  std::vector<Layer> layers;
  for (std::size_t index = 0; index < plan.nodes.size(); ++index) {
    GraphNode const& node = plan.graph.nodes()[index];
    PlannedNode const& planned = plan.nodes[index];
    std::string const type = get_node_type(node);
    std::optional<int> weight;
    for (std::size_t input = 0; input < node.inputs.size() && !weight && !plan.graph.is_view(node); ++input) {
      weight = find_weight(plan.graph, node.inputs[input]);
    }
    if (weight || has_windows_or_products(plan.graph.get_signature(node).value())) {
      layers.push_back({node.name,
                        {type, describe_split(planned),
                         weight ? to_string(plan.nodes[*weight].layout.outputs[0].placements) : ""},
                        planned.cost.time.total()});
    }
  }
  return layers;
}

struct Repeat {
  std::size_t length = 1;
  std::size_t count = 1;
};

/// The block at `start` whose repeats save the most rows.
Repeat find_repeat(std::vector<Layer> const& layers, std::size_t start) {
  Repeat best;
  for (std::size_t length = 1; length <= LONGEST_REPEATED_BLOCK; ++length) {
    std::size_t end = start + length;
    while (end < layers.size() && layers[end].strategy == layers[end - length].strategy) {
      ++end;
    }
    if (std::size_t const count = (end - start) / length;
        length * (count - 1) > best.length * (best.count - 1)) {
      best = {length, count};
    }
  }
  return best;
}

std::string list_collectives(ReshardPlan const& plan, Cluster const& cluster) {
  std::string text;
  for (ReshardStep const& step : plan.steps) {
    text += fmt::format("{}{}(", text.empty() ? "" : " ", to_string(step.collective));
    for (int const axis : step.axes) {
      text += cluster.mesh[axis].name + (axis == step.axes.back() ? "" : ",");
    }
    text += ')';
  }
  return text.empty() ? "-" : text;
}

using RankedRows = std::multimap<double, std::vector<std::string>, std::greater<>>;

Rows take_first(std::vector<std::string> heading, RankedRows const& ranked, std::size_t count) {
  Rows rows{std::move(heading)};
  for (auto entry = ranked.begin(); entry != ranked.end() && rows.size() <= count; ++entry) {
    rows.push_back(entry->second);
  }
  return rows;
}

std::string format_shares(std::vector<Share> const& shares, std::string (*format)(double)) {
  std::string text;
  for (Share const& share : shares) {
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", share.name, format(share.amount));
  }
  return text;
}

}  // namespace

std::string describe_cluster(Cluster const& cluster) {
  std::string axes;
  for (ClusterAxis const& axis : cluster.mesh) {
    axes += fmt::format("{}{} {}", axes.empty() ? "" : " x ", axis.name, axis.size);
  }
  return fmt::format("{} ({})", format_count(get_device_count(get_mesh(cluster)), "device"), axes);
}

std::string get_node_type(GraphNode const& node) {
  if (node.role != NodeRole::OPERATOR) {
    return std::string{to_string(node.role)};
  }
  if (auto const* const unary = std::get_if<ElementUnaryAttrs>(&node.op)) {
    return std::string{to_string(unary->function)};
  }
  if (auto const* const binary = std::get_if<ElementBinaryAttrs>(&node.op)) {
    return std::string{to_string(binary->function)};
  }
  return std::string{get_type_name(node.op).view()};
}

std::string describe_split(PlannedNode const& node) {
  TaskGrid const& grid = node.layout.grid;
  return node.split + (grid.needs_halo() ? " +halo" : "") + (grid.needs_exchange() ? " +exchange" : "");
}

std::vector<Share> list_shares(StepTime const& time) {
  return list_fields(time);
}

std::vector<Share> list_shares(DeviceMemory const& memory) {
  return list_fields(memory);
}

Rows get_summary_rows(Plan const& plan) {
  double const step = plan.step_seconds();
  Rows rows{{"predicted", "step", "memory", ""},
            {"this plan", format_seconds(step), format_bytes(plan.cost.memory.total()),
             "of " + format_bytes(static_cast<double>(plan.cluster.device.memory_bytes)) + " a device"}};
  if (!plan.lower_bound_seconds) {
    return rows;
  }
  auto const get_ratio = [&](double seconds) { return step > 0 ? seconds / step : 1; };
  if (std::optional<Baseline> const& baseline = plan.data_parallel) {
    rows.push_back({"data parallel", format_seconds(baseline->step_seconds),
                    format_bytes(static_cast<double>(baseline->peak_bytes)),
                    fmt::format("{:.2f} times as long", get_ratio(baseline->step_seconds))});
  } else {
    rows.push_back({"data parallel", "-", "-", "the batch cannot be split that far, or it does not fit"});
  }
  double const gap = 1 - get_ratio(*plan.lower_bound_seconds);
  rows.push_back({"lower bound", format_seconds(*plan.lower_bound_seconds), "",
                  gap < 1e-9 ? "this plan is optimal"
                             : fmt::format("no plan saves more than {:g}%", std::ceil(1000 * gap) / 10)});
  return rows;
}

Rows get_layer_rows(Plan const& plan) {
  std::vector<Layer> const layers = list_layers(plan);
  Rows rows{{"repeats", "operator", "split", "weight stored as", "time", "first layer"}};
  for (std::size_t start = 0; start < layers.size();) {
    Repeat const repeat = find_repeat(layers, start);
    for (std::size_t offset = 0; offset < repeat.length; ++offset) {
      Layer const& first = layers[start + offset];
      double seconds = 0;
      for (std::size_t round = 0; round < repeat.count; ++round) {
        seconds += layers[start + round * repeat.length + offset].seconds;
      }
      rows.push_back({offset > 0         ? "  |"
                      : repeat.count > 1 ? fmt::format("{} x", repeat.count)
                                         : "",
                      first.strategy[0], first.strategy[1], first.strategy[2], format_seconds(seconds),
                      first.name});
    }
    start += repeat.length * repeat.count;
  }
  return rows;
}

Rows get_transfer_rows(Plan const& plan, std::size_t count) {
  struct Group {
    std::string first_tensor;
    int size = 0;
    double seconds = 0;
  };
  std::map<std::vector<std::string>, Group> groups;
  auto const add = [&](GraphTensor const& tensor, ReshardPlan const& forward, ReshardPlan const& backward,
                       double seconds) {
    if (forward.bytes + backward.bytes > 0) {
      std::vector const key{to_string(tensor.shape), list_collectives(forward, plan.cluster),
                            list_collectives(backward, plan.cluster)};
      Group& group = groups.try_emplace(key, Group{tensor.name}).first->second;
      ++group.size;
      group.seconds += seconds;
    }
  };
  for (Transfer const& transfer : plan.transfers) {
    add(get_moved_tensor(plan.graph, transfer), transfer.forward, transfer.backward,
        transfer.cost.time.total());
  }
  for (std::size_t node = 0; node < plan.nodes.size(); ++node) {
    ReshardPlan const& reduction = plan.nodes[node].gradient_reduction;
    add(plan.graph.tensors()[plan.graph.nodes()[node].outputs[0]], {}, reduction, reduction.seconds);
  }
  RankedRows by_time;
  for (auto const& [key, group] : groups) {
    by_time.insert({group.seconds,
                    {format_seconds(group.seconds), std::to_string(group.size), key[0], key[1], key[2],
                     group.first_tensor}});
  }
  return take_first({"time", "count", "shape", "forward", "backward", "first tensor"}, by_time, count);
}

Rows get_exchange_rows(Plan const& plan, std::size_t count) {
  struct Group {
    std::string first_node;
    int size = 0;
    double bytes = 0;
  };
  std::map<std::vector<std::string>, Group> groups;
  for (std::size_t index = 0; index < plan.nodes.size(); ++index) {
    GraphNode const& node = plan.graph.nodes()[index];
    TaskGrid const& grid = plan.nodes[index].layout.grid;
    if (!grid.needs_exchange()) {
      continue;
    }
    ExchangeList const exchanges = get_exchanges(plan.graph.get_signature(node).value(), grid).value();
    for (Exchange const& exchange : exchanges) {
      auto const forward = static_cast<double>(exchange.bytes);
      auto const backward = static_cast<double>(exchange.backward_bytes);
      std::vector const key{get_node_type(node), to_string(exchange.name),
                            format_count(exchange.group_size, "device"), format_bytes(forward),
                            format_bytes(backward)};
      Group& group = groups.try_emplace(key, Group{node.name}).first->second;
      ++group.size;
      group.bytes += forward + backward;
    }
  }
  RankedRows by_bytes;
  for (auto const& [key, group] : groups) {
    by_bytes.insert({group.bytes,
                     {std::to_string(group.size), key[0], key[1], key[2], key[3], key[4], group.first_node}});
  }
  return take_first({"count", "operator", "statistic", "among", "forward", "backward", "first node"},
                    by_bytes, count);
}

std::string report_plan(Plan const& plan, Format format) {
  if (format == Format::JSON) {
    return write_plan(plan);
  }
  auto const section = [](std::string const& heading, Rows const& rows) {
    return rows.size() > 1 ? '\n' + heading + '\n' + format_table(rows) : "";
  };
  return printable("A training step on " + describe_cluster(plan.cluster)) + '\n' +
         format_table(get_summary_rows(plan)) + '\n' +
         format_table({{"time", format_shares(list_shares(plan.cost.time), format_seconds)},
                       {"memory", format_shares(list_shares(plan.cost.memory), format_bytes)}}) +
         section("Layers", get_layer_rows(plan)) +
         section("Costliest transfers", get_transfer_rows(plan, ROWS_ON_TERMINAL)) +
         section("Largest exchanges", get_exchange_rows(plan, ROWS_ON_TERMINAL));
}

}  // namespace shardwise::report

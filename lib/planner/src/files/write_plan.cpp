#include <fmt/format.h>

#include <unordered_map>

#include <shardwise/graph/json.h>
#include <shardwise/op-attrs/placement_text.h>
#include <shardwise/planner/files.h>

namespace shardwise {
namespace {

Json write_shape(MeshLayout const& layout) {
  return write_json(*get_parallel_shape(layout));
}

Json write_or_null(Parsed<std::string> const& text) {
  return text ? Json(*text) : Json();
}

Json write_placements(MeshLayout const& layout) {
  Parsed<std::string> const text = to_dtensor_placements(layout);
  return text ? Json(*text) : write_json(layout.placements);
}

Json write_each(std::vector<MeshLayout> const& layouts, Json (*write)(MeshLayout const&)) {
  Json list = Json::array();
  for (MeshLayout const& layout : layouts) {
    list.push_back(write(layout));
  }
  return list;
}

Json write_names(Graph const& graph, std::vector<TensorId> const& ids) {
  Json list = Json::array();
  for (TensorId const id : ids) {
    list.push_back(graph.tensors()[id].name);
  }
  return list;
}

Json write_node_names(Graph const& graph, GraphNode const& node) {
  Json json;
  json["name"] = node.name;
  json["input_names"] = write_names(graph, is_source(node.role) ? node.outputs : node.inputs);
  json["output_names"] = write_names(graph, node.outputs);
  json["covers"] = write_json(node.covers);
  if (!node.module.empty()) {
    json["module"] = node.module;
  }
  return json;
}

Json write_node_form(GraphNode const& node, PlannedNode const& planned, NodeSchedule const& chosen) {
  Json json;
  json["role"] = write_json(node.role);
  json["op"] = write_json(node.op);
  json["inputs"] = write_json(planned.inputs);
  json["halo"] = planned.allowances.halo;
  if (planned.allowances.exchange) {
    json["exchange"] = true;
  }
  if (planned.allowances.any_cut) {
    json["any_cut"] = true;
  }
  json["outputs"] = write_each(planned.layout.outputs, write_shape);
  json["input_placements"] = write_each(planned.layout.inputs, write_placements);
  json["output_placements"] = write_each(planned.layout.outputs, write_placements);
  for_each_field<NodeSchedule>([&](auto const& field) {
    if (chosen.*field.member) {
      json[std::string{field.name}] = true;
    }
  });
  json["split"] = planned.split;
  json["seconds"] = planned.cost.time.total();
  json["bytes"] = static_cast<std::int64_t>(planned.cost.memory.total());
  return json;
}

Json write_transfer_form(Transfer const& transfer, ParallelTensorShape const& read) {
  Json json;
  json["from"] = write_shape(transfer.from);
  json["to"] = write_json(read);
  json["from_placements"] = write_placements(transfer.from);
  json["to_placements"] = write_placements(transfer.to);
  json["collectives"] = write_json(transfer.forward.steps);
  json["gradient_collectives"] = write_json(transfer.backward.steps);
  json["repeated"] = transfer.is_repeated;
  json["bytes"] = transfer.forward.bytes * (transfer.is_repeated ? 2 : 1) + transfer.backward.bytes;
  json["seconds"] = transfer.cost.time.total();
  return json;
}

Json write_weight_form(PlannedNode const& planned, std::vector<std::string> const& axis_names) {
  MeshLayout const& stored = planned.layout.outputs[0];
  Json json;
  json["shape"] = write_shape(stored);
  json["trains"] = planned.cost.memory.gradients > 0;
  json["dtensor"] = write_or_null(to_dtensor_placements(stored));
  json["jax"] = write_or_null(to_partition_spec(stored, axis_names));
  json["gradient_collectives"] = write_json(planned.gradient_reduction.steps);
  return json;
}

/// Each node's line has its own choices.
Json write_schedule(Schedule schedule) {
  schedule.nodes.clear();
  Json json = write_json(schedule);
  json.erase("nodes");
  return json;
}

/// Writes entries as their names and then their form, which is all the rest. Repeated layers have equal
/// forms, whose text is made once. A form follows from the values of these types.
template <typename... Values>
class EntryWriter {
 public:
  std::string write(Json const& names, auto const& write_form, Values const&... values) {
    std::uint64_t hash = 0;
    ((hash = hash_value(values, hash)), ...);
    Form& form = forms_[hash];
    if (form.text.empty() || form.values != std::tie(values...)) {
      form = {{values...}, dump_json(write_form())};
    }
    std::string text = dump_json(names);
    text.back() = ',';
    return text.append(form.text, 1);
  }

 private:
  struct Form {
    std::tuple<Values...> values;
    std::string text;
  };

  std::unordered_map<std::uint64_t, Form> forms_;
};

/// An object whose lists have a line for each element, so that a plan can be searched, edited and compared.
class LineWriter {
 public:
  void add(std::string_view key, Json const& value) { start(key) += dump_json(value); }

  void open_list(std::string_view key) { start(key) += '['; }
  void add_element(std::string const& element) {
    text_.append(text_.back() == '[' ? "\n  " : ",\n  ").append(element);
  }
  void close_list() { text_ += ']'; }

  void open_object(std::string_view key) { start(key) += '{'; }
  void close_object() { text_ += '}'; }

  std::string take() { return std::move(text_) + "}\n"; }

 private:
  std::string& start(std::string_view key) {
    return text_ += fmt::format("{}\"{}\": ", text_.back() == '{' ? "" : ",\n ", key);
  }

  std::string text_ = "{";
};

void add_nodes(LineWriter& writer, Plan const& plan) {
  EntryWriter<NodeRole, Operator, PlannedNode, NodeSchedule> entries;
  writer.open_list("nodes");
  for (int index = 0; index < std::ssize(plan.nodes); ++index) {
    GraphNode const& node = plan.graph.nodes()[index];
    PlannedNode const& planned = plan.nodes[index];
    NodeSchedule const chosen = plan.schedule.at(index);
    writer.add_element(entries.write(
        write_node_names(plan.graph, node), [&] { return write_node_form(node, planned, chosen); }, node.role,
        node.op, planned, chosen));
  }
  writer.close_list();
}

void add_transfers(LineWriter& writer, Plan const& plan) {
  EntryWriter<Transfer, ParallelTensorShape> entries;
  writer.open_list("transfers");
  for (Transfer transfer : plan.transfers) {
    Json names;
    names["tensor"] = get_moved_tensor(plan.graph, transfer).name;
    names["consumer"] = plan.graph.nodes()[transfer.consumer].name;
    ParallelTensorShape const& read = plan.nodes[transfer.consumer].inputs[transfer.input];
    transfer.consumer = NO_NODE;
    writer.add_element(entries.write(
        names, [&] { return write_transfer_form(transfer, read); }, transfer, read));
  }
  writer.close_list();
}

void add_weights(LineWriter& writer, Plan const& plan) {
  std::vector<std::string> const axis_names = get_axis_names(plan.cluster);
  EntryWriter<PlannedNode> entries;
  writer.open_list("weights");
  for (std::size_t index = 0; index < plan.nodes.size(); ++index) {
    if (GraphNode const& node = plan.graph.nodes()[index]; is_weight(node.role)) {
      PlannedNode const& planned = plan.nodes[index];
      writer.add_element(entries.write(
          Json::object({{"name", node.name}}), [&] { return write_weight_form(planned, axis_names); },
          planned));
    }
  }
  writer.close_list();
}

/// The JSON of its `GraphParts`.
void add_whole_graph(LineWriter& writer, Graph const& graph) {
  auto const add_list = [&](std::string_view key, auto const& list) {
    writer.open_list(key);
    for (auto const& element : list) {
      writer.add_element(dump_json(write_json(element)));
    }
    writer.close_list();
  };
  writer.open_object("whole_graph");
  writer.add("precision", write_json(graph.precision()));
  writer.add("untrained", write_json(graph.untrained()));
  add_list("constant_steps", graph.constant_steps());
  add_list("nodes", graph.nodes());
  add_list("tensors", graph.tensors());
  writer.close_object();
}

}  // namespace

std::string write_plan(Plan const& plan) {
  Graph const& graph = plan.graph;
  Json constants = Json::array();
  std::vector<TensorId> constant_numbers;
  for (TensorId id = 0; id < std::ssize(graph.tensors()); ++id) {
    if (GraphTensor const& tensor = graph.tensors()[id]; tensor.producer == NO_NODE) {
      constants.push_back(tensor.name);
      constant_numbers.push_back(id);
    }
  }

  LineWriter writer;
  writer.add("format_version", PLAN_FORMAT_VERSION);
  writer.add("step_seconds", plan.step_seconds());
  writer.add("peak_bytes", plan.peak_bytes());
  writer.add("lower_bound_seconds", write_json(plan.lower_bound_seconds));
  writer.add("data_parallel", write_json(plan.data_parallel));
  writer.add("baselines", write_json(plan.baselines));
  writer.add("time", write_json(plan.cost.time));
  writer.add("memory", write_json(plan.cost.memory));
  writer.add("cluster", write_json(plan.cluster));
  writer.add("given_mesh", write_json(plan.given_mesh));
  writer.add("schedule", write_schedule(plan.schedule));
  writer.add("precision", write_json(graph.precision()));
  writer.add("untrained", write_json(graph.untrained()));
  writer.add("constants", constants);
  writer.add("constant_numbers", write_json(constant_numbers));
  writer.add("constant_recipes", write_json(graph.get_constant_recipes()));
  add_nodes(writer, plan);
  add_transfers(writer, plan);
  add_weights(writer, plan);
  if (plan.whole_graph) {
    add_whole_graph(writer, *plan.whole_graph);
  }
  return writer.take();
}

}  // namespace shardwise

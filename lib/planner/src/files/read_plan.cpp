#include <fmt/format.h>

#include <set>
#include <unordered_map>

#include <shardwise/op-attrs/placement_text.h>
#include <shardwise/planner/files.h>

#include "cost/pricer.h"
#include "files/stored_plan.h"
#include "validation.h"

namespace shardwise {

namespace {

using namespace planner;

/// Rebuilds the graph and the strategy, one valid node at a time.
class PlanChecker {
 public:
  explicit PlanChecker(StoredPlan const& stored)
      : stored_(stored),
        mesh_(get_mesh(stored.cluster)),
        constants_(stored.constants.begin(), stored.constants.end()) {
    for (NamedConstant const& constant : stored.constant_recipes.tensors) {
      steps_of_constants_.emplace(constant.name, constant.step);
    }
  }

  Planned<Plan> check(std::optional<Graph> whole) {
    for (ConstantStep const& step : stored_.constant_recipes.steps) {
      SHARDWISE_TRY(graph_.add_constant_step(step).map_error([&](Error const& error) {
        return error.within(fmt::format("constant_recipes.steps[{}]", graph_.constant_steps().size()));
      }));
    }
    graph_.set_untrained(stored_.untrained);
    graph_.set_precision(stored_.precision);
    Schedule schedule = stored_.schedule;
    for (StoredNode const& node : stored_.nodes) {
      SHARDWISE_TRY(add_due_constants());
      SHARDWISE_TRY(check_node(node));
      schedule.nodes.push_back({node.form->recomputed, node.form->keeps_gathered, node.form->reduces_once});
    }
    SHARDWISE_TRY(add_due_constants());
    SHARDWISE_ASSIGN(MicroBatch part, get_micro_batch(whole ? *whole : graph_, schedule.micro_batches));
    if (whole) {
      SHARDWISE_TRY(check_same_nodes(part.graph));
    }
    // The micro-batch has all of it now, and pricing takes more memory than anything before.
    graph_ = {};
    ids_.clear();
    SHARDWISE_TRY(check_problem(part.graph, stored_.cluster));
    SHARDWISE_ASSIGN(Plan plan, price_micro_batch(std::move(part), stored_.cluster, strategy_, schedule));
    plan.whole_graph = std::move(whole);
    plan.given_mesh = stored_.given_mesh;
    SHARDWISE_TRY(check_lists(stored_, plan));
    return plan;
  }

 private:
  /// Gives constants the numbers that they had, so that the graph equals the one that was written. Any others
  /// are added when they are first read.
  Parsed<void> add_due_constants() {
    std::vector<TensorId> const& numbers = stored_.constant_numbers;
    for (; next_constant_ < std::min(numbers.size(), stored_.constants.size()) &&
           numbers[next_constant_] <= std::ssize(graph_.tensors());
         ++next_constant_) {
      std::string const& name = stored_.constants[next_constant_];
      if (auto const recipe = steps_of_constants_.find(name);
          recipe != steps_of_constants_.end() && !ids_.contains(name)) {
        SHARDWISE_ASSIGN(ids_[name], graph_.add_constant_from(name, recipe->second));
      }
    }
    return {};
  }

  /// The two graphs may number their constants differently.
  Planned<void> check_same_nodes(Graph const& derived) const {
    for (std::size_t index = 0; index < std::max(graph_.nodes().size(), derived.nodes().size()); ++index) {
      bool const is_listed = index < graph_.nodes().size();
      GraphNode const& node = (is_listed ? graph_ : derived).nodes()[index];
      auto const is_same_tensor = [&](TensorId listed, TensorId made) {
        return graph_.tensors()[listed].name == derived.tensors()[made].name &&
               graph_.tensors()[listed].shape == derived.tensors()[made].shape;
      };
      auto const is_same_node = [&](GraphNode const& made) {
        return node.name == made.name && node.role == made.role && node.op == made.op &&
               std::equal(node.inputs.begin(), node.inputs.end(), made.inputs.begin(), made.inputs.end(),
                          is_same_tensor);
      };
      if (!is_listed || index >= derived.nodes().size() || !is_same_node(derived.nodes()[index])) {
        return refuse_node(
            node.name, ErrorCode::INVALID_SHAPE,
            fmt::format("here the nodes are not those of one of {} micro-batches of whole_graph",
                        stored_.schedule.micro_batches));
      }
    }
    return {};
  }

  Planned<void> check_node(StoredNode const& node) {
    auto const refuse_as = [&](ErrorCode code) {
      return [&node, code](Error error) {
        error.code = error.code == ErrorCode::UNREADABLE ? code : error.code;
        // The graph names the node itself.
        return error.node ? error : place_at_node(node.name, error);
      };
    };
    NodeForm const& form = *node.form;
    auto const [first, is_new] = first_nodes_.try_emplace(&form, strategy_.size());
    if (!is_new) {
      strategy_.push_back(strategy_[first->second]);
      return add_to_graph(node).map_error(refuse_as(ErrorCode::INVALID_SHAPE));
    }
    SHARDWISE_ASSIGN(
        Shapes const outputs,
        blame_node(node.name, get_output_shapes(form.op, form.inputs,
                                                Allowances{form.halo, form.exchange, form.any_cut})));
    SHARDWISE_TRY(add_to_graph(node).map_error(refuse_as(ErrorCode::INVALID_SHAPE)));
    SHARDWISE_ASSIGN(strategy_.emplace_back(), read_placements(form.input_placements, form.inputs, "input")
                                                   .map_error(refuse_as(ErrorCode::DEGREE_MISMATCH)));
    SHARDWISE_ASSIGN(OperatorLayout const layout,
                     find_node_layout(graph_, graph_.nodes().back(), mesh_, strategy_.back()));
    return check_outputs(form, outputs, layout).map_error(refuse_as(ErrorCode::DEGREE_MISMATCH));
  }

  Parsed<std::vector<Placements>> read_placements(std::vector<StoredPlacements> const& stored,
                                                  Shapes const& shapes, std::string_view side) const {
    if (stored.size() != shapes.size()) {
      return tl::unexpected{
          fmt::format("it has {0} {2}s, but {1} {2}_placements", shapes.size(), stored.size(), side)};
    }
    std::vector<Placements> placements;
    for (std::size_t index = 0; index < stored.size(); ++index) {
      Parsed<MeshLayout> const layout = stored[index].place(get_reduced_shape(shapes[index]), mesh_);
      if (!layout) {
        return tl::unexpected{layout.error().within(fmt::format("{}_placements[{}]", side, index))};
      }
      if (ParallelTensorShape const placed = *get_parallel_shape(*layout);
          placed != simplify(shapes[index])) {
        return tl::unexpected{fmt::format("{0} {1} is {2}, but {0}_placements[{1}] makes it {3}", side, index,
                                          to_string(shapes[index]), to_string(placed))};
      }
      placements.push_back(layout->placements);
    }
    return placements;
  }

  Parsed<void> check_outputs(NodeForm const& form, Shapes const& outputs,
                             OperatorLayout const& layout) const {
    if (get_parallel_shapes(layout.outputs) != outputs) {
      return tl::unexpected{fmt::format(
          "its inputs give {}, but the mesh makes {}; write a cut for each mesh axis, as in 12/2/2",
          outputs[0], get_parallel_shape(layout.outputs[0]))};
    }
    if (form.outputs && form.outputs != outputs) {
      return tl::unexpected{
          fmt::format("its outputs are not what the operator makes, starting with {}; correct or delete them",
                      to_string(outputs[0]))};
    }
    if (form.output_placements) {
      SHARDWISE_ASSIGN(std::vector<Placements> const given,
                       read_placements(*form.output_placements, outputs, "output"));
      for (std::size_t index = 0; index < given.size(); ++index) {
        if (given[index] != simplify(layout.outputs[index]).placements) {
          return tl::unexpected{fmt::format("output_placements[{}] must be {}", index,
                                            to_dtensor_placements(layout.outputs[index])
                                                .value_or(to_string(layout.outputs[index].placements)))};
        }
      }
    }
    return {};
  }

  Parsed<TensorId> find_input(std::string const& name, TensorShape const& shape) {
    if (!ids_.contains(name) && constants_.contains(name)) {
      auto const recipe = steps_of_constants_.find(name);
      SHARDWISE_ASSIGN(ids_[name], recipe == steps_of_constants_.end()
                                       ? graph_.add_constant(name, shape)
                                       : graph_.add_constant_from(name, recipe->second));
    }
    auto const found = ids_.find(name);
    if (found == ids_.end()) {
      return tl::unexpected{
          fmt::format("it reads '{}', which is no constant, and which no earlier node makes", name)};
    }
    if (TensorShape const& made = graph_.tensors()[found->second].shape; made != shape) {
      return tl::unexpected{
          fmt::format("it reads '{}' as {}, but that is {}", name, to_string(shape), to_string(made))};
    }
    return found->second;
  }

  Parsed<void> add_to_graph(StoredNode const& node) {
    NodeForm const& form = *node.form;
    if (node.input_names.size() != form.inputs.size() || form.inputs.empty()) {
      return tl::unexpected{
          fmt::format("it has {} inputs and {} input_names", form.inputs.size(), node.input_names.size())};
    }
    std::vector<TensorId> inputs;
    for (std::size_t index = 0; index < form.inputs.size() && !is_source(form.role); ++index) {
      SHARDWISE_ASSIGN(inputs.emplace_back(),
                       find_input(node.input_names[index], get_reduced_shape(form.inputs[index])));
    }
    if (form.role == NodeRole::OPERATOR) {
      SHARDWISE_TRY(graph_.add_node(node.name, form.op, inputs, node.output_names, node.covers, node.module));
    } else {
      SHARDWISE_TRY(is_source(form.role)
                        ? graph_.add_source(form.role, node.name, get_reduced_shape(form.inputs[0]))
                        : graph_.add_output(inputs[0], node.name));
      if (Operator const& op = graph_.nodes().back().op;
          op != form.op || node.output_names != Names{node.name}) {
        return tl::unexpected{
            fmt::format("with the role {}, its op must be {} and its output must have its name",
                        to_string(form.role), to_string(op))};
      }
    }
    for (TensorId const id : graph_.nodes().back().outputs) {
      ids_[graph_.tensors()[id].name] = id;
    }
    return {};
  }

  StoredPlan const& stored_;
  Mesh mesh_;
  std::set<std::string> constants_;
  std::unordered_map<std::string, StepId> steps_of_constants_;
  std::size_t next_constant_ = 0;
  Graph graph_;
  Strategy strategy_;
  std::unordered_map<NodeForm const*, std::size_t> first_nodes_;  ///< Of each form that has been checked.
  std::unordered_map<std::string, TensorId> ids_;
};

/// The outer error is that of `read_plan`. It takes the whole graph out of `stored`.
Parsed<Planned<Plan>> check_stored_plan(StoredPlan& stored) {
  std::optional<Graph> whole;
  if (stored.whole_graph) {
    SHARDWISE_ASSIGN(whole, assemble_graph(*stored.whole_graph).map_error([](Error const& error) {
      return error.within("whole_graph");
    }));
    stored.whole_graph.reset();
  }
  return Parsed<Planned<Plan>>{tl::in_place, PlanChecker{stored}.check(std::move(whole))};
}

}  // namespace

Parsed<Planned<Plan>> read_plan(std::string_view text) {
  SHARDWISE_ASSIGN(StoredPlan stored, read_stored_plan(text));
  return check_stored_plan(stored);
}

Parsed<Plan> restore_plan(std::string_view text) {
  SHARDWISE_ASSIGN(StoredPlan stored, read_stored_plan(text));
  SHARDWISE_ASSIGN(Planned<Plan> plan, check_stored_plan(stored));
  if (plan && stored.step_seconds == plan->step_seconds()) {
    plan->lower_bound_seconds = stored.lower_bound_seconds;
    plan->baselines = stored.baselines.value_or(Baselines{});
    plan->data_parallel = stored.data_parallel;
  }
  return plan;
}

}  // namespace shardwise

#include <shardwise/planner/files.h>
#include <shardwise/planner/json.h>
#include <shardwise/planner/step.h>
#include <shardwise/report/plan.h>

#include "binding/define.h"
#include "op-attrs/meshes.h"
#include "planner/planner.h"

namespace shardwise::python {

extern template Type& type_of<Graph>();

namespace {

void define_plan_class() {
  Class<StepTime>{"The parts of a training step, in seconds."}.property<&StepTime::total>("total");
  Class<DeviceMemory>{"What the fullest device holds at the step's peak, in bytes."}
      .property<&DeviceMemory::total>("total");
  Class<Plan> plan{
      "A layout for each node of a graph, with the transfers between them and the predicted cost."};
  plan.property<&Plan::graph>("graph",
                              "Of one micro-batch. The nodes, the transfers and the step speak of this one.")
      .property<&Plan::whole_graph>("whole_graph", "None unless there are several micro-batches.")
      .property<&Plan::inputs>("inputs", "How the inputs of `graph` stand to the whole batch's.")
      .property<&Plan::outputs>("outputs", "Likewise.")
      .property<&Plan::cluster>("cluster", "With the plan's own mesh.")
      .property<&Plan::given_mesh>("given_mesh",
                                   "The mesh as it was given, if the plan has another. See `get_rank`.")
      .property<&Plan::nodes>("nodes", "One for each of the graph's.")
      .property<&Plan::transfers>("transfers")
      .property<&Plan::schedule>("schedule")
      .property<&Plan::cost>("cost")
      .property<&Plan::lower_bound_seconds>("lower_bound_seconds",
                                            "No plan that the search considered is quicker.")
      .property<&Plan::baselines>("baselines", "The usual strategies, each at its own best settings.")
      .property<&Plan::step_seconds>("step_seconds", "The predicted time of a training step.")
      .property<&Plan::peak_bytes>("peak_bytes", "The predicted most that the fullest device's tensors take.")
      .property(
          "description", "The strategy in one line, such as `FSDP over 8 machines, 2 micro-batches`.",
          +[](Plan const& self) { return report::describe_strategy(self); })
      .hashes();
  plan.method(
          "to_json", "", "The content of a plan's file.", +[](Plan const& self) { return write_plan(self); })
      .is_long();
  plan.static_method(
          "from_json", "text", "Validates a saved or edited plan, and prices it again.",
          +[](std::string const& text) { return restore_plan(text); })
      .is_long();
  auto* const summarize = +[](Plan const& self) { return report::report_plan(self); };
  plan.method("summary", "", "What `shardwise plan` prints.", summarize).is_long();
  plan.method("__str__", "", "", summarize).is_long();
  plan.method(
          "to_html", "title=''", "One self-contained page.",
          +[](Plan const& self, std::string const& title) { return report::make_page(self, title); })
      .is_long();
  plan.method(
          "_repr_html_", "", "The same page, for a notebook.",
          +[](Plan const& self) { return report::frame_page(report::make_page(self, "")); })
      .is_long();
}

void define_steps() {
  Class<Step>{"A training step as actions on numbered slots. It is the same on every device."};
  define(
      "get_step", "plan, options=()", "With the default options, the very step whose cost the plan has.",
      +[](Plan const& plan, StepOptions const& options) { return get_step(plan, options); })
      .is_long();
  define(
      "describe_step", "plan, options=()", "A line for each action of the step.",
      +[](Plan const& plan, StepOptions const& options) {
        return to_string(get_step(plan, options).value(), plan.graph);
      })
      .is_long();
  define(
      "is_due", "occasion, micro_batch, count",
      "Whether an action is done for this one of so many micro-batches.",
      +[](Occasion occasion, std::int64_t micro_batch, std::int64_t count) {
        check_index("micro-batch", micro_batch, count);
        return is_due(occasion, micro_batch, count);
      });
  define_constant("NO_SLOT", NO_SLOT);
}

}  // namespace

void define_planner() {
  define_clusters();
  define_search();
  define_plan_class();
  define_steps();
  define(
      "price_plan", "graph, cluster, strategy, schedule=None",
      "Validates and prices a strategy: the placements of each operand of each node of one micro-batch's "
      "graph.",
      +[](Graph const& graph, Cluster const& cluster, Strategy const& strategy,
          std::optional<Schedule> const& schedule) {
        return price_plan(graph, cluster, strategy, schedule.value_or(Schedule{}));
      })
      .is_long();
  define(
      "get_strategy", "plan", "What `price_plan` takes to make the plan again.",
      +[](Plan const& plan) { return get_strategy(plan); });
  define(
      "get_whole_graph", "plan", "The graph of the whole batch, as it was given.",
      +[](Plan const& plan) -> Graph const& { return get_whole_graph(plan); });
  define(
      "get_rank", "plan, device", "The number in the given mesh of a device of the plan's own.",
      +[](Plan const& plan, std::int64_t device) {
        check_index("device", device, get_device_count(get_mesh(plan.cluster)));
        return get_rank(plan, device);
      });
}

}  // namespace shardwise::python

#include <shardwise/planner/search.h>

#include "binding/define.h"
#include "planner/planner.h"

namespace shardwise::python {
namespace {

SearchOptions make_search_options(bool forward_only, std::optional<std::string> const& loss,
                                  std::optional<double> max_work,
                                  Callback<SearchProgress> const& on_progress) {
  SearchOptions options;
  options.forward_only = forward_only;
  options.loss = loss;
  options.max_work = max_work.value_or(options.max_work);
  options.on_progress = [&on_progress](SearchProgress const& progress) {
    check_interrupt();
    on_progress(progress);
  };
  return options;
}

}  // namespace

void define_search() {
  using OnProgress = Callback<SearchProgress> const&;
  Class<Recipe> recipe{
      "Restricts the search, which chooses whatever is left out. A dictionary or a file's path stands for "
      "one."};
  recipe.checks(+[](Recipe const& made) { require(validate(made)); });
  recipe.static_method(
      "from_json", "text", "Reads a recipe's file.",
      +[](std::string const& text) { return read_recipe(text); });

  define(
      "find_plan",
      "graph, cluster, recipe=None, *, optimizer='adamw', forward_only=False, loss=None, stores_boxes=False, "
      "finds_baselines=True, max_work=None, on_progress=None",
      "The quickest plan found among those that fit.\n\n"
      "`loss` names the only output node that gets a gradient. With `stores_boxes`, no weight is stored in "
      "blocks, which PyTorch's checkpoints cannot write. `max_work` bounds the table entries that are "
      "visited to tighten the lower bound. `on_progress` is called often, and an exception from it ends "
      "the search.",
      +[](Graph const& graph, Cluster const& cluster, std::optional<Recipe> const& given_recipe,
          Optimizer optimizer, bool forward_only, std::optional<std::string> const& loss, bool stores_boxes,
          bool finds_baselines, std::optional<double> max_work, OnProgress on_progress) {
        SearchOptions options = make_search_options(forward_only, loss, max_work, on_progress);
        options.recipe = given_recipe.value_or(Recipe{});
        options.optimizer = optimizer;
        options.stores_boxes = stores_boxes;
        options.finds_baselines = finds_baselines;
        return find_plan(graph, cluster, options);
      })
      .is_long();
  define(
      "replan", "plan, graph, *, forward_only=False, loss=None, max_work=None, on_progress=None",
      "Plans another graph of the same model on the plan's own mesh, with each weight stored as it is there.",
      +[](Plan const& plan, Graph const& graph, bool forward_only, std::optional<std::string> const& loss,
          std::optional<double> max_work, OnProgress on_progress) {
        return replan(plan, graph, make_search_options(forward_only, loss, max_work, on_progress));
      })
      .is_long();
}

}  // namespace shardwise::python

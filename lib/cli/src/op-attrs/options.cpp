#include <fmt/format.h>

#include <shardwise/op-attrs/parallelizations.h>

#include "commands.h"
#include "framework/queries.h"

namespace shardwise::cli {
namespace {

struct Arguments : QueryArguments {
  std::int64_t devices = 0;
  bool halo = false;
};

std::string join_shapes(std::vector<ParallelTensorShape> const& shapes) {
  std::string text;
  for (ParallelTensorShape const& shape : shapes) {
    text += (text.empty() ? "" : "; ") + to_string(shape);
  }
  return text;
}

std::string describe_halo(Signature const& signature, TaskGrid const& grid) {
  if (!grid.needs_halo()) {
    return "none";
  }
  Result<HaloPlan> const plan = get_halo_plan(signature, grid);
  return plan ? format_bytes(static_cast<double>(plan->total_bytes)) : "too large to list";
}

ExitStatus answer(Query const& query, Arguments const& arguments) {
  std::vector<TensorShape> inputs;
  std::transform(query.inputs.begin(), query.inputs.end(), std::back_inserter(inputs), get_reduced_shape);
  Halos const halos = arguments.halo ? Halos::ALLOW : query.halos();
  Result<Signature> const signature = get_signature(query.op, inputs);
  Result<std::vector<Parallelization>> const options = signature.and_then(
      [&](Signature const& valid) { return get_valid_parallelizations(valid, arguments.devices, halos); });
  if (!options) {
    return print_refusal(query, options.error(), arguments.json);
  }

  if (arguments.json) {
    // Written as it is made: as one value, a long list would take many times its size in memory.
    print(R"({"options":[)");
    for (Parallelization const& option : *options) {
      Json const json{{"split", to_string(*signature, option.grid)},
                      {"inputs", write_json(option.inputs)},
                      {"outputs", write_json(option.outputs)},
                      {"halo", option.grid.needs_halo()}};
      print((&option == options->data() ? "" : ",") + dump_json(json));
    }
    print("]}\n");
    return ExitStatus::ACCEPTED;
  }
  // Sizing a halo lists its transfers, so the work is the tasks times the options.
  bool const sizes_halos =
      static_cast<std::int64_t>(options->size()) <= MAX_HALO_TRANSFERS / arguments.devices;
  std::vector<std::vector<std::string>> rows{
      {"split", "inputs", "outputs", halos == Halos::ALLOW ? "halo" : ""}};
  for (Parallelization const& option : *options) {
    std::string const halo = halos == Halos::FORBID ? ""
                             : sizes_halos || !option.grid.needs_halo()
                                 ? describe_halo(*signature, option.grid)
                                 : "needed";
    rows.push_back(
        {to_string(*signature, option.grid), join_shapes(option.inputs), join_shapes(option.outputs), halo});
  }
  print(format_heading(query) + format_table(rows));
  print(fmt::format(
      "  {} way{} to run on {} device{}{}\n", options->size(), options->size() == 1 ? "" : "s",
      arguments.devices, arguments.devices == 1 ? "" : "s",
      halos == Halos::FORBID && !signature->windows.empty() ? "; --halo adds any that need a halo" : ""));
  return ExitStatus::ACCEPTED;
}

}  // namespace

Command make_options_command() {
  auto const arguments = std::make_shared<Arguments>();
  Command command{
      .name = "options",
      .summary = "List every valid parallelization of each query; its own degrees are ignored",
      .example = "shardwise options examples/resnet50_halo.json --devices 4",
      .options = arguments->options(),
      .run =
          [arguments] {
            return for_each_query(*arguments, [&](Query const& query) { return answer(query, *arguments); });
          },
  };
  command.options.push_back({"--devices", "The number of tasks", &arguments->devices, "N", true});
  command.options.push_back(
      {"--halo", "Also list splits that need a halo, as \"halo\": true does", &arguments->halo});
  return command;
}

}  // namespace shardwise::cli

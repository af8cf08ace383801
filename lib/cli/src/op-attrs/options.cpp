#include <shardwise/report/options.h>

#include "commands.h"
#include "framework/queries.h"

namespace shardwise::cli {
namespace {

struct OptionsArguments : QueryArguments {
  std::int64_t devices = 0;
  Allowances more;
  std::string only;
  std::int64_t limit = 0;
};

ExitStatus answer(Query query, OptionsArguments const& arguments) {
  query.halo |= arguments.more.halo;
  query.exchange |= arguments.more.exchange;
  query.any_cut |= arguments.more.any_cut;
  report::Selection const selection{arguments.only,
                                    arguments.limit > 0 ? std::optional{arguments.limit} : std::nullopt};
  Parsed<void> const printed =
      report::print_options(query, arguments.devices, arguments.format(), selection, print);
  if (printed) {
    return ExitStatus::ACCEPTED;
  }
  return printed.error().refusal ? print_answer(query, tl::unexpected{printed.error()}, arguments.format())
                                 : complain_about_query(printed.error(), arguments);
}

}  // namespace

Command make_options_command() {
  auto const arguments = std::make_shared<OptionsArguments>();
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
      {"--halo", "Also list splits that need a halo, as \"halo\": true does", &arguments->more.halo});
  command.options.push_back(
      {"--exchange", "Also those that need an exchange of statistics", &arguments->more.exchange});
  command.options.push_back(
      {"--any-cut", "Also those with empty pieces or blocks", &arguments->more.any_cut});
  command.options.push_back({"--only",
                             "Split only these axes, as in 'batch heads/8'; * allows all that are not named",
                             &arguments->only, "AXES"});
  command.options.push_back(
      {"--limit", "List only the first N (default: 1000, or all with --json)", &arguments->limit, "N"});
  return command;
}

}  // namespace shardwise::cli

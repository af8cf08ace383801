#include <fmt/format.h>

#include <shardwise/reference/verify.h>

#include "commands.h"
#include "framework/queries.h"

namespace shardwise::cli {
namespace {

struct Arguments : QueryArguments {
  std::int64_t seed = 1;
};

ExitStatus answer(Query const& query, Arguments const& arguments) {
  Result<reference::Verification> const result =
      reference::verify(query, {.seed = static_cast<std::uint64_t>(arguments.seed)});
  if (!result) {
    return print_refusal(query, result.error(), arguments.json);
  }
  if (arguments.json) {
    Json json{{"matches", result->matches()},
              {"tasks", result->task_count},
              {"difference", write_json(result->difference)}};
    if (!result->matches()) {
      json["mismatch"] = result->mismatch;
    }
    print_json(json);
  } else if (result->matches()) {
    print(format_heading(query) +
          fmt::format("  {} task{} the same as one device (greatest difference {:.2g})\n", result->task_count,
                      result->task_count == 1 ? " computes" : "s compute", result->difference));
  } else {
    print(format_heading(query) + "  MISMATCH: " + result->mismatch + '\n');
  }
  return result->matches() ? ExitStatus::ACCEPTED : ExitStatus::REFUSED;
}

}  // namespace

Command make_verify_command() {
  auto const arguments = std::make_shared<Arguments>();
  Command command{
      .name = "verify",
      .summary = "Run each query whole and in pieces on random data, and compare",
      .example = "shardwise verify examples/transformer_block.json",
      .options = arguments->options(),
      .run =
          [arguments] {
            return for_each_query(*arguments, [&](Query const& query) { return answer(query, *arguments); });
          },
  };
  command.options.push_back({"--seed", "For the random data (default 1)", &arguments->seed, "N"});
  return command;
}

}  // namespace shardwise::cli

#include <shardwise/report/verification.h>

#include "commands.h"
#include "framework/queries.h"

namespace shardwise::cli {
namespace {

struct VerifyArguments : QueryArguments {
  std::int64_t seed = 1;
};

ExitStatus answer(Query const& query, VerifyArguments const& arguments) {
  Result<reference::Verification> const result =
      reference::verify(query, {.seed = static_cast<std::uint64_t>(arguments.seed)});
  if (!result) {
    return print_answer(query, tl::unexpected{result.error()}, arguments.format());
  }
  print(report::report_verification(query, *result, arguments.format()));
  return result->matches() ? ExitStatus::ACCEPTED : ExitStatus::REFUSED;
}

}  // namespace

Command make_verify_command() {
  auto const arguments = std::make_shared<VerifyArguments>();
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

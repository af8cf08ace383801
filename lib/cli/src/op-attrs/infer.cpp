#include <shardwise/report/picture.h>

#include "commands.h"
#include "framework/files.h"
#include "framework/queries.h"

namespace shardwise::cli {
namespace {

struct InferArguments : QueryArguments {
  std::string svg;
  report::Details details;
};

ExitStatus run(InferArguments const& arguments) {
  report::Picture picture;
  ExitStatus const status = for_each_query(arguments, [&](Query const& query) {
    Parsed<std::string> const answer = report::report_inference(query, arguments.format(), arguments.details);
    if (answer && !arguments.svg.empty()) {
      static_cast<void>(picture.add(query));
    }
    return print_answer(query, answer, arguments.format());
  });
  if (arguments.svg.empty()) {
    return status;
  }
  if (picture.empty()) {
    complain("no query was accepted, so " + arguments.svg + " was not written");
    return status;
  }
  Parsed<void> const written = write_file(arguments.svg, picture.to_svg());
  return written ? status : complain(written.error().message);
}

}  // namespace

Command make_infer_command() {
  auto const arguments = std::make_shared<InferArguments>();
  Command command{
      .name = "infer",
      .summary = "Give each query's parallel output shape, or why it has none",
      .example =
          R"(echo '{"op": {"type": "pool_2d", "pool_type": "max", "kernel": 3, "stride": 2, "padding": 1},)"
          "\n"
          R"(         "inputs": ["f32[64, 64, 112/2, 112]"], "halo": true}' | shardwise infer -)",
      .options = arguments->options(),
      .run = [arguments] { return run(*arguments); },
  };
  command.options.push_back(
      {"--tasks", "List each task's pieces and local operator", &arguments->details.tasks});
  command.options.push_back(
      {"--signature", "Show the signature that the rules come from", &arguments->details.signature});
  command.options.push_back(
      file_option("--svg", "Draw the pieces and their halos", &arguments->svg, FileUse::WRITE));
  return command;
}

}  // namespace shardwise::cli

#include <fmt/format.h>

#include <algorithm>

#include "commands.h"
#include "framework/console.h"

int main(int argc, char** argv) {
  using namespace shardwise::cli;
  std::vector<Command> commands{make_infer_command(), make_options_command()};
#ifdef SHARDWISE_HAS_REFERENCE
  commands.push_back(make_verify_command());
#endif
#ifdef SHARDWISE_HAS_KERNELS
  commands.push_back(make_run_command());
#endif
#ifdef SHARDWISE_HAS_TARGETS
  commands.push_back(make_lower_command());
#endif
#ifdef SHARDWISE_HAS_ONNX
  commands.push_back(make_shapes_command());
#endif
#ifdef SHARDWISE_HAS_PLANNER
  commands.push_back(make_plan_command());
  commands.push_back(make_check_command());
#endif
  for (std::string const name : {"verify", "run", "lower", "shapes", "plan", "check"}) {
    bool const is_built = std::any_of(commands.begin(), commands.end(),
                                      [&](Command const& command) { return command.name == name; });
    if (argc > 1 && argv[1] == name && !is_built) {
      return static_cast<int>(
          complain(fmt::format("this build leaves out '{0}'; 'scripts/run {0}' adds it", name)));
    }
  }
  Command const program{
      .name = "shardwise",
      .summary = "Says what an operator does to tensors that are spread over devices.",
      .example = "shardwise infer examples/resnet50_pool.json",
  };
  return static_cast<int>(run_program(program, commands, argc, argv));
}

#include "commands.h"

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
#ifdef SHARDWISE_HAS_GRAPH
  commands.push_back(make_shapes_command());
#endif
#ifdef SHARDWISE_HAS_PLANNER
  commands.push_back(make_plan_command());
  commands.push_back(make_check_command());
#endif
  Command const program{
      .name = "shardwise",
      .summary = "Says what an operator does to tensors that are spread over devices.",
      .example = "shardwise infer examples/resnet50_pool.json",
  };
  return static_cast<int>(run_program(program, commands, argc, argv));
}

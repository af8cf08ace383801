#pragma once

#include "framework/command.h"

// Each library's commands are in the folder of its name.

namespace shardwise::cli {

Command make_infer_command();
Command make_options_command();
Command make_verify_command();
Command make_run_command();
Command make_lower_command();
Command make_shapes_command();
Command make_plan_command();
Command make_check_command();

}  // namespace shardwise::cli

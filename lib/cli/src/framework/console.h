#pragma once

#include <stdexcept>
#include <string_view>

#include "framework/command.h"

namespace shardwise::cli {

/// Standard output cannot be written. It ends the command; `run_program` reports it.
struct OutputFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// To standard output.
void print(std::string_view text);
void flush_output();

/// Writes `shardwise: <message>` to standard error, and returns `UNUSABLE`.
ExitStatus complain(std::string_view message);

}  // namespace shardwise::cli

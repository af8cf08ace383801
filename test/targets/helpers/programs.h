#pragma once

#include <string>
#include <vector>

namespace shardwise::test {

struct ProgramResult {
  int status = 0;
  std::string output;  ///< Standard output, then standard error.
};

/// Runs a program, found on PATH unless its name has a slash, with `input` as its standard input.
ProgramResult run_program(std::vector<std::string> const& arguments, std::string const& input = {});

}  // namespace shardwise::test

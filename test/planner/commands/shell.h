#pragma once

#include <doctest/doctest.h>
#include <sys/wait.h>

#include <cstdio>
#include <string>

namespace shardwise::test {

/// Runs a shell command in examples/, with `$S` for the program.
inline void check_command(std::string const& command, int status, std::string const& text) {
  std::FILE* const pipe =
      popen(("cd '" SOURCE_DIR "/examples' && S='" PROGRAM "' && (" + command + ") 2>&1").c_str(), "r");
  REQUIRE(pipe != nullptr);
  std::string output;
  for (int letter = 0; (letter = std::fgetc(pipe)) != EOF;) {
    output += static_cast<char>(letter);
  }
  int const result = pclose(pipe);
  CAPTURE(command);
  CAPTURE(output);
  CHECK(WEXITSTATUS(result) == status);
  CHECK(output.find(text) != std::string::npos);
}

}  // namespace shardwise::test

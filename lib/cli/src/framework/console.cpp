#include "framework/console.h"

#include <fmt/format.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include <shardwise/report/text.h>

namespace shardwise::cli {
namespace {

[[noreturn]] void fail_output() {
  throw OutputFailure{fmt::format("cannot write to standard output: {}", std::strerror(errno))};
}

}  // namespace

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size()) {
    fail_output();
  }
}

void flush_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    fail_output();
  }
}

ExitStatus complain(std::string_view message) {
  // Keeps the two streams in order on a terminal. A failure here is seen by the next `flush_output`.
  std::fflush(stdout);
  std::fputs(("shardwise: " + report::printable(message) + '\n').c_str(), stderr);
  return ExitStatus::UNUSABLE;
}

}  // namespace shardwise::cli

// Reads any text as a cluster and as a plan. A plan that is valid must read back as it is written.

#include <cstdlib>

#include <shardwise/planner/files.h>

extern "C" int LLVMFuzzerTestOneInput(std::uint8_t const* data, std::size_t size) {
  using namespace shardwise;
  std::string_view const text{reinterpret_cast<char const*>(data), size};
  static_cast<void>(read_cluster(text));
  if (Parsed<Planned<Plan>> const plan = read_plan(text); plan && *plan) {
    std::string const written = write_plan(**plan);
    if (Parsed<Planned<Plan>> const again = read_plan(written);
        !again || !*again || write_plan(**again) != written) {
      std::abort();
    }
  }
  return 0;
}

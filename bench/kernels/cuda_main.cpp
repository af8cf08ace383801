// Checks the CUDA kernels, and then times them. `--check` or `--time` does only that.

#include <cstdio>

#include "cuda_bench.h"

int main(int argc, char** argv) {
  using namespace shardwise::bench;
  // What CTest takes for a skipped test.
  constexpr int SKIPPED = 77;
  std::string_view const only = argc > 1 ? argv[1] : "";
  if (argc > 2 || (argc == 2 && only != "--check" && only != "--time")) {
    std::fprintf(stderr, "usage: bench-cuda [--check | --time]\n");
    return 2;
  }
  auto const device = shardwise::kernels::get_cuda_device_name();
  if (!device) {
    std::printf("skipped: %s\n", device.error().message.c_str());
    return SKIPPED;
  }
  try {
    std::printf("On %s.\n", device->c_str());
    if (only != "--time" && check_cuda_kernels() > 0) {
      return 1;
    }
    if (only != "--check") {
      time_cuda_kernels();
    }
  } catch (std::runtime_error const& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
  return 0;
}

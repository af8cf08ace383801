#pragma once

#include <benchmark/benchmark.h>

#include <functional>
#include <string>

namespace shardwise::bench {

using Call = std::function<void()>;

/// Times the call that `prepare` gives, which is made only if the benchmark runs. A call takes its result's
/// `value()`, so that a figure cannot be of a refusal.
inline void add_call(std::string const& name, std::function<Call()> const& prepare) {
  benchmark::RegisterBenchmark(name.c_str(), [prepare](benchmark::State& state) {
    Call const call = prepare();
    for ([[maybe_unused]] auto const iteration : state) {
      call();
    }
  })->Unit(benchmark::kMicrosecond);
}

}  // namespace shardwise::bench

#pragma once

#include <shardwise/kernels/job.h>

#include "framework/files.h"
#include "framework/queries.h"

// What `shardwise run` and `shardwise-mpi` have in common.

namespace shardwise::cli {

struct JobArguments : QueryArguments {
  std::string in;
  std::string out;
  std::int64_t threads = 0;

  std::vector<Option> options(bool needs_files, std::string const& default_threads);
  kernels::KernelResult<kernels::CpuOptions> get_cpu_options() const;

  void print_success(Query const& query, kernels::ShardedPool const& pool,
                     kernels::FileContents const& written) const;
};

/// Prints a refusal as the answer, and any other error as a complaint.
ExitStatus report_failure(Query const& query, Error const& error, bool json);

}  // namespace shardwise::cli

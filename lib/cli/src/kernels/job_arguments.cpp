#include "kernels/job_arguments.h"

#include <fmt/format.h>

namespace shardwise::cli {

std::vector<Option> JobArguments::options(bool needs_files, std::string const& default_threads) {
  return {file_option("FILE", "One pooling query; - is standard input", &file, FileUse::READ),
          {"--json", "Answer with one line of JSON", &json},
          file_option("--in", "A safetensors file with `input`, and perhaps `indices` and `output_grad`", &in,
                      FileUse::READ, needs_files),
          file_option("--out",
                      "The safetensors file to write `output` to, and perhaps `indices` and `input_grad`",
                      &out, FileUse::WRITE, needs_files),
          {"--threads", "The threads to use (default: " + default_threads + ")", &threads, "N"}};
}

kernels::KernelResult<kernels::CpuOptions> JobArguments::get_cpu_options() const {
  if (threads > kernels::MAX_THREADS) {
    return failure(ErrorCode::TOO_LARGE,
                   fmt::format("--threads {} is past the limit of {}", threads, kernels::MAX_THREADS));
  }
  return kernels::CpuOptions{.threads = static_cast<int>(threads)};
}

void JobArguments::print_success(Query const& query, kernels::ShardedPool const& pool,
                                 kernels::FileContents const& written) const {
  Json answer{{"tasks", pool.task_count()}, {"halo_bytes", pool.halo_plan().total_bytes}};
  report::Rows rows{{"tasks", std::to_string(pool.task_count())},
                    {"halos", report::format_bytes(static_cast<double>(pool.halo_plan().total_bytes))}};
  for (auto const& [name, shape] : written) {
    answer["written"][name] = write_json(shape);
    rows.push_back({name, to_string(shape) + " in " + out});
  }
  if (json) {
    print(dump_json(answer) + '\n');
  } else {
    print(report::format_heading(query) + report::format_table(rows));
  }
}

ExitStatus report_failure(Query const& query, Error const& error, bool json) {
  return error.refusal ? print_answer(query, tl::unexpected{*error.refusal}, get_format(json))
                       : complain(error.message);
}

}  // namespace shardwise::cli

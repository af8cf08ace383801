#include <shardwise/op-attrs/parallelizations.h>
#include <shardwise/report/answers.h>

#include "json_line.h"
#include "splits.h"

namespace shardwise::report {
namespace {

std::string join_shapes(std::vector<ParallelTensorShape> const& shapes) {
  std::string text;
  for (ParallelTensorShape const& shape : shapes) {
    text += (text.empty() ? "" : "; ") + to_string(shape);
  }
  return text;
}

std::string describe_halo(Signature const& signature, TaskGrid const& grid) {
  if (!grid.needs_halo()) {
    return "none";
  }
  Result<HaloPlan> const plan = get_halo_plan(signature, grid);
  return plan ? format_bytes(static_cast<double>(plan->total_bytes)) : "too large to list";
}

std::string describe_exchanges(Signature const& signature, TaskGrid const& grid) {
  if (!grid.needs_exchange()) {
    return "none";
  }
  Result<ExchangeList> const exchanges = get_exchanges(signature, grid);
  return exchanges ? format_bytes(static_cast<double>(add_up(*exchanges).forward)) : "too large to count";
}

std::string suggest_flags(Query const& query, Signature const& signature) {
  return fmt::format(
      "{}{}", !query.halo && !signature.windows.empty() ? "; --halo adds any that need a halo" : "",
      !query.exchange && !signature.statistics.empty() ? "; --exchange adds any that need an exchange" : "");
}

/// Entry by entry: as one value, a long list would take many times its size in memory.
std::string dump_options(Query const& query, Signature const& signature,
                         std::vector<Parallelization> const& options) {
  std::string text = R"({"options":[)";
  for (Parallelization const& option : options) {
    text += &option == options.data() ? "" : ",";
    Allowances const needed = get_needed_allowances(signature, option.grid);
    Json entry{{"split", to_string(signature, option.grid)},
               {"inputs", write_json(option.inputs)},
               {"outputs", write_json(option.outputs)},
               {"halo", needed.halo}};
    if (query.exchange) {
      entry["exchange"] = needed.exchange;
    }
    if (query.any_cut) {
      entry["any_cut"] = needed.any_cut;
    }
    text += dump_json(entry);
  }
  text += "]}\n";
  return text;
}

}  // namespace

Result<std::string> report_options(Query const& query, std::int64_t devices, Format format) {
  std::vector<TensorShape> inputs;
  std::transform(query.inputs.begin(), query.inputs.end(), std::back_inserter(inputs), get_reduced_shape);
  SHARDWISE_ASSIGN(Signature const signature, get_signature(query.op, inputs));
  SHARDWISE_ASSIGN(std::vector<Parallelization> const options,
                   get_valid_parallelizations(signature, devices, query.allowances()));
  if (format == Format::JSON) {
    return dump_options(query, signature, options);
  }
  // Sizing a halo lists its transfers, so the work is the tasks times the options.
  bool const sizes_halos = std::ssize(options) <= MAX_HALO_TRANSFERS / devices;
  Rows rows{{"split", "inputs", "outputs"}};
  if (query.halo) {
    rows[0].emplace_back("halo");
  }
  if (query.exchange) {
    rows[0].emplace_back("exchange");
  }
  for (Parallelization const& option : options) {
    rows.push_back(
        {to_string(signature, option.grid), join_shapes(option.inputs), join_shapes(option.outputs)});
    if (query.halo) {
      rows.back().push_back(sizes_halos || !option.grid.needs_halo() ? describe_halo(signature, option.grid)
                                                                     : "needed");
    }
    if (query.exchange) {
      rows.back().push_back(describe_exchanges(signature, option.grid));
    }
  }
  return format_heading(query) + format_table(rows) +
         fmt::format("  {} to run on {}{}\n", format_count(std::ssize(options), "way"),
                     format_count(devices, "device"), suggest_flags(query, signature));
}

}  // namespace shardwise::report

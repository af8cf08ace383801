#include <shardwise/report/options.h>

#include <shardwise/op-attrs/parallelization_view.h>

#include "json_line.h"
#include "splits.h"

namespace shardwise::report {
namespace {

using Print = std::function<void(std::string_view)>;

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

/// The options that an answer lists: the first `shown` of the view.
struct Listing {
  ParallelizationView view;
  std::int64_t shown;
};

Parsed<Listing> find_listing(Query const& query, std::int64_t devices, Format format,
                             Selection const& selection) {
  if (selection.limit) {
    SHARDWISE_TRY(require_at_least("limit", *selection.limit, 0));
  }
  std::vector<TensorShape> inputs;
  std::transform(query.inputs.begin(), query.inputs.end(), std::back_inserter(inputs), get_reduced_shape);
  SHARDWISE_ASSIGN(Signature const signature, get_signature(query.op, inputs));
  Parsed<DegreeFilter> const filter = parse_degree_filter(signature, selection.only);
  if (!filter) {
    return tl::unexpected{filter.error().within(fmt::format("{}: only", signature.name))};
  }
  SHARDWISE_ASSIGN(ParallelizationView view,
                   view_valid_parallelizations(signature, devices, query.allowances(), *filter));
  std::int64_t const most =
      selection.limit.value_or(format == Format::TEXT ? USUAL_OPTIONS_SHOWN : view.size());
  std::int64_t const shown = std::min(most, view.size());
  return Listing{std::move(view), shown};
}

void print_json(Query const& query, Listing const& listing, Print const& print) {
  Signature const& signature = listing.view.signature();
  print(fmt::format(R"({{"count":{},"options":[)", listing.view.size()));
  auto next = listing.view.begin();
  for (std::int64_t index = 0; index < listing.shown; ++index) {
    Parallelization const option = *next++;
    Allowances const needed = get_needed_allowances(signature, option.grid);
    print(index == 0 ? "" : ",");
    print(write_json_text([&](JsonOutput& output) {
      write_object(output, {{"any_cut", needed.any_cut, query.any_cut},
                            {"exchange", needed.exchange, query.exchange},
                            {"halo", needed.halo},
                            {"inputs", option.inputs},
                            {"outputs", option.outputs},
                            {"split", to_string(signature, option.grid)}});
    }));
  }
  print("]}\n");
}

/// A long table goes in pages, each with its own heading and widths.
void print_table(Query const& query, std::int64_t devices, Listing const& listing, Print const& print) {
  Signature const& signature = listing.view.signature();
  // Sizing a halo lists its transfers, so the work is the tasks times the options.
  bool const sizes_halos = listing.shown <= MAX_HALO_TRANSFERS / devices;
  Rows rows{{"split", "inputs", "outputs"}};
  if (query.halo) {
    rows[0].emplace_back("halo");
  }
  if (query.exchange) {
    rows[0].emplace_back("exchange");
  }
  print(format_heading(query));
  auto next = listing.view.begin();
  for (std::int64_t index = 0; index < listing.shown; ++index) {
    if (std::ssize(rows) > USUAL_OPTIONS_SHOWN) {
      print(format_table(rows));
      rows.resize(1);
    }
    Parallelization const option = *next++;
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
  print(format_table(rows));
  if (std::int64_t const hidden = listing.view.size() - listing.shown; hidden > 0) {
    print(fmt::format("  and {} more; --only narrows the list, and --limit lengthens it\n", hidden));
  }
  print(fmt::format("  {} to run on {}{}\n", format_count(listing.view.size(), "way"),
                    format_count(devices, "device"), suggest_flags(query, signature)));
}

void print_listing(Query const& query, std::int64_t devices, Format format, Listing const& listing,
                   Print const& print) {
  format == Format::JSON ? print_json(query, listing, print) : print_table(query, devices, listing, print);
}

}  // namespace

Parsed<void> print_options(Query const& query, std::int64_t devices, Format format,
                           Selection const& selection, Print const& print) {
  SHARDWISE_ASSIGN(Listing const listing, find_listing(query, devices, format, selection));
  print_listing(query, devices, format, listing, print);
  return {};
}

Parsed<std::string> report_options(Query const& query, std::int64_t devices, Format format,
                                   Selection const& selection) {
  SHARDWISE_ASSIGN(Listing const listing, find_listing(query, devices, format, selection));
  Signature const& signature = listing.view.signature();
  if (listing.shown > MAX_HELD_SHAPES / (signature.input_count() + signature.output_count())) {
    return tl::unexpected{
        Error{refuse(Problem::OVER_LIMIT, "the number of shapes", MAX_HELD_SHAPES).value()}};
  }
  std::string text;
  print_listing(query, devices, format, listing, [&](std::string_view piece) { text += piece; });
  return text;
}

}  // namespace shardwise::report

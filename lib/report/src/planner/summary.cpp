#include "planner/summary.h"

#include <fmt/format.h>

#include <shardwise/planner/files.h>

#include "planner/folding.h"

namespace shardwise::report {
namespace plans {
namespace {

constexpr std::size_t ROWS_ON_TERMINAL = 5;

/// Fills two columns with a heading and the parts that are not zero.
template <typename Parts>
void add_parts(Rows& rows, std::size_t column, std::string const& heading, Parts const& parts,
               std::string (*format)(double)) {
  std::size_t count = 0;
  auto const add = [&](std::string const& name, double amount) {
    rows.resize(std::max(rows.size(), ++count), std::vector<std::string>(4));
    rows[count - 1][column] = name;
    rows[count - 1][column + 1] = format(amount);
  };
  add(heading, parts.total());
  for_each_part<Parts>([&](std::string const& name, double Parts::*part) {
    if (parts.*part > 0) {
      add("  " + name, parts.*part);
    }
  });
}

std::string describe_rates(Work const& work, double seconds) {
  if (seconds <= 0) {
    return "";
  }
  return fmt::format(": {}{} samples a second, {} utilisation",
                     work.tokens > 0 ? format_rate(work.tokens, seconds) + " tokens or " : "",
                     format_rate(work.samples, seconds), work.format_utilisation(seconds));
}

TitledTable list_layers(AnnotatedPlan const& annotated) {
  Rows rows{{LAYER_HEADINGS.begin(), LAYER_HEADINGS.end()}};
  auto const add = [&](std::string const& indent, LayerCells const& cells) {
    rows.emplace_back(cells.begin(), cells.end())[0].insert(0, indent);
  };
  auto const add_others = [&](std::string const& indent, StepTime const& time) {
    if (time.total() > 0) {
      add(indent, list_cells("other operators", time));
    }
  };
  Folding const folding = fold(annotated, Shown::LAYERS);
  for (Section const& section : folding.sections) {
    std::string const indent = section.repeats > 0 ? "  " : "";
    if (section.repeats > 0) {
      add("", list_cells(describe_section(section, "x"), section.total));
    }
    for (FoldedRow const& row : section.rows) {
      add(indent, list_cells(annotated, row));
    }
    add_others(indent, section.others);
  }
  add_others("", folding.others);
  return {"Layers", rows};
}

std::string summarize(Plan const& plan) {
  AnnotatedPlan const annotated = annotate(plan);
  Work const work = measure_work(annotated, get_step(plan).value());
  Rows parts;
  add_parts(parts, 0, "time", plan.cost.time, format_seconds);
  add_parts(parts, 2, "memory at the peak", plan.cost.memory, format_bytes);
  std::string text =
      fmt::format("{}\n{}{}\n\n{}\n{}\n{}", describe_strategy(annotated), printable(describe_step(plan)),
                  describe_rates(work, plan.step_seconds()), format_table(compare(plan, work).rows),
                  format_table(parts), format_table(get_parameter_rows(plan)));
  for (TitledTable const& table :
       {list_opaque_operators(annotated), list_layers(annotated), list_transfers(annotated, ROWS_ON_TERMINAL),
        list_exchanges(annotated, ROWS_ON_TERMINAL)}) {
    if (table.rows.size() > 1) {
      text += fmt::format("\n{}\n{}", table.title, format_table(table.rows));
    }
  }
  return text;
}

}  // namespace
}  // namespace plans

std::string report_plan(Plan const& plan, Format format) {
  return format == Format::JSON ? write_plan(plan) : plans::summarize(plan);
}

}  // namespace shardwise::report

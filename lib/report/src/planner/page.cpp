#include "planner/page.h"

#include <fmt/format.h>

#include "planner/page_style.h"

namespace shardwise::report {
namespace plans {
namespace {

constexpr std::size_t RANKED_ROWS_ON_PAGE = 12;
/// A table's cell of up to so many bytes stays on one line.
constexpr std::size_t SHORT_CELL_BYTES = 14;

/// `last_cells` has markup for the end of each row after the heading.
std::string make_table(Rows const& rows, std::vector<std::string> const& last_cells = {}) {
  std::string html = "<table>\n<tr class=heading>";
  for (std::string const& heading : rows[0]) {
    html += make_cell("th", "", heading);
  }
  for (std::size_t row = 1; row < rows.size(); ++row) {
    html += "\n<tr>";
    for (std::size_t column = 0; column < rows[row].size(); ++column) {
      html += make_cell("td", rows[0][column], rows[row][column]);
    }
    html += last_cells.empty() ? "" : last_cells[row - 1];
  }
  return html + "\n</table>\n";
}

std::string make_section(TitledTable const& table) {
  return table.rows.size() > 1 ? fmt::format("<h2>{}</h2>\n{}", table.title, make_table(table.rows)) : "";
}

std::string make_figures(Plan const& plan, Work const& work) {
  double const seconds = plan.step_seconds();
  auto const make = [](std::string const& figure, std::string_view unit) {
    return fmt::format("<div><b>{}</b>{}</div>", figure, unit);
  };
  return "<div class=figures>" + make(format_seconds(seconds), "a step") +
         (work.tokens > 0 ? make(format_rate(work.tokens, seconds), "tokens a second") : "") +
         make(format_rate(work.samples, seconds), "samples a second") +
         make(work.format_utilisation(seconds), "utilisation") +
         make(format_bytes(plan.cost.memory.total()), "on the fullest device") + "</div>\n";
}

std::string make_comparison(Comparison comparison) {
  if (comparison.seconds.size() < 2) {
    return "";
  }
  double const longest = *std::max_element(comparison.seconds.begin(), comparison.seconds.end());
  std::vector<std::string> bars;
  bars.reserve(comparison.seconds.size());
  for (double const seconds : comparison.seconds) {
    bars.push_back(fmt::format(R"(<td class=length><div class=bar><i style="width:{:.1f}%"></i></div></td>)",
                               longest > 0 ? 100 * seconds / longest : 0));
  }
  comparison.rows[0][0] = "";
  return "<div class=comparison>" + make_table(comparison.rows, bars) + "</div>\n";
}

std::string make_parameters(Plan const& plan) {
  std::string html = "<h2>Parameters</h2>\n<table>\n";
  for (std::vector<std::string> const& row : get_parameter_rows(plan)) {
    html += fmt::format("<tr>{}{}\n", make_cell("th", "", row[0]), make_cell("td", "", row[1]));
  }
  return html + "</table>\n";
}

}  // namespace

std::string mark_up_text(std::string_view text) {
  std::string html;
  for (std::size_t end = 0; !text.empty(); text.remove_prefix(end)) {
    end = std::min(text.find_first_of(".,("), text.size() - 1) + 1;
    // Not within a number, and not where a space already allows it.
    bool const may_break = end < text.size() && text[end] >= 'A' && !text.substr(0, end).ends_with(" (");
    html += escape_markup(text.substr(0, end)) + (may_break ? "<wbr>" : "");
  }
  return html;
}

std::string make_cell(std::string_view tag, std::string_view label, std::string_view text) {
  return fmt::format(
      "<{0}{1}{2}>{3}</{0}>", tag, label.empty() ? "" : fmt::format(R"( data-label="{}")", label),
      tag == "td" && text.size() <= SHORT_CELL_BYTES ? " class=short" : "", mark_up_text(text));
}

}  // namespace plans

std::string make_page(Plan const& plan, std::string const& title) {
  using namespace plans;
  AnnotatedPlan const annotated = annotate(plan);
  Step const step = get_step(plan).value();
  Work const work = measure_work(annotated, step);
  std::string const heading = title.empty() ? "Plan" : "Plan for " + escape_markup(title);
  std::string html = fmt::format(R"(<!DOCTYPE html>
<html lang=en>
<meta charset=utf-8>
<meta http-equiv=Content-Security-Policy content="default-src 'none'; style-src 'unsafe-inline'">
<meta name=viewport content="width=device-width, initial-scale=1">
<title>{}</title>
<style>{}</style>
{}<h1>{}</h1>
<p>{}. All figures are predictions of the cost model.</p>
)",
                                 heading, PAGE_STYLE, title.empty() ? "" : "<p>" + heading + "</p>\n",
                                 describe_strategy(annotated), escape_markup(describe_step(plan)));
  for (std::string const& section :
       {make_figures(plan, work), make_comparison(compare(plan, work)),
        make_section(list_opaque_operators(annotated)), draw_step(annotated, step), draw_layers(annotated),
        make_section(list_transfers(annotated, RANKED_ROWS_ON_PAGE)),
        make_section(list_exchanges(annotated, RANKED_ROWS_ON_PAGE)), make_parameters(plan),
        draw_graph(annotated)}) {
    html += section;
  }
  return html + "</html>\n";
}

std::string frame_page(std::string_view page) {
  // Nothing runs inside the frame. The handler belongs to the page around it, and fits the frame to its
  // content.
  return fmt::format(
      R"(<iframe title="Plan" sandbox="allow-same-origin" style="display:block;width:100%;height:48em;border:0" )"
      R"(onload="const page = this.contentDocument.documentElement; )"
      R"(new ResizeObserver(() => this.style.height = page.offsetHeight + 1 + 'px').observe(page);" )"
      R"(srcdoc="{}"></iframe>)",
      escape_markup(page));
}

}  // namespace shardwise::report

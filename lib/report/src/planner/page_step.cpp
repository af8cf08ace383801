// The charts of a step. Each has a fixed number of columns, so its size does not grow with the model's.

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include <shardwise/planner/trace.h>

#include "planner/page.h"

namespace shardwise::report::plans {
namespace {

constexpr int CHART_COLUMNS = 400;
constexpr int LANE_HEIGHT = 32;
constexpr int MEMORY_HEIGHT = 160;

/// The outline of an area with a height for each column.
std::string trace_outline(std::vector<int> const& heights, int chart_height) {
  std::string path = fmt::format("M0 {}", chart_height);
  for (int column = 0, before = 0; column <= CHART_COLUMNS; ++column) {
    int const height = column < CHART_COLUMNS ? heights[column] : 0;
    if (std::exchange(before, height) != height) {
      path += fmt::format("H{}V{}", column, chart_height - height);
    }
  }
  return path;
}

/// Stacks the parts of each column, on a scale that ends at `most`.
template <typename Parts>
std::string draw_chart(std::vector<Parts> const& columns, double most, int height,
                       std::string_view overlay = "") {
  std::vector<double> sums(CHART_COLUMNS);
  std::vector<int> tops(CHART_COLUMNS);
  std::string areas;
  for (Paint<Parts> const& paint : get_paints<Parts>()) {
    std::vector<int> const below = tops;
    for (int column = 0; column < CHART_COLUMNS; ++column) {
      sums[column] += columns[column].*paint.part;
      tops[column] = static_cast<int>(std::lround(height * sums[column] / most));
    }
    if (tops != below) {
      // Each area reaches down to the axis, behind those below it.
      areas.insert(0, fmt::format("<path class={} d=\"{}\"><title>{}</title></path>\n", paint.css_class,
                                  trace_outline(tops, height), paint.name));
    }
  }
  return fmt::format(
      "<svg class=chart role=img height={1} viewBox=\"0 0 {0} {1}\" "
      "preserveAspectRatio=none>\n{2}{3}</svg>\n",
      CHART_COLUMNS, height, areas, overlay);
}

/// With the amounts of `parts`. Those that are zero there are listed only if they are `drawn` somewhere.
template <typename Parts>
std::string make_legend(Parts const& parts, std::vector<Parts> const& drawn, std::string (*format)(double)) {
  std::string html = "<div class=legend>";
  for (Paint<Parts> const& paint : get_paints<Parts>()) {
    auto const has_it = [&](Parts const& some) { return some.*paint.part > 0; };
    if (has_it(parts) || std::any_of(drawn.begin(), drawn.end(), has_it)) {
      html += fmt::format("<span><i class={}></i>{} <b>{}</b></span>", paint.css_class, paint.name,
                          format(parts.*paint.part));
    }
  }
  return html + "</div>\n";
}

class StepCharts {
 public:
  StepCharts(AnnotatedPlan const& annotated, Step const& step)
      : annotated_(annotated),
        plan_(annotated.plan),
        trace_(trace_step(step)),
        column_seconds_(trace_.end / CHART_COLUMNS) {}

  std::string draw() const { return column_seconds_ > 0 ? draw_timeline() + draw_memory() : ""; }

 private:
  int find_column(double seconds) const {
    return std::min(static_cast<int>(seconds / column_seconds_), CHART_COLUMNS - 1);
  }

  /// The seconds of each column that go to each part.
  std::vector<StepTime> divide(std::vector<TraceSpan> const& spans) const {
    std::vector<StepTime> columns(CHART_COLUMNS);
    for (TraceSpan const& span : spans) {
      for (int column = find_column(span.begin); column <= find_column(span.end); ++column) {
        columns[column].*span.part += std::min(span.end, (column + 1) * column_seconds_) -
                                      std::max(span.begin, column * column_seconds_);
      }
    }
    return columns;
  }

  /// The style shows `full`, `brief` or neither, as there is room.
  std::string make_phase(double begin, double end, std::string_view full, std::string_view brief) const {
    return end > begin ? fmt::format(R"(<div style="width:{0:.2f}%" title="{1}"><span class=full>{1}</span>)"
                                     "<span class=brief>{2}</span></div>",
                                     100 * (end - begin) / trace_.end, full, brief)
                       : "";
  }

  std::string make_phases() const {
    std::string micro_batches;
    std::string passes;
    auto const add_pass = [&](double begin, double end, std::string_view name) {
      passes += make_phase(begin, end, fmt::format("{} {}", name, format_seconds(end - begin)), name);
    };
    for (MicroBatchTrace const& one : trace_.micro_batches) {
      std::string const numbers =
          std::to_string(one.first + 1) + (one.count > 1 ? fmt::format("-{}", one.first + one.count) : "");
      micro_batches +=
          make_phase(one.begin, one.end, (one.count > 1 ? "each of " : "micro-batch ") + numbers, numbers);
      add_pass(one.begin, one.backward_begin, "forward");
      add_pass(one.backward_begin, one.end, "backward");
    }
    add_pass(trace_.micro_batches.back().end, trace_.end, "optimizer");
    return (trace_.micro_batches.size() > 1 ? "<div class=phases>" + micro_batches + "</div>\n" : "") +
           "<div class=phases>" + passes + "</div>\n";
  }

  std::string name_axes(LinkTrace const& link) const {
    std::vector<Link> const links = get_links(plan_.cluster);
    std::vector<std::string> names;
    for (std::size_t axis = 0; axis < links.size(); ++axis) {
      if (links[axis].bytes_per_second == link.bytes_per_second && plan_.cluster.mesh[axis].size > 1) {
        names.push_back(escape_markup(plan_.cluster.mesh[axis].name));
      }
    }
    return fmt::format("{}", fmt::join(names, ", "));
  }

  std::string draw_lane(std::string const& title, std::vector<StepTime> const& columns) const {
    return fmt::format("<h3>{}</h3>\n{}", title, draw_chart(columns, column_seconds_, LANE_HEIGHT));
  }

  std::string draw_timeline() const {
    std::vector<TraceSpan> work;
    std::vector<TraceSpan> waits;
    for (TraceSpan const& span : trace_.device) {
      (is_work(span.part) ? work : waits).push_back(span);
    }
    std::string html = fmt::format(
        "<h2>Timeline</h2>\n<p>The height of a colour is its share of that moment. The legend adds up the "
        "device's work and its waits.{}</p>\n{}{}",
        plan_.schedule.micro_batches > 3
            ? " The micro-batches between the first and the last are alike, and drawn once."
            : "",
        make_phases(), draw_lane("The device computes", divide(work)));
    if (!waits.empty()) {
      html += draw_lane("The device waits for communication", divide(waits));
    }
    std::vector<StepTime> background;
    for (LinkTrace const& link : trace_.links) {
      std::vector<StepTime> const columns = divide(link.spans);
      html += draw_lane("Transfers run in the background, over " + name_axes(link), columns);
      background.insert(background.end(), columns.begin(), columns.end());
    }
    return html + make_legend(plan_.cost.time, background, format_seconds);
  }

  std::string describe_moment(MemorySample const& sample) const {
    if (&sample == &trace_.memory.back() || sample.node == NO_NODE) {
      return sample.begin > 0 ? "at the end of the step" : "at the start of the step";
    }
    bool const is_backward = std::any_of(
        trace_.micro_batches.begin(), trace_.micro_batches.end(), [&](MicroBatchTrace const& one) {
          return sample.begin >= one.backward_begin && sample.begin < one.end;
        });
    return fmt::format("in the {} pass, at {}", is_backward ? "backward" : "forward",
                       mark_up_text(name_place(annotated_, sample.node)));
  }

  std::string draw_memory() const {
    // A column shows its fullest moment, so that no peak is lost.
    std::vector<DeviceMemory> columns(CHART_COLUMNS);
    MemorySample const* peak = trace_.memory.data();
    for (MemorySample const& sample : trace_.memory) {
      double const bytes = sample.held.total();
      peak = bytes > peak->held.total() ? &sample : peak;
      for (int column = find_column(sample.begin); column <= find_column(sample.end); ++column) {
        columns[column] = bytes > columns[column].total() ? sample.held : columns[column];
      }
    }
    double const most = peak->held.total();
    std::string const mark = fmt::format(R"(<line x1="{0}.5" x2="{0}.5" y2="{1}"></line>)",
                                         find_column(std::midpoint(peak->begin, peak->end)), MEMORY_HEIGHT);
    return fmt::format(
        "<h2>Memory</h2>\n<p>The fullest device holds at most <b>{}</b> of its {}, {}. The dashed line marks "
        "that moment, and the legend gives its parts.</p>\n{}{}{}",
        format_bytes(most), format_bytes(static_cast<double>(get_usable_bytes(plan_.cluster.device))),
        describe_moment(*peak), make_phases(), draw_chart(columns, std::max(most, 1.0), MEMORY_HEIGHT, mark),
        make_legend(peak->held, columns, format_bytes));
  }

  AnnotatedPlan const& annotated_;
  Plan const& plan_;
  StepTrace trace_;
  double column_seconds_;
};

}  // namespace

std::string draw_step(AnnotatedPlan const& annotated, Step const& step) {
  return StepCharts{annotated, step}.draw();
}

}  // namespace shardwise::report::plans

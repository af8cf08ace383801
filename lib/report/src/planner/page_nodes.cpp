// The two lists of nodes on a plan's page. In both, a block is one row that opens.

#include <fmt/format.h>

#include <map>

#include "planner/folding.h"
#include "planner/page.h"

namespace shardwise::report::plans {
namespace {

/// In each list, after folding.
constexpr std::size_t MAX_LISTED_ROWS = 1000;

constexpr std::array GRAPH_HEADINGS{"module", "operator", "split", "result", "inputs arrive by"};

// The graph's edges run down lanes beside its rows.
constexpr int LANES = 8;
constexpr int LANE_WIDTH = 8;
constexpr int DOT_Y = 13;

template <std::size_t N>
std::string make_cells(std::array<char const*, N> const& headings, std::array<std::string, N> const& cells) {
  std::string html;
  for (std::size_t column = 0; column < N; ++column) {
    html += make_cell("span", column < 2 || cells[column].empty() ? "" : headings[column], cells[column]);
  }
  return html;
}

template <std::size_t N>
std::string make_heading_row(std::array<char const*, N> const& headings) {
  std::string html = R"(<div class="row heading">)";
  for (char const* const heading : headings) {
    html += make_cell("span", "", heading);
  }
  return html + "</div>\n";
}

/// `draw_rows` gets a section and how many of its rows there is room for.
template <typename DrawSummary, typename DrawRows>
std::string draw_sections(std::vector<Section> const& sections, DrawSummary draw_summary,
                          DrawRows draw_rows) {
  std::string html;
  std::size_t rows = 0;
  for (Section const& section : sections) {
    if (rows < MAX_LISTED_ROWS) {
      std::string const inner = draw_rows(section, std::min(section.rows.size(), MAX_LISTED_ROWS - rows));
      html += section.repeats == 0 ? inner
                                   : fmt::format("<details><summary class=row>{}</summary>\n{}</details>\n",
                                                 draw_summary(section), inner);
    }
    rows += section.rows.size();
  }
  if (rows > MAX_LISTED_ROWS) {
    html += fmt::format("<p>These are the first {} rows of {}. The plan's file has every node.</p>\n",
                        MAX_LISTED_ROWS, rows);
  }
  return html;
}

class LayerList {
 public:
  explicit LayerList(AnnotatedPlan const& annotated)
      : annotated_(annotated), folding_(fold(annotated, Shown::LAYERS)), longest_(folding_.others.total()) {
    for (Section const& section : folding_.sections) {
      longest_ = std::max(longest_, section.repeats > 0 ? section.total.total() : 0);
      for (FoldedRow const& row : section.rows) {
        longest_ = std::max(longest_, row.time.total());
      }
    }
  }

  std::string draw() const {
    return "<h2>Layers</h2>\n<p>Blocks that are planned alike are one row: open it for their layers. Times "
           "are for all repeats, as if nothing overlapped. The bars have the timeline's colours.</p>\n<div "
           "class=layers>" +
           make_heading_row(LAYER_HEADINGS) +
           draw_sections(
               folding_.sections, [&](Section const& section) { return draw_summary(section); },
               [&](Section const& section, std::size_t count) { return draw_rows(section, count); }) +
           draw_others(folding_.others) + "</div>\n";
  }

 private:
  std::string draw_cells(LayerCells const& cells, StepTime const& time) const {
    std::string bar;
    for (Paint<StepTime> const& paint : get_paints<StepTime>()) {
      if (double const percent = 100 * (time.*paint.part) / longest_; percent >= 0.2) {
        bar += fmt::format(R"(<i class={} style="width:{:.1f}%"></i>)", paint.css_class, percent);
      }
    }
    return make_cells(LAYER_HEADINGS, cells) + "<span class=bar>" + bar + "</span>";
  }

  /// The split that has most of the layers' compute.
  std::string describe_split(Section const& section) const {
    std::map<std::string, double> seconds;
    for (FoldedRow const& row : section.rows) {
      seconds[annotated_.nodes[row.node].split] += row.time.compute;
    }
    auto const most = std::max_element(seconds.begin(), seconds.end(),
                                       [](auto const& a, auto const& b) { return a.second < b.second; });
    return seconds.empty() ? "" : (seconds.size() > 1 ? "mostly " : "") + most->first;
  }

  std::string draw_summary(Section const& section) const {
    LayerCells cells = list_cells(describe_section(section, "×"), section.total);
    cells[1] = format_count(std::ssize(section.rows), "layer");
    cells[2] = describe_split(section);
    return draw_cells(cells, section.total);
  }

  std::string draw_others(StepTime const& time) const {
    return time.total() > 0 ? R"(<div class="row minor">)" +
                                  draw_cells(list_cells("other operators", time), time) + "</div>\n"
                            : "";
  }

  std::string draw_rows(Section const& section, std::size_t count) const {
    std::string html;
    for (FoldedRow const& row : std::span{section.rows}.first(count)) {
      html += "<div class=row>" + draw_cells(list_cells(annotated_, row), row.time) + "</div>\n";
    }
    return html + draw_others(section.others);
  }

  AnnotatedPlan const& annotated_;
  Folding folding_;
  double longest_;  ///< Of the bars, in seconds.
};

class GraphList {
 public:
  explicit GraphList(AnnotatedPlan const& annotated)
      : annotated_(annotated),
        plan_(annotated.plan),
        arrivals_(list_arrivals(annotated)),
        last_readers_(plan_.nodes.size(), NO_NODE) {
    for (int node = 0; node < std::ssize(plan_.nodes); ++node) {
      for (TensorId const input : plan_.graph.nodes()[node].inputs) {
        if (int const source = find_source(input); source != NO_NODE) {
          last_readers_[source] = node;
        }
      }
    }
  }

  std::string draw() const {
    return "<h2>Graph</h2>\n<details class=graph><summary>Every operator, in running order</summary>\n<p>An "
           "edge "
           "has the colour of activation transfers where its tensor changes layout, and a dot that of halos "
           "or "
           "exchanges where its tasks communicate. Point at a row for the node's name.</p>\n" +
           make_heading_row(GRAPH_HEADINGS) +
           draw_sections(
               fold(annotated_, Shown::OPERATORS).sections,
               [](Section const& section) { return make_cell("span", "", describe_section(section, "×")); },
               [&](Section const& section, std::size_t count) { return draw_rows(section, count); }) +
           "</details>\n";
  }

 private:
  /// A node's result holds a lane until its last reader. With none free, it shares the last.
  struct Lanes {
    std::array<int, LANES> busy_until{};
    std::map<int, int> of_nodes{};

    int take(int node, int now, int last_reader) {
      int lane = 0;
      while (lane + 1 < LANES && busy_until[lane] > now) {
        ++lane;
      }
      busy_until[lane] = std::max(busy_until[lane], last_reader);
      return of_nodes[node] = lane;
    }
  };

  static int get_x(int lane) { return (LANES - lane) * LANE_WIDTH; }

  /// The row that makes a tensor. Constants and weights have none.
  int find_source(TensorId tensor) const {
    int const producer = plan_.graph.tensors()[tensor].producer;
    return producer != NO_NODE && annotated_.nodes[producer].weight == NO_NODE ? producer : NO_NODE;
  }

  std::string draw_rows(Section const& section, std::size_t count) const {
    std::span const rows = std::span{section.rows}.first(count);
    Lanes lanes;
    // What earlier sections made comes in from the top.
    for (FoldedRow const& row : rows) {
      for (TensorId const input : plan_.graph.nodes()[row.node].inputs) {
        if (int const source = find_source(input);
            source != NO_NODE && source < rows[0].node && !lanes.of_nodes.contains(source)) {
          lanes.take(source, 0, last_readers_[source]);
        }
      }
    }
    std::string html;
    for (FoldedRow const& row : rows) {
      NodeNotes const& notes = annotated_.nodes[row.node];
      html +=
          fmt::format("<div class=\"row{}\" title=\"{}\">{}<svg>{}</svg></div>\n",
                      notes.is_layer ? "" : " minor", escape_markup(plan_.graph.nodes()[row.node].name),
                      make_cells(GRAPH_HEADINGS, {row.name, notes.type, notes.split,
                                                  describe_result(row.node), describe_arrivals(row.node)}),
                      draw_edges(row.node, lanes));
    }
    return html;
  }

  std::string describe_result(int node) const {
    MeshLayout const& result = plan_.nodes[node].layout.outputs[0];
    return to_string(result.tensor) + ' ' + to_string(result.placements);
  }

  std::string describe_arrivals(int node) const {
    std::vector<std::string> transfers;
    for (Transfer const* const transfer : arrivals_[node]) {
      transfers.push_back(transfer->forward.bytes > 0
                              ? list_collectives(transfer->forward, plan_.cluster)
                              : "backward " + list_collectives(transfer->backward, plan_.cluster));
    }
    return fmt::format("{}", fmt::join(transfers, "; "));
  }

  /// Lines that go on are longer than any row, which cuts them off.
  std::string draw_edges(int node, Lanes& lanes) const {
    std::string plain;
    std::string moved;
    for (int lane = 0; lane < LANES; ++lane) {
      plain += lanes.busy_until[lane] > node ? fmt::format("M{} 0V1e4", get_x(lane)) : "";
    }
    int const x = get_x(lanes.take(node, node, last_readers_[node]));
    plain += last_readers_[node] > node ? fmt::format("M{} {}V1e4", x, DOT_Y) : "";
    std::vector<TensorId> const& inputs = plan_.graph.nodes()[node].inputs;
    for (int input = 0; input < std::ssize(inputs); ++input) {
      if (int const source = find_source(inputs[input]); source != NO_NODE) {
        bool const moves = std::any_of(arrivals_[node].begin(), arrivals_[node].end(),
                                       [&](Transfer const* transfer) { return transfer->input == input; });
        (moves ? moved : plain) +=
            fmt::format("M{0} 0Q{0} {2} {1} {2}", get_x(lanes.of_nodes.at(source)), x, DOT_Y);
      }
    }
    TaskGrid const& grid = plan_.nodes[node].layout.grid;
    return fmt::format(
        R"(<path d="{}"/>{}<circle cx={} cy={} r="3.5"{} />)", plain,
        moved.empty() ? "" : fmt::format(R"(<path class=time-activation-transfers d="{}"/>)", moved), x,
        DOT_Y,
        grid.needs_halo()       ? " class=time-halos"
        : grid.needs_exchange() ? " class=time-exchanges"
                                : "");
  }

  AnnotatedPlan const& annotated_;
  Plan const& plan_;
  std::vector<std::vector<Transfer const*>> arrivals_;
  std::vector<int> last_readers_;
};

}  // namespace

std::string draw_layers(AnnotatedPlan const& annotated) {
  return LayerList{annotated}.draw();
}

std::string draw_graph(AnnotatedPlan const& annotated) {
  return GraphList{annotated}.draw();
}

}  // namespace shardwise::report::plans

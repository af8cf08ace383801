#include <shardwise/report/picture.h>

#include <fmt/format.h>

#include <shardwise/op-attrs/parallelizations.h>
#include <shardwise/report/text.h>

namespace shardwise::report {
namespace {

constexpr std::int64_t MAX_PANELS = 32;
constexpr std::int64_t MAX_PIECES_DRAWN = 8;
constexpr double MARGIN = 20;
constexpr double LINE = 19;
constexpr double LETTER_WIDTH = 7.9;
constexpr double ROW_LABEL_WIDTH = 170;
constexpr std::array COLOURS{"#8ecae6", "#ffb703", "#95d5b2", "#f4978e", "#cdb4db", "#e9c46a",
                             "#a8dadc", "#f7a8c4", "#b5c99a", "#bdb2ff", "#ffd6a5"};

/// A piece's place along one side of the drawing.
struct Span {
  Range owns;
  Range needs;
  double start = 0;
  double length = 0;
  /// The thickness of the halo on each side. Real halos are too thin to see, so they have a minimum.
  double before = 0;
  double after = 0;
};

struct Side {
  std::string name;
  std::int64_t degree = 1;
  std::vector<Span> spans;
  double length = 0;
};

Side lay_out_side(Signature const& signature, ParallelTensorShape const& input, HaloPlan const& halo, int dim,
                  double piece_length) {
  Side side;
  ShardParallelDim const cut = dim < 0 ? ShardParallelDim{} : input.dims[dim];
  if (int const factor = dim < 0 ? NO_FACTOR : signature.inputs[0].axes[dim].factor; factor != NO_FACTOR) {
    side.name = signature.factors[factor].name.view();
  }
  side.degree = cut.degree;
  auto const exchanged =
      std::find_if(halo.dims.begin(), halo.dims.end(), [&](HaloDim const& some) { return some.dim == dim; });
  double const scale = piece_length / static_cast<double>(ceil_div(cut.size, cut.degree));
  auto const thickness = [&](std::int64_t elements) {
    return elements > 0 ? std::clamp(static_cast<double>(elements) * scale, 10.0, piece_length / 2) : 0;
  };
  for (std::int64_t piece = 0; piece < std::min(cut.degree, MAX_PIECES_DRAWN); ++piece) {
    Span span{get_piece_range(cut.size, cut.degree, piece), {}};
    span.needs = exchanged == halo.dims.end() ? span.owns : exchanged->pieces[piece].needs;
    span.before = thickness(std::min(span.owns.begin, span.needs.end) - span.needs.begin);
    span.after = thickness(span.needs.end - std::max(span.owns.end, span.needs.begin));
    span.start = side.length + span.before;
    span.length = std::max(static_cast<double>(span.owns.size()) * scale, piece_length * 0.7);
    side.length = span.start + span.length + span.after + 14;
    side.spans.push_back(span);
  }
  return side;
}

/// The two dimensions that show the most: those with halos, then other cut ones, then the last. -1 for none.
std::pair<int, int> choose_dims(ParallelTensorShape const& input, HaloPlan const& halo) {
  std::vector<std::pair<int, int>> ranked{{-1, -1}, {-1, -1}};
  for (int dim = 0; dim < input.rank(); ++dim) {
    bool const has_halo =
        std::any_of(halo.dims.begin(), halo.dims.end(), [&](HaloDim const& some) { return some.dim == dim; });
    ranked.emplace_back(has_halo ? 2 : (input.dims[dim].degree > 1 ? 1 : 0), dim);
  }
  std::sort(ranked.rbegin(), ranked.rend());
  return {std::min(ranked[0].second, ranked[1].second), std::max(ranked[0].second, ranked[1].second)};
}

class Panel {
 public:
  explicit Panel(double top) : bottom_(top + MARGIN) {}

  void add_line(std::string const& text, char const* style = "") {
    bottom_ += LINE;
    add_text(MARGIN, bottom_ - 5, text, style);
    right_ = std::max(right_, MARGIN + LETTER_WIDTH * static_cast<double>(text.size()));
  }

  void add_grid(Side const& rows, Side const& columns) {
    double const left =
        MARGIN +
        std::max(ROW_LABEL_WIDTH,
                 LETTER_WIDTH * static_cast<double>(get_labels(rows, rows.spans.back())[0].size() + 2));
    double const top = bottom_ + 3 * LINE;
    for (Span const& column : columns.spans) {
      add_labels(left + column.start, top - LINE - 8, get_labels(columns, column));
    }
    for (std::size_t row = 0; row < rows.spans.size(); ++row) {
      add_labels(MARGIN, top + rows.spans[row].start + rows.spans[row].length / 2,
                 get_labels(rows, rows.spans[row]));
      for (std::size_t column = 0; column < columns.spans.size(); ++column) {
        add_piece(left, top, rows, columns, static_cast<std::int64_t>(row),
                  static_cast<std::int64_t>(column));
      }
    }
    bottom_ = top + rows.length - 6;
    right_ = std::max(right_, left + columns.length);
  }

  std::string const& svg() const { return svg_; }
  double right() const { return right_ + MARGIN; }
  double bottom() const { return bottom_; }

 private:
  static std::array<std::string, 2> get_labels(Side const& side, Span const& span) {
    return {side.name.empty() ? "" : side.name + ' ' + to_string(span.owns),
            span.needs == span.owns ? "" : "needs " + to_string(span.needs)};
  }

  /// The piece, and around it a strip in the colour of each neighbour that it reads from.
  void add_piece(double left, double top, Side const& rows, Side const& columns, std::int64_t row,
                 std::int64_t column) {
    auto const part = [](Span const& span, int offset) {
      return offset == 0  ? std::pair{span.start, span.length}
             : offset < 0 ? std::pair{span.start - span.before, span.before}
                          : std::pair{span.start + span.length, span.after};
    };
    for (int const down : {-1, 0, 1}) {
      for (int const across : {-1, 0, 1}) {
        auto const [y, height] = part(rows.spans[row], down);
        auto const [x, width] = part(columns.spans[column], across);
        if (width == 0 || height == 0) {
          continue;
        }
        bool const is_own = down == 0 && across == 0;
        std::int64_t const owner = (row + down) * 3 + column + across;
        svg_ += fmt::format(
            R"(<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="{}" stroke="#333"{}/>)"
            "\n",
            is_own ? "piece" : "halo", left + x, top + y, width, height,
            COLOURS[static_cast<std::size_t>(owner) % COLOURS.size()],
            is_own ? "" : R"( stroke-dasharray="3 2")");
        if (is_own) {
          add_text(left + x + width / 2, top + y + height / 2 + 4,
                   fmt::format("piece {}", row * columns.degree + column), R"( text-anchor="middle")");
        }
      }
    }
  }

  void add_labels(double x, double y, std::array<std::string, 2> const& labels) {
    add_text(x, y + (labels[1].empty() ? 8 : 0), labels[0], "");
    add_text(x, y + LINE - 3, labels[1], R"( fill="#a4161a")");
  }

  void add_text(double x, double y, std::string const& text, char const* style) {
    if (!text.empty()) {
      svg_ += fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\"{}>{}</text>\n", x, y, style, escape_markup(text));
    }
  }

  std::string svg_;
  double right_ = 0;
  double bottom_;
};

}  // namespace

Status Picture::add(Query const& query) {
  Inference inference;
  SHARDWISE_TRY(infer(query.op, query.inputs, query.halos(), inference));
  auto const& [signature, grid] = inference;
  SHARDWISE_ASSIGN(HaloPlan const halo, get_halo_plan(signature, grid));
  if (++panels_ > MAX_PANELS) {
    return {};
  }
  ParallelTensorShape const input = get_input_shape(signature, grid, 0);
  auto const [row_dim, column_dim] = choose_dims(input, halo);
  Side const rows = lay_out_side(signature, input, halo, row_dim, 90);
  std::int64_t const width = column_dim < 0 ? 1 : input.dims[column_dim].size;
  Side const columns =
      lay_out_side(signature, input, halo, column_dim,
                   150 + 2 * LETTER_WIDTH * static_cast<double>(std::to_string(width).size()));

  Panel panel{height_};
  panel.add_line(query.name.empty() ? to_string(query.op) : query.name, R"( font-weight="bold")");
  panel.add_line(to_string(input) + " -> " + to_string(halo.output));
  panel.add_grid(rows, columns);
  if (grid.needs_halo()) {
    panel.add_line(
        fmt::format("Dashed: halos, in the colour of the piece next to them; not to scale. {} move.",
                    format_bytes(static_cast<double>(halo.total_bytes))));
  }
  if (auto const drawn = static_cast<std::int64_t>(rows.spans.size() * columns.spans.size());
      drawn < grid.task_count) {
    panel.add_line(
        fmt::format("Drawn: {} of {} pieces ({}).", drawn, grid.task_count, to_string(signature, grid)));
  }
  body_ += panel.svg();
  width_ = std::max(width_, panel.right());
  height_ = panel.bottom();
  return {};
}

std::string Picture::to_svg() const {
  Panel footer{height_};
  if (panels_ > MAX_PANELS) {
    footer.add_line(fmt::format("Drawn: the first {} of {} queries.", MAX_PANELS, panels_));
  }
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0:.0f}" height="{1:.0f}" viewBox="0 0 {0:.0f} {1:.0f}" font-family="monospace" font-size="13">)"
      "\n"
      R"(<rect width="100%" height="100%" fill="white"/>)"
      "\n{2}{3}</svg>\n",
      std::max(width_, footer.right()), footer.bottom(), body_, footer.svg());
}

}  // namespace shardwise::report

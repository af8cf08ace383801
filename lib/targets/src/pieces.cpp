#include <fmt/format.h>

#include <set>

#include "checker.h"

namespace shardwise::targets {
namespace {

/// The pieces of one dimension that read as much, through the same local window.
struct PieceClass {
  std::int64_t first = 0;
  std::int64_t count = 0;
  std::int64_t size = 0;
  Window window{};
};

tl::unexpected<ShapeError> refuse_too_many(Operator const& op) {
  ShapeError error = refuse(Problem::OVER_LIMIT, "the distinct pieces", MAX_DISTINCT_PIECES).value();
  error.op = get_type_name(op);
  return tl::unexpected{error};
}

/// Pieces that touch no padding are all alike but for the last, so they are counted and not visited.
/// Empty if there are too many others. A dimension without a window is one with a kernel of 1.
std::vector<PieceClass> classify_pieces(PoolAxis const& axis, std::int64_t degree) {
  if (degree == 1) {
    return {{.count = 1}};
  }
  auto const& [window, size, outputs] = axis;
  std::int64_t const room = size - window.extent() + window.padding.before;
  std::int64_t const inner_end =
      room < 0 ? 0 : std::min(degree - 1, (room / window.stride + 1) / ceil_div(outputs, degree));
  std::vector<PieceClass> classes;
  for (std::int64_t piece = 0, visited = 0; piece < degree; ++visited) {
    // The first and the last piece may turn out to be like the inner ones.
    if (visited == MAX_DISTINCT_PIECES + 2) {
      return {};
    }
    Range const made = get_piece_range(outputs, degree, piece);
    PieceClass next{piece, piece < inner_end && window.start(made.begin) >= 0 ? inner_end - piece : 1,
                    made.size()};
    if (window != Window{}) {
      Range const reads = get_needed_range(window, size, made);
      next.size = reads.size();
      next.window = get_local_window(window, size, made, reads);
    }
    auto const same = std::find_if(classes.begin(), classes.end(), [&](PieceClass const& known) {
      return known.size == next.size && known.window == next.window;
    });
    if (same == classes.end()) {
      classes.push_back(next);
    } else {
      same->count += next.count;
    }
    piece += next.count;
  }
  return classes;
}

/// One entry for each combination of the dimensions' classes, with only its tasks filled in.
Result<std::vector<LoweredPiece>> group_tasks(Operator const& op, Inference const& inference) {
  auto const& [signature, grid] = inference;
  std::vector<LoweredPiece> groups{{.task_count = 1}};
  for (int grid_axis = 0; grid_axis < grid.degrees.size(); ++grid_axis) {
    std::int64_t const degree = grid.degrees[grid_axis];
    // Terms of a sum and copies are like a dimension of one element a piece.
    PoolAxis axis{{}, degree, degree};
    if (grid_axis < signature.factors.size()) {
      Factor const& factor = signature.factors[grid_axis];
      axis = {{}, factor.size, factor.size};
      if (factor.kind == FactorKind::WINDOWED) {
        SlidingWindow const& sliding = signature.windows[factor.window];
        axis = {sliding.window, sliding.axes.input.size, sliding.axes.output.size};
      }
    }
    std::vector<PieceClass> const classes = classify_pieces(axis, degree);
    if (classes.empty() || static_cast<std::int64_t>(groups.size() * classes.size()) > MAX_DISTINCT_PIECES) {
      return refuse_too_many(op);
    }
    std::vector<LoweredPiece> refined;
    for (LoweredPiece const& group : groups) {
      for (PieceClass const& each : classes) {
        refined.push_back({group.first_task * degree + each.first, group.task_count * each.count});
      }
    }
    groups = std::move(refined);
  }
  return groups;
}

Lowering summarize(std::vector<LoweredPiece> const& pieces) {
  Lowering overall{.steps = pieces[0].lowering.steps};
  std::set<std::string_view> messages;
  for (LoweredPiece const& piece : pieces) {
    Lowering const& lowering = piece.lowering;
    if (lowering.verdict != Verdict::SUPPORTED && overall.verdict != Verdict::UNSUPPORTED) {
      overall.verdict = lowering.verdict;
      overall.reason = lowering.reason;
    }
    if (lowering.steps != overall.steps) {
      overall.steps.clear();
    }
    for (Violation const& violation : lowering.violations) {
      if (messages.insert(violation.message).second) {
        overall.violations.push_back(violation);
      }
    }
    for (std::string const& note : lowering.notes) {
      if (!contains(overall.notes, note)) {
        overall.notes.push_back(note);
      }
    }
  }
  return overall;
}

}  // namespace

Result<ParallelLowering> lower(Target const& target, AnyPoolAttrs const& pool,
                               ParallelTensorShape const& input, Halos halos) {
  Operator const op = to_operator(pool);
  ParallelShapes const inputs{&input, 1};
  Inference inference;
  SHARDWISE_TRY(infer(op, inputs, halos, inference));
  SHARDWISE_ASSIGN(std::vector<LoweredPiece> pieces, group_tasks(op, inference));
  for (LoweredPiece& piece : pieces) {
    SHARDWISE_ASSIGN(Task<Operator> const task, get_task(op, inputs, inference, piece.first_task));
    piece.local_op = task.local_op;
    piece.input = get_local_shapes(inference.signature, task)[0];
    SHARDWISE_ASSIGN(piece.lowering, lower(target, *as_pool(piece.local_op), piece.input));
  }
  Lowering overall = summarize(pieces);
  return ParallelLowering{std::move(overall), std::move(pieces)};
}

Parsed<ParallelLowering> lower(Target const& target, Query const& query) {
  std::optional<AnyPoolAttrs> const pool = as_pool(query.op);
  if (!pool) {
    return failure(ErrorCode::INVALID_ATTRS,
                   fmt::format("only pools are lowered, not {}", get_type_name(query.op).view()));
  }
  Inference inference;
  SHARDWISE_TRY(infer(query.op, query.inputs, query.halos(), inference));
  return lower(target, *pool, query.inputs[0], query.halos());
}

std::string describe_tasks(LoweredPiece const& piece) {
  return fmt::format("task {}{} on {}", piece.first_task,
                     piece.task_count > 1 ? fmt::format(" and {} more", piece.task_count - 1) : "",
                     to_string(piece.input));
}

}  // namespace shardwise::targets

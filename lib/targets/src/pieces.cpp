#include <fmt/format.h>

#include <map>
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
  ShapeError error = refuse(Problem::OVER_LIMIT, "the variety of pieces", MAX_DISTINCT_PIECES).value();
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

/// Whether `classify_pieces` describes every axis of the grid.
bool has_regular_pieces(Operator const& op, Inference const& inference) {
  auto const& [signature, grid] = inference;
  for (int index = 0; index < signature.factors.size(); ++index) {
    Factor const& factor = signature.factors[index];
    // Indices, and other windows than sliding ones, make each piece's operator differ.
    bool const slides_alike =
        factor.kind == FactorKind::WINDOWED && as_pool(op) && signature.outputs.size() == 1;
    if (factor.window >= 0 && grid.degrees[index] > 1 && !slides_alike) {
      return false;
    }
  }
  return grid.levels.empty() && !get_needed_allowances(signature, grid).any_cut;
}

/// One entry for each combination of the dimensions' classes.
Result<std::vector<LoweredPiece>> count_pieces(Operator const& op, ParallelShapes inputs,
                                               Inference const& inference) {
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
  for (LoweredPiece& group : groups) {
    SHARDWISE_ASSIGN(Task<Operator> const task, get_task(op, inputs, inference, group.first_task));
    group.local_op = task.local_op;
    group.input = get_local_shapes(signature, task)[0];
  }
  return groups;
}

Result<std::vector<LoweredPiece>> visit_pieces(Operator const& op, ParallelShapes inputs,
                                               Inference const& inference) {
  SHARDWISE_TRY(check_tasks_can_be_listed(inference.signature, inference.grid));
  std::vector<LoweredPiece> groups;
  std::map<std::pair<TensorShape, Operator>, std::size_t> places;
  for (std::int64_t index = 0; index < inference.grid.task_count; ++index) {
    SHARDWISE_ASSIGN(Task<Operator> const task, get_task(op, inputs, inference, index));
    TensorShape const input = get_local_shapes(inference.signature, task)[0];
    if (task.is_idle() || get_num_elements(input) == 0) {
      continue;
    }
    auto const [place, is_new] = places.try_emplace({input, task.local_op}, groups.size());
    if (is_new) {
      groups.push_back({index, 0, task.local_op, input});
    }
    ++groups[place->second].task_count;
    if (std::ssize(groups) > MAX_DISTINCT_PIECES) {
      return refuse_too_many(op);
    }
  }
  return groups;
}

Lowering refuse_exchange(Target const& target) {
  return {.verdict = Verdict::UNSUPPORTED,
          .violations = {{"exchange", -1, "true", "false",
                          "the tasks combine a statistic within the pool, but " + target.name +
                              " has no such pool"}},
          .reason = "No step communicates. Keep whole each axis that one window spans."};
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

Result<ParallelLowering> lower_tasks(Target const& target, Operator const& op, ParallelShapes inputs,
                                     Allowances allowances) {
  Inference inference;
  SHARDWISE_TRY(infer(op, inputs, allowances, inference));
  SHARDWISE_ASSIGN(std::vector<LoweredPiece> pieces,
                   (has_regular_pieces(op, inference) ? count_pieces : visit_pieces)(op, inputs, inference));
  for (LoweredPiece& piece : pieces) {
    SHARDWISE_ASSIGN(piece.lowering, inference.grid.needs_exchange()
                                         ? refuse_exchange(target)
                                         : lower_operator(target, piece.local_op, piece.input));
  }
  Lowering overall = summarize(pieces);
  return ParallelLowering{std::move(overall), std::move(pieces)};
}

}  // namespace

Result<ParallelLowering> lower(Target const& target, AnyPoolAttrs const& pool,
                               ParallelTensorShape const& input, Allowances allowances) {
  return lower_tasks(target, to_operator(pool), {&input, 1}, allowances);
}

Parsed<ParallelLowering> lower(Target const& target, Query const& query) {
  if (!get_family(query.op)) {
    return failure(ErrorCode::INVALID_ATTRS,
                   fmt::format("only pools are lowered, not {}", get_type_name(query.op)));
  }
  SHARDWISE_ASSIGN(ParallelLowering as_written,
                   lower_tasks(target, query.op, query.inputs, query.allowances()));
  std::optional<Operator> const ordinary = find_ordinary_pool(query.op, get_reduced_shape(query.inputs[0]));
  if (as_written.overall.verdict != Verdict::UNSUPPORTED || !ordinary) {
    return as_written;
  }
  Result<ParallelLowering> rewritten = lower_tasks(target, *ordinary, query.inputs, query.allowances());
  if (!rewritten || rewritten->overall.verdict == Verdict::UNSUPPORTED) {
    return as_written;
  }
  for (LoweredPiece& piece : rewritten->pieces) {
    piece.lowering.verdict = Verdict::REWRITTEN;
    piece.lowering.violations = as_written.overall.violations;
  }
  rewritten->overall = summarize(rewritten->pieces);
  return rewritten;
}

std::string describe_tasks(LoweredPiece const& piece) {
  return fmt::format("task {}{} on {}", piece.first_task,
                     piece.task_count > 1 ? fmt::format(" and {} more", piece.task_count - 1) : "",
                     to_string(piece.input));
}

}  // namespace shardwise::targets

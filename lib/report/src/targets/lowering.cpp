#include <shardwise/report/lowering.h>
#include <shardwise/targets/json.h>

#include "json_line.h"

namespace shardwise::report {
namespace {

using namespace targets;

constexpr std::size_t MAX_PIECES_SHOWN = 16;

Json make_json(Lowering const& lowering) {
  Json json = write_json(lowering);
  if (lowering.verdict != Verdict::UNSUPPORTED) {
    json.erase("reason");
  }
  return json;
}

Json make_json(ParallelLowering const& lowering) {
  Json json = make_json(lowering.overall);
  if (lowering.is_parallel()) {
    for (LoweredPiece const& piece : lowering.pieces) {
      Json& entry = json["pieces"].emplace_back(make_json(piece.lowering));
      entry["first_task"] = piece.first_task;
      entry["task_count"] = piece.task_count;
      entry["op"] = write_json(piece.local_op);
      entry["input"] = write_json(piece.input);
    }
  }
  return json;
}

std::string format_lowering(Target const& target, ParallelLowering const& lowering) {
  std::string text = fmt::format("  {}: {}\n", printable(target.name), to_string(lowering.overall.verdict));
  int const indent = lowering.is_parallel() ? 4 : 2;
  for (std::size_t index = 0; index < std::min(lowering.pieces.size(), MAX_PIECES_SHOWN); ++index) {
    LoweredPiece const& piece = lowering.pieces[index];
    if (lowering.is_parallel()) {
      text += fmt::format("  {}: {}\n", describe_tasks(piece), to_string(piece.lowering.verdict));
    }
    Rows rows;
    for (Violation const& violation : piece.lowering.violations) {
      rows.push_back({"limit", printable(violation.message)});
    }
    for (Operator const& step : piece.lowering.steps) {
      rows.push_back({"step", to_string(step)});
    }
    if (piece.lowering.verdict == Verdict::UNSUPPORTED) {
      rows.push_back({"why", printable(piece.lowering.reason)});
    }
    text += format_table(rows, indent);
  }
  if (lowering.pieces.size() > MAX_PIECES_SHOWN) {
    text += fmt::format("  and {} more; --json lists them all\n", lowering.pieces.size() - MAX_PIECES_SHOWN);
  }
  for (std::string const& note : lowering.overall.notes) {
    text += "  note: " + printable(note) + '\n';
  }
  return text;
}

/// A row for each target: its verdict, the limits that are broken, and the kinds of step.
std::string format_overview(std::span<Target const> targets, std::vector<ParallelLowering> const& lowerings) {
  Rows rows{{"target", "verdict", "limits", "steps"}};
  for (std::size_t index = 0; index < targets.size(); ++index) {
    Lowering const& overall = lowerings[index].overall;
    std::vector<std::string_view> seen;
    std::string limits;
    for (Violation const& violation : overall.violations) {
      if (std::find(seen.begin(), seen.end(), violation.limit) == seen.end()) {
        limits += fmt::format("{}{}", seen.empty() ? "" : ", ", violation.limit);
        seen.push_back(violation.limit);
      }
    }
    std::string steps =
        overall.steps.empty() && overall.verdict != Verdict::UNSUPPORTED ? "differ by piece" : "";
    for (Operator const& step : overall.steps) {
      steps += fmt::format("{}{}", steps.empty() ? "" : ", ", get_type_name(step).view());
    }
    rows.push_back({targets[index].name, std::string{to_string(overall.verdict)},
                    limits.empty() ? "-" : limits, steps.empty() ? "-" : steps});
  }
  return format_table(rows);
}

}  // namespace

std::string report_lowering(Query const& query, Target const& target, ParallelLowering const& lowering,
                            Format format) {
  return format == Format::JSON ? to_line(make_json(lowering))
                                : format_heading(query) + format_lowering(target, lowering);
}

Parsed<std::string> report_targets(Query const& query, std::span<Target const> targets, Format format) {
  std::vector<ParallelLowering> lowerings;
  for (Target const& target : targets) {
    SHARDWISE_ASSIGN(lowerings.emplace_back(), lower(target, query));
  }
  if (format == Format::TEXT) {
    return format_heading(query) + format_overview(targets, lowerings);
  }
  Json answers = Json::object();
  for (std::size_t index = 0; index < targets.size(); ++index) {
    answers[targets[index].name] = make_json(lowerings[index]);
  }
  return to_line({{"targets", std::move(answers)}});
}

}  // namespace shardwise::report

#include <fmt/format.h>

#include <shardwise/targets/mlir.h>

#include "commands.h"
#include "framework/files.h"
#include "framework/queries.h"

namespace shardwise::cli {
namespace {

using namespace targets;

constexpr std::int64_t MAX_TARGET_BYTES = std::int64_t{1} << 20;
constexpr std::size_t MAX_PIECES_SHOWN = 16;

struct Arguments : QueryArguments {
  std::string target;
  std::string emit;
};

Parsed<Target> load_target(std::string const& name) {
  // No built-in name has a dot or a slash.
  if (name.find_first_of("./") == std::string::npos) {
    return get_built_in_target(name).map_error(
        [](std::string const& error) { return error + "; or name a .json file that describes one"; });
  }
  SHARDWISE_ASSIGN(std::string const text, read_file(name, MAX_TARGET_BYTES));
  return parse_target(text).map_error([&](std::string const& error) { return name + ": " + error; });
}

/// Prints why the steps cannot be written, in the form of any other refusal.
ExitStatus refuse_with(Query const& query, ErrorCode code, std::string const& message, bool json) {
  if (json) {
    print_json({{"error", {{"code", to_string(code)}, {"message", message}}}});
  } else {
    print(format_heading(query) + format_table({{"refused", std::string{to_string(code)}}}) + "  " +
          printable(message) + '\n');
  }
  return ExitStatus::REFUSED;
}

/// One lowering for each target; or none, after printing the query's refusal.
std::optional<std::vector<ParallelLowering>> lower_query(Query const& query, std::span<Target const> targets,
                                                         bool json) {
  AnyPoolAttrs const pool = as_pool(query.op).value();
  Inference inference;
  Status status = infer(query.op, query.inputs, query.halos(), inference);
  std::vector<ParallelLowering> lowerings;
  for (std::size_t index = 0; status && index < targets.size(); ++index) {
    status =
        lower(targets[index], pool, query.inputs[0], query.halos()).map([&](ParallelLowering&& lowering) {
          lowerings.push_back(std::move(lowering));
        });
  }
  if (!status) {
    print_refusal(query, status.error(), json);
    return std::nullopt;
  }
  return lowerings;
}

Json to_json(Lowering const& lowering) {
  Json json = Json::object();
  json["verdict"] = write_json(lowering.verdict);
  json["steps"] = write_json(lowering.steps);
  json["notes"] = write_json(lowering.notes);
  json["violations"] = Json::array();
  auto const write_quantity = [](auto const& quantity) { return write_json(quantity); };
  for (Violation const& violation : lowering.violations) {
    Json& entry = json["violations"].emplace_back();
    entry["limit"] = violation.limit;
    entry["dim"] = violation.dim < 0 ? Json{} : write_json(violation.dim);
    entry["value"] = std::visit(write_quantity, violation.value);
    entry["bound"] = std::visit(write_quantity, violation.bound);
    entry["message"] = violation.message;
  }
  if (lowering.verdict == Verdict::UNSUPPORTED) {
    json["reason"] = lowering.reason;
  }
  return json;
}

bool is_parallel(ParallelLowering const& lowering) {
  return lowering.pieces.size() > 1 || lowering.pieces[0].task_count > 1;
}

Json to_json(ParallelLowering const& lowering) {
  Json json = to_json(lowering.overall);
  if (is_parallel(lowering)) {
    for (LoweredPiece const& piece : lowering.pieces) {
      Json& entry = json["pieces"].emplace_back(to_json(piece.lowering));
      entry["first_task"] = piece.first_task;
      entry["task_count"] = piece.task_count;
      entry["op"] = write_json(piece.local_op);
      entry["input"] = write_json(piece.input);
    }
  }
  return json;
}

std::string describe_tasks(LoweredPiece const& piece) {
  return fmt::format("task {}{} on {}", piece.first_task,
                     piece.task_count > 1 ? fmt::format(" and {} more", piece.task_count - 1) : "",
                     to_string(piece.input));
}

std::string format_lowering(Target const& target, ParallelLowering const& lowering) {
  std::string text = fmt::format("  {}: {}\n", printable(target.name), to_string(lowering.overall.verdict));
  int const indent = is_parallel(lowering) ? 4 : 2;
  for (std::size_t index = 0; index < std::min(lowering.pieces.size(), MAX_PIECES_SHOWN); ++index) {
    LoweredPiece const& piece = lowering.pieces[index];
    if (is_parallel(lowering)) {
      text += fmt::format("  {}: {}\n", describe_tasks(piece), to_string(piece.lowering.verdict));
    }
    std::vector<std::vector<std::string>> rows;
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
  std::vector<std::vector<std::string>> rows{{"target", "verdict", "limits", "steps"}};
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

ExitStatus answer_for_all(Query const& query, bool json) {
  std::vector<Target> const& targets = get_built_in_targets();
  auto const lowerings = lower_query(query, targets, json);
  if (!lowerings) {
    return ExitStatus::REFUSED;
  }
  if (json) {
    Json answer;
    for (std::size_t index = 0; index < targets.size(); ++index) {
      answer["targets"][targets[index].name] = to_json((*lowerings)[index]);
    }
    print_json(answer);
  } else {
    print(format_heading(query) + format_overview(targets, *lowerings));
  }
  return ExitStatus::ACCEPTED;
}

ExitStatus print_mlir(Query const& query, MlirDialect dialect, ParallelLowering const& lowering, bool json) {
  std::string text;
  for (LoweredPiece const& piece : lowering.pieces) {
    std::string const name = lowering.pieces.size() == 1 ? "pool" : fmt::format("pool_{}", piece.first_task);
    auto const function = emit_mlir(dialect, piece.lowering.steps, piece.input, name);
    if (!function) {
      return refuse_with(query, ErrorCode::INVALID_SHAPE, function.error(), json);
    }
    text += (is_parallel(lowering) ? "// For " + describe_tasks(piece) + ".\n" : "") + *function;
  }
  print(text);
  return ExitStatus::ACCEPTED;
}

ExitStatus answer_for(Target const& target, Query const& query, Arguments const& arguments) {
  auto const lowerings = lower_query(query, {&target, 1}, arguments.json);
  if (!lowerings) {
    return ExitStatus::REFUSED;
  }
  ParallelLowering const& lowering = lowerings->front();
  bool const runs = lowering.overall.verdict != Verdict::UNSUPPORTED;
  if (runs && !arguments.emit.empty()) {
    return print_mlir(query, *target.mlir_dialect, lowering, arguments.json);
  }
  if (arguments.json) {
    print_json(to_json(lowering));
  } else {
    print(format_heading(query) + format_lowering(target, lowering));
  }
  return runs ? ExitStatus::ACCEPTED : ExitStatus::REFUSED;
}

ExitStatus run(Arguments const& arguments) {
  bool const emits = !arguments.emit.empty();
  if (emits && !find_name(make_names("mlir"), arguments.emit)) {
    return complain("--emit: expected mlir, but got '" + arguments.emit + "'");
  }
  if (arguments.target.empty() && !emits) {
    return for_each_query(
        arguments, [&](Query const& query) { return answer_for_all(query, arguments.json); },
        QueryKind::POOL);
  }
  Parsed<Target> const target = arguments.target.empty() ? Target{} : load_target(arguments.target);
  if (!target) {
    return complain(target.error());
  }
  if (!emits) {
    return for_each_query(
        arguments, [&](Query const& query) { return answer_for(*target, query, arguments); },
        QueryKind::POOL);
  }
  if (!target->mlir_dialect) {
    return complain("--emit mlir needs --target tosa, --target linalg, or a target that has an mlir_dialect");
  }
  Parsed<Query> const query = read_one_query(arguments.file, QueryKind::POOL);
  return query ? answer_for(*target, *query, arguments) : complain(query.error());
}

}  // namespace

Command make_lower_command() {
  auto const arguments = std::make_shared<Arguments>();
  Command command{
      .name = "lower",
      .summary = "Say whether a pool runs on a back end, and rewrite it so that it does",
      .example = "shardwise lower examples/resnet_stem.json --target tosa",
      .options = arguments->options(),
      .run = [arguments] { return run(*arguments); },
  };
  command.options.push_back({"--target",
                             "A back end, or a .json file that describes one; without it, a table of all",
                             &arguments->target, "NAME"});
  command.options.push_back(
      {"--emit", "Write the steps as a function for tosa or linalg", &arguments->emit, "mlir"});
  return command;
}

}  // namespace shardwise::cli

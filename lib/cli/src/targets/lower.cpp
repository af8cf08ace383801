#include <shardwise/report/lowering.h>
#include <shardwise/targets/mlir.h>

#include "commands.h"
#include "framework/files.h"
#include "framework/queries.h"

namespace shardwise::cli {
namespace {

using targets::Target;

constexpr std::int64_t MAX_TARGET_BYTES = std::int64_t{1} << 20;

struct LowerArguments : QueryArguments {
  std::string target;
  std::string emit;
};

Parsed<Target> load_target(std::string const& name) {
  // No built-in name has a dot or a slash.
  if (name.find_first_of("./") == std::string::npos) {
    return targets::get_built_in_target(name).map_error([](Error error) {
      error.message += "; or name a .json file that describes one";
      return error;
    });
  }
  SHARDWISE_ASSIGN(std::string const text, read_file(name, MAX_TARGET_BYTES));
  return targets::parse_target(text).map_error([&](Error const& error) { return error.within(name); });
}

Parsed<void> check_is_pool(Query const& query) {
  if (targets::get_family(query.op)) {
    return {};
  }
  return failure(
      ErrorCode::INVALID_ATTRS,
      fmt::format(
          "this command takes only pool_*d, adaptive_pool_*d and max_unpool_*d, but the query's type is {}",
          get_type_name(query.op)));
}

ExitStatus answer_for_all(Query const& query, report::Format format) {
  return print_answer(query, report::report_targets(query, targets::get_built_in_targets(), format), format);
}

ExitStatus answer_for(Target const& target, Query const& query, LowerArguments const& arguments) {
  Parsed<targets::ParallelLowering> const lowering = targets::lower(target, query);
  if (!lowering) {
    return print_answer(query, tl::unexpected{lowering.error()}, arguments.format());
  }
  bool const runs = lowering->overall.verdict != targets::Verdict::UNSUPPORTED;
  if (runs && !arguments.emit.empty()) {
    return print_answer(query, targets::emit_mlir(*target.mlir_dialect, *lowering), arguments.format());
  }
  print(report::report_lowering(query, target, *lowering, arguments.format()));
  return runs ? ExitStatus::ACCEPTED : ExitStatus::REFUSED;
}

ExitStatus run(LowerArguments const& arguments) {
  bool const emits = !arguments.emit.empty();
  if (emits && !find_name(make_names("mlir"), arguments.emit)) {
    return complain("--emit: expected mlir, but got '" + arguments.emit + "'");
  }
  if (arguments.target.empty() && !emits) {
    return for_each_query(
        arguments, [&](Query const& query) { return answer_for_all(query, arguments.format()); },
        check_is_pool);
  }
  Parsed<Target> const target = arguments.target.empty() ? Target{} : load_target(arguments.target);
  if (!target) {
    return complain(target.error().message);
  }
  if (!emits) {
    return for_each_query(
        arguments, [&](Query const& query) { return answer_for(*target, query, arguments); }, check_is_pool);
  }
  if (!target->mlir_dialect) {
    return complain("--emit mlir needs --target tosa, --target linalg, or a target that has an mlir_dialect");
  }
  Parsed<Query> const query = read_one_query(arguments.file, check_is_pool);
  return query ? answer_for(*target, *query, arguments) : complain(query.error().message);
}

}  // namespace

Command make_lower_command() {
  auto const arguments = std::make_shared<LowerArguments>();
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

#include <shardwise/reference/verify.h>
#include <shardwise/report/lowering.h>
#include <shardwise/report/options.h>
#include <shardwise/report/picture.h>
#include <shardwise/targets/json.h>
#include <shardwise/targets/mlir.h>

#include "binding/json.h"

// What takes a whole query: the check by execution, lowering, and reports.

namespace shardwise::python {
namespace {

Query make_query(Operator const& op, std::vector<ParallelTensorShape> const& inputs, Allowances allowances) {
  return {.op = op,
          .inputs = inputs,
          .halo = allowances.halo,
          .exchange = allowances.exchange,
          .any_cut = allowances.any_cut};
}

reference::Verification verify_query(Operator const& op, std::vector<ParallelTensorShape> const& inputs,
                                     std::uint32_t seed, bool gradients, Allowances allowances) {
  auto const verification = std::make_shared<reference::Verification>();
  run_abandonably(
      [=, query = make_query(op, inputs, allowances)](std::function<void()> const& check_abandoned) {
        auto const evaluate = [&](Operator const& local_op, std::span<reference::Tensor const> values) {
          check_abandoned();
          return reference::evaluate(local_op, values);
        };
        *verification =
            reference::verify(query, {.seed = seed, .evaluator = evaluate, .gradients = gradients}).value();
      });
  return *verification;
}

reference::Tensors evaluate_operator(Operator const& op, reference::Tensors const& inputs) {
  auto const outputs = std::make_shared<reference::Tensors>();
  run_abandonably([=](std::function<void()> const&) { *outputs = reference::evaluate(op, inputs).value(); });
  return *outputs;
}

void define_reference() {
  Class<reference::Tensor>{
      "Values in row-major order, for the reference evaluation. Every type is held as floats."};
  Class<reference::Verification>{"How the pieces' result compares with the whole's."}
      .property<&reference::Verification::matches>("matches");
  define("verify", "op, inputs, *, seed=1, gradients=False, **allowances",
         "Runs the operator on random values, whole and as its tasks, and compares.", verify_query)
      .is_long();
  define("evaluate", "op, inputs", "Runs an operator on all of its inputs, as plainly as possible.",
         evaluate_operator)
      .is_long();
}

void define_targets() {
  using targets::Target;
  Class<targets::Rule>{"Limits of a target, for the pools that match `when`.", "TargetRule"};
  Class<Target> target{
      "What a back end accepts. A built-in one's name, a dictionary or a file's path stands for one."};
  target.method(
      "to_json", "", "The content of a target's file.",
      +[](Target const& self) { return dump_json(write_json(self)); });
  target.static_method(
      "from_json", "text", "Reads a target's file.",
      +[](std::string const& text) { return targets::parse_target(text); });
  target.checks(+[](Target const& made) { targets::parse_target(dump_json(write_json(made))).value(); });
  Class<targets::ParallelLowering>{"The verdict `overall`, and that of each distinct local operator."}
      .is_only_a_result();

  define(
      "get_built_in_targets", "", "The back ends that the library knows.",
      +[]() -> auto const& { return targets::get_built_in_targets(); });
  define(
      "get_built_in_target", "name", "By name, in any letter case.",
      +[](std::string const& name) { return targets::get_built_in_target(name); });
  define(
      "lower", "target, op, inputs, **allowances",
      "Whether a pool runs on a target, and operators that do if it does not.",
      +[](Target const& on, Operator const& op, std::vector<ParallelTensorShape> const& inputs,
          Allowances allowances) { return targets::lower(on, make_query(op, inputs, allowances)); })
      .is_long();
  define(
      "emit_mlir", "dialect, lowering", "A function for each distinct piece, as MLIR text.",
      +[](targets::MlirDialect dialect, targets::ParallelLowering const& lowering) {
        return targets::emit_mlir(dialect, lowering);
      });
}

void define_reports() {
  define(
      "report_inference", "query, format='text', **details", "What `shardwise infer` prints.",
      +[](Query const& query, report::Format format, report::Details details) {
        return report::report_inference(query, format, details);
      })
      .is_long();
  define(
      "report_options", "query, devices, format='text', **selection", "What `shardwise options` prints.",
      +[](Query const& query, std::int64_t devices, report::Format format,
          report::Selection const& selection) {
        return report::report_options(query, devices, format, selection);
      })
      .is_long();
  define(
      "report_targets", "query, targets, format='text'",
      "Lowers the query for each target, and compares them.",
      +[](Query const& query, std::vector<targets::Target> const& compared, report::Format format) {
        return report::report_targets(query, compared, format);
      })
      .is_long();
  define(
      "draw_queries", "queries", "An SVG picture of how each query cuts its first input.",
      +[](std::vector<Query> const& queries) {
        report::Picture picture;
        for (Query const& query : queries) {
          require(picture.add(query));
        }
        return picture.to_svg();
      });
}

}  // namespace

void define_checks() {
  define_reference();
  define_targets();
  define_reports();
}

}  // namespace shardwise::python

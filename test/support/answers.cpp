#include "support/answers.h"

namespace shardwise::test {
namespace {

std::string to_text(Result<std::vector<ParallelTensorShape>> const& result) {
  if (!result) {
    return code_of(result);
  }
  std::string text;
  for (ParallelTensorShape const& shape : *result) {
    text += (text.empty() ? "" : "; ") + to_string(shape);
  }
  return text;
}

}  // namespace

std::string answer(Operator const& op, Texts inputs, Allowances allowances) {
  Result<std::vector<ParallelTensorShape>> const all = get_output_shapes(op, shapes(inputs), allowances);
  // The query for one output may take a quicker path, which must agree.
  CHECK(get_output_shape(op, shapes(inputs), allowances) ==
        all.map([](auto const& outputs) { return outputs[0]; }));
  return to_text(all);
}

std::string weights(Operator const& op, Texts inputs) {
  return to_text(get_weight_shapes(op, shapes(inputs)));
}

std::string exchanges(Operator const& op, Texts inputs) {
  Result<ExchangeList> const list = get_exchanges(op, shapes(inputs), Allowances::all());
  if (!list) {
    return code_of(list);
  }
  std::string text;
  for (Exchange const& exchange : *list) {
    text += fmt::format("{}{} among {}: {} bytes", text.empty() ? "" : "; ", exchange.combination,
                        exchange.group_size, exchange.bytes);
  }
  return text;
}

std::string refusal(Operator const& op, Texts inputs) {
  Result<ParallelTensorShape> const result = get_output_shape(op, shapes(inputs));
  return result ? "accepted" : result.error().message();
}

Inference infer_accepted(Query const& query) {
  Inference inference;
  return infer(query.op, query.inputs, query.allowances(), inference).map([&] { return inference; }).value();
}

Inference infer_accepted(Operator const& op, Texts inputs) {
  return infer_accepted(
      {.op = op, .inputs = shapes(inputs), .halo = true, .exchange = true, .any_cut = true});
}

Operator local_operator(Operator const& op, Texts inputs, std::int64_t task) {
  return get_task(op, shapes(inputs), task, Allowances::all()).value().local_op;
}

}  // namespace shardwise::test

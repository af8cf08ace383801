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

std::string answer(Operator const& op, Texts inputs, Halos halos) {
  Result<std::vector<ParallelTensorShape>> const all = get_output_shapes(op, shapes(inputs), halos);
  // The query for one output may take a quicker path, which must agree.
  CHECK(get_output_shape(op, shapes(inputs), halos) ==
        all.map([](auto const& outputs) { return outputs[0]; }));
  return to_text(all);
}

std::string weights(Operator const& op, Texts inputs) {
  return to_text(get_weight_shapes(op, shapes(inputs)));
}

std::string refusal(Operator const& op, Texts inputs) {
  Result<ParallelTensorShape> const result = get_output_shape(op, shapes(inputs));
  return result ? "accepted" : result.error().message();
}

Operator local_operator(Operator const& op, Texts inputs, std::int64_t task) {
  return get_task(op, shapes(inputs), task, Halos::ALLOW).value().local_op;
}

}  // namespace shardwise::test

#include <shardwise/planner/files.h>
#include <shardwise/planner/json.h>

namespace shardwise {

Json JsonCodec<Plan>::write(Plan const& value) {
  return Json::parse(write_plan(value));
}

Parsed<void> JsonCodec<Plan>::read(JsonInput const& input, Plan& value) {
  SHARDWISE_ASSIGN(Planned<Plan> checked, read_plan(dump_json(input.json())));
  SHARDWISE_ASSIGN(value, std::move(checked));
  // What the search found out holds for as long as the plan is priced as it was.
  if (input.json().value("step_seconds", Json{}) != value.step_seconds()) {
    return {};
  }
  if (std::optional<JsonInput> const bound = input.field("lower_bound_seconds")) {
    SHARDWISE_TRY(read_json(*bound, value.lower_bound_seconds));
  }
  std::optional<JsonInput> const baseline = input.field("data_parallel");
  return baseline ? read_json(*baseline, value.data_parallel) : Parsed<void>{};
}

}  // namespace shardwise

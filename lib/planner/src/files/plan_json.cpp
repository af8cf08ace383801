#include <shardwise/planner/files.h>
#include <shardwise/planner/json.h>

namespace shardwise {

Json JsonCodec<Plan>::write(Plan const& value) {
  return Json::parse(write_plan(value));
}

Parsed<void> JsonCodec<Plan>::read(JsonInput const& input, Plan& value) {
  SHARDWISE_ASSIGN(value, restore_plan(dump_json(input.json())));
  return {};
}

}  // namespace shardwise

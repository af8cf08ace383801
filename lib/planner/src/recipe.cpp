#include <shardwise/planner/recipe.h>

#include <fmt/format.h>

#include <shardwise/op-attrs/json.h>

namespace shardwise {

Parsed<void> validate(Recipe const& recipe) {
  for (auto const& [field, count] : {std::pair{"data", recipe.data},
                                     {"sequence", recipe.sequence},
                                     {"tensor", recipe.tensor},
                                     {"micro_batch", recipe.micro_batch}}) {
    if (count && *count < 1) {
      return failure(ErrorCode::INVALID_ATTRS,
                     fmt::format("{}: expected a positive number, but got {}", field, *count));
    }
  }
  if (recipe.zero_stage && (*recipe.zero_stage < 0 || *recipe.zero_stage > 3)) {
    return failure(ErrorCode::INVALID_ATTRS,
                   fmt::format("zero_stage: expected 0, 1, 2 or 3, but got {}", *recipe.zero_stage));
  }
  for (auto const& [pattern, layout] : recipe.pins) {
    if (layout.size() > MAX_PIN_LAYOUT_BYTES) {
      return failure(ErrorCode::INVALID_ATTRS,
                     fmt::format("pins: the layout of '{:.200}' is past the limit of {} bytes", pattern,
                                 MAX_PIN_LAYOUT_BYTES));
    }
  }
  return {};
}

Parsed<Recipe> read_recipe(std::string_view text) {
  SHARDWISE_ASSIGN(Json const json, parse_json(text));
  SHARDWISE_ASSIGN(Recipe recipe, read_json<Recipe>(json));
  SHARDWISE_TRY(validate(recipe));
  return recipe;
}

}  // namespace shardwise

#include <fmt/format.h>

#include "rules.h"

namespace shardwise::onnx_reader {
namespace {

/// Exporters branch on shapes, as for a squeeze of a dimension that may not be 1. See `inline_graphs`.
Values choose(Call const& call) {
  int const count = call.output_count();
  int const first = call.input_number(0) != 0 ? 1 : 1 + count;
  // Asked about, so that the other branch's results do not count as surplus.
  call.has_input(2 * count);
  Values outputs;
  for (int index = first; index < first + count; ++index) {
    outputs.push_back(call.any_input(index));
  }
  return outputs;
}

/// What a loop's body hands to its next round, and what it has listed so far.
struct Rounds {
  Values carried;
  std::vector<Values> lists{};

  void take(Values const& results) {
    if (results.size() < carried.size()) {
      reject(fmt::format("its body gives {} results, but must carry {} values on", results.size(),
                         carried.size()));
    }
    lists.resize(results.size() - carried.size());
    for (std::size_t index = 0; index < results.size(); ++index) {
      (index < carried.size() ? carried[index] : lists[index - carried.size()].emplace_back()) =
          results[index];
    }
  }
};

bool is_true(Value const& condition) {
  if (condition.values() == nullptr || condition.values()->size() != 1) {
    reject("whether it goes on depends on an input's or a weight's values, but must be a constant");
  }
  return condition.values()->front() != 0;
}

Values loop(Call const& call) {
  Builder& builder = call.builder;
  std::int64_t const count = call.has_input(0) ? to_integer(call.input_number(0)) : MAX_ONNX_STEPS + 1;
  bool const has_condition = call.has_input(1);
  Rounds rounds{{has_condition ? call.input(1) : make_scalar(builder, 1, DataType::BOOL)}};
  for (int index = 2; index < call.input_count(); ++index) {
    rounds.carried.push_back(call.any_input(index));
  }
  std::int64_t round = 0;
  for (; round < count && (!has_condition || is_true(rounds.carried[0])); ++round) {
    check_steps(has_condition ? round + 1 : count);
    Values inputs{make_scalar(builder, static_cast<double>(round), DataType::I64)};
    inputs.insert(inputs.end(), rounds.carried.begin(), rounds.carried.end());
    rounds.take(call.run_body(inputs));
  }
  Values outputs(rounds.carried.begin() + 1, rounds.carried.end());
  if (round == 0 && std::ssize(outputs) < call.output_count()) {
    reject("it never runs, so what it lists has no shape");
  }
  for (Values const& list : rounds.lists) {
    outputs.push_back(stack(builder, list, 0));
  }
  return outputs;
}

Values scan(Call const& call) {
  Builder& builder = call.builder;
  if (call.opset() < 9) {
    reject("before opset 9 it scans a batch of sequences, which is not supported");
  }
  Values const inputs = call.inputs();
  std::int64_t const count = call.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs)) {
    reject_attribute(fmt::format("num_scan_inputs is {}, but it has {} inputs", count, inputs.size()));
  }
  auto const get_setting = [&](std::string_view name, std::size_t index) {
    Integers const given = call.integers(name, Integers(index + 1, 0));
    if (index >= given.size()) {
      reject_attribute(fmt::format("{} has only {} values", name, given.size()));
    }
    return given[index];
  };
  Rounds rounds{{inputs.begin(), inputs.end() - count}};
  std::vector<Values> slices;
  for (Value const& x : std::span{inputs}.subspan(rounds.carried.size())) {
    Values own = unstack(builder, x, resolve_axis(get_setting("scan_input_axes", slices.size()), x.rank()));
    if (get_setting("scan_input_directions", slices.size()) != 0) {
      std::reverse(own.begin(), own.end());
    }
    if (own.empty() || (!slices.empty() && own.size() != slices[0].size())) {
      reject_shape("what it scans must be of one length, of at least 1");
    }
    slices.push_back(std::move(own));
  }
  for (std::size_t round = 0; round < slices[0].size(); ++round) {
    Values body_inputs = rounds.carried;
    for (Values const& own : slices) {
      body_inputs.push_back(own[round]);
    }
    rounds.take(call.run_body(body_inputs));
  }
  Values outputs = rounds.carried;
  for (std::size_t index = 0; index < rounds.lists.size(); ++index) {
    Values& list = rounds.lists[index];
    if (get_setting("scan_output_directions", index) != 0) {
      std::reverse(list.begin(), list.end());
    }
    outputs.push_back(stack(builder, list, get_setting("scan_output_axes", index)));
  }
  return outputs;
}

constexpr std::array CONTROL_RULES{
    Rule{"If", "then_branch else_branch", choose},
    Rule{"Loop", "body", loop},
    Rule{"Scan",
         "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
         scan},
};

}  // namespace

std::span<Rule const> get_control_rules() {
  return CONTROL_RULES;
}

}  // namespace shardwise::onnx_reader

#include <fmt/format.h>

#include "rules.h"

// A sequence's length and positions are constants, so it is only a list of tensors, and makes no nodes.

namespace shardwise::onnx_reader {
namespace {

Values make_sequence(Builder& builder, Values entries) {
  // Each insertion copies its sequence.
  count_sequence_entries(builder, entries);
  Value const handle = builder.make_side_output({{}, DataType::F32});
  builder.sequences.emplace(handle, std::move(entries));
  return {handle};
}

/// A negative position counts from the end. `last` is the greatest allowed, and the default.
std::int64_t get_position(Call const& call, int index, std::int64_t last) {
  std::int64_t const length = std::ssize(call.sequence(0));
  std::int64_t const given = call.has_input(index) ? to_integer(call.input_number(index)) : last;
  if (given < -length || given > last) {
    reject_shape(fmt::format("position {} is outside a sequence of {} tensors", given, length));
  }
  return given < 0 ? given + length : given;
}

Values empty_sequence(Call const& call) {
  return make_sequence(call.builder, {});
}

Values construct_sequence(Call const& call) {
  return make_sequence(call.builder, call.inputs());
}

Values sequence_length(Call const& call) {
  return {make_scalar(call.builder, static_cast<double>(call.sequence(0).size()), DataType::I64)};
}

Values sequence_entry(Call const& call) {
  call.input(1);
  return {call.sequence(0)[get_position(call, 1, std::ssize(call.sequence(0)) - 1)]};
}

Values insert_entry(Call const& call) {
  Values entries = call.sequence(0);
  entries.insert(entries.begin() + get_position(call, 2, std::ssize(entries)), call.input(1));
  return make_sequence(call.builder, std::move(entries));
}

Values erase_entry(Call const& call) {
  Values entries = call.sequence(0);
  entries.erase(entries.begin() + get_position(call, 1, std::ssize(entries) - 1));
  return make_sequence(call.builder, std::move(entries));
}

Values split_to_sequence(Call const& call) {
  Builder& builder = call.builder;
  Value const& x = call.input(0);
  int const dim = resolve_axis(call.integer("axis", 0), x.rank());
  if (!call.has_input(1) && call.integer("keepdims", 1) == 0) {
    return make_sequence(builder, unstack(builder, x, dim));
  }
  if (call.has_input(1) && call.input(1).rank() > 0) {
    return make_sequence(builder, split_into(builder, x, dim, call.input_integers(1)));
  }
  std::int64_t const size = call.has_input(1) ? to_integer(call.input_number(1)) : 1;
  if (size < 1) {
    reject_attribute(fmt::format("a part cannot have the size {}", size));
  }
  check_steps(x.size(dim) / size);
  Integers sizes(x.size(dim) / size, size);
  sizes.insert(sizes.end(), x.size(dim) % size != 0 ? 1 : 0, x.size(dim) % size);
  return make_sequence(builder, split_into(builder, x, dim, sizes));
}

Values concat_sequence(Call const& call) {
  Values const& entries = call.sequence(0);
  if (entries.empty()) {
    reject_shape("the sequence is empty");
  }
  count_sequence_entries(call.builder, entries);
  std::int64_t const axis = call.integer("axis");
  return {call.integer("new_axis", 0) != 0
              ? stack(call.builder, entries, axis)
              : join(call.builder, entries, resolve_axis(axis, entries[0].rank()))};
}

constexpr std::array SEQUENCE_RULES{
    Rule{"ConcatFromSequence", "axis new_axis", concat_sequence},
    Rule{"SequenceAt", "", sequence_entry},
    Rule{"SequenceConstruct", "", construct_sequence},
    Rule{"SequenceEmpty", "dtype", empty_sequence},
    Rule{"SequenceErase", "", erase_entry},
    Rule{"SequenceInsert", "", insert_entry},
    Rule{"SequenceLength", "", sequence_length},
    Rule{"SplitToSequence", "axis keepdims", split_to_sequence},
};

}  // namespace

void count_sequence_entries(Builder& builder, Values const& entries) {
  if ((builder.sequence_entries += std::ssize(entries)) > 2 * MAX_ONNX_OPERANDS) {
    reject_size(fmt::format("the model's sequences have more than {} entries in all", 2 * MAX_ONNX_OPERANDS));
  }
}

std::span<Rule const> get_sequence_rules() {
  return SEQUENCE_RULES;
}

}  // namespace shardwise::onnx_reader

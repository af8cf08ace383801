#include <fmt/format.h>

#include "rules.h"

// A recurrence is unrolled, so that a plan prices each step's products and what the backward pass keeps.

namespace shardwise::onnx_reader {
namespace {

/// The node's activations, as nodes of the operators that have their names.
std::vector<FileNode> get_activations(Call const& call, std::vector<std::string_view> const& usual,
                                      std::size_t directions) {
  std::vector<std::string_view> names = call.texts("activations");
  for (std::size_t direction = 0; direction < directions && call.find("activations") == nullptr;
       ++direction) {
    names.insert(names.end(), usual.begin(), usual.end());
  }
  if (names.size() < usual.size() * directions) {
    reject_attribute(
        fmt::format("activations must have {} entries, but has {}", usual.size() * directions, names.size()));
  }
  names.resize(usual.size() * directions);
  std::map<std::string, std::size_t> taken;
  std::vector<FileNode> nodes;
  for (std::string_view const name : names) {
    FileNode& node =
        nodes.emplace_back(FileNode{.type = std::string{name.substr(0, 40)}, .opset = call.opset()});
    auto const take = [&](std::string const& setting) {
      if (std::vector<double> const given = call.numbers("activation_" + setting);
          taken[setting] < given.size()) {
        node.attributes.push_back({.name = setting, .floats = std::vector{given[taken[setting]++]}});
      }
    };
    if (node.is_one_of({"LeakyRelu", "ThresholdedRelu", "HardSigmoid", "Elu"})) {
      take("alpha");
    } else if (!node.is_one_of({"Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"})) {
      reject(fmt::format("the activation {} is not supported", node.type));
    }
    if (node.type == "HardSigmoid") {
      take("beta");
    }
  }
  return nodes;
}

/// One direction of a recurrent layer.
struct Cell {
  Call const& call;
  std::span<FileNode const> activations;
  std::int64_t hidden;
  Value weight;                 ///< For the hidden state.
  std::optional<Value> bias{};  ///< Likewise, where it cannot join the input's.
  Values parts{};               ///< What a kind of cell needs at every step, made at the first.

  Value activate(int which, Value x) const {
    if (call.find("clip") != nullptr) {
      x = apply_clip(call.builder, x, -call.number("clip", 0), call.number("clip", 0));
    }
    return call.translate(activations[which], {x})[0];
  }
  Value add(Value const& a, Value const& b) const { return apply_binary(call.builder, BinaryOp::ADD, a, b); }
  Value multiply(Value const& a, Value const& b) const {
    return apply_binary(call.builder, BinaryOp::MUL, a, b);
  }
  Value project(Value const& h, Value const& matrix, std::optional<Value> const& shift = {}) const {
    return unwrap(apply_linear(call.builder.graph, h, matrix, shift));
  }
  /// Into parts of so many gates each.
  Values split(Value const& x, int dim, Integers gates) const {
    for (std::int64_t& size : gates) {
      size *= hidden;
    }
    return split_into(call.builder, x, dim, gates);
  }
};

// Each takes the step's input, already multiplied by its weight, and the states, the hidden one first.

Values step_plain(Cell& cell, Value const& x, Values const& states) {
  return {cell.activate(0, cell.add(x, cell.project(states[0], cell.weight)))};
}

Values step_gru(Cell& cell, Value const& x, Values const& states) {
  Value const& h = states[0];
  bool const resets_product = cell.call.integer("linear_before_reset", 0) != 0;
  if (!resets_product && cell.parts.empty()) {
    cell.parts = cell.split(cell.weight, 0, {2, 1});
  }
  Values const given = cell.split(x, 1, {2, 1});
  Values const own = resets_product ? cell.split(cell.project(h, cell.weight, cell.bias), 1, {2, 1})
                                    : Values{cell.project(h, cell.parts[0])};
  Values const gates = cell.split(cell.activate(0, cell.add(given[0], own[0])), 1, {1, 1});
  Value const& update = gates[0];
  Value const& reset = gates[1];
  Value const recalled =
      resets_product ? cell.multiply(reset, own[1]) : cell.project(cell.multiply(reset, h), cell.parts[1]);
  Value const fresh = cell.activate(1, cell.add(given[1], recalled));
  return {cell.add(fresh, cell.multiply(update, apply_binary(cell.call.builder, BinaryOp::SUB, h, fresh)))};
}

Values step_lstm(Cell& cell, Value const& x, Values const& states) {
  enum { INPUT, OUTPUT, FORGET, CONTENT };
  Values const gates = cell.split(cell.add(x, cell.project(states[0], cell.weight)), 1, {1, 1, 1, 1});
  auto const open = [&](int gate, Value const& memory) {
    return cell.activate(
        0, cell.parts.empty() ? gates[gate] : cell.add(gates[gate], cell.multiply(memory, cell.parts[gate])));
  };
  Value const kept = cell.multiply(open(FORGET, states[1]), states[1]);
  Value const opening = open(INPUT, states[1]);
  Value const memory = cell.add(kept, cell.multiply(opening, cell.activate(1, gates[CONTENT])));
  Value const shown = open(OUTPUT, memory);
  return {cell.multiply(shown, cell.call.translate(cell.activations[2], {memory})[0]), memory};
}

struct CellKind {
  std::int64_t gates;
  int states;
  std::vector<std::string_view> activations;
  Values (*step)(Cell&, Value const&, Values const&);
};

class Recurrence {
 public:
  Recurrence(Call const& call, CellKind kind)
      : call_(call),
        builder_(call.builder),
        kind_(std::move(kind)),
        x_(get_input_of_rank(call, 0, 3, 3)),
        time_dim_(static_cast<int>(call.integer("layout", 0))),
        batch_(x_.size(1 - time_dim_)),
        hidden_(call.integer("hidden_size", get_input_of_rank(call, 2, 3, 3).size(2))),
        directions_(call.text("direction", "") == "bidirectional" ? 2 : 1),
        activations_(get_activations(call, kind_.activations, directions_)) {
    if (hidden_ != call.input(2).size(2) || x_.is_empty()) {
      reject_shape(fmt::format("{} and {} do not fit a hidden_size of {}", x_.shape(), call.input(2).shape(),
                               hidden_));
    }
  }

  Values unroll() const {
    std::vector<Values> results(1 + kind_.states);
    for (int direction = 0; direction < directions_; ++direction) {
      Values const own = run(direction);
      for (std::size_t index = 0; index < own.size(); ++index) {
        results[index].push_back(own[index]);
      }
    }
    Values outputs;
    for (Values const& result : results) {
      outputs.push_back(stack(builder_, result, time_dim_ + (outputs.empty() ? 1 : 0)));
    }
    return outputs;
  }

 private:
  /// One direction's part of an input, which has `dims` and the directions at `dim`.
  std::optional<Value> find_part(int index, int direction, Integers dims, int dim = 0) const {
    if (!call_.has_input(index)) {
      return std::nullopt;
    }
    Value const& given = call_.input(index);
    Integers const own = dims;
    dims.insert(dims.begin() + dim, directions_);
    if (to_integers(given.shape().dims) != dims) {
      reject_shape(fmt::format("input {} is {}, but its sizes must be [{}]", index, given.shape(),
                               fmt::join(dims, ", ")));
    }
    return builder_.reshape(slice_dim(builder_, given, dim, direction, direction + 1), own);
  }

  Value get_part(int index, int direction, Integers const& dims) const {
    return find_part(index, direction, dims).value_or(call_.input(index));
  }

  /// Whether each sample reaches a step. Nothing if all do.
  std::optional<Value> find_unfinished(std::int64_t step) const {
    if (!call_.has_input(4)) {
      return std::nullopt;
    }
    Value const goes_on =
        apply_scalar(builder_, BinaryOp::GREATER, builder_.reshape(call_.input(4), {batch_, 1}),
                     static_cast<double>(step));
    bool const all_do = goes_on.values() != nullptr &&
                        std::count(goes_on.values()->begin(), goes_on.values()->end(), 0.0) == 0;
    return all_do ? std::nullopt : std::optional{goes_on};
  }

  /// Gives the hidden state of every step, and the last states.
  Values run(int direction) const {
    std::int64_t const rows = kind_.gates * hidden_;
    std::size_t const count = kind_.activations.size();
    Cell cell{call_, std::span{activations_}.subspan(direction * count, count), hidden_,
              get_part(2, direction, {rows, hidden_})};
    std::optional<Value> bias = find_part(3, direction, {2 * rows});
    if (bias) {
      Values const halves = cell.split(*bias, 0, {kind_.gates, kind_.gates});
      bool const keeps_own = call_.integer("linear_before_reset", 0) != 0;
      cell.bias = keeps_own ? std::optional{halves[1]} : std::nullopt;
      bias = keeps_own ? halves[0] : cell.add(halves[0], halves[1]);
    }
    if (std::optional<Value> const peepholes =
            kind_.states > 1 ? find_part(7, direction, {3 * hidden_}) : std::nullopt) {
      cell.parts = cell.split(*peepholes, 0, {1, 1, 1});
    }
    Values states;
    for (int state = 0; state < kind_.states; ++state) {
      states.push_back(find_part(5 + state, direction, {batch_, hidden_}, time_dim_)
                           .value_or(builder_.make_filled({{batch_, hidden_}, x_.dtype()}, 0)));
    }

    Values steps =
        unstack(builder_, cell.project(x_, get_part(1, direction, {rows, x_.size(2)}), bias), time_dim_);
    bool const is_backward = direction == 1 || call_.text("direction", "") == "reverse";
    for (std::int64_t done = 0; done < std::ssize(steps); ++done) {
      std::int64_t const step = is_backward ? std::ssize(steps) - 1 - done : done;
      Values const next = kind_.step(cell, steps[step], states);
      std::optional<Value> const goes_on = find_unfinished(step);
      steps[step] = goes_on ? apply_where(builder_, *goes_on, next[0], 0) : next[0];
      for (std::size_t state = 0; state < states.size(); ++state) {
        states[state] =
            goes_on ? builder_.apply(WhereAttrs{}, {*goes_on, next[state], states[state]}) : next[state];
      }
    }
    states.insert(states.begin(), stack(builder_, steps, time_dim_));
    return states;
  }

  Call const& call_;
  Builder& builder_;
  CellKind kind_;
  Value x_;
  int time_dim_;
  std::int64_t batch_;
  std::int64_t hidden_;
  int directions_;
  std::vector<FileNode> activations_;
};

Values plain_recurrence(Call const& call) {
  return Recurrence{call, {1, 1, {"Tanh"}, step_plain}}.unroll();
}

Values gru(Call const& call) {
  return Recurrence{call, {3, 1, {"Sigmoid", "Tanh"}, step_gru}}.unroll();
}

Values lstm(Call const& call) {
  return Recurrence{call, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, step_lstm}}.unroll();
}

#define SHARDWISE_RECURRENCE                                                                               \
  "activation_alpha activation_beta activations clip direction=forward|reverse|bidirectional hidden_size " \
  "layout=0|1 "

constexpr std::array RECURRENT_RULES{
    Rule{"GRU", SHARDWISE_RECURRENCE "linear_before_reset", gru},
    Rule{"LSTM", SHARDWISE_RECURRENCE "input_forget=0", lstm},
    Rule{"RNN", SHARDWISE_RECURRENCE, plain_recurrence},
};

}  // namespace

std::span<Rule const> get_recurrent_rules() {
  return RECURRENT_RULES;
}

}  // namespace shardwise::onnx_reader

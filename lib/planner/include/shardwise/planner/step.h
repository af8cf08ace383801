#pragma once

#include <shardwise/planner/plan.h>

// A training step as a list of actions on numbered slots. The list is the same on every device. The cost
// model prices it and the runtime executes it. docs/cost-model.md describes both.

namespace shardwise {

/// A place in `Step::slots`.
using SlotId = int;

inline constexpr SlotId NO_SLOT = -1;

/// What a slot's memory counts as. `DeviceMemory` has a member for each.
enum class SlotKind : std::uint8_t {
  WEIGHT,       ///< As it is stored.
  GRADIENT,     ///< Of a weight, at any point of its way.
  WEIGHT_COPY,  ///< A weight that is cast, viewed or gathered.
  ACTIVATION,   ///< Inputs and outputs too.
  KEPT,         ///< Whatever a kernel's forward pass returns for its backward pass. It has no layout.
  ACTIVATION_GRADIENT,
  CONSTANT,
};

constexpr auto enum_names(SlotKind) {
  return make_names("weight", "gradient", "weight_copy", "activation", "kept", "activation_gradient",
                    "constant");
}

/// Holds one device's piece of a tensor or of its gradient, or nothing.
struct Slot {
  SlotKind kind = SlotKind::ACTIVATION;
  TensorId tensor = -1;  ///< In the plan's graph.
  /// A place in `Step::layouts`, which has the element type too. Between a `HALO` and its node, the slot has
  /// the task's read in place of the piece.
  int layout = -1;
  SlotId view_of = NO_SLOT;  ///< The slot whose memory it shares. That memory lives while any sharer does.
  double bytes = 0;          ///< Of its own, on the fullest device.

  auto operator<=>(Slot const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("kind", &Slot::kind), required("tensor", &Slot::tensor),
                      required("layout", &Slot::layout), required("view_of", &Slot::view_of),
                      required("bytes", &Slot::bytes)};
  }
};

/// An action never changes its inputs, and only `ACCUMULATE` writes to a slot that holds something.
enum class ActionKind : std::uint8_t {
  /// `outputs[0]` is the stored piece of the weight `node`. It is never freed.
  LOAD_WEIGHT,
  /// `outputs[0]` is the piece of its tensor, a constant. It is never freed, so it may serve the next step.
  MAKE_CONSTANT,
  /// `outputs[0]` is this micro-batch's piece of the input `node`.
  LOAD_INPUT,
  /// `inputs` and `outputs` have a slot for each input of `node`, or `NO_SLOT` where no split window slides
  /// over it. Each piece becomes the task's read: a crop that shares its memory if the output is a `view_of`
  /// it, and otherwise a new tensor with the halo.
  HALO,
  /// Runs `node` on `inputs`, and fills `outputs` and `kept`. Where `kept` is `NO_SLOT`, it is dropped.
  FORWARD,
  /// `inputs[0]` is this micro-batch's piece of the output `node`, which the caller gets.
  OUTPUT,
  /// `outputs[0]` is this micro-batch's piece of the gradient of the output `node`. Along an axis on which
  /// its layout has sums, the first device takes the value and the others zeros.
  LOAD_GRADIENT,
  /// Gets `saved_inputs`, `saved_outputs`, `kept`, and the gradients of the outputs of `node` in `inputs`. It
  /// fills `outputs` with the gradients of its inputs. Each list has a slot for each operand, or `NO_SLOT`
  /// for a value that is not read, a gradient of zeros, or one that is not wanted.
  BACKWARD,
  /// The reverse of `HALO`, from the gradients of the reads in `inputs` to new gradients of the pieces.
  HALO_BACKWARD,
  /// `outputs[0]` is a new tensor, `inputs[0] + inputs[1]`.
  ADD,
  /// Adds `inputs[0]` to `outputs[0]` in place. If that is empty, it becomes a copy in the slot's own type.
  /// With a `node`, the slot is that weight's finished gradient, which the caller gets and nothing frees.
  ACCUMULATE,
  /// Begins `Step::transfers[transfer]` on `inputs`, one for each move. They may be freed at once.
  START_TRANSFER,
  /// Waits for it, and fills `outputs` with a new tensor for each move. It has `inputs` only to show that
  /// they are sent from where they lie, so that their memory is held until now.
  FINISH_TRANSFER,
  /// Empties `inputs`.
  FREE,
};

constexpr auto enum_names(ActionKind) {
  return make_names("load_weight", "make_constant", "load_input", "halo", "forward", "output",
                    "load_gradient", "backward", "halo_backward", "add", "accumulate", "start_transfer",
                    "finish_transfer", "free");
}

/// The micro-batches for which an action is done. In a step of one micro-batch, every action has `EVERY`.
enum class Occasion : std::uint8_t { EVERY, FIRST, LAST };

constexpr auto enum_names(Occasion) {
  return make_names("every", "first", "last");
}

constexpr bool is_due(Occasion occasion, std::int64_t micro_batch, std::int64_t count) {
  return occasion == Occasion::EVERY || micro_batch == (occasion == Occasion::FIRST ? 0 : count - 1);
}

struct Action {
  ActionKind kind = ActionKind::FREE;
  Occasion occasion = Occasion::EVERY;
  int node = NO_NODE;  ///< In the plan's graph.
  std::vector<SlotId> inputs{};
  std::vector<SlotId> outputs{};
  std::vector<SlotId> saved_inputs{};
  std::vector<SlotId> saved_outputs{};
  SlotId kept = NO_SLOT;
  int transfer = -1;
  /// Of a `FORWARD`: it has run before in this micro-batch, and must draw the same random numbers.
  bool is_recomputed = false;

  double seconds = 0;           ///< Predicted, for the device's own work.
  double exchange_seconds = 0;  ///< Predicted, for the collectives inside it.
  double scratch_bytes = 0;     ///< Held only while it runs.

  auto operator<=>(Action const&) const = default;
  static constexpr auto fields() {
    using A = Action;
    return std::tuple{required("kind", &A::kind),
                      required("occasion", &A::occasion),
                      required("node", &A::node),
                      required("inputs", &A::inputs),
                      required("outputs", &A::outputs),
                      required("saved_inputs", &A::saved_inputs),
                      required("saved_outputs", &A::saved_outputs),
                      required("kept", &A::kept),
                      required("transfer", &A::transfer),
                      required("is_recomputed", &A::is_recomputed),
                      required("seconds", &A::seconds),
                      required("exchange_seconds", &A::exchange_seconds),
                      required("scratch_bytes", &A::scratch_bytes)};
  }
};

/// The way from one layout of a tensor to another. Equal tensors share one.
struct Move {
  MeshLayout from{};
  MeshLayout to{};
  ReshardPlan plan{};

  auto operator<=>(Move const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("from", &Move::from), required("to", &Move::to),
                      required("plan", &Move::plan)};
  }
};

enum class TransferKind : std::uint8_t {
  ACTIVATION,  ///< Or its gradient.
  WEIGHT,
  GRADIENT,  ///< Of weights.
};

constexpr auto enum_names(TransferKind) {
  return make_names("activation", "weight", "gradient");
}

/// A bucket of moves that have one element type and the same collectives along the same axes. Each of those
/// is done once for all the moves.
struct StepTransfer {
  TransferKind kind = TransferKind::ACTIVATION;
  std::vector<int> moves{};  ///< Places in `Step::moves`.
  /// Its first collective runs beside other actions. Any other transfer has one move, and finishes at once.
  bool is_background = false;
  double background_seconds = 0;  ///< Predicted.
  double slowest_rate = 0;        ///< Of the links that it uses.
  double buffer_bytes = 0;        ///< Held from its start to its finish.

  auto operator<=>(StepTransfer const&) const = default;
  static constexpr auto fields() {
    using A = StepTransfer;
    return std::tuple{required("kind", &A::kind),
                      required("moves", &A::moves),
                      required("is_background", &A::is_background),
                      required("background_seconds", &A::background_seconds),
                      required("slowest_rate", &A::slowest_rate),
                      required("buffer_bytes", &A::buffer_bytes)};
  }
};

/// For each micro-batch in turn, do the actions that are due. No transfer is under way at `backward_begin` or
/// at the end of the list.
struct Step {
  std::int64_t micro_batches = 1;
  std::vector<Action> actions{};
  int backward_begin = 0;  ///< The first action that is not of the forward pass.
  std::vector<Slot> slots{};
  std::vector<MeshLayout> layouts{};  ///< Simplified.
  std::vector<StepTransfer> transfers{};
  std::vector<Move> moves{};

  double earlier_output_bytes = 0;  ///< The outputs of all micro-batches but one.
  // The optimiser's step comes after the last micro-batch, and is not in the list.
  double optimizer_seconds = 0;
  double optimizer_bytes = 0;
  double optimizer_scratch_bytes = 0;

  auto operator<=>(Step const&) const = default;
  static constexpr auto fields() {
    using A = Step;
    return std::tuple{required("micro_batches", &A::micro_batches),
                      required("actions", &A::actions),
                      required("backward_begin", &A::backward_begin),
                      required("slots", &A::slots),
                      required("layouts", &A::layouts),
                      required("transfers", &A::transfers),
                      required("moves", &A::moves),
                      required("earlier_output_bytes", &A::earlier_output_bytes),
                      required("optimizer_seconds", &A::optimizer_seconds),
                      required("optimizer_bytes", &A::optimizer_bytes),
                      required("optimizer_scratch_bytes", &A::optimizer_scratch_bytes)};
  }
};

struct StepOptions {
  /// Keeps nothing for a backward pass, and has none, whatever the plan's schedule says.
  bool forward_only = false;
  /// The output nodes that get a gradient. If there are none, the schedule's `loss` does, or else all
  /// that depend on a weight that trains.
  std::vector<int> differentiated{};

  auto operator<=>(StepOptions const&) const = default;
  static constexpr auto fields() {
    return std::tuple{defaulted("forward_only", &StepOptions::forward_only),
                      defaulted("differentiated", &StepOptions::differentiated)};
  }
};

/// With the default options, the very step whose cost the plan has.
Planned<Step> get_step(Plan const& plan, StepOptions const& options = {});

/// A line for each action.
std::string to_string(Step const& step, Graph const& graph);

}  // namespace shardwise

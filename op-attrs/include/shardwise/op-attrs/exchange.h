#pragma once

#include <shardwise/op-attrs/engine.h>
#include <shardwise/op-attrs/shapes_one_by_one.h>

namespace shardwise {

/// A statistic that tasks combine, because a factor that it is taken over is split.
struct Exchange {
  int statistic = 0;  ///< Its place in `Signature::statistics`, and its turn.
  Label name{};
  Combination combination = Combination::SUM;
  DataType dtype = DataType::F32;
  std::int64_t width = 1;
  IndexSet factors{};  ///< The tasks of a group differ along these axes of the grid, and no others.
  std::int64_t group_size = 1;
  std::int64_t group = 0;   ///< The task's group, by the lowest task in it.
  std::int64_t member = 0;  ///< The task's place among the group's, in ascending order.
  Dims rows{};              ///< The task's share of each factor in `Statistic::per`, in the factors' order.
  std::int64_t bytes = 0;   ///< What the task contributes, as is `backward_bytes`.
  std::int64_t backward_bytes = 0;

  auto operator<=>(Exchange const&) const = default;
  static constexpr auto fields() {
    using A = Exchange;
    return std::tuple{required("statistic", &A::statistic),
                      required("name", &A::name),
                      required("combination", &A::combination),
                      required("dtype", &A::dtype),
                      required("width", &A::width),
                      required("factors", &A::factors),
                      required("group_size", &A::group_size),
                      required("group", &A::group),
                      required("member", &A::member),
                      required("rows", &A::rows),
                      required("bytes", &A::bytes),
                      required("backward_bytes", &A::backward_bytes)};
  }
};

using ExchangeList = InlineVector<Exchange, MAX_STATISTICS>;

/// The exchanges of one task, in the order of the forward pass. The first task has the first pieces, which
/// are the largest: see `get_piece_size`.
Result<ExchangeList> get_exchanges(Signature const& signature, TaskGrid const& grid, std::int64_t task = 0);

template <Described Attrs>
Result<ExchangeList> get_exchanges(Attrs const& attrs, ParallelShapes inputs, Allowances allowances = {}) {
  Inference inference;
  SHARDWISE_TRY(infer(attrs, inputs, allowances | Exchanges::ALLOW, inference));
  return get_exchanges(inference.signature, inference.grid);
}

SHARDWISE_TAKES_ANY_SHAPES(get_exchanges)

/// The task that is member `member` of the exchange's group.
std::int64_t get_group_member(TaskGrid const& grid, Exchange const& exchange, std::int64_t member);

enum class PhaseKind : std::uint8_t {
  HALO,     ///< Makes the halo plan's transfers; backward, in reverse, and adds.
  REDUCE,   ///< Reduces the piece to a statistic, or to its gradient.
  COMBINE,  ///< The collective within the group.
  FINISH,   ///< Makes the outputs, or the inputs' gradients.
};

constexpr auto enum_names(PhaseKind) {
  return make_names("halo", "reduce", "combine", "finish");
}

struct Phase {
  PhaseKind kind = PhaseKind::FINISH;
  int statistic = -1;  ///< Of `REDUCE` and `COMBINE`.

  auto operator<=>(Phase const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("kind", &Phase::kind), defaulted("statistic", &Phase::statistic)};
  }
};

/// What every task goes through, in order.
struct Phases {
  std::vector<Phase> forward{};
  std::vector<Phase> backward{};

  auto operator<=>(Phases const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("forward", &Phases::forward), required("backward", &Phases::backward)};
  }
};

Phases get_phases(Signature const& signature, TaskGrid const& grid);

}  // namespace shardwise

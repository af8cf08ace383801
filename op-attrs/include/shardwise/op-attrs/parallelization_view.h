#pragma once

#include <functional>
#include <iterator>

#include <shardwise/op-attrs/error.h>
#include <shardwise/op-attrs/parallelizations.h>

namespace shardwise {

/// `get_valid_parallelizations` refuses at once a list whose entries hold more shapes than this.
inline constexpr std::int64_t MAX_HELD_SHAPES = std::int64_t{1} << 21;

/// Whether the axis of the task grid that `get_grid_axis_name` calls so may have this degree, which may be 1.
using DegreeFilter = std::function<bool(std::string_view axis, std::int64_t degree)>;

/// Reads the names of the axes that may be split, such as `batch heads/8 copy`. A `/N` fixes a degree, `sum`
/// stands for every `sum(x)`, and `*` for every axis that is not named. An empty text allows everything.
Parsed<DegreeFilter> parse_degree_filter(Signature const& signature, std::string_view text);

/// The valid parallelizations of an operator, in the order of `get_valid_parallelizations`. It knows how many
/// there are and makes each on request, so its size and cost do not depend on their number.
class ParallelizationView {
 public:
  class Iterator {
   public:
    using iterator_category = std::input_iterator_tag;
    using value_type = Parallelization;
    using reference = Parallelization;
    using pointer = void;
    using difference_type = std::int64_t;

    Iterator() = default;
    Iterator(ParallelizationView const& view, std::int64_t index) : view_(&view), index_(index) {}

    Parallelization operator*() const { return view_->at(index_).value(); }
    Iterator& operator++() {
      ++index_;
      return *this;
    }
    Iterator operator++(int) { return {*view_, index_++}; }
    bool operator==(Iterator const&) const = default;

   private:
    ParallelizationView const* view_ = nullptr;
    std::int64_t index_ = 0;
  };

  /// The filter is asked once for each axis and degree, and is not kept.
  static Result<ParallelizationView> make(Signature const& signature, std::int64_t task_count,
                                          Allowances allowances, DegreeFilter const& filter);

  Signature const& signature() const { return signature_; }
  std::int64_t size() const { return counts_.empty() ? 0 : counts_[0]; }
  bool empty() const { return size() == 0; }

  /// Any one costs the same, so a search can draw them at random.
  Result<Parallelization> at(std::int64_t index) const;

  Iterator begin() const { return {*this, 0}; }
  Iterator end() const { return {*this, size()}; }

 private:
  /// False if a count overflows.
  bool count_ways();
  /// The ways in which the axes from `axis` on can make `task_count` tasks.
  std::int64_t get_count(int axis, std::int64_t task_count) const;

  Signature signature_;
  Allowances allowances_;
  std::vector<std::int64_t> divisors_;       ///< Of the task count, descending.
  std::vector<std::vector<CutLevel>> cuts_;  ///< For each axis, those that the rules and the filter accept.
  std::vector<std::int64_t> counts_;         ///< For each axis and divisor.
};

inline Result<ParallelizationView> view_valid_parallelizations(Signature const& signature,
                                                               std::int64_t task_count,
                                                               Allowances allowances = {},
                                                               DegreeFilter const& filter = {}) {
  return ParallelizationView::make(signature, task_count, allowances, filter);
}

/// `get_valid_parallelizations`, lazily and with a filter, for any count of tasks up to `MAX_DEVICES`.
template <Described Attrs>
Result<ParallelizationView> view_valid_parallelizations(Attrs const& attrs,
                                                        std::span<TensorShape const> inputs,
                                                        std::int64_t task_count, Allowances allowances = {},
                                                        DegreeFilter const& filter = {}) {
  SHARDWISE_ASSIGN(Signature const signature, get_signature(attrs, inputs));
  return view_valid_parallelizations(signature, task_count, allowances, filter);
}

SHARDWISE_TAKES_SHAPES_ONE_BY_ONE(view_valid_parallelizations)

}  // namespace shardwise

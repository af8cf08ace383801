#include "axis_plans.h"

namespace shardwise::targets {
namespace {

/// How many numbers are tried as divisors of a stride before 1 is settled for.
constexpr std::int64_t MAX_DIVISORS_TRIED = 8192;

/// A goal restated on every `step`th element of the input from `origin`.
struct View : AxisGoal {
  std::int64_t origin = 0;
  std::int64_t step = 1;
};

/// If all windows read the same residue of the dilation, those elements alone need no dilation.
std::optional<View> without_dilation(AxisGoal const& goal) {
  auto const& [window, size, outputs] = goal.axis;
  if (outputs > 1 && window.stride % window.dilation != 0) {
    return std::nullopt;
  }
  Window const all_taps{.kernel = ceil_div(goal.axis.span().size(), window.dilation),
                        .dilation = window.dilation,
                        .padding = window.padding};
  Range const real = get_taps_within(all_taps, 0, {0, size});
  View view{{{{.kernel = window.kernel,
               .stride = outputs > 1 ? window.stride / window.dilation : 1,
               .padding = {real.begin, 0}},
              real.size(),
              outputs},
             std::nullopt},
            window.start(0) + real.begin * window.dilation,
            window.dilation};
  if (goal.counted) {
    Range const taps = get_taps_within(all_taps, 0, *goal.counted);
    view.counted = {taps.begin - real.begin, taps.end - real.begin};
  }
  return view;
}

/// A lone undilated window can drop the taps that it neither reads nor counts.
View with_clipped_kernel(View view) {
  Range const kept = view.counted.value_or(intersect(view.axis.span(), {0, view.axis.size}));
  view.axis.window = {.kernel = kept.size(), .padding = {-kept.begin, 0}};
  return view;
}

std::int64_t find_divisor(std::int64_t number, std::int64_t at_most) {
  for (std::int64_t divisor = at_most; divisor > 1 && at_most - divisor < MAX_DIVISORS_TRIED; --divisor) {
    if (number % divisor == 0) {
      return divisor;
    }
  }
  return 1;
}

/// Padding at one end: by a step of its own, which crops if negative, and then by the pool.
struct End {
  std::int64_t by_step = 0;
  std::int64_t by_pool = 0;
};

class PlanLister {
 public:
  PlanLister(PoolAxis const& original, SharedFlags flags) : original_(original), flags_(flags) {}

  void add_plans(View const& view, std::int64_t max_stride) {
    std::int64_t const stride = view.axis.window.stride;
    std::int64_t const smaller = stride > max_stride ? find_divisor(stride, max_stride) : 1;
    add_plans_with_stride(view, stride);
    if (smaller > 1) {
      add_plans_with_stride(view, smaller);
    }
    if (stride > 1) {
      add_plans_with_stride(view, 1);
    }
  }

  std::vector<AxisPlan> plans;

 private:
  void add_plans_with_stride(View const& view, std::int64_t stride) {
    Window window = view.axis.window;
    window.stride = stride;
    window.ceil_mode = flags_.ceil_mode;
    std::int64_t const before = window.padding.before;
    // How far the last window reaches past the input, and how much of that an average counts.
    std::int64_t const reach = view.axis.span().end - view.axis.size;
    std::int64_t const counted =
        view.counted ? std::max<std::int64_t>(view.counted->end - view.axis.size, 0) : 0;
    std::int64_t const needed = std::max<std::int64_t>(reach, 0);

    InlineVector<End, 3> fronts{{0, before}};
    if (before > 0) {
      fronts.push_back({before, 0});
    }
    if (reach > before) {
      // Whole strides more in front, whose outputs are cut off again, let the padding be symmetric.
      fronts.push_back({0, before + ceil_div(reach - before, stride) * stride});
    }
    for (End const front : fronts) {
      for (End const back :
           {End{0, window.padding.after}, End{0, needed}, End{0, front.by_pool}, End{0, counted},
            End{reach, 0}, End{counted, 0}, End{counted, needed - counted}}) {
        add_plan(view, window, front, back);
      }
    }
    if (Result<Padding> const same = get_same_padding(window, view.axis.size)) {
      add_plan(view, window, {0, same->before}, {0, same->after});
    }
  }

  /// Adds the plan if it is right.
  void add_plan(View const& view, Window window, End front, End back) {
    PoolAxis const& wanted = view.axis;
    std::int64_t const shift = front.by_step + front.by_pool - wanted.window.padding.before;
    Range const stored{-front.by_step, wanted.size + back.by_step};
    Range const padded{stored.begin - front.by_pool, stored.end + back.by_pool};
    if (shift < 0 || shift % window.stride != 0 ||
        (view.counted &&
         intersect(flags_.count_include_pad ? padded : stored, wanted.span()) != view.counted)) {
      return;
    }
    window.padding = {front.by_pool, back.by_pool};
    Selection const output_cut{shift / window.stride, wanted.outputs,
                               wanted.outputs > 1 ? wanted.window.stride / window.stride : 1};
    Result<std::int64_t> const outputs = get_output_size(window, stored.size());
    if (!outputs || output_cut.start + (output_cut.count - 1) * output_cut.step >= *outputs ||
        has_empty_window(window, stored.size(), *outputs)) {
      return;
    }
    AxisPlan plan{.input_cut = {view.origin, std::min(wanted.size, stored.end), view.step},
                  .explicit_padding = {front.by_step, std::max<std::int64_t>(back.by_step, 0)},
                  .axis = {window, stored.size(), *outputs},
                  .output_cut = output_cut};
    plan.cost = get_cost(plan);
    auto const is_cheaper = [](AxisPlan const& a, AxisPlan const& b) {
      return std::pair{a.drops_outputs(), a.cost} < std::pair{b.drops_outputs(), b.cost};
    };
    plans.insert(std::upper_bound(plans.begin(), plans.end(), plan, is_cheaper), plan);
  }

  double get_cost(AxisPlan const& plan) const {
    auto const passes = [&](bool is_needed, std::int64_t elements) {
      return is_needed ? static_cast<double>(elements) / static_cast<double>(original_.size) : 0;
    };
    return passes(plan.input_cut.count != original_.size, plan.input_cut.count) +
           passes(plan.explicit_padding != Padding{}, plan.axis.size) +
           passes(true, plan.axis.outputs) * static_cast<double>(original_.window.kernel) +
           passes(plan.drops_outputs(), original_.outputs);
  }

  PoolAxis const& original_;
  SharedFlags flags_;
};

}  // namespace

std::vector<AxisPlan> list_axis_plans(AxisGoal const& goal, SharedFlags flags, std::int64_t max_stride) {
  PlanLister lister{goal.axis, flags};
  lister.add_plans({goal}, max_stride);
  if (std::optional<View> const undilated = without_dilation(goal)) {
    if (goal.axis.window.dilation > 1) {
      lister.add_plans(*undilated, max_stride);
    }
    if (goal.axis.outputs == 1) {
      lister.add_plans(with_clipped_kernel(*undilated), max_stride);
    }
  }
  return std::move(lister.plans);
}

}  // namespace shardwise::targets

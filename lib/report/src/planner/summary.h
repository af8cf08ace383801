#pragma once

#include <shardwise/report/plan.h>

#include "planner/nodes.h"

// What people are told of a plan, on a terminal and on its page. A table's first row is its heading.

namespace shardwise::report::plans {

std::string describe_strategy(AnnotatedPlan const& annotated);

/// `A training step in bf16 on 64 devices (node 8 x gpu 8)`
std::string describe_step(Plan const& plan);

/// What a step gets done, from which its rates follow for any duration.
struct Work {
  double samples = 0;
  double tokens = 0;         ///< 0 unless it is a model of sequences of tokens.
  double ideal_seconds = 0;  ///< Of the model's products, at the full rate of all devices.

  std::string format_utilisation(double seconds) const;
};

Work measure_work(AnnotatedPlan const& annotated, Step const& step);

/// The amount a second, to three digits: `12,300` or `5.67`.
std::string format_rate(double amount, double seconds);

struct Comparison {
  Rows rows;
  std::vector<double> seconds;  ///< For each row after the heading. It is 0 for a baseline that does not fit.
};

/// The plan beside the baselines and the bound.
Comparison compare(Plan const& plan, Work const& work);

/// What trains, and for each reason what does not. It has no heading.
Rows get_parameter_rows(Plan const& plan);

struct TitledTable {
  std::string_view title;
  Rows rows;
};

/// The opaque operators that have no rule, the costliest first.
TitledTable list_opaque_operators(AnnotatedPlan const& annotated);
/// The costliest transfers and gradient reductions, with equal ones added up.
TitledTable list_transfers(AnnotatedPlan const& annotated, std::size_t count);
/// The statistics that nodes exchange, the largest first, with equal ones counted.
TitledTable list_exchanges(AnnotatedPlan const& annotated, std::size_t count);

/// Calls `visit` with the name in words and the member of each part of a `StepTime` or a `DeviceMemory`.
template <typename Parts, typename Visit>
void for_each_part(Visit visit) {
  for_each_field<Parts>([&](auto const& field) {
    std::string name{field.name};
    std::replace(name.begin(), name.end(), '_', ' ');
    visit(std::is_same_v<Parts, DeviceMemory> && name == "optimizer" ? "optimizer state" : name,
          field.member);
  });
}

}  // namespace shardwise::report::plans

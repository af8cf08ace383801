#pragma once

#include "planner/summary.h"

// The sections of a plan's page, and the markup that they share.

namespace shardwise::report::plans {

/// The step's timeline, and its memory over the same time.
std::string draw_step(AnnotatedPlan const& annotated, Step const& step);
std::string draw_layers(AnnotatedPlan const& annotated);
std::string draw_graph(AnnotatedPlan const& annotated);

/// A part of a step's time or memory. Its colour stands for nothing else.
template <typename Parts>
struct Paint {
  std::string name;
  double Parts::*part;
  std::string css_class;
};

template <typename Parts>
std::vector<Paint<Parts>> const& get_paints() {
  static std::vector<Paint<Parts>> const PAINTS = [] {
    std::vector<Paint<Parts>> paints;
    for_each_part<Parts>([&](std::string const& name, double Parts::*part) {
      std::string css_class = (std::is_same_v<Parts, StepTime> ? "time-" : "memory-") + name;
      std::replace(css_class.begin(), css_class.end(), ' ', '-');
      paints.push_back({name, part, css_class});
    });
    return paints;
  }();
  return PAINTS;
}

/// Users' text, which a line may break after its dots, commas and opening parentheses.
std::string mark_up_text(std::string_view text);

/// A narrow page has no headings over its columns, and shows each cell's `label` before it.
std::string make_cell(std::string_view tag, std::string_view label, std::string_view text);

}  // namespace shardwise::report::plans

#pragma once

#include <shardwise/graph/builder.h>

#include "view.h"

namespace shardwise::graphs {

struct ValueState {
  enum class Kind : std::uint8_t {
    FOLDED,       ///< A constant with its `values`.
    RECIPE,       ///< A constant that the draft's step `base` makes.
    COMPUTED,     ///< `view` of the draft's tensor `base`. It becomes nodes only when an operator reads it.
    SIDE_OUTPUT,  ///< It has only a shape.
  };

  Kind kind = Kind::SIDE_OUTPUT;
  std::shared_ptr<std::vector<double> const> values{};
  int base = 0;
  View view{};
  std::string name{};
  std::vector<int> covers{};  ///< The labels of views that no node has computed yet.
  std::shared_ptr<void const> owner{};
};

/// Unlike `==`, this tells the two zeros apart, and finds a NaN equal to itself.
bool have_same_bits(std::vector<double> const& a, std::vector<double> const& b);

}  // namespace shardwise::graphs

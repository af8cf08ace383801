#pragma once

#include <shardwise/op-attrs/operator.h>

namespace shardwise::report {

/// An SVG drawing of how queries cut their first input: one panel for each, one below the other.
class Picture {
 public:
  /// A query that is refused gets no panel.
  Status add(Query const& query);

  bool empty() const { return panels_ == 0; }
  std::string to_svg() const;

 private:
  std::string body_;
  double width_ = 0;
  double height_ = 0;
  std::int64_t panels_ = 0;
};

}  // namespace shardwise::report

#pragma once

#include <shardwise/op-attrs/operator.h>

namespace shardwise::cli {

/// An SVG drawing of how queries cut their first input: one panel for each, one below the other.
class Picture {
 public:
  /// Of an accepted query.
  void add(Query const& query, Inference const& inference, HaloPlan const& halo);

  bool empty() const { return panels_ == 0; }
  std::string to_svg() const;

 private:
  std::string body_;
  double width_ = 0;
  double height_ = 0;
  std::int64_t panels_ = 0;
};

}  // namespace shardwise::cli

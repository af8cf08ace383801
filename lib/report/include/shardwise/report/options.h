#pragma once

#include <functional>

#include <shardwise/report/answers.h>

// Every valid parallelization of a query into `devices` tasks. The query's own degrees are ignored.

namespace shardwise::report {

/// A table for people stops here, unless it is given a `limit`.
inline constexpr std::int64_t USUAL_OPTIONS_SHOWN = 1000;

/// Which options to list.
struct Selection {
  std::string only{};                   ///< The axes that may be split, as `parse_degree_filter` reads them.
  std::optional<std::int64_t> limit{};  ///< Stops after so many.

  auto operator<=>(Selection const&) const = default;
  static constexpr auto fields() {
    return std::tuple{defaulted("only", &Selection::only), defaulted("limit", &Selection::limit)};
  }
};

/// Gives `print` the answer piece by piece, so that any length takes the same memory. A refusal comes before
/// the first piece.
Parsed<void> print_options(Query const& query, std::int64_t devices, Format format,
                           Selection const& selection, std::function<void(std::string_view)> const& print);

/// The same in one string, which holds at most `MAX_HELD_SHAPES`.
Parsed<std::string> report_options(Query const& query, std::int64_t devices, Format format,
                                   Selection const& selection = {});

}  // namespace shardwise::report

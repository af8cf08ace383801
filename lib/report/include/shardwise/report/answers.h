#pragma once

#include <shardwise/op-attrs/operator.h>
#include <shardwise/report/text.h>

// Answers to queries, as docs/command-line.md describes them.

namespace shardwise::report {

/// What an answer has besides shapes and communication.
struct Details {
  bool tasks = false;
  bool signature = false;

  auto operator<=>(Details const&) const = default;
  static constexpr auto fields() {
    return std::tuple{defaulted("tasks", &Details::tasks), defaulted("signature", &Details::signature)};
  }
};

Result<std::string> report_inference(Query const& query, Format format, Details details = {});

std::string report_refusal(Query const& query, Error const& error, Format format);

/// Of something other than a query, such as a plan.
std::string report_refusal(Error const& error, Format format);

/// The line of JSON that holds the place of a query that could not be read.
std::string report_unreadable_query(Error const& error);

/// The line that names a query above its answer for people.
std::string format_heading(Query const& query);

}  // namespace shardwise::report

#include <shardwise/report/verification.h>

#include "json_line.h"

namespace shardwise::report {

std::string report_verification(Query const& query, reference::Verification const& verification,
                                Format format) {
  if (format == Format::JSON) {
    Json json{{"matches", verification.matches()},
              {"tasks", verification.task_count},
              {"difference", write_json(verification.difference)}};
    if (!verification.matches()) {
      json["mismatch"] = verification.mismatch;
    }
    return to_line(json);
  }
  if (!verification.matches()) {
    return format_heading(query) + "  MISMATCH: " + verification.mismatch + '\n';
  }
  return format_heading(query) +
         fmt::format("  {} compute{} the same as one device (greatest difference {:.2g})\n",
                     format_count(verification.task_count, "task"), verification.task_count == 1 ? "s" : "",
                     verification.difference);
}

}  // namespace shardwise::report

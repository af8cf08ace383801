#include <shardwise/report/answers.h>

#include "json_line.h"

namespace shardwise::report {

std::string format_heading(Query const& query) {
  return printable(query.name.empty() ? to_string(query.op) : query.name) + '\n';
}

std::string report_refusal(Query const& query, Error const& error, Format format) {
  if (format == Format::JSON) {
    return error.refusal ? write_line({{"error", *error.refusal}}) : report_refusal(error, format);
  }
  Rows rows;
  for (int index = 0; index < std::ssize(query.inputs); ++index) {
    // A long list shows only its start and the input at fault.
    if (index < MAX_INPUTS || (error.refusal && index == error.refusal->operand)) {
      rows.push_back({fmt::format("input {}", index), to_string(query.inputs[index])});
    }
  }
  rows.push_back({"refused", std::string{to_string(error.code)}});
  std::string message = "  ";
  for (char const letter : printable(error.message)) {
    message += letter == '\n' ? "\n  " : std::string{letter};
  }
  return format_heading(query) + format_table(rows) + message + '\n';
}

std::string report_refusal(Error const& error, Format format) {
  return format == Format::JSON
             ? write_line({{"error", error}})
             : printable(fmt::format("refused: {}\n{}\n", to_string(error.code), error.message));
}

std::string report_unreadable_query(Error const& error) {
  return to_line({{"error", {{"code", "unreadable_query"}, {"message", error.message}}}});
}

}  // namespace shardwise::report

#pragma once

#include <stdexcept>
#include <string_view>

#include "framework/command.h"

namespace shardwise::cli {

/// Standard output cannot be written. It ends the command; `run_program` reports it.
struct OutputFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// To standard output.
void print(std::string_view text);
void flush_output();

/// Writes `shardwise: <message>` to standard error, and returns `UNUSABLE`.
ExitStatus complain(std::string_view message);

/// Users' text for a terminal: control characters other than a newline are spelt out.
std::string printable(std::string_view text);

/// Users' text for SVG or HTML, in an element or a quoted attribute.
std::string escape_markup(std::string_view text);

/// `1.5 MiB`
std::string format_bytes(double bytes);

/// Rows in aligned columns, each line after `indent` spaces.
std::string format_table(std::vector<std::vector<std::string>> const& rows, int indent = 2);

}  // namespace shardwise::cli

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <shardwise/op-attrs/printing.h>

// This library turns answers into strings. It opens no file and prints nothing.

namespace shardwise::report {

using shardwise::operator<<;

/// `TEXT` is lines for people, and `JSON` one line for programs. Both end in a newline.
enum class Format : std::uint8_t { TEXT, JSON };

constexpr auto enum_names(Format) {
  return make_names("text", "json");
}

/// Users' text for a terminal: control characters other than a newline are spelt out.
std::string printable(std::string_view text);

/// Users' text for SVG or HTML, in an element or a quoted attribute.
std::string escape_markup(std::string_view text);

/// `1.5 MiB`
std::string format_bytes(double bytes);

/// `12.3 ms`
std::string format_seconds(double seconds);

/// `1 task`, `2 tasks`
std::string format_count(std::int64_t count, std::string_view noun);

using Rows = std::vector<std::vector<std::string>>;

/// Rows in aligned columns, each line after `indent` spaces.
std::string format_table(Rows const& rows, int indent = 2);

}  // namespace shardwise::report

#include "framework/console.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>

namespace shardwise::cli {
namespace {

[[noreturn]] void fail_output() {
  throw OutputFailure{fmt::format("cannot write to standard output: {}", std::strerror(errno))};
}

}  // namespace

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size()) {
    fail_output();
  }
}

void flush_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    fail_output();
  }
}

ExitStatus complain(std::string_view message) {
  // Keeps the two streams in order on a terminal. A failure here is seen by the next `flush_output`.
  std::fflush(stdout);
  std::fputs(("shardwise: " + printable(message) + '\n').c_str(), stderr);
  return ExitStatus::UNUSABLE;
}

std::string printable(std::string_view text) {
  std::string shown;
  for (char const letter : text) {
    bool const is_control = (static_cast<unsigned char>(letter) < ' ' && letter != '\n') || letter == '\x7f';
    shown += is_control ? fmt::format("\\x{:02x}", int{letter}) : std::string{letter};
  }
  return shown;
}

std::string escape_markup(std::string_view text) {
  std::string escaped;
  for (char const letter : printable(text)) {
    bool const is_special = std::string_view{"&<>\"'"}.find(letter) != std::string_view::npos;
    escaped += is_special ? fmt::format("&#{};", int{letter}) : std::string{letter};
  }
  return escaped;
}

std::string format_bytes(double bytes) {
  constexpr std::array UNITS{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  std::size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < UNITS.size(); ++unit) {
    bytes /= 1024;
  }
  return fmt::format("{:.{}f} {}", bytes, unit == 0 ? 0 : 1, UNITS[unit]);
}

std::string format_table(std::vector<std::vector<std::string>> const& rows, int indent) {
  std::vector<std::size_t> widths;
  for (std::vector<std::string> const& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    // A row's last cell may run on, so it widens no column.
    for (std::size_t column = 0; column + 1 < row.size(); ++column) {
      widths[column] = std::max(widths[column], printable(row[column]).size());
    }
  }
  std::string text;
  for (std::vector<std::string> const& row : rows) {
    std::string line(static_cast<std::size_t>(indent), ' ');
    for (std::size_t column = 0; column < row.size(); ++column) {
      line += fmt::format("{:{}}  ", printable(row[column]), std::max<std::size_t>(widths[column], 1));
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

}  // namespace shardwise::cli

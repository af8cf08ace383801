#include <shardwise/report/text.h>

#include <algorithm>
#include <array>

namespace shardwise::report {
namespace {

/// A newline too is spelt out, since it would start a row of its own.
std::string format_cell(std::string_view text) {
  std::string cell = printable(text);
  for (std::size_t at = cell.find('\n'); at != std::string::npos; at = cell.find('\n', at)) {
    cell.replace(at, 1, "\\x0a");
  }
  return cell;
}

/// In a terminal's columns, as fmt estimates them when it pads.
std::size_t get_width(std::string_view text) {
  if (std::all_of(text.begin(), text.end(),
                  [](char letter) { return static_cast<unsigned char>(letter) < 128; })) {
    return text.size();
  }
  std::size_t const ample = 2 * text.size();
  return ample - (fmt::formatted_size("{:{}}", text, ample) - text.size());
}

}  // namespace

std::string printable(std::string_view text) {
  auto const is_control = [](char letter) {
    return (static_cast<unsigned char>(letter) < ' ' && letter != '\n') || letter == '\x7f';
  };
  std::string shown;
  for (auto next = text.begin(); next != text.end();) {
    auto const control = std::find_if(next, text.end(), is_control);
    shown.append(next, control);
    for (next = control; next != text.end() && is_control(*next); ++next) {
      shown += fmt::format("\\x{:02x}", int{*next});
    }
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

std::string format_seconds(double seconds) {
  auto const [scale, unit] = seconds >= 1      ? std::pair{1.0, "s"}
                             : seconds >= 1e-3 ? std::pair{1e3, "ms"}
                                               : std::pair{1e6, "us"};
  return fmt::format("{:.{}f} {}", seconds * scale, seconds * scale < 10 ? 2 : 1, unit);
}

std::string format_count(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_table(Rows const& rows, int indent) {
  std::vector<std::size_t> widths;
  for (std::vector<std::string> const& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    // A row's last cell may run on, so it widens no column.
    for (std::size_t column = 0; column + 1 < row.size(); ++column) {
      widths[column] = std::max(widths[column], get_width(format_cell(row[column])));
    }
  }
  std::string text;
  for (std::vector<std::string> const& row : rows) {
    std::string line(static_cast<std::size_t>(indent), ' ');
    for (std::size_t column = 0; column < row.size(); ++column) {
      std::string const cell = format_cell(row[column]);
      std::size_t const width = get_width(cell);
      line.append(cell).append(std::max({widths[column], width, std::size_t{1}}) - width + 2, ' ');
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

}  // namespace shardwise::report

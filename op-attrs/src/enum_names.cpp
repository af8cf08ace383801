#include <shardwise/op-attrs/enum_names.h>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace shardwise {

std::optional<std::size_t> find_name(std::span<std::string_view const> names, std::string_view text) {
  // Not std::tolower, whose answer depends on the locale.
  auto const same_letter = [](char lower, char c) { return lower == (c >= 'A' && c <= 'Z' ? c + 32 : c); };
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (std::equal(names[i].begin(), names[i].end(), text.begin(), text.end(), same_letter)) {
      return i;
    }
  }
  return std::nullopt;
}

std::string join_names(std::span<std::string_view const> names) {
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace shardwise

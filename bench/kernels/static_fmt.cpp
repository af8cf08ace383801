// Debian has no static {fmt}. Its header-only form defines the function that the libraries call.

#define FMT_HEADER_ONLY
#include <fmt/format.h>

[[gnu::used]] static std::string (*const keep_vformat)(fmt::string_view, fmt::format_args) = &fmt::vformat;

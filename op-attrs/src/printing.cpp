#include <shardwise/op-attrs/printing.h>

namespace shardwise {

std::string detail::print_number(double number) {
  std::string const text = fmt::format("{}", number);
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

}  // namespace shardwise

#pragma once

#include <shardwise/op-attrs/json.h>

namespace shardwise::report {

inline std::string to_line(Json const& answer) {
  return dump_json(answer) + '\n';
}

}  // namespace shardwise::report

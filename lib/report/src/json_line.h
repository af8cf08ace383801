#pragma once

#include <shardwise/op-attrs/json.h>

namespace shardwise::report {

inline std::string to_line(Json const& answer) {
  return dump_json(answer) + '\n';
}

/// The same for an object of these members, without building it.
inline std::string write_line(JsonMembers members) {
  return write_json_text([&](JsonOutput& output) { write_object(output, members); }) + '\n';
}

}  // namespace shardwise::report

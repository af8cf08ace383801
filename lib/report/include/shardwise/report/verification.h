#pragma once

#include <shardwise/reference/verify.h>
#include <shardwise/report/answers.h>

// Link shardwise::report-reference.

namespace shardwise::report {

std::string report_verification(Query const& query, reference::Verification const& verification,
                                Format format);

}  // namespace shardwise::report

#pragma once

#include <shardwise/report/answers.h>
#include <shardwise/report/query_splitter.h>

#include "framework/command.h"
#include "framework/console.h"

namespace shardwise::cli {

/// For the flag `--json`.
inline report::Format get_format(bool json) {
  return json ? report::Format::JSON : report::Format::TEXT;
}

/// The arguments of every command that answers queries.
struct QueryArguments {
  std::string file;
  bool json = false;

  std::vector<Option> options();
  report::Format format() const { return get_format(json); }
};

/// For a query that cannot be read or used. The error goes to standard error, and with `--json` also holds
/// the query's place among the answers.
ExitStatus complain_about_query(Error const& error, QueryArguments const& arguments);

/// Calls `answer` on each query of the file in turn, and returns the worst status.
ExitStatus for_each_query(QueryArguments const& arguments,
                          std::function<ExitStatus(Query const&)> const& answer,
                          report::QueryCheck const& check = {});

/// For commands that take exactly one. The error names the file.
Parsed<Query> read_one_query(std::string const& path, report::QueryCheck const& check = {});

/// Prints the answer, or the refusal in its place.
ExitStatus print_answer(Query const& query, Parsed<std::string> const& answer, report::Format format);

}  // namespace shardwise::cli

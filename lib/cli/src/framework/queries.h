#pragma once

#include <shardwise/op-attrs/json.h>

#include "framework/command.h"
#include "framework/console.h"
#include "framework/query_splitter.h"

namespace shardwise::cli {

/// The arguments of every command that answers queries.
struct QueryArguments {
  std::string file;
  bool json = false;

  std::vector<Option> options();
};

/// Calls `answer` on each query of the file in turn, and returns the worst status. A query that cannot be
/// read is reported on standard error, and with `--json` also holds its place among the answers.
ExitStatus for_each_query(QueryArguments const& arguments,
                          std::function<ExitStatus(Query const&)> const& answer,
                          QueryKind kind = QueryKind::ANY);

/// For commands that take exactly one. The error names the file.
Parsed<Query> read_one_query(std::string const& path, QueryKind kind);

/// One line.
void print_json(Json const& answer);

/// The line that names a query above its answer for people.
std::string format_heading(Query const& query);

/// Prints a refusal as the query's answer, and returns `REFUSED`.
ExitStatus print_refusal(Query const& query, ShapeError const& error, bool json);

}  // namespace shardwise::cli

#include "framework/queries.h"

#include <fmt/format.h>

#include "framework/files.h"

namespace shardwise::cli {
namespace {

/// Reads whatever has arrived and answers it at once, so that another program can converse over a pipe.
Parsed<void> read_queries(std::string const& path, report::QueryCheck const& check,
                          report::QuerySplitter::Receiver const& receiver) {
  SHARDWISE_ASSIGN(Descriptor const file, open_input(path));
  std::string const name = get_display_name(path);
  bool has_query = false;
  auto const receive = [&](Parsed<Query> const& query) {
    has_query = true;
    query ? receiver(query) : receiver(tl::unexpected{query.error().within(name)});
  };
  report::QuerySplitter splitter{receive, check};
  std::array<char, 1 << 16> block;
  while (true) {
    SHARDWISE_ASSIGN(std::string_view const bytes, read_some(file, path, block));
    if (bytes.empty()) {
      break;
    }
    // A file that is not text would otherwise give an error for each of its lines.
    if (!has_query && bytes.substr(0, 4).find('\0') != std::string_view::npos) {
      return failure(ErrorCode::UNREADABLE, name + ": a NUL byte; JSON must be saved as UTF-8");
    }
    splitter.feed(bytes);
    flush_output();
  }
  splitter.finish();
  if (!splitter.list_error().empty()) {
    return failure(ErrorCode::UNREADABLE, name + ": " + splitter.list_error());
  }
  return has_query ? Parsed<void>{} : failure(ErrorCode::UNREADABLE, name + ": there is no query in it");
}

}  // namespace

std::vector<Option> QueryArguments::options() {
  return {file_option("FILE", "One query, a list of them, or one after another; - is standard input", &file,
                      FileUse::READ),
          {"--json", "Answer with one line of JSON for each query", &json}};
}

ExitStatus complain_about_query(Error const& error, QueryArguments const& arguments) {
  if (arguments.json) {
    print(report::report_unreadable_query(error));
  }
  return complain(error.message);
}

ExitStatus for_each_query(QueryArguments const& arguments,
                          std::function<ExitStatus(Query const&)> const& answer,
                          report::QueryCheck const& check) {
  ExitStatus worst = ExitStatus::ACCEPTED;
  bool is_first = true;
  Parsed<void> const finished = read_queries(arguments.file, check, [&](Parsed<Query> const& query) {
    if (query) {
      print(arguments.json || is_first ? "" : "\n");
      is_first = false;
      worst = std::max(worst, answer(*query));
      return;
    }
    worst = complain_about_query(query.error(), arguments);
  });
  return finished ? worst : complain(finished.error().message);
}

Parsed<Query> read_one_query(std::string const& path, report::QueryCheck const& check) {
  std::optional<Parsed<Query>> only;
  SHARDWISE_TRY(read_queries(path, check, [&](Parsed<Query> const& query) {
    if (!only || (*only && !query)) {
      only = query;
    } else if (*only) {
      only = failure(ErrorCode::UNREADABLE,
                     get_display_name(path) + ": it holds several queries, but this takes one");
    }
  }));
  return *only;
}

ExitStatus print_answer(Query const& query, Parsed<std::string> const& answer, report::Format format) {
  answer ? print(*answer) : print(report::report_refusal(query, answer.error(), format));
  return answer ? ExitStatus::ACCEPTED : ExitStatus::REFUSED;
}

}  // namespace shardwise::cli

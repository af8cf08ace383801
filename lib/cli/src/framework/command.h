#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

// Commands as plain data, so that only one file pays for compiling CLI11.

namespace shardwise::cli {

/// Ordered so that the greatest of several is the one to report.
enum class ExitStatus { ACCEPTED = 0, REFUSED = 1, UNUSABLE = 2 };

/// What a command does with the file that an option names.
enum class FileUse { NONE, READ, WRITE };

struct Option {
  std::string name;  ///< `--json`, or `FILE` for a positional argument.
  std::string help;
  /// A `bool` is a flag, and a vector may be given many times. Numbers must be positive.
  std::variant<bool*, std::string*, std::int64_t*, std::vector<std::string>*> target;
  std::string value_name{};  ///< What help calls the value, such as `N`.
  bool is_required = false;  ///< A positional argument always is.
  FileUse use = FileUse::NONE;
};

/// `run_program` refuses to let a command write over a file that it reads.
inline Option file_option(std::string name, std::string help, std::string* path, FileUse use,
                          bool is_required = false) {
  std::string value_name = name.starts_with('-') ? "FILE" : "";
  return {std::move(name), std::move(help), path, std::move(value_name), is_required, use};
}

struct Command {
  std::string name;
  std::string summary;
  std::string example;
  std::vector<Option> options{};
  /// It owns what the options point to.
  std::function<ExitStatus()> run{};
};

/// The complaint, if a file that the options or standard output write is one that they also read or write.
std::optional<std::string> find_file_clash(std::span<Option const> options);

/// Parses the arguments, then runs the subcommand they name, or `program` itself if there are none.
/// Output that cannot be written, and memory that runs out, end in a message and `UNUSABLE`.
ExitStatus run_program(Command const& program, std::span<Command const> subcommands, int argc, char** argv);

}  // namespace shardwise::cli

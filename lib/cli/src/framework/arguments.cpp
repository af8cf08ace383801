#include <CLI/CLI.hpp>
#include <charconv>
#include <csignal>

#include "framework/command.h"
#include "framework/console.h"

namespace shardwise::cli {
namespace {

/// CLI11's own conversion would read 010 as octal, and let an overflow through.
void read_positive_number(std::string const& name, std::string const& text, std::int64_t& number) {
  auto const [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size() || number < 1) {
    throw CLI::ValidationError{name, "expected a whole number of 1 or more, but got '" + text + "'"};
  }
}

void declare(CLI::App& app, Option const& option) {
  if (bool* const* const flag = std::get_if<bool*>(&option.target)) {
    app.add_flag(option.name, **flag, option.help);
    return;
  }
  CLI::Option* added = nullptr;
  if (std::string* const* const text = std::get_if<std::string*>(&option.target)) {
    added = app.add_option(option.name, **text, option.help);
    added->check(
        [](std::string const& value) -> std::string { return value.empty() ? "the value is empty" : ""; });
  } else if (std::int64_t* const* const number = std::get_if<std::int64_t*>(&option.target)) {
    added = app.add_option_function<std::string>(
        option.name,
        [&option, number](std::string const& value) { read_positive_number(option.name, value, **number); },
        option.help);
  } else {
    added = app.add_option(option.name, *std::get<std::vector<std::string>*>(option.target), option.help);
    added->allow_extra_args(false);
  }
  added->type_name(option.value_name)->required(option.is_required || !option.name.starts_with('-'));
}

void declare(CLI::App& app, Command const& command) {
  app.footer("Example:\n  " + command.example);
  for (Option const& option : command.options) {
    declare(app, option);
  }
}

ExitStatus run_command(Command const& command) {
  std::optional<std::string> const clash = find_file_clash(command.options);
  return clash ? complain(*clash) : command.run();
}

ExitStatus parse_and_run(Command const& program, std::span<Command const> subcommands, int argc,
                         char** argv) {
  CLI::App app{program.summary, program.name};
  app.set_version_flag("--version", program.name + " " SHARDWISE_VERSION);
  declare(app, program);
  app.require_subcommand(0, 1);
  for (Command const& command : subcommands) {
    declare(*app.add_subcommand(command.name, command.summary), command);
  }
  try {
    app.parse(argc, argv);
  } catch (CLI::Success const& request) {
    std::ostringstream text;
    app.exit(request, text);
    print(text.str());
    return ExitStatus::ACCEPTED;
  } catch (CLI::ParseError const& error) {
    std::string const chosen =
        app.get_subcommands().empty() ? "" : ' ' + app.get_subcommands()[0]->get_name();
    return complain(error.what() + ("; see '" + program.name + chosen + " --help'"));
  }
  for (Command const& command : subcommands) {
    if (app.got_subcommand(command.name)) {
      return run_command(command);
    }
  }
  if (program.run) {
    return run_command(program);
  }
  std::fputs(app.help().c_str(), stderr);
  return ExitStatus::UNUSABLE;
}

}  // namespace

ExitStatus run_program(Command const& program, std::span<Command const> subcommands, int argc, char** argv) {
  // A closed pipe or a full quota then fails the write, which is reported, instead of ending the process.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    ExitStatus const status = parse_and_run(program, subcommands, argc, argv);
    flush_output();
    return status;
  } catch (OutputFailure const& failure) {
    return complain(failure.what());
  } catch (std::bad_alloc const&) {
    return complain("out of memory");
  }
}

}  // namespace shardwise::cli

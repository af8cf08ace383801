#include "framework/files.h"

#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

namespace shardwise::cli {
namespace {

namespace fs = std::filesystem;

struct Folder {
  std::string name = fs::temp_directory_path() / "shardwise-XXXXXX";
  std::string file = mkdtemp(name.data()) + std::string{"/out"};

  Folder() { REQUIRE(write_file(file, "old").has_value()); }
  Folder(Folder const&) = delete;
  ~Folder() { fs::remove_all(name); }

  void check_holds_only(std::string const& text) const {
    CHECK(read_file(file, 100).value() == text);
    CHECK(std::distance(fs::directory_iterator{name}, {}) == 1);
  }
};

constexpr std::array CREATORS{&OutputFile::create, &OutputFile::create_named};

TEST_CASE("an output replaces the old file only when it is committed") {
  for (auto const create : CREATORS) {
    for (bool const commits : {false, true}) {
      Folder const folder;
      {
        Parsed<OutputFile> output = create(folder.file);
        REQUIRE(output.value().write("new").has_value());
        CHECK(read_file(folder.file, 100).value() == "old");
        CHECK((!commits || output->commit().has_value()));
      }
      folder.check_holds_only(commits ? "new" : "old");
    }
  }
}

TEST_CASE("a signal to the writer's whole group leaves no file behind") {
  for (auto const create : CREATORS) {
    for (int const signal : {SIGINT, SIGKILL}) {
      Folder const folder;
      // The writer and its cleaner inherit the pipe, so it ends when both have.
      std::array<int, 2> ends{};
      REQUIRE(pipe(ends.data()) == 0);
      Descriptor const reading{ends[0]};
      pid_t const writer = fork();
      if (writer == 0) {
        std::signal(SIGINT, SIG_DFL);
        setpgid(0, 0);
        if (Parsed<OutputFile> output = create(folder.file); output && output->write("half")) {
          kill(-getpid(), signal);
        }
        _exit(1);
      }
      close(ends[1]);
      int status = 0;
      REQUIRE(waitpid(writer, &status, 0) == writer);
      CHECK(WTERMSIG(status) == signal);
      char none = 0;
      CHECK(read(reading.get(), &none, 1) == 0);
      folder.check_holds_only("old");
    }
  }
}

}  // namespace
}  // namespace shardwise::cli

#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <utility>

#include <shardwise/op-attrs/error.h>

// Errors here name the file and the cause.

namespace shardwise::cli {

/// `path`, or "standard input" for `-`.
std::string get_display_name(std::string const& path);

/// Closes its file.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

/// Opening a named pipe waits for its writer, in vain if a pipe will then be refused.
enum class Pipes { WAIT, DO_NOT_WAIT };

/// `-` is standard input.
Parsed<Descriptor> open_input(std::string const& path, Pipes pipes = Pipes::WAIT);

/// Whatever has arrived, up to the size of `block`. It is empty at the end.
Parsed<std::string_view> read_some(Descriptor const& file, std::string const& path, std::span<char> block);

/// All of a file, or of standard input for `-`, unless it has more than `max_bytes`.
Parsed<std::string> read_file(std::string const& path, std::int64_t max_bytes);

/// A file that takes the place of `path` only once it is complete. Until then it has no name, so however the
/// process ends, it leaves the folder as it was. A device or a pipe is written directly.
class OutputFile {
 public:
  static Parsed<OutputFile> create(std::string const& path);

  /// What `create` does where every file needs a name, as on NFS. A second process waits for this one to
  /// end, and removes the temporary file if it is still there.
  static Parsed<OutputFile> create_named(std::string const& path);

  OutputFile(OutputFile&&) noexcept = default;
  OutputFile& operator=(OutputFile&&) = delete;
  ~OutputFile();

  int descriptor() const { return file_.get(); }

  Parsed<void> write(std::string_view bytes);
  Parsed<void> commit();

 private:
  explicit OutputFile(std::string path) : given_path_(std::move(path)) {}

  Parsed<void> find_target();
  bool start_cleaner();
  bool give_name();
  tl::unexpected<Error> fail() const;

  std::string given_path_;
  std::string target_path_;  ///< With links followed. Empty for a device or a pipe.
  std::string temporary_path_;
  std::optional<mode_t> replaced_mode_;
  Descriptor file_;
  Descriptor cleaner_pipe_;
  pid_t cleaner_ = -1;
};

/// Through an `OutputFile`.
Parsed<void> write_file(std::string const& path, std::string_view bytes);

}  // namespace shardwise::cli

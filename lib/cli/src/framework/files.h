#pragma once

#include <cstdio>
#include <memory>
#include <string>

#include <shardwise/op-attrs/shape_error.h>

// Errors here name the file and the cause.

namespace shardwise::cli {

/// `path`, or "standard input" for `-`.
std::string get_display_name(std::string const& path);

struct CloseUnlessStandard {
  void operator()(std::FILE* file) const;
};
using InputFile = std::unique_ptr<std::FILE, CloseUnlessStandard>;

/// `-` is standard input.
Parsed<InputFile> open_input(std::string const& path);

/// All of a file, or of standard input for `-`, unless it has more than `max_bytes`.
Parsed<std::string> read_file(std::string const& path, std::int64_t max_bytes);

/// A file that takes the place of `path` only once it is complete. Dropped without `commit`, it leaves
/// `path` as it was. A device or a pipe is written directly.
class OutputFile {
 public:
  static Parsed<OutputFile> create(std::string const& path);

  OutputFile(OutputFile&& other) noexcept;
  OutputFile& operator=(OutputFile&&) = delete;
  ~OutputFile();

  /// Where the bytes are going for now, for other processes that write parts of the file.
  std::string const& temporary_path() const {
    return temporary_path_.empty() ? target_path_ : temporary_path_;
  }

  Parsed<void> write(std::string_view bytes);
  Parsed<void> commit();

 private:
  OutputFile() = default;
  tl::unexpected<std::string> fail() const;

  std::string given_path_;
  std::string target_path_;
  std::string temporary_path_;
  int descriptor_ = -1;
};

/// Refuses an `output`, given by `option`, that is the same file as one of the inputs.
Parsed<void> check_overwrites_no_input(std::string const& option, std::string const& output,
                                       std::initializer_list<std::string> inputs);

/// Through an `OutputFile`.
Parsed<void> write_file(std::string const& path, std::string_view bytes);

}  // namespace shardwise::cli

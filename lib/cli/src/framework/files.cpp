#include "framework/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "framework/console.h"

namespace shardwise::cli {
namespace {

tl::unexpected<std::string> fail_reading(std::string const& path) {
  return tl::unexpected{fmt::format("cannot read {}: {}", get_display_name(path), std::strerror(errno))};
}

}  // namespace

std::string get_display_name(std::string const& path) {
  return path == "-" ? "standard input" : path;
}

void CloseUnlessStandard::operator()(std::FILE* file) const {
  if (file != stdin) {
    std::fclose(file);
  }
}

Parsed<InputFile> open_input(std::string const& path) {
  InputFile file{path == "-" ? stdin : std::fopen(path.c_str(), "rb")};
  if (!file) {
    return fail_reading(path);
  }
  return file;
}

Parsed<std::string> read_file(std::string const& path, std::int64_t max_bytes) {
  SHARDWISE_ASSIGN(InputFile const file, open_input(path));
  struct stat status {};
  bool too_large =
      fstat(fileno(file.get()), &status) == 0 && S_ISREG(status.st_mode) && status.st_size > max_bytes;
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (std::size_t const count = too_large ? 0 : std::fread(block.data(), 1, block.size(), file.get())) {
    too_large = static_cast<std::int64_t>(bytes.size() + count) > max_bytes;
    bytes.append(block.data(), too_large ? 0 : count);
  }
  if (too_large) {
    return tl::unexpected{fmt::format("{}: the size is past the limit of {}", get_display_name(path),
                                      format_bytes(static_cast<double>(max_bytes)))};
  }
  if (std::ferror(file.get()) != 0) {
    return fail_reading(path);
  }
  return bytes;
}

Parsed<OutputFile> OutputFile::create(std::string const& path) {
  OutputFile file;
  file.given_path_ = file.target_path_ = path;
  struct stat existing {};
  bool const exists = stat(path.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    file.descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    if (file.descriptor_ < 0) {
      return file.fail();
    }
    return file;
  }
  if (exists) {
    // Renaming would replace a link instead of its target, and would ignore a file's protection.
    std::unique_ptr<char, decltype(&std::free)> const resolved{realpath(path.c_str(), nullptr), &std::free};
    if (!resolved || access(path.c_str(), W_OK) != 0) {
      return file.fail();
    }
    file.target_path_ = resolved.get();
  }
  std::string temporary = file.target_path_ + ".XXXXXX";
  file.descriptor_ = mkstemp(temporary.data());
  if (file.descriptor_ < 0) {
    return file.fail();
  }
  file.temporary_path_ = temporary;
  mode_t const mask = umask(0);
  umask(mask);
  // Some file systems have no modes, and the contents matter more.
  fchmod(file.descriptor_, exists ? existing.st_mode & 0777U : 0666U & ~mask);
  return file;
}

OutputFile::OutputFile(OutputFile&& other) noexcept
    : given_path_(std::move(other.given_path_)),
      target_path_(std::move(other.target_path_)),
      temporary_path_(std::exchange(other.temporary_path_, {})),
      descriptor_(std::exchange(other.descriptor_, -1)) {}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) {
    close(descriptor_);
  }
  if (!temporary_path_.empty()) {
    unlink(temporary_path_.c_str());
  }
}

Parsed<void> OutputFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    ssize_t const written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) {
      return fail();
    }
    bytes.remove_prefix(written < 0 ? 0 : static_cast<std::size_t>(written));
  }
  return {};
}

Parsed<void> OutputFile::commit() {
  bool const is_direct = temporary_path_.empty();
  if ((!is_direct && fsync(descriptor_) != 0) || close(std::exchange(descriptor_, -1)) != 0 ||
      (!is_direct && std::rename(temporary_path_.c_str(), target_path_.c_str()) != 0)) {
    return fail();
  }
  temporary_path_.clear();
  return {};
}

tl::unexpected<std::string> OutputFile::fail() const {
  return tl::unexpected{fmt::format("cannot write {}: {}", given_path_, std::strerror(errno))};
}

Parsed<void> check_overwrites_no_input(std::string const& option, std::string const& output,
                                       std::initializer_list<std::string> inputs) {
  struct stat target {};
  if (stat(output.c_str(), &target) != 0 || !S_ISREG(target.st_mode)) {
    return {};
  }
  for (std::string const& input : inputs) {
    if (struct stat source{}; stat(input.c_str(), &source) == 0 && source.st_dev == target.st_dev &&
                              source.st_ino == target.st_ino) {
      return tl::unexpected{fmt::format("{} {} would overwrite an input", option, output)};
    }
  }
  return {};
}

Parsed<void> write_file(std::string const& path, std::string_view bytes) {
  SHARDWISE_ASSIGN(OutputFile file, OutputFile::create(path));
  SHARDWISE_TRY(file.write(bytes));
  return file.commit();
}

}  // namespace shardwise::cli

#include "kernels/tensor_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include <shardwise/kernels/sharded.h>

namespace shardwise::cli {
namespace {

/// Runs shorter than this are read together with what follows them, which saves system calls.
constexpr std::int64_t READ_AHEAD_BYTES = 16 << 10;

/// Repeats `pread` or `pwrite` until all is done. A file that ends early gives `ENODATA`.
template <typename Call, typename Byte>
bool transfer_all(Call const& call, int descriptor, std::int64_t offset, std::span<Byte> bytes) {
  while (!bytes.empty()) {
    ssize_t const count = call(descriptor, bytes.data(), bytes.size(), offset);
    if (count == 0) {
      errno = ENODATA;
    }
    if (count <= 0 && errno != EINTR) {
      return false;
    }
    bytes = bytes.subspan(std::max<ssize_t>(count, 0));
    offset += std::max<ssize_t>(count, 0);
  }
  return true;
}

}  // namespace

Parsed<TensorReader> TensorReader::open(std::string const& path) {
  TensorReader reader;
  reader.name_ = get_display_name(path);
  // Before opening, which for a named pipe would wait for a writer.
  struct stat status {};
  bool const exists = (path == "-" ? fstat(STDIN_FILENO, &status) : stat(path.c_str(), &status)) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    return tl::unexpected{reader.name_ +
                          ": tensors are read from a regular file, not a folder, a pipe or a device"};
  }
  SHARDWISE_ASSIGN(reader.file_, open_input(path));
  SHARDWISE_ASSIGN(reader.tensors_, reader.read_header(status.st_size));
  return reader;
}

Parsed<StoredTensors> TensorReader::read_header(std::int64_t file_size) const {
  auto const add_name = [&](std::string const& error) { return name_ + ": " + error; };
  std::string text(std::min(file_size, HEADER_LENGTH_BYTES), '\0');
  SHARDWISE_TRY(read_bytes(0, std::as_writable_bytes(std::span{text})));
  SHARDWISE_ASSIGN(std::int64_t const length, read_header_length(text, file_size).map_error(add_name));
  text.resize(length);
  SHARDWISE_TRY(read_bytes(HEADER_LENGTH_BYTES, std::as_writable_bytes(std::span{text})));
  return parse_header(text, file_size).map_error(add_name);
}

Parsed<void> TensorReader::require(std::string const& name, TensorShape const& shape) const {
  auto const found = tensors_.find(name);
  if (found == tensors_.end()) {
    std::string const other =
        tensors_.empty() ? "" : fmt::format("; its first is \"{:.80}\"", tensors_.begin()->first);
    return tl::unexpected{fmt::format("{}: it has no tensor named \"{}\"{}", name_, name, other)};
  }
  if (!found->second.has_shape(shape)) {
    return tl::unexpected{fmt::format("{}: {} is {}, but the query needs {}", name_, name,
                                      found->second.describe(), to_string(shape))};
  }
  return {};
}

Parsed<void> TensorReader::read(std::string const& name, Box const& box,
                                kernels::TensorView const& piece) const {
  StoredTensor const& tensor = tensors_.at(name);
  std::int64_t const size = size_of(piece.shape.dtype);
  std::vector<std::byte> ahead(READ_AHEAD_BYTES);
  Range held;
  Parsed<void> status;
  auto const read_run = [&](Range run, std::span<std::byte> target) -> Parsed<void> {
    if (run.size() >= READ_AHEAD_BYTES) {
      return read_bytes(run.begin, target);
    }
    if (!held.contains(run)) {
      held = intersect({run.begin, run.begin + READ_AHEAD_BYTES}, tensor.bytes);
      SHARDWISE_TRY(read_bytes(held.begin, std::span{ahead}.first(held.size())));
    }
    std::copy_n(ahead.begin() + (run.begin - held.begin), run.size(), target.begin());
    return {};
  };
  Box const whole = get_whole_box({tensor.dims.begin(), tensor.dims.end()});
  kernels::for_each_run(box, whole, box, [&](std::int64_t source, std::int64_t target, std::int64_t count) {
    if (std::int64_t const begin = tensor.bytes.begin + source * size; status) {
      status = read_run({begin, begin + count * size}, piece.bytes.subspan(target * size, count * size));
    }
  });
  return status;
}

Parsed<void> TensorReader::read_bytes(std::int64_t offset, std::span<std::byte> bytes) const {
  if (!transfer_all(pread, fileno(file_.get()), offset, bytes)) {
    return tl::unexpected{fmt::format("cannot read {}: {}", name_, std::strerror(errno))};
  }
  return {};
}

Parsed<void> write_piece(std::string const& path, std::string const& name, std::int64_t offset,
                         Dims const& dims, Box const& box, kernels::ConstTensorView const& piece) {
  std::int64_t const size = size_of(piece.shape.dtype);
  int const descriptor = ::open(path.c_str(), O_WRONLY | O_CLOEXEC);
  int error = descriptor < 0 ? errno : 0;
  kernels::for_each_run(box, box, get_whole_box(dims),
                        [&](std::int64_t source, std::int64_t target, std::int64_t count) {
                          if (error == 0 && !transfer_all(pwrite, descriptor, offset + target * size,
                                                          piece.bytes.subspan(source * size, count * size))) {
                            error = errno;
                          }
                        });
  // A network file system may report a full disk only now.
  if (descriptor >= 0 && close(descriptor) != 0 && error == 0) {
    error = errno;
  }
  if (error != 0) {
    return tl::unexpected{fmt::format("cannot write {}: {}", name, std::strerror(error))};
  }
  return {};
}

}  // namespace shardwise::cli

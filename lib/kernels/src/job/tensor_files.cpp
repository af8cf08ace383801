#include "job/tensor_files.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include <shardwise/kernels/sharded.h>

namespace shardwise::kernels {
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

KernelStatus fail_writing(OpenFile const& file) {
  return failure(ErrorCode::FAILED, fmt::format("cannot write {}: {}", file.name, std::strerror(errno)));
}

}  // namespace

KernelResult<TensorReader> TensorReader::open(OpenFile const& file) {
  TensorReader reader;
  reader.file_ = file;
  struct stat status {};
  if (fstat(file.descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
    return failure(ErrorCode::UNREADABLE,
                   file.name + ": tensors are read from a regular file, not a folder, a pipe or a device");
  }
  SHARDWISE_ASSIGN(reader.tensors_, reader.read_header(status.st_size));
  return reader;
}

KernelResult<StoredTensors> TensorReader::read_header(std::int64_t file_size) const {
  auto const add_name = [&](Error const& error) { return error.within(file_.name); };
  std::string text(std::min(file_size, HEADER_LENGTH_BYTES), '\0');
  SHARDWISE_TRY(read_bytes(0, std::as_writable_bytes(std::span{text})));
  SHARDWISE_ASSIGN(std::int64_t const length, read_header_length(text, file_size).map_error(add_name));
  text.resize(length);
  SHARDWISE_TRY(read_bytes(HEADER_LENGTH_BYTES, std::as_writable_bytes(std::span{text})));
  return parse_header(text, file_size).map_error(add_name);
}

KernelStatus TensorReader::require(std::string const& name, TensorShape const& shape) const {
  auto const found = tensors_.find(name);
  if (found == tensors_.end()) {
    std::string const other =
        tensors_.empty() ? "" : fmt::format("; its first is \"{:.80}\"", tensors_.begin()->first);
    return failure(ErrorCode::UNREADABLE,
                   fmt::format("{}: it has no tensor named \"{}\"{}", file_.name, name, other));
  }
  if (!found->second.has_shape(shape)) {
    return failure(ErrorCode::INVALID_SHAPE, fmt::format("{}: {} is {}, but the query needs {}", file_.name,
                                                         name, found->second.describe(), to_string(shape)));
  }
  return {};
}

KernelStatus TensorReader::read(std::string const& name, Region const& region,
                                TensorView const& piece) const {
  StoredTensor const& tensor = tensors_.at(name);
  std::int64_t const size = size_of(piece.shape.dtype);
  std::vector<std::byte> ahead(READ_AHEAD_BYTES);
  Range held;
  KernelStatus status;
  auto const read_run = [&](Range run, std::span<std::byte> target) -> KernelStatus {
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
  Dims const dims{tensor.dims.begin(), tensor.dims.end()};
  for_each_run(region, dims, [&](std::int64_t source, std::int64_t target, std::int64_t count) {
    if (std::int64_t const begin = tensor.bytes.begin + source * size; status) {
      status = read_run({begin, begin + count * size}, piece.bytes.subspan(target * size, count * size));
    }
  });
  return status;
}

KernelStatus TensorReader::read_bytes(std::int64_t offset, std::span<std::byte> bytes) const {
  if (!transfer_all(pread, file_.descriptor, offset, bytes)) {
    return failure(ErrorCode::FAILED, fmt::format("cannot read {}: {}", file_.name, std::strerror(errno)));
  }
  return {};
}

KernelStatus append(OpenFile const& file, std::span<std::byte const> bytes) {
  auto const write_next = [](int descriptor, void const* data, std::size_t size, std::int64_t /*offset*/) {
    return write(descriptor, data, size);
  };
  return transfer_all(write_next, file.descriptor, 0, bytes) ? KernelStatus{} : fail_writing(file);
}

KernelStatus write_piece(OpenFile const& file, std::int64_t offset, Dims const& dims, Region const& region,
                         ConstTensorView const& piece) {
  std::int64_t const size = size_of(piece.shape.dtype);
  KernelStatus status;
  for_each_run(region, dims, [&](std::int64_t target, std::int64_t source, std::int64_t count) {
    if (status && !transfer_all(pwrite, file.descriptor, offset + target * size,
                                piece.bytes.subspan(source * size, count * size))) {
      status = fail_writing(file);
    }
  });
  return status;
}

}  // namespace shardwise::kernels

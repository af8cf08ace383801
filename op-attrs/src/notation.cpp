#include <shardwise/op-attrs/parallel_tensor_shape.h>

#include "scanner.h"
#include "shape_checks.h"

namespace shardwise {
namespace {

/// `24`, `3*8` or `16+4+4`, as the size and its blocks. With `is_count`, one number counts equal blocks.
Parsed<std::pair<std::int64_t, Blocks>> parse_blocks(Scanner& scanner, bool is_count) {
  SHARDWISE_ASSIGN(std::int64_t total, scanner.number());
  if (scanner.accept("+")) {
    std::vector<std::int64_t> sizes{total};
    do {
      SHARDWISE_ASSIGN(sizes.emplace_back(), scanner.number());
      if (__builtin_add_overflow(total, sizes.back(), &total)) {
        return scanner.expected("sizes that add up to less than 2^63");
      }
    } while (scanner.accept("+"));
    Result<Blocks> const blocks = make_blocks(sizes);
    if (!blocks) {
      return scanner.expected("at most 6 positive sizes, in ratios below 2^16,");
    }
    return std::pair{total, *blocks};
  }
  if (!is_count && !scanner.accept("*")) {
    return std::pair{total, Blocks{}};
  }
  if (total < 1 || total > MAX_BLOCKS) {
    return scanner.expected("from 1 to 2^20 blocks");
  }
  Blocks const blocks{static_cast<int>(total)};
  if (!is_count) {
    SHARDWISE_ASSIGN(std::int64_t const block_size, scanner.number());
    if (!multiply(total, block_size)) {
      return scanner.expected("a size below 2^63");
    }
  }
  return std::pair{total, blocks};
}

Parsed<void> parse_dim(Scanner& scanner, ParallelTensorShape& shape) {
  SHARDWISE_ASSIGN(auto const leading, parse_blocks(scanner, false));
  Cut cut;
  while (scanner.accept("/")) {
    CutLevel level{.blocks = cut.empty() ? leading.second : Blocks{}};
    SHARDWISE_ASSIGN(level.degree, scanner.number());
    if (level.blocks == Blocks{} && scanner.accept(":")) {
      SHARDWISE_ASSIGN(auto const following, parse_blocks(scanner, true));
      level.blocks = following.second;
    }
    cut.push_back(level);
  }
  shape.dims.push_back({leading.first, 1});
  set_cut(shape, shape.rank() - 1, cut);
  return {};
}

Parsed<void> parse_dims(Scanner& scanner, ParallelTensorShape& shape) {
  SHARDWISE_TRY(scanner.require("["));
  while (!scanner.accept("]")) {
    if (!shape.dims.empty() && !scanner.accept(",")) {
      return scanner.expected("',' or ']'");
    }
    SHARDWISE_TRY(parse_dim(scanner, shape));
  }
  return {};
}

}  // namespace

Parsed<ParallelTensorShape> parse_shape(std::string_view text) {
  Scanner scanner{text, "f32[64/4, 3, 224, 224] sum=2 copy=3"};
  ParallelTensorShape shape;
  std::string_view const word = scanner.peek_word();
  std::optional<DataType> const dtype = parse_enum<DataType>(word);
  if (!dtype) {
    return scanner.expected(fmt::format("a type ({})", fmt::join(ENUM_NAMES<DataType>, " ")));
  }
  scanner.accept(word);
  shape.dtype = *dtype;
  SHARDWISE_TRY(parse_dims(scanner, shape));
  bool has_sum = false;
  bool has_copy = false;
  while (!scanner.at_end()) {
    std::int64_t* degree = nullptr;
    if (!has_sum && scanner.accept("sum")) {
      has_sum = true;
      degree = &shape.sum_degree.value;
    } else if (!has_copy && scanner.accept("copy")) {
      has_copy = true;
      degree = &shape.discard_copy_degree.value;
    } else {
      return scanner.expected("the end, or one 'sum=' and one 'copy=',");
    }
    SHARDWISE_TRY(scanner.require("="));
    SHARDWISE_ASSIGN(*degree, scanner.number());
  }
  return shape;
}

std::string to_string(ParallelTensorShape const& shape) {
  std::string text{to_string(shape.dtype)};
  auto const append_degree = [&](char const* prefix, std::int64_t degree) {
    if (degree != 1) {
      text += prefix + std::to_string(degree);
    }
  };
  text += '[';
  for (int dim = 0; dim < shape.rank(); ++dim) {
    text += (dim == 0 ? "" : ", ") + to_string(shape.dims[dim].size, get_cut(shape, dim));
  }
  text += ']';
  append_degree(" sum=", shape.sum_degree.value);
  append_degree(" copy=", shape.discard_copy_degree.value);
  return text;
}

std::string to_string(TensorShape const& shape) {
  return to_string(lift_to_parallel(shape));
}

}  // namespace shardwise

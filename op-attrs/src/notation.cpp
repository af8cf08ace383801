#include <shardwise/op-attrs/parallel_tensor_shape.h>

#include <charconv>

namespace shardwise {
namespace {

template <typename T>
using Parsed = tl::expected<T, std::string>;

class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  bool at_end() {
    skip_spaces();
    return position_ == text_.size();
  }

  bool accept(std::string_view token) {
    skip_spaces();
    bool const found = text_.substr(position_).starts_with(token);
    position_ += found ? token.size() : 0;
    return found;
  }

  Parsed<DataType> data_type() {
    skip_spaces();
    std::string_view const word = text_.substr(position_, text_.find_first_of("[ \t", position_) - position_);
    std::optional<DataType> const type = parse_enum<DataType>(word);
    if (!type) {
      return expected("a type such as f32");
    }
    position_ += word.size();
    return *type;
  }

  Parsed<std::int64_t> number() {
    skip_spaces();
    std::int64_t value = 0;
    auto const [end, error] = std::from_chars(text_.data() + position_, text_.data() + text_.size(), value);
    if (error != std::errc{}) {
      return expected(error == std::errc::result_out_of_range ? "a number below 2^63" : "a whole number");
    }
    position_ = static_cast<std::size_t>(end - text_.data());
    return value;
  }

  tl::unexpected<std::string> expected(std::string const& what) const {
    return tl::unexpected{"expected " + what + " at column " + std::to_string(position_ + 1) +
                          " of the shape; shapes read like f32[64/4, 3, 224, 224] sum=2 copy=3"};
  }

 private:
  void skip_spaces() { position_ = std::min(text_.find_first_not_of(" \t", position_), text_.size()); }

  std::string_view text_;
  std::size_t position_ = 0;
};

Parsed<void> parse_dims(Scanner& scanner, ParallelTensorShape& shape) {
  if (!scanner.accept("[")) {
    return scanner.expected("'['");
  }
  while (!scanner.accept("]")) {
    if (!shape.dims.empty() && !scanner.accept(",")) {
      return scanner.expected("',' or ']'");
    }
    ShardParallelDim dim;
    SHARDWISE_ASSIGN(dim.size, scanner.number());
    if (scanner.accept("/")) {
      SHARDWISE_ASSIGN(dim.degree, scanner.number());
    }
    shape.dims.push_back(dim);
  }
  return {};
}

}  // namespace

tl::expected<ParallelTensorShape, std::string> parse_shape(std::string_view text) {
  Scanner scanner{text};
  ParallelTensorShape shape;
  SHARDWISE_ASSIGN(shape.dtype, scanner.data_type());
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
    if (!scanner.accept("=")) {
      return scanner.expected("'='");
    }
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
    text += (dim == 0 ? "" : ", ") + std::to_string(shape.dims[dim].size);
    append_degree("/", shape.dims[dim].degree);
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

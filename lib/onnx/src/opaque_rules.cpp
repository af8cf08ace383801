#include <fmt/format.h>

#include "rules.h"

// Operators that the library's cannot spell. A plan knows their shapes and which dimensions can be split.

namespace shardwise::onnx_reader {
namespace {

/// A letter for each of the first dimensions, which are split together with those of the same letter. One
/// with `_` or with no letter stays whole.
template <typename Tensor>
struct Lettered {
  Tensor tensor;
  std::string letters;
};

using OpaqueInputs = std::vector<Lettered<Value>>;

/// The node's attributes and `settings`, which are its constant inputs, tell two calls apart.
Values apply_opaque(Call const& call, OpaqueInputs const& inputs,
                    std::vector<Lettered<TensorShape>> const& outputs, Integers const& settings = {}) {
  OpaqueAttrs attrs{.name = "onnx." + call.type(), .arguments = call.format_attributes()};
  attrs.arguments += settings.empty() ? "" : fmt::format("inputs={}", fmt::join(settings, ","));
  int whole = 0;
  auto const add_term = [&](std::string_view separator, int rank, std::string const& letters) {
    attrs.rule += separator;
    for (int dim = 0; dim < rank; ++dim) {
      bool const is_split = dim < std::ssize(letters) && letters[dim] != '_';
      attrs.rule += (dim > 0 ? " " : "") + (is_split ? letters.substr(dim, 1) : fmt::format("w{}^", whole++));
    }
  };
  Values operands;
  for (auto const& [value, letters] : inputs) {
    add_term(operands.empty() ? "" : ", ", value.rank(), letters);
    operands.push_back(value);
  }
  for (auto const& [shape, letters] : outputs) {
    add_term(attrs.outputs.empty() ? " -> " : ", ", shape.rank(), letters);
    attrs.outputs.push_back(shape);
  }
  attrs.is_random = call.type() == "Multinomial";
  attrs.seed = get_seed(call);
  return call.builder.apply_all(attrs, operands);
}

/// For `rank` dimensions, of which only `whole` cannot be split.
std::string get_letters(int rank, IndexSet whole = {}) {
  std::string letters;
  for (int dim = 0; dim < rank; ++dim) {
    letters += whole.contains(dim) ? '_' : static_cast<char>('a' + dim);
  }
  return letters;
}

void add_if_given(Call const& call, OpaqueInputs& inputs, int index, std::string const& letters) {
  if (call.has_input(index)) {
    inputs.push_back({call.input(index), letters});
  }
}

Values accumulate(Call const& call) {
  Value const& x = call.input(0);
  int const dim = resolve_axis(
      call.type() == "CumProd" ? to_integer(call.input_number(1)) : call.integer("axis", 0), x.rank());
  std::string const letters = get_letters(x.rank(), {dim});
  return x.is_empty() ? Values{x} : apply_opaque(call, {{x, letters}}, {{x.shape(), letters}}, {dim});
}

Values bit_cast(Call const& call) {
  Value const& x = call.input(0);
  DataType const dtype = get_data_type(call.integer("to"));
  if (get_format(dtype).bits != get_format(x.dtype()).bits) {
    reject_shape(fmt::format("the bits of {} are no {}", x.shape(), to_string(dtype)));
  }
  return apply_opaque(call, {{x, get_letters(x.rank())}}, {{{x.shape().dims, dtype}, get_letters(x.rank())}});
}

Values determinant(Call const& call) {
  Value const& x = get_input_of_rank(call, 0, 2, MAX_RANK);
  Dims const& dims = x.shape().dims;
  if (dims.back() != dims[x.rank() - 2]) {
    reject_shape(fmt::format("{} has no square matrices", x.shape()));
  }
  std::string const letters = get_letters(x.rank() - 2);
  return apply_opaque(call, {{x, letters}}, {{{{dims.begin(), dims.end() - 2}, x.dtype()}, letters}});
}

Values multinomial(Call const& call) {
  Value const& x = get_input_of_rank(call, 0, 2, 2);
  return apply_opaque(
      call, {{x, "b"}},
      {{make_shape({x.size(0), call.integer("sample_size", 1)}, call.data_type("dtype", DataType::I32)),
        "b"}});
}

Values grid_sample(Call const& call) {
  Value const& x = get_input_of_rank(call, 0, 3, MAX_RANK);
  Value const& grid = get_input_of_rank(call, 1, x.rank(), x.rank());
  if (grid.size(0) != x.size(0) || grid.shape().dims.back() != x.rank() - 2) {
    reject_shape(fmt::format("{} has no places in {}", grid.shape(), x.shape()));
  }
  Integers dims{x.size(0), x.size(1)};
  dims.insert(dims.end(), grid.shape().dims.begin() + 1, grid.shape().dims.end() - 1);
  std::string const places = get_letters(x.rank()).substr(2);
  return apply_opaque(call, {{x, "ab"}, {grid, 'a' + places}},
                      {{make_shape(dims, x.dtype()), "ab" + places}});
}

Values align_regions(Call const& call) {
  Value const& x = get_input_of_rank(call, 0, 4, 4);
  Value const& regions = get_input_of_rank(call, 1, 2, 2);
  Value const& samples = get_input_of_rank(call, 2, 1, 1);
  if (regions.size(1) != 4 || samples.size(0) != regions.size(0)) {
    reject_shape(
        fmt::format("{} and {} are no regions with their samples", regions.shape(), samples.shape()));
  }
  Integers const dims{regions.size(0), x.size(1), call.integer("output_height", 1),
                      call.integer("output_width", 1)};
  return apply_opaque(call, {{x, "_c"}, {regions, "r"}, {samples, "r"}},
                      {{make_shape(dims, x.dtype()), "rc"}});
}

/// Only the sampling is opaque. What it gives is multiplied by a convolution with one tap.
Values deformable_conv(Call const& call) {
  Builder& builder = call.builder;
  Value const& x = get_input_of_rank(call, 0, 4, 4);
  Value const& kernel = get_input_of_rank(call, 1, 4, 4);
  Value const& offsets = get_input_of_rank(call, 2, 4, 4);
  std::vector<Window> const windows = get_windows(call, x, {kernel.size(2), kernel.size(3)});
  std::int64_t const taps = kernel.size(2) * kernel.size(3);
  Integers const rows{x.size(0), x.size(1), taps, unwrap(get_output_size(windows[0], x.size(2))),
                      unwrap(get_output_size(windows[1], x.size(3)))};
  TensorShape shape = make_shape(rows, x.dtype());
  if (taps == 0 || offsets.size(1) % (2 * taps) != 0 || offsets.size(2) != rows[3] ||
      offsets.size(3) != rows[4]) {
    reject_shape(
        fmt::format("{} are no offsets for the kernel {} on {}", offsets.shape(), kernel.shape(), x.shape()));
  }
  shape.dims = {rows[0], rows[1] * taps, rows[3], rows[4]};
  OpaqueInputs inputs{{x, "b"}, {offsets, "b"}};
  add_if_given(call, inputs, 4, "b");
  Values operands{apply_opaque(call, inputs, {{shape, "b"}})[0],
                  builder.reshape(kernel, {kernel.size(0), kernel.size(1) * taps, 1, 1})};
  if (call.has_input(3)) {
    operands.push_back(call.input(3));
  }
  Conv2DAttrs attrs;
  attrs.out_channels = kernel.size(0);
  attrs.kernel = attrs.stride = 1;
  attrs.groups = call.integer("group", 1);
  attrs.use_bias = call.has_input(3);
  return {builder.apply(attrs, operands)};
}

Values fourier_transform(Call const& call) {
  Value const& x = get_input_of_rank(call, 0, 2, MAX_RANK);
  int const dim = resolve_axis(call.has_input(2) ? to_integer(call.input_number(2)) : -2, x.rank());
  if (dim == x.rank() - 1 || x.shape().dims.back() > 2) {
    reject_shape(fmt::format("{} has no real or complex signals along axis {}", x.shape(), dim));
  }
  bool const is_halved = call.integer("onesided", 0) != 0;
  bool const is_real = is_halved && call.integer("inverse", 0) != 0;
  std::int64_t const length = call.has_input(1) ? to_integer(call.input_number(1))
                              : is_real         ? 2 * (x.size(dim) - 1)
                                                : x.size(dim);
  Integers dims = to_integers(x.shape().dims);
  dims[dim] = is_halved && !is_real ? length / 2 + 1 : length;
  dims.back() = is_real ? 1 : 2;
  std::string const letters = get_letters(x.rank() - 1, {dim});
  return apply_opaque(call, {{x, letters}}, {{make_shape(dims, x.dtype()), letters}}, {length, dim});
}

Values short_time_transform(Call const& call) {
  Value const& x = get_input_of_rank(call, 0, 3, 3);
  std::int64_t const step = to_integer(call.input_number(1));
  std::int64_t const length = call.has_input(3)   ? to_integer(call.input_number(3))
                              : call.has_input(2) ? get_input_of_rank(call, 2, 1, 1).size(0)
                                                  : x.size(1);
  if (step < 1 || length < 1 || length > x.size(1)) {
    reject_shape(fmt::format("{} has no frames of {} in steps of {}", x.shape(), length, step));
  }
  OpaqueInputs inputs{{x, "b"}};
  add_if_given(call, inputs, 2, "");
  Integers const dims{x.size(0), (x.size(1) - length) / step + 1,
                      call.integer("onesided", 1) != 0 ? length / 2 + 1 : length, 2};
  return apply_opaque(call, inputs, {{make_shape(dims, x.dtype()), "b"}}, {step, length});
}

Values linear_attention(Call const& call) {
  Builder& builder = call.builder;
  std::int64_t const key_heads = call.integer("kv_num_heads");
  std::int64_t const given_heads = call.integer("v_num_heads", 0);
  Value const q = open_heads(builder, get_input_of_rank(call, 0, 3, 3), call.integer("q_num_heads"));
  Value const k = open_heads(builder, get_input_of_rank(call, 1, 3, 3), key_heads);
  Value const v =
      open_heads(builder, get_input_of_rank(call, 2, 3, 3), given_heads != 0 ? given_heads : key_heads);
  OpaqueInputs inputs{{q, "b"}, {k, "b"}, {v, "b"}};
  for (int const index : {3, 4, 5}) {
    add_if_given(call, inputs, index, "b");
  }
  DataType const state_type = call.input(call.has_input(3) ? 3 : 0).dtype();
  TensorShape const y =
      make_shape({q.size(0), q.size(1), std::max(q.size(2), v.size(2)), v.size(3)}, q.dtype());
  TensorShape const history = make_shape({q.size(0), q.size(1), v.size(2), k.size(3), v.size(3)}, state_type);
  std::vector<Lettered<TensorShape>> shapes{
      {y, "b"}, {make_shape({q.size(0), v.size(2), k.size(3), v.size(3)}, state_type), "b"}};
  if (call.is_output_read(2)) {
    shapes.push_back({history, "b"});
  }
  Values outputs = apply_opaque(call, inputs, shapes);
  outputs[0] = builder.reshape(outputs[0], {y.dims[0], y.dims[1], y.dims[2] * y.dims[3]});
  outputs.resize(3, builder.make_side_output(history));
  return outputs;
}

constexpr std::array OPAQUE_RULES{
    Rule{"BitCast", "to", bit_cast},
    Rule{"CumProd", "exclusive reverse", accumulate},
    Rule{"DFT", "inverse onesided", fourier_transform},
    Rule{"DeformConv", "dilations group kernel_shape offset_group pads strides", deformable_conv},
    Rule{"Det", "", determinant},
    Rule{"GridSample", "align_corners mode padding_mode", grid_sample},
    Rule{"LinearAttention", "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads",
         linear_attention},
    Rule{"LogCumSumExp", "axis", accumulate},
    Rule{"Multinomial", "dtype sample_size seed", multinomial},
    Rule{"RoiAlign",
         "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
         align_regions},
    Rule{"STFT", "onesided", short_time_transform},
};

}  // namespace

std::span<Rule const> get_opaque_rules() {
  return OPAQUE_RULES;
}

}  // namespace shardwise::onnx_reader

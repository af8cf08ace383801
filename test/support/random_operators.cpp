#include "support/random_operators.h"

#include <shardwise/op-attrs/parallelizations.h>

#include "support/property.h"

namespace shardwise::test {
namespace {

template <NamedEnum E>
E draw_enum() {
  return static_cast<E>(draw(0, std::ssize(ENUM_NAMES<E>) - 1));
}

/// Each `make` fills in attributes, and returns the data inputs. A draw that is invalid is tried again.
class Maker {
 public:
  using Shapes = std::vector<TensorShape>;

  explicit Maker(Sizes sizes) : is_generic_(sizes == Sizes::GENERIC) {
    dtype_ = is_generic_ || !draw_chance(5)
                 ? DataType::F32
                 : draw_from({DataType::I8, DataType::I32, DataType::F16, DataType::BOOL});
  }

  /// Operators with no attributes that take one tensor.
  template <typename Attrs>
  Shapes make(Attrs& /*attrs*/) {
    return {tensor(0, 3)};
  }

  Shapes make(InputAttrs& attrs) { return {attrs.shape = tensor(0, 3)}; }
  Shapes make(WeightAttrs& attrs) { return {attrs.shape = tensor(0, 3)}; }

  template <int Rank>
  Shapes make(PoolAttrs<Rank>& attrs) {
    attrs.pool_type = draw_enum<PoolOp>();
    attrs.layout = draw_enum<Layout>();
    attrs.ceil_mode = draw_chance();
    attrs.count_include_pad = draw_chance();
    attrs.activation = activation();
    if (attrs.pool_type == PoolOp::AVG && draw_chance(4)) {
      attrs.divisor_override = draw(1, 5);
    }
    if (draw_chance(6)) {
      attrs.output_dtype = DataType::F64;
    }
    Dims const spatial = windows<Rank>(attrs);
    Dims dims{few()};
    if (attrs.layout == Layout::CHANNELS_FIRST) {
      dims.append({few()}).append(spatial);
    } else {
      dims.append(spatial).append({few()});
    }
    return {{dims, dtype_}};
  }

  template <int Rank>
  Shapes make(ConvAttrs<Rank>& attrs) {
    return convolution<Rank>(attrs);
  }

  template <int Rank>
  Shapes make(ConvTransposeAttrs<Rank>& attrs) {
    Shapes inputs = convolution<Rank>(attrs);
    for (int axis = 0; axis < Rank; ++axis) {
      attrs.output_padding[axis] = draw(0, attrs.stride[axis] - 1);
      inputs[0].dims[2 + axis] = std::min<std::int64_t>(inputs[0].dims[2 + axis], Rank == 1 ? 12 : 5);
    }
    return inputs;
  }

  Shapes make(LinearAttrs& attrs) {
    attrs = {size(), draw_chance(), activation()};
    return {tensor(1, 3)};
  }

  Shapes make(BatchMatmulAttrs& /*attrs*/) {
    TensorShape const batch = tensor(0, is_generic_ ? 1 : 2);
    std::int64_t const inner = size();
    TensorShape a = broadcast_source(batch);
    TensorShape b = broadcast_source(batch);
    a.dims = draw_chance(8) ? Dims{inner} : a.dims.append({size(), inner});
    b.dims = draw_chance(8) ? Dims{inner} : b.dims.append({inner, size()});
    return {a, b};
  }

  Shapes make(EmbeddingAttrs& attrs) {
    attrs = {.num_entries = size() + 2, .out_channels = size(), .dtype = dtype_};
    if (!draw_chance(3)) {
      attrs.aggr = draw_enum<AggregateOp>();
    }
    return {{tensor(1, 2).dims, DataType::I64}};
  }

  Shapes make(AttentionAttrs& attrs) {
    attrs.causal = draw_chance();
    attrs.query_offset = attrs.causal ? draw(0, 2) : 0;
    Dims const keys{few(), draw(1, 3), size(), size()};
    return {{{keys[0], keys[1] * draw(1, 2), size(), keys[3]}, dtype_},
            {keys, dtype_},
            {{keys[0], keys[1], keys[2], size()}, dtype_}};
  }

  Shapes make(MultiHeadAttentionAttrs& attrs) {
    attrs = {.embed_dim = small(),
             .num_heads = small(),
             .head_dim = small(),
             .use_bias = draw_chance(),
             .causal = draw_chance()};
    if (draw_chance()) {
      attrs.value_head_dim = small();
    }
    std::int64_t const batch = few();
    std::int64_t const keys = small();
    return {{{batch, small(), small()}, dtype_},
            {{batch, keys, small()}, dtype_},
            {{batch, keys, small()}, dtype_}};
  }

  Shapes make(SoftmaxAttrs& attrs) {
    attrs.log = draw_chance();
    return along(attrs.dim);
  }

  Shapes make(LayerNormAttrs& attrs) {
    attrs.affine = draw_chance();
    return over(attrs.dims);
  }

  Shapes make(RmsNormAttrs& attrs) {
    attrs.affine = draw_chance();
    return over(attrs.dims);
  }

  Shapes make(BatchNormAttrs& attrs) {
    attrs.training = draw_chance();
    attrs.groups = attrs.training ? draw(1, 4) : 1;
    TensorShape x = tensor(2, 3);
    x.dims[0] = attrs.groups > 1 ? attrs.groups * small() : x.dims[0];
    return {x};
  }

  Shapes make(CrossEntropyAttrs& attrs) {
    attrs.reduction = draw_enum<LossReduction>();
    TensorShape const logits = along(attrs.dim)[0];
    TensorShape labels{{}, DataType::I64};
    for (int dim = 0; dim < logits.rank(); ++dim) {
      if (dim != resolved(attrs.dim, logits)) {
        labels.dims.push_back(logits.dims[dim]);
      }
    }
    return {logits, labels};
  }

  Shapes make(ElementUnaryAttrs& attrs) {
    attrs.function = draw_enum<UnaryOp>();
    dtype_ = attrs.function == UnaryOp::NOT ? DataType::BOOL : dtype_;
    return {tensor(0, 3)};
  }

  Shapes make(ActivationAttrs& attrs) {
    attrs.activation = activation().value_or(Activation::relu());
    return {tensor(0, 3)};
  }

  Shapes make(ScaleAttrs& attrs) {
    attrs.factor = draw_from({-2.0, 0.5, 3.0});
    return {tensor(0, 3)};
  }

  Shapes make(CastAttrs& attrs) {
    attrs.dtype = draw_enum<DataType>();
    return {tensor(0, 3)};
  }

  Shapes make(ElementBinaryAttrs& attrs) {
    attrs.function = binary_function();
    TensorShape const result = tensor(0, 3);
    return {broadcast_source(result), broadcast_source(result)};
  }

  Shapes make(ElementScalarAttrs& attrs) {
    attrs.function = binary_function();
    attrs.scalar = dtype_ == DataType::BOOL ? 1 : (is_floating(dtype_) ? 0.5 : 2);
    attrs.scalar_first = draw_chance() && !(is_generic_ && attrs.function == BinaryOp::PRELU);
    return {tensor(0, 3)};
  }

  Shapes make(WhereAttrs& /*attrs*/) {
    TensorShape const result = tensor(0, 3);
    return {
        {broadcast_source(result).dims, DataType::BOOL}, broadcast_source(result), broadcast_source(result)};
  }

  Shapes make(DropoutAttrs& attrs) {
    attrs = {.rate = 0.4, .seed = draw(0, 99)};
    return {tensor(0, 3)};
  }

  Shapes make(ReduceAttrs& attrs) {
    attrs = {.function = draw_chance() ? draw_from({ReduceOp::SUM, ReduceOp::MEAN}) : draw_enum<ReduceOp>(),
             .keep_dims = draw_chance()};
    return over(attrs.dims);
  }

  Shapes make(ReshapeAttrs& attrs) {
    // Two groupings of the same factors, each in an order of its own.
    Dims factors;
    for (int count = draw_int(is_generic_ ? 3 : 1, 5); count > 0; --count) {
      factors.push_back(draw_from<std::int64_t>({is_generic_ ? 2 : 1, 2, 2, 3, 3, 5}));
    }
    TensorShape const x{group(factors), dtype_};
    if (draw_chance()) {
      std::swap(factors[draw_int(0, factors.size() - 1)], factors[draw_int(0, factors.size() - 1)]);
    }
    attrs.dims = group(factors);
    return {x};
  }

  Shapes make(FlatAttrs& attrs) {
    TensorShape const x = tensor(1, is_generic_ ? 3 : 4);
    attrs = {draw(0, x.rank() - 1), draw(-x.rank(), -1)};
    return {x};
  }

  Shapes make(TransposeAttrs& attrs) {
    TensorShape const x = tensor(0, 3);
    for (int dim = 0; dim < x.rank(); ++dim) {
      attrs.permutation.push_back(dim);
      std::swap(attrs.permutation[dim], attrs.permutation[draw_int(0, dim)]);
    }
    return {x};
  }

  Shapes make(BroadcastAttrs& attrs) {
    TensorShape const result = tensor(0, 3);
    attrs.dims = result.dims;
    return {broadcast_source(result)};
  }

  Shapes make(SliceAttrs& attrs) {
    attrs = {.start = draw(-3, 3), .stop = draw_chance() ? 99 : draw(-2, 8), .step = draw(1, 3)};
    return along(attrs.dim);
  }

  Shapes make(PadAttrs& attrs) {
    TensorShape const x = tensor(1, 3);
    attrs.value = draw_chance() ? 0 : 1;
    attrs.padding = x.dims.map([](std::int64_t) {
      return draw_chance() ? Padding{} : Padding{draw(0, 3), draw(0, 3)};
    });
    return {x};
  }

  Shapes make(ConcatAttrs& attrs) {
    Shapes inputs = along(attrs.dim);
    for (int more = draw_int(is_generic_ ? 1 : 0, 2); more > 0; --more) {
      inputs.push_back(inputs[0]);
      inputs.back().dims[resolved(attrs.dim, inputs[0])] = size();
    }
    return inputs;
  }

  Shapes make(SplitAttrs& attrs) {
    Shapes inputs = along(attrs.dim);
    std::int64_t& total = inputs[0].dims[resolved(attrs.dim, inputs[0])] = 0;
    for (int parts = draw_int(is_generic_ ? 2 : 1, 3); parts > 0; --parts) {
      total += attrs.sizes.emplace_back(small());
    }
    return inputs;
  }

  Shapes make(ReverseAttrs& attrs) { return along(attrs.dim); }

  Shapes make(CumulativeSumAttrs& attrs) {
    attrs = {.exclusive = draw_chance(), .reverse = draw_chance()};
    return along(attrs.dim);
  }

  Shapes make(TopKAttrs& attrs) {
    attrs = {.k = draw(1, 3), .largest = draw_chance()};
    return along(attrs.dim);
  }

  Shapes make(GatherAttrs& attrs) {
    Shapes const x = along(attrs.dim, 2);
    return {x[0], {tensor(0, is_generic_ ? 1 : 2).dims, DataType::I32}};
  }

  Shapes make(GatherElementsAttrs& attrs) {
    TensorShape const x = along(attrs.dim)[0];
    TensorShape indices{x.dims.map([&](std::int64_t given) {
                          return is_generic_ || !draw_chance(4) ? given : draw(1, given);
                        }),
                        DataType::I64};
    indices.dims[resolved(attrs.dim, x)] = size();
    return {x, indices};
  }

 private:
  std::int64_t size() const { return is_generic_ ? draw(5, 7) : draw(1, 7); }
  std::int64_t small() const { return is_generic_ ? draw(3, 4) : draw(1, 4); }
  std::int64_t few() const { return is_generic_ ? draw(2, 3) : draw(1, 3); }

  static int resolved(std::int64_t dim, TensorShape const& x) {
    return static_cast<int>((dim + x.rank()) % x.rank());
  }

  TensorShape tensor(int least_rank, int most_rank) const {
    TensorShape shape{{}, dtype_};
    for (int rank =
             draw_int(is_generic_ ? std::min(std::max(least_rank, 1), most_rank) : least_rank, most_rank);
         rank > 0; --rank) {
      shape.dims.push_back(size());
    }
    return shape;
  }

  TensorShape broadcast_source(TensorShape const& result) const {
    int const dropped = draw_chance(3) ? draw_int(0, std::max(result.rank() - (is_generic_ ? 1 : 0), 0)) : 0;
    Dims const kept{result.dims.begin() + dropped, result.dims.end()};
    return {kept.map([](std::int64_t given) { return draw_chance(4) ? 1 : given; }), dtype_};
  }

  Shapes along(std::int64_t& dim, int most_rank = 3) const {
    TensorShape const x = tensor(1, most_rank);
    dim = draw(-x.rank(), x.rank() - 1);
    return {x};
  }

  Shapes over(Dims& dims) const {
    TensorShape const x = tensor(1, 3);
    int const always = draw_int(0, x.rank() - 1);
    for (int dim = x.rank() - 1; dim >= 0; --dim) {
      if (dim == always || draw_chance(3)) {
        dims.push_back(draw_chance() ? dim : dim - x.rank());
      }
    }
    return {x};
  }

  static Dims group(Dims const& factors) {
    Dims dims;
    for (std::int64_t const factor : factors) {
      if (dims.empty() || draw_chance()) {
        dims.push_back(1);
      }
      dims.back() *= factor;
    }
    return dims;
  }

  BinaryOp binary_function() {
    BinaryOp const function = draw_chance()
                                  ? draw_from({BinaryOp::ADD, BinaryOp::SUB, BinaryOp::MUL, BinaryOp::DIV})
                                  : draw_enum<BinaryOp>();
    dtype_ = function >= BinaryOp::AND ? DataType::BOOL : dtype_;
    return function;
  }

  static std::optional<Activation> activation() {
    if (!draw_chance(4)) {
      return std::nullopt;
    }
    return draw_from({Activation::relu(), Activation::sigmoid(), Activation::tanh(), Activation::gelu(),
                      Activation::clip(-1, 1)});
  }

  /// Returns the spatial sizes.
  template <int Rank, typename Attrs>
  Dims windows(Attrs& attrs) const {
    Dims sizes;
    for (int axis = 0; axis < Rank; ++axis) {
      Window window = draw_window(Rank == 1 ? 4 : (Rank == 2 ? 3 : 2));
      if (is_generic_) {
        window.kernel = std::max<std::int64_t>(window.kernel, 2);
        window.padding = {std::min(window.padding.before, window.kernel - 1),
                          std::min(window.padding.after, window.kernel - 1)};
      }
      attrs.kernel[axis] = window.kernel;
      attrs.stride[axis] = window.stride;
      attrs.dilation[axis] = window.dilation;
      attrs.padding[axis] = window.padding;
      sizes.push_back(draw(is_generic_ ? 5 : 1, Rank == 1 ? 24 : (Rank == 2 ? 9 : 5)));
    }
    return sizes;
  }

  template <int Rank, typename Attrs>
  Shapes convolution(Attrs& attrs) const {
    attrs.groups = draw_chance() ? 1 : draw(2, Rank == 3 ? 2 : 4);
    attrs.out_channels = attrs.groups * (attrs.groups > 1 ? draw(1, 2) : few());
    attrs.use_bias = draw_chance();
    attrs.activation = activation();
    Dims dims{few(), attrs.groups * (attrs.groups > 1 ? draw(1, 2) : few())};
    return {{dims.append(windows<Rank>(attrs)), dtype_}};
  }

  bool is_generic_;
  DataType dtype_;
};

bool communicates(Signature const& signature) {
  return signature.degree_change.target != DegreeChange::Target::NONE;
}

}  // namespace

Window draw_window(std::int64_t largest) {
  std::int64_t const kernel = draw(1, largest);
  return {.kernel = kernel,
          .stride = draw_chance(3) ? kernel : draw(1, largest),
          .dilation = draw_chance(3) ? draw(1, largest) : 1,
          .padding = draw_chance() ? Padding{} : Padding{draw(0, largest - 1), draw(0, largest - 1)}};
}

Application draw_application(Sizes sizes) {
  Operator const& prototype = get_operator_prototypes()[draw(0, std::ssize(get_operator_prototypes()) - 1)];
  for (int attempt = 0; attempt < 20; ++attempt) {
    Application application{prototype, {}};
    Maker maker{sizes};
    application.inputs = std::visit([&](auto& attrs) { return maker.make(attrs); }, application.op);
    Inference inference;
    if (infer(application.op, lift_to_parallel(application.inputs), Halos::FORBID, inference)) {
      if (communicates(inference.signature)) {
        break;
      }
      application.inputs.clear();
      for (ParallelTensorShape const& input : get_input_shapes(inference.signature, inference.grid)) {
        application.inputs.push_back(get_reduced_shape(input));
      }
      note(to_string(application.op));
      return application;
    }
  }
  discard_case();
}

Query draw_accepted_query(Application const& application) {
  std::int64_t const tasks = draw_from({1, 2, 2, 3, 4, 4, 5, 6, 6, 8, 12});
  std::vector<Parallelization> const valid =
      get_valid_parallelizations(application.op, application.inputs, tasks, Halos::ALLOW).value();
  Parallelization const& chosen = valid[draw(0, std::ssize(valid) - 1)];
  for (ParallelTensorShape const& input : chosen.inputs) {
    note(to_string(input));
  }
  return {application.op, chosen.inputs, chosen.grid.needs_halo()};
}

}  // namespace shardwise::test

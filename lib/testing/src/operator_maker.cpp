#include "operator_maker.h"

namespace shardwise::testing {
namespace {

template <typename Attrs>
concept ParallelAttrs = std::same_as<Attrs, RepartitionAttrs> || std::same_as<Attrs, CombineAttrs> ||
    std::same_as<Attrs, ReplicateAttrs> || std::same_as<Attrs, ReductionAttrs>;

/// Each `make` fills in attributes, and returns the data inputs. A draw that is invalid is tried again.
class OperatorMaker {
 public:
  using Shapes = std::vector<TensorShape>;

  OperatorMaker(Draws& draws, Sizes sizes) : draws_(draws), is_generic_(sizes == Sizes::GENERIC) {
    dtype_ = is_generic_ || !draws_.chance(5)
                 ? DataType::F32
                 : draws_.among({DataType::I8, DataType::I32, DataType::F16, DataType::BOOL});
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
    attrs.pool_type = draws_.enumerator<PoolOp>();
    attrs.layout = draws_.enumerator<Layout>();
    attrs.ceil_mode = draws_.chance();
    attrs.count_include_pad = draws_.chance();
    attrs.activation = activation();
    if (attrs.pool_type == PoolOp::AVG && draws_.chance(4)) {
      attrs.divisor_override = draws_.between(1, 5);
    }
    if (draws_.chance(6)) {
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
      attrs.output_padding[axis] = draws_.between(0, attrs.stride[axis] - 1);
      inputs[0].dims[2 + axis] = std::min<std::int64_t>(inputs[0].dims[2 + axis], Rank == 1 ? 12 : 5);
    }
    return inputs;
  }

  Shapes make(LinearAttrs& attrs) {
    attrs = {size(), draws_.chance(), activation()};
    return {tensor(1, 3)};
  }

  Shapes make(BatchMatmulAttrs& /*attrs*/) {
    TensorShape const batch = tensor(0, is_generic_ ? 1 : 2);
    std::int64_t const inner = size();
    TensorShape a = broadcast_source(batch);
    TensorShape b = broadcast_source(batch);
    a.dims = draws_.chance(8) ? Dims{inner} : a.dims.append({size(), inner});
    b.dims = draws_.chance(8) ? Dims{inner} : b.dims.append({inner, size()});
    return {a, b};
  }

  Shapes make(EmbeddingAttrs& attrs) {
    attrs = {.num_entries = size() + 2, .out_channels = size(), .dtype = dtype_};
    if (!draws_.chance(3)) {
      attrs.aggr = draws_.enumerator<AggregateOp>();
    }
    return {{tensor(1, 2).dims, DataType::I64}};
  }

  Shapes make(AttentionAttrs& attrs) {
    attrs.causal = draws_.chance();
    attrs.query_offset = attrs.causal ? draws_.between(0, 2) : 0;
    Dims const keys{few(), draws_.between(1, 3), size(), size()};
    return {{{keys[0], keys[1] * draws_.between(1, 2), size(), keys[3]}, dtype_},
            {keys, dtype_},
            {{keys[0], keys[1], keys[2], size()}, dtype_}};
  }

  Shapes make(MultiHeadAttentionAttrs& attrs) {
    attrs = {.embed_dim = small(),
             .num_heads = small(),
             .head_dim = small(),
             .use_bias = draws_.chance(),
             .causal = draws_.chance()};
    if (draws_.chance()) {
      attrs.value_head_dim = small();
    }
    std::int64_t const batch = few();
    std::int64_t const keys = small();
    return {{{batch, small(), small()}, dtype_},
            {{batch, keys, small()}, dtype_},
            {{batch, keys, small()}, dtype_}};
  }

  Shapes make(SoftmaxAttrs& attrs) {
    attrs.log = draws_.chance();
    return along(attrs.dim);
  }

  Shapes make(LayerNormAttrs& attrs) {
    attrs.affine = draws_.chance();
    return over(attrs.dims);
  }

  Shapes make(RmsNormAttrs& attrs) {
    attrs.affine = draws_.chance();
    return over(attrs.dims);
  }

  Shapes make(BatchNormAttrs& attrs) {
    attrs.training = draws_.chance();
    attrs.groups = attrs.training ? draws_.between(1, 4) : 1;
    TensorShape x = tensor(2, 3);
    x.dims[0] = attrs.groups > 1 ? attrs.groups * small() : x.dims[0];
    return {x};
  }

  Shapes make(CrossEntropyAttrs& attrs) {
    attrs.reduction = draws_.enumerator<LossReduction>();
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
    attrs.function = draws_.enumerator<UnaryOp>();
    dtype_ = attrs.function == UnaryOp::NOT ? DataType::BOOL : dtype_;
    return {tensor(0, 3)};
  }

  Shapes make(ActivationAttrs& attrs) {
    attrs.activation = activation().value_or(Activation::relu());
    return {tensor(0, 3)};
  }

  Shapes make(ScaleAttrs& attrs) {
    attrs.factor = draws_.among({-2.0, 0.5, 3.0});
    return {tensor(0, 3)};
  }

  Shapes make(CastAttrs& attrs) {
    attrs.dtype = draws_.enumerator<DataType>();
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
    attrs.scalar_first = draws_.chance() && !(is_generic_ && attrs.function == BinaryOp::PRELU);
    return {tensor(0, 3)};
  }

  Shapes make(WhereAttrs& /*attrs*/) {
    TensorShape const result = tensor(0, 3);
    return {
        {broadcast_source(result).dims, DataType::BOOL}, broadcast_source(result), broadcast_source(result)};
  }

  Shapes make(DropoutAttrs& attrs) {
    attrs = {.rate = 0.4, .seed = draws_.between(0, 99)};
    return {tensor(0, 3)};
  }

  Shapes make(ReduceAttrs& attrs) {
    attrs = {.function = draws_.chance() ? draws_.among({ReduceOp::SUM, ReduceOp::MEAN})
                                         : draws_.enumerator<ReduceOp>(),
             .keep_dims = draws_.chance()};
    return over(attrs.dims);
  }

  Shapes make(ReshapeAttrs& attrs) {
    // Two groupings of the same factors, each in an order of its own.
    Dims factors;
    for (int count = draws_.int_between(is_generic_ ? 3 : 1, 5); count > 0; --count) {
      factors.push_back(draws_.among({is_generic_ ? 2 : 1, 2, 2, 3, 3, 5}));
    }
    TensorShape const x{group(factors), dtype_};
    if (draws_.chance()) {
      int const first = draws_.int_between(0, factors.size() - 1);
      std::swap(factors[first], factors[draws_.int_between(0, factors.size() - 1)]);
    }
    attrs.dims = group(factors);
    return {x};
  }

  Shapes make(FlatAttrs& attrs) {
    TensorShape const x = tensor(1, is_generic_ ? 3 : 4);
    attrs = {draws_.between(0, x.rank() - 1), draws_.between(-x.rank(), -1)};
    return {x};
  }

  Shapes make(TransposeAttrs& attrs) {
    TensorShape const x = tensor(0, 3);
    for (int dim = 0; dim < x.rank(); ++dim) {
      attrs.permutation.push_back(dim);
      std::swap(attrs.permutation[dim], attrs.permutation[draws_.int_between(0, dim)]);
    }
    return {x};
  }

  Shapes make(BroadcastAttrs& attrs) {
    TensorShape const result = tensor(0, 3);
    attrs.dims = result.dims;
    return {broadcast_source(result)};
  }

  Shapes make(SliceAttrs& attrs) {
    attrs = {.start = draws_.between(-3, 3),
             .stop = draws_.chance() ? 99 : draws_.between(-2, 8),
             .step = draws_.between(1, 3)};
    return along(attrs.dim);
  }

  Shapes make(PadAttrs& attrs) {
    TensorShape const x = tensor(1, 3);
    attrs.value = draws_.chance() ? 0 : 1;
    attrs.padding = x.dims.map([&](std::int64_t) {
      return draws_.chance() ? Padding{} : Padding{draws_.between(0, 3), draws_.between(0, 3)};
    });
    return {x};
  }

  Shapes make(ConcatAttrs& attrs) {
    Shapes inputs = along(attrs.dim);
    for (int more = draws_.int_between(is_generic_ ? 1 : 0, 2); more > 0; --more) {
      inputs.push_back(inputs[0]);
      inputs.back().dims[resolved(attrs.dim, inputs[0])] = size();
    }
    return inputs;
  }

  Shapes make(SplitAttrs& attrs) {
    Shapes inputs = along(attrs.dim);
    std::int64_t& total = inputs[0].dims[resolved(attrs.dim, inputs[0])] = 0;
    for (int parts = draws_.int_between(is_generic_ ? 2 : 1, 3); parts > 0; --parts) {
      total += attrs.sizes.emplace_back(small());
    }
    return inputs;
  }

  Shapes make(ReverseAttrs& attrs) { return along(attrs.dim); }

  Shapes make(CumulativeSumAttrs& attrs) {
    attrs = {.exclusive = draws_.chance(), .reverse = draws_.chance()};
    return along(attrs.dim);
  }

  Shapes make(TopKAttrs& attrs) {
    attrs = {.k = draws_.between(1, 3), .largest = draws_.chance()};
    return along(attrs.dim);
  }

  Shapes make(GatherAttrs& attrs) {
    Shapes const x = along(attrs.dim, 2);
    return {x[0], {tensor(0, is_generic_ ? 1 : 2).dims, DataType::I32}};
  }

  Shapes make(GatherElementsAttrs& attrs) {
    TensorShape const x = along(attrs.dim)[0];
    TensorShape indices{x.dims.map([&](std::int64_t given) {
                          return is_generic_ || !draws_.chance(4) ? given : draws_.between(1, given);
                        }),
                        DataType::I64};
    indices.dims[resolved(attrs.dim, x)] = size();
    return {x, indices};
  }

  template <ParallelAttrs Attrs>
  Shapes make(Attrs& attrs) {
    attrs.degree = draws_.between(1, 4);
    if constexpr (requires { attrs.dim; }) {
      return along(attrs.dim);
    } else {
      return {tensor(0, 3)};
    }
  }

 private:
  std::int64_t size() const { return is_generic_ ? draws_.between(5, 7) : draws_.between(1, 7); }
  std::int64_t small() const { return is_generic_ ? draws_.between(3, 4) : draws_.between(1, 4); }
  std::int64_t few() const { return is_generic_ ? draws_.between(2, 3) : draws_.between(1, 3); }

  static int resolved(std::int64_t dim, TensorShape const& x) {
    return static_cast<int>((dim + x.rank()) % x.rank());
  }

  TensorShape tensor(int least_rank, int most_rank) const {
    TensorShape shape{{}, dtype_};
    for (int rank = draws_.int_between(
             is_generic_ ? std::min(std::max(least_rank, 1), most_rank) : least_rank, most_rank);
         rank > 0; --rank) {
      shape.dims.push_back(size());
    }
    return shape;
  }

  TensorShape broadcast_source(TensorShape const& result) const {
    int const dropped =
        draws_.chance(3) ? draws_.int_between(0, std::max(result.rank() - (is_generic_ ? 1 : 0), 0)) : 0;
    Dims const kept{result.dims.begin() + dropped, result.dims.end()};
    return {kept.map([&](std::int64_t given) { return draws_.chance(4) ? 1 : given; }), dtype_};
  }

  Shapes along(std::int64_t& dim, int most_rank = 3) const {
    TensorShape const x = tensor(1, most_rank);
    dim = draws_.between(-x.rank(), x.rank() - 1);
    return {x};
  }

  Shapes over(Dims& dims) const {
    TensorShape const x = tensor(1, 3);
    int const always = draws_.int_between(0, x.rank() - 1);
    for (int dim = x.rank() - 1; dim >= 0; --dim) {
      if (dim == always || draws_.chance(3)) {
        dims.push_back(draws_.chance() ? dim : dim - x.rank());
      }
    }
    return {x};
  }

  Dims group(Dims const& factors) const {
    Dims dims;
    for (std::int64_t const factor : factors) {
      if (dims.empty() || draws_.chance()) {
        dims.push_back(1);
      }
      dims.back() *= factor;
    }
    return dims;
  }

  BinaryOp binary_function() {
    BinaryOp const function = draws_.chance()
                                  ? draws_.among({BinaryOp::ADD, BinaryOp::SUB, BinaryOp::MUL, BinaryOp::DIV})
                                  : draws_.enumerator<BinaryOp>();
    dtype_ = function >= BinaryOp::AND ? DataType::BOOL : dtype_;
    return function;
  }

  std::optional<Activation> activation() const {
    if (!draws_.chance(4)) {
      return std::nullopt;
    }
    return draw_activation(draws_);
  }

  /// Returns the spatial sizes.
  template <int Rank, typename Attrs>
  Dims windows(Attrs& attrs) const {
    Dims sizes;
    for (int axis = 0; axis < Rank; ++axis) {
      Window window = draw_window(draws_, Rank == 1 ? 4 : (Rank == 2 ? 3 : 2));
      if (is_generic_) {
        window.kernel = std::max<std::int64_t>(window.kernel, 2);
        window.padding = {std::min(window.padding.before, window.kernel - 1),
                          std::min(window.padding.after, window.kernel - 1)};
      }
      attrs.kernel[axis] = window.kernel;
      attrs.stride[axis] = window.stride;
      attrs.dilation[axis] = window.dilation;
      attrs.padding[axis] = window.padding;
      sizes.push_back(draws_.between(is_generic_ ? 5 : 1, Rank == 1 ? 24 : (Rank == 2 ? 9 : 5)));
    }
    return sizes;
  }

  template <int Rank, typename Attrs>
  Shapes convolution(Attrs& attrs) const {
    attrs.groups = draws_.chance() ? 1 : draws_.between(2, Rank == 3 ? 2 : 4);
    attrs.out_channels = attrs.groups * (attrs.groups > 1 ? draws_.between(1, 2) : few());
    attrs.use_bias = draws_.chance();
    attrs.activation = activation();
    Dims dims{few(), attrs.groups * (attrs.groups > 1 ? draws_.between(1, 2) : few())};
    return {{dims.append(windows<Rank>(attrs)), dtype_}};
  }

  Draws& draws_;
  bool is_generic_;
  DataType dtype_;
};

}  // namespace

bool is_parallel_operator(Operator const& op) {
  return std::visit([]<typename Attrs>(Attrs const& /*attrs*/) { return ParallelAttrs<Attrs>; }, op);
}

Application make_application(Draws& draws, Operator const& prototype, Sizes sizes) {
  if (std::holds_alternative<CustomOperator>(prototype)) {
    throw Draws::Rejected{"the attributes of a custom operator cannot be made up"};
  }
  Application application{get_operator_prototypes()[prototype.index()]};
  OperatorMaker maker{draws, sizes};
  application.inputs = std::visit([&](auto& attrs) { return maker.make(attrs); }, application.op);
  return application;
}

}  // namespace shardwise::testing

#pragma once

#include "makers/maker.h"

namespace shardwise::testing {

class ProductMaker : public Maker {
 public:
  using Maker::Maker;

  Shapes make(LinearAttrs& attrs) {
    attrs = {size(), draws_.chance(), activation(), wider_dtype()};
    return {tensor(1, 3)};
  }

  Shapes make(BatchMatmulAttrs& attrs) {
    attrs.output_dtype = wider_dtype();
    TensorShape const batch = tensor(0, is_generic_ ? 1 : 2);
    std::int64_t const inner = size();
    TensorShape a = broadcast_source(batch);
    TensorShape b = broadcast_source(batch);
    a.dims = draws_.chance(8) ? Dims{inner} : a.dims.append({size(), inner});
    b.dims = draws_.chance(8) ? Dims{inner} : b.dims.append({inner, size()});
    return {a, b};
  }

  Shapes make(EinsumAttrs& attrs) {
    std::string const letters = "abcd";
    std::array const sizes{small(), small(), size(), size()};
    TensorShape const batch{draws_.chance(4) ? Dims{few()} : Dims{}, dtype_};
    std::string const ellipsis = batch.rank() > 0 ? "..." : "";
    Shapes inputs;
    for (int count = draws_.among({1, 2, 2, 2, 3}); count > 0; --count) {
      attrs.equation += (inputs.empty() ? "" : ",") + ellipsis;
      Dims& dims = inputs.emplace_back(broadcast_source(batch)).dims;
      for (int rank = draws_.int_between(1, 3); rank > 0; --rank) {
        // A letter that comes twice takes a diagonal.
        std::int64_t const letter = draws_.between(0, 3);
        attrs.equation += letters[letter];
        dims.push_back(!is_generic_ && draws_.chance(10) ? 1 : sizes[letter]);
      }
    }
    if (!draws_.chance(5)) {
      std::string output;
      for (char const letter : letters) {
        if (attrs.equation.find(letter) != std::string::npos && draws_.chance()) {
          output.insert(draws_.between(0, std::ssize(output)), 1, letter);
        }
      }
      attrs.equation += "->" + ellipsis + output;
    }
    attrs.output_dtype = wider_dtype();
    return inputs;
  }

  Shapes make(GroupedMatmulAttrs& attrs) {
    attrs = {.out_channels = size(), .output_dtype = wider_dtype()};
    return {{{size() + 2, size()}, dtype_}, {{small(), 2}, index_dtype()}};
  }

  Shapes make(AttentionAttrs& attrs) {
    attrs.causal = draws_.chance();
    attrs.window = sometimes(draws_.between(is_generic_ ? 2 : 1, 4));
    attrs.query_offset = attrs.causal || attrs.window ? draws_.between(0, 2) : 0;
    attrs.scale = sometimes(0.25);
    if (draws_.chance(4)) {
      attrs.dropout = 0.25;
      draw_seed(attrs);
    }
    // Up to 8 heads, so that there can be more tasks than key heads.
    Dims const keys{few(), draws_.between(1, 3), size(), is_generic_ ? size() : small()};
    Dims const queries{keys[0], keys[1] * draws_.between(1, 8 / std::max<std::int64_t>(keys[1], 2)), size(),
                       keys[3]};
    Shapes inputs{{queries, dtype_}, {keys, dtype_}, {{keys[0], keys[1], keys[2], size()}, dtype_}};
    attrs.use_mask = draws_.chance(3);
    if (attrs.use_mask) {
      inputs.push_back(broadcast_source({{queries[0], queries[1], queries[2], keys[2]}}));
      inputs.back().dtype = draws_.among({DataType::BOOL, dtype_});
    }
    return inputs;
  }

  Shapes make(MultiHeadAttentionAttrs& attrs) {
    attrs = {.embed_dim = small(),
             .num_heads = small(),
             .head_dim = small(),
             .use_bias = draws_.chance(),
             .causal = draws_.chance()};
    attrs.query_offset = attrs.causal ? draws_.between(0, 1) : 0;
    if (draws_.chance()) {
      attrs.value_head_dim = small();
    }
    std::int64_t const batch = few();
    std::int64_t const keys = small();
    return {{{batch, small(), small()}, dtype_},
            {{batch, keys, small()}, dtype_},
            {{batch, keys, small()}, dtype_}};
  }
};

}  // namespace shardwise::testing

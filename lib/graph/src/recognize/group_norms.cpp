// Exporters spell a group norm as an instance norm between two reshapes, then a product and a sum. As one
// operator it can be split by height and width.

#include "rules.h"

namespace shardwise::graphs {
namespace {

struct FoundGroupNorm {
  TensorId normalised = 0;          ///< The instance norm's result.
  std::vector<TensorId> weights{};  ///< The scale and the shift, or neither.
};

/// `id` as a reshape of a norm that scales by 1 and shifts by 0, whose groups are whole channels of `id`.
std::optional<FoundGroupNorm> find_plain_group_norm(GraphReader const& reader, TensorId id) {
  if (reader.get<ReshapeAttrs>(id) == nullptr) {
    return std::nullopt;
  }
  TensorId const normalised = reader.input(id);
  auto const* const attrs = reader.get<GroupNormAttrs>(normalised);
  Dims const& dims = reader.dims(id);
  bool const fits = attrs != nullptr && attrs->affine &&
                    reader.get_filler(reader.input(normalised, 1)) == 1 &&
                    reader.get_filler(reader.input(normalised, 2)) == 0 && dims.size() > 1 &&
                    dims[0] == reader.dims(normalised)[0] && dims[1] % attrs->groups == 0;
  return fits ? std::optional{FoundGroupNorm{normalised}} : std::nullopt;
}

/// Whether `weight` has one element for each index of dimension 1 of `x`.
bool is_per_channel(Dims const& weight, Dims const& x) {
  int const dim = weight.size() - x.size() + 1;
  return (dim == 0 || dim == 1) && weight[dim] == x[1] && get_num_elements(get_whole_box(weight)) == x[1];
}

std::optional<FoundGroupNorm> find_group_norm(GraphReader const& reader, TensorId id) {
  for (auto const& [scaled, shift] : reader.as_binary(id, BinaryOp::ADD)) {
    for (auto const& [x, scale] : reader.as_binary(scaled, BinaryOp::MUL)) {
      std::optional<FoundGroupNorm> const plain = find_plain_group_norm(reader, x);
      if (plain && is_per_channel(reader.dims(scale), reader.dims(x)) &&
          is_per_channel(reader.dims(shift), reader.dims(x))) {
        return FoundGroupNorm{plain->normalised, {scale, shift}};
      }
    }
  }
  return find_plain_group_norm(reader, id);
}

}  // namespace

MaybeReplacement fuse_group_norm(Site const& site) {
  std::optional<FoundGroupNorm> const found = find_group_norm(site.reader, site.result());
  if (!found) {
    return keep_node();
  }
  std::vector<TensorId> leaves{site.reader.input(found->normalised)};
  leaves.insert(leaves.end(), found->weights.begin(), found->weights.end());
  std::optional<std::vector<int>> absorbed = site.reader.enclose(site.node, leaves);
  if (!absorbed) {
    return keep_node();
  }

  Dims const& dims = site.reader.dims(site.result());
  GraphValues inputs;
  for (TensorId const id : leaves) {
    Dims const wanted = inputs.empty() ? dims : Dims{dims[1]};
    SHARDWISE_ASSIGN(inputs.emplace_back(), site.builder.reshape(site.values[id], wanted));
  }
  GroupNormAttrs attrs = *site.reader.get<GroupNormAttrs>(found->normalised);
  attrs.affine = !found->weights.empty();
  SHARDWISE_ASSIGN(GraphValue const y, site.builder.apply(attrs, inputs));
  return site.replace_by(y, std::move(*absorbed));
}

}  // namespace shardwise::graphs

#include <shardwise/op-attrs/json.h>

#include "json/success.h"

namespace shardwise {
namespace {

/// A shape as JSON spells it, with the degrees beside the sizes.
struct ShapeObject {
  Dims dims{};
  DataType dtype{};
  std::optional<Dims> shard_degrees{};
  /// For each dimension: the blocks of its first level.
  std::optional<InlineVector<Blocks, MAX_RANK>> shard_blocks{};
  /// For each dimension: all of its levels, where some dimension has several.
  std::optional<InlineVector<Cut, MAX_RANK>> shard_levels{};
  std::int64_t sum_degree = 1;
  std::int64_t discard_copy_degree = 1;

  static constexpr auto fields() {
    using A = ShapeObject;
    return std::tuple{required("dims", &A::dims),
                      required("dtype", &A::dtype),
                      defaulted("shard_degrees", &A::shard_degrees),
                      defaulted("shard_blocks", &A::shard_blocks),
                      defaulted("shard_levels", &A::shard_levels),
                      defaulted("sum_degree", &A::sum_degree),
                      defaulted("discard_copy_degree", &A::discard_copy_degree)};
  }
};

Blocks get_outer_blocks(Cut const& cut) {
  return cut.empty() ? Blocks{} : cut[0].blocks;
}

Parsed<void> read_cuts(JsonInput const& input, ShapeObject const& object, ParallelTensorShape& shape) {
  std::size_t const rank = input.field("dims")->json().size();
  for (auto const& [is_given, key, entry] :
       {std::tuple{object.shard_degrees.has_value(), "shard_degrees", "a degree"},
        {object.shard_blocks.has_value(), "shard_blocks", "blocks"},
        {object.shard_levels.has_value(), "shard_levels", "a list of levels"}}) {
    if (std::optional<JsonInput> const list = is_given ? input.field(key) : std::nullopt;
        list && list->json().size() != rank) {
      return list->expected(fmt::format("{} for each of the {} dims", entry, rank));
    }
  }
  for (int dim = 0; dim < shape.rank(); ++dim) {
    std::int64_t const degree = object.shard_degrees ? (*object.shard_degrees)[dim] : 1;
    Blocks const blocks = object.shard_blocks ? (*object.shard_blocks)[dim] : Blocks{};
    Cut const cut = object.shard_levels ? (*object.shard_levels)[dim] : Cut{{degree, blocks}};
    if ((object.shard_degrees && get_degree(cut) != degree) ||
        (object.shard_blocks && blocks != get_outer_blocks(cut))) {
      return input.field("shard_levels")
          ->element(dim)
          .fail("it disagrees with shard_degrees or shard_blocks");
    }
    set_cut(shape, dim, cut);
  }
  return success();
}

Parsed<Runs> read_runs(JsonInput const& input) {
  Runs runs(1);
  bool const is_broken = input.json().is_array() && !input.json().empty() && input.json()[0].is_array();
  SHARDWISE_TRY(is_broken ? read_json(input, runs) : read_json(input, runs[0]));
  std::int64_t end = runs[0].begin;
  for (Range const run : runs) {
    if (run.begin < 0 || run.end < run.begin || __builtin_add_overflow(end, run.size(), &end)) {
      return input.expected("ranges that start from 0, do not run backwards, and end below 2^63 when joined");
    }
  }
  return runs;
}

}  // namespace

Json JsonCodec<Blocks>::write(Blocks const& value) {
  if (value.are_equal()) {
    return value.count;
  }
  return std::vector(value.ratios.begin(),
                     value.ratios.begin() + std::clamp(value.count, 1, MAX_UNEQUAL_BLOCKS));
}

Parsed<void> JsonCodec<Blocks>::read(JsonInput const& input, Blocks& value) {
  value = {};
  if (!input.json().is_array()) {
    return read_json(input, value.count);
  }
  std::vector<std::int64_t> sizes;
  SHARDWISE_TRY(read_json(input, sizes));
  Result<Blocks> const blocks = make_blocks(sizes);
  if (!blocks || sizes.empty()) {
    return input.expected("a count, or 1 to 6 positive sizes in ratios below 2^16");
  }
  value = *blocks;
  return success();
}

void JsonCodec<Region>::write(JsonOutput& output, Region const& value) {
  output.open_list();
  for (int dim = 0; dim < value.size(); ++dim) {
    value.is_broken(dim) ? write_json(output, value.runs(dim)) : write_json(output, value[dim]);
  }
  output.close_list();
}

Parsed<void> JsonCodec<Region>::read(JsonInput const& input, Region& value) {
  value = Region{};
  return detail::read_list(input, &value, [](JsonInput const& element, void* target) -> Parsed<void> {
    auto& region = *static_cast<Region*>(target);
    SHARDWISE_ASSIGN(Runs const runs, read_runs(element));
    region.push_back({});
    region.set_runs(region.size() - 1, runs);
    return success();
  });
}

void JsonCodec<ParallelTensorShape>::write(JsonOutput& output, ParallelTensorShape const& value) {
  InlineVector<Cut, MAX_RANK> cuts;
  for (int dim = 0; !value.levels.empty() && dim < value.rank(); ++dim) {
    cuts.push_back(get_cut(value, dim));
  }
  bool const is_in_blocks =
      std::any_of(cuts.begin(), cuts.end(), [](Cut const& cut) { return has_blocks(cut); });
  bool const is_nested = std::any_of(cuts.begin(), cuts.end(), [](Cut const& cut) { return cut.size() > 1; });
  write_object(output, {{"dims", get_reduced_shape(value).dims},
                        {"discard_copy_degree", value.discard_copy_degree.value},
                        {"dtype", value.dtype},
                        {"shard_blocks", cuts.map(get_outer_blocks), is_in_blocks},
                        {"shard_degrees", get_shard_degrees(value)},
                        {"shard_levels", cuts, is_nested},
                        {"sum_degree", value.sum_degree.value}});
}

Parsed<void> JsonCodec<ParallelTensorShape>::read(JsonInput const& input, ParallelTensorShape& value) {
  if (auto const* const text = input.json().get_ptr<std::string const*>()) {
    Parsed<ParallelTensorShape> const shape = parse_shape(*text);
    if (!shape) {
      return input.fail(shape.error().message);
    }
    value = *shape;
    return success();
  }
  if (!input.json().is_object()) {
    return input.expected(R"(a shape such as "f32[64/4, 3, 224, 224]")");
  }
  ShapeObject object;
  SHARDWISE_TRY(read_fields(input, object));
  value = lift_to_parallel({object.dims, object.dtype});
  value.sum_degree = {object.sum_degree};
  value.discard_copy_degree = {object.discard_copy_degree};
  return read_cuts(input, object, value);
}

void JsonCodec<TensorShape>::write(JsonOutput& output, TensorShape const& value) {
  write_fields(output, value);
}

Parsed<void> JsonCodec<TensorShape>::read(JsonInput const& input, TensorShape& value) {
  ParallelTensorShape shape;
  SHARDWISE_TRY(read_json(input, shape));
  value = get_reduced_shape(shape);
  return shape == lift_to_parallel(value) ? success() : input.fail("this shape takes no degrees");
}

}  // namespace shardwise

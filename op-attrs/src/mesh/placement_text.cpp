#include <shardwise/op-attrs/placement_text.h>

#include <fmt/format.h>

#include <shardwise/op-attrs/describing.h>

#include "mesh/axis_cuts.h"
#include "scanner.h"

namespace shardwise {
namespace {

Parsed<MeshLayout> validated(MeshLayout const& layout) {
  SHARDWISE_TRY(get_parallel_shape(layout));
  return layout;
}

/// Reads items and commas up to and including `closer`. As in Python, a last comma is allowed.
Parsed<void> parse_list(Scanner& scanner, std::string_view closer, auto const& parse_item) {
  while (!scanner.accept(closer)) {
    SHARDWISE_TRY(parse_item());
    if (!scanner.accept(",")) {
      return scanner.require(closer);
    }
  }
  return {};
}

Parsed<MeshLayout> finish(Scanner& scanner, MeshLayout const& layout) {
  if (!scanner.at_end()) {
    return scanner.expected("the end");
  }
  return validated(layout);
}

/// A Python argument that is a whole number, with or without one of its keywords.
Parsed<std::int64_t> parse_argument(Scanner& scanner, std::initializer_list<std::string_view> keywords) {
  if (std::any_of(keywords.begin(), keywords.end(),
                  [&](std::string_view word) { return scanner.accept(word); })) {
    SHARDWISE_TRY(scanner.require("="));
  }
  return scanner.number();
}

Parsed<Placement> parse_shard_arguments(Scanner& scanner, int rank, bool is_strided) {
  SHARDWISE_TRY(scanner.require("("));
  SHARDWISE_ASSIGN(std::int64_t const dim, parse_argument(scanner, {"dim"}));
  if (dim < -rank || dim >= rank) {
    return failure(ErrorCode::INVALID_SHAPE,
                   fmt::format("Shard({}) names no dimension of a tensor of rank {}", dim, rank));
  }
  std::int64_t blocks = 1;
  if (is_strided && scanner.accept(",")) {
    SHARDWISE_ASSIGN(blocks, parse_argument(scanner, {"split_factor", "sf"}));
    SHARDWISE_TRY(require_at_least("split_factor", blocks, 1));
    if (blocks > MAX_BLOCKS) {
      return tl::unexpected{Error{refuse(Problem::OVER_LIMIT, "split_factor", MAX_BLOCKS).value()}};
    }
  }
  SHARDWISE_TRY(scanner.require(")"));
  return Placement::shard(static_cast<int>(dim < 0 ? dim + rank : dim), {static_cast<int>(blocks)});
}

Parsed<Placement> parse_dtensor_placement(Scanner& scanner, int rank) {
  bool const is_strided = scanner.accept("_StridedShard") || scanner.accept("_S");
  if (is_strided || scanner.accept("Shard") || scanner.accept("S")) {
    return parse_shard_arguments(scanner, rank, is_strided);
  }
  bool const is_copy = scanner.accept("Replicate") || scanner.accept("R");
  if (!is_copy && !scanner.accept("Partial") && !scanner.accept("P")) {
    return scanner.expected("Shard, _StridedShard, Replicate or Partial");
  }
  if (scanner.accept("(")) {
    if (!is_copy && scanner.accept("reduce_op")) {
      SHARDWISE_TRY(scanner.require("="));
    }
    bool const says_sum =
        !is_copy && (scanner.accept("sum") || scanner.accept("'sum'") || scanner.accept("\"sum\""));
    if (!scanner.accept(")")) {
      return scanner.expected(is_copy || says_sum ? "')'"
                                                  : "a sum, the only partial result that has a layout,");
    }
  }
  return is_copy ? Placement::copy() : Placement::sum();
}

Parsed<MeshLayout> respell_for_dtensor(MeshLayout layout) {
  if (std::all_of(layout.placements.begin(), layout.placements.end(), [](Placement const& placement) {
        return placement.overtakes == 0 && placement.blocks.are_equal();
      })) {
    return layout;
  }
  layout = simplify(layout);
  for (Placement const& placement : layout.placements) {
    if (!placement.blocks.are_equal()) {
      return failure(ErrorCode::CANNOT_SHARD,
                     fmt::format("DTensor has only equal blocks, and those of dimension {} are {}",
                                 placement.dim, placement.blocks));
    }
  }
  for (int dim = 0; dim < layout.tensor.rank(); ++dim) {
    if (!reorder_as_mesh(layout, dim)) {
      return tl::unexpected{
          Error{refuse_at({"the tensor", -1, dim}, Problem::OUT_OF_MESH_ORDER, {}).value()}};
    }
  }
  return layout;
}

/// Takes a valid layout.
Parsed<MeshLayout> respell_for_jax(MeshLayout const& given) {
  MeshLayout const layout = has_blocks(given.placements) ? simplify(given) : given;
  ParallelTensorShape const shape = *get_parallel_shape(layout);
  for (int dim = 0; dim < shape.rank(); ++dim) {
    auto const [size, degree] = shape.dims[dim];
    if (has_blocks(get_cut(shape, dim))) {
      return failure(ErrorCode::CANNOT_SHARD, fmt::format("JAX cannot cut dimension {} in blocks", dim));
    }
    if (size % degree != 0) {
      return failure(ErrorCode::CANNOT_SHARD,
                     fmt::format("JAX takes only equal pieces, and dimension {} of size {} is cut into {}",
                                 dim, size, degree));
    }
  }
  return layout;
}

/// Inside a compiled function JAX takes uneven pieces too, but cuts a dimension once for all of its axes.
Parsed<MeshLayout> require_one_cut(MeshLayout const& layout) {
  ParallelTensorShape const shape = *get_parallel_shape(layout);
  if (!shape.levels.empty()) {
    int const dim = shape.levels[0].dim;
    auto const [size, degree] = shape.dims[dim];
    return tl::unexpected{
        Error{refuse_at({"the tensor", -1, dim}, Problem::NESTED_CUTS_DIFFER, {}, size, degree).value()}};
  }
  return layout;
}

Parsed<void> check_axis_names(std::span<std::string const> names, Mesh const& mesh) {
  if (static_cast<int>(names.size()) != mesh.size()) {
    return tl::unexpected{
        fmt::format("there are {} names, but the mesh has {} axes", names.size(), mesh.size())};
  }
  for (std::string const& name : names) {
    if (std::count(names.begin(), names.end(), name) > 1) {
      return tl::unexpected{fmt::format("two mesh axes are named '{}'", name)};
    }
  }
  return {};
}

std::string quote_for_python(std::string const& name) {
  std::string text = "'";
  for (char const letter : name) {
    if (letter == '\'' || letter == '\\') {
      text += '\\';
    }
    text += static_cast<unsigned char>(letter) < ' ' ? fmt::format("\\x{:02x}", int{letter})
                                                     : std::string{letter};
  }
  return text + '\'';
}

std::string list_axes(MeshAxes const& axes, std::span<std::string const> names) {
  std::string list;
  for (int const axis : axes) {
    list += (list.empty() ? "" : ", ") + quote_for_python(names[axis]);
  }
  return list;
}

class PartitionSpecReader {
 public:
  PartitionSpecReader(std::string_view text, MeshLayout const& layout, std::span<std::string const> names)
      : scanner_(text, "P('data', None, ('x', 'y'))"), layout_(layout), names_(names) {}

  Parsed<MeshLayout> read() {
    if (!scanner_.accept("PartitionSpec") && !scanner_.accept("P")) {
      return scanner_.expected("P or PartitionSpec");
    }
    SHARDWISE_TRY(scanner_.require("("));
    SHARDWISE_TRY(parse_list(scanner_, ")",
                             [&] { return scanner_.accept("unreduced") ? read_unreduced() : read_dim(); }));
    return finish(scanner_, layout_).and_then(require_one_cut);
  }

 private:
  Parsed<void> read_axis(MeshAxes& axes) {
    SHARDWISE_ASSIGN(std::string const name, scanner_.quoted());
    int const axis = static_cast<int>(std::find(names_.begin(), names_.end(), name) - names_.begin());
    if (axis == layout_.mesh.size() || used_.contains(axis)) {
      return tl::unexpected{fmt::format("the mesh axis '{}' {}", name,
                                        used_.contains(axis) ? "is used twice" : "does not exist")};
    }
    used_.insert(axis);
    axes.push_back(axis);
    return {};
  }

  Parsed<void> read_dim() {
    if (dims_read_ == layout_.tensor.rank()) {
      return scanner_.expected(fmt::format("no more than the tensor's {} dimensions", dims_read_));
    }
    MeshAxes order;
    if (scanner_.accept("(")) {
      SHARDWISE_TRY(parse_list(scanner_, ")", [&] { return read_axis(order); }));
    } else if (!scanner_.accept("None")) {
      SHARDWISE_TRY(read_axis(order));
    }
    set_cut_order(layout_.placements, dims_read_++, order);
    return {};
  }

  Parsed<void> read_unreduced() {
    SHARDWISE_TRY(scanner_.require("="));
    bool const is_wrapped = scanner_.accept("frozenset(");
    SHARDWISE_TRY(scanner_.require("{"));
    MeshAxes summed;
    SHARDWISE_TRY(parse_list(scanner_, "}", [&] { return read_axis(summed); }));
    for (int const axis : summed) {
      layout_.placements[axis] = Placement::sum();
    }
    return is_wrapped ? scanner_.require(")") : Parsed<void>{};
  }

  Scanner scanner_;
  MeshLayout layout_;
  std::span<std::string const> names_;
  IndexSet used_;
  int dims_read_ = 0;
};

}  // namespace

Parsed<std::string> to_dtensor_placements(MeshLayout const& layout) {
  SHARDWISE_ASSIGN(MeshLayout const respelled, validated(layout).and_then(respell_for_dtensor));
  std::string list;
  for (auto const& [kind, dim, overtakes, blocks] : respelled.placements) {
    list += list.empty() ? "" : ", ";
    list += kind == PlacementKind::COPY  ? "Replicate()"
            : kind == PlacementKind::SUM ? "Partial()"
            : is_one_block(blocks)       ? fmt::format("Shard({})", dim)
                                   : fmt::format("_StridedShard({}, split_factor={})", dim, blocks.count);
  }
  return '[' + list + ']';
}

Parsed<MeshLayout> parse_dtensor_placements(std::string_view text, TensorShape const& tensor,
                                            Mesh const& mesh) {
  Scanner scanner{text, "[Shard(0), Replicate(), Partial()]"};
  MeshLayout layout{tensor, mesh};
  bool const is_tuple = scanner.accept("(");
  if (!is_tuple) {
    SHARDWISE_TRY(scanner.require("["));
  }
  SHARDWISE_TRY(parse_list(scanner, is_tuple ? ")" : "]", [&]() -> Parsed<void> {
    SHARDWISE_ASSIGN(layout.placements.emplace_back(), parse_dtensor_placement(scanner, tensor.rank()));
    return {};
  }));
  return finish(scanner, layout);
}

Parsed<std::string> to_partition_spec(MeshLayout const& layout, std::span<std::string const> axis_names) {
  SHARDWISE_ASSIGN(MeshLayout const respelled, validated(layout).and_then(respell_for_jax));
  SHARDWISE_TRY(check_axis_names(axis_names, layout.mesh));
  std::string list;
  for (int dim = 0; dim < layout.tensor.rank(); ++dim) {
    MeshAxes const order = get_cut_order(respelled.placements, dim);
    std::string const axes = list_axes(order, axis_names);
    list += (dim == 0 ? "" : ", ") + (order.empty() ? "None" : order.size() == 1 ? axes : '(' + axes + ')');
  }
  MeshAxes summed;
  for (int axis = 0; axis < layout.mesh.size(); ++axis) {
    if (respelled.placements[axis].kind == PlacementKind::SUM) {
      summed.push_back(axis);
    }
  }
  if (!summed.empty()) {
    list += (list.empty() ? "unreduced={" : ", unreduced={") + list_axes(summed, axis_names) + '}';
  }
  return "P(" + list + ')';
}

Parsed<MeshLayout> parse_partition_spec(std::string_view text, TensorShape const& tensor, Mesh const& mesh,
                                        std::span<std::string const> axis_names) {
  SHARDWISE_TRY(check_axis_names(axis_names, mesh));
  return PartitionSpecReader{
      text, {tensor, mesh, Placements::filled(mesh.size(), Placement::copy())}, axis_names}
      .read();
}

}  // namespace shardwise

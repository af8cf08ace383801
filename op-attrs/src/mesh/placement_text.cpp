#include <shardwise/op-attrs/placement_text.h>

#include <fmt/format.h>

#include "scanner.h"

namespace shardwise {
namespace {

Parsed<MeshLayout> validated(MeshLayout const& layout) {
  if (Result<ParallelTensorShape> const shape = get_parallel_shape(layout); !shape) {
    return tl::unexpected{shape.error().message()};
  }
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

Parsed<Placement> parse_dtensor_placement(Scanner& scanner, int rank) {
  if (scanner.accept("Shard") || scanner.accept("S")) {
    SHARDWISE_TRY(scanner.require("("));
    if (scanner.accept("dim")) {
      SHARDWISE_TRY(scanner.require("="));
    }
    SHARDWISE_ASSIGN(std::int64_t const dim, scanner.number());
    if (dim < -rank || dim >= rank) {
      return tl::unexpected{fmt::format("Shard({}) names no dimension of a tensor of rank {}", dim, rank)};
    }
    SHARDWISE_TRY(scanner.require(")"));
    return Placement::shard(static_cast<int>(dim < 0 ? dim + rank : dim));
  }
  bool const is_copy = scanner.accept("Replicate") || scanner.accept("R");
  if (!is_copy && !scanner.accept("Partial") && !scanner.accept("P")) {
    return scanner.expected("Shard, Replicate or Partial");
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
    return finish(scanner_, layout_);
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
  SHARDWISE_TRY(validated(layout));
  std::string list;
  for (Placement const& placement : layout.placements) {
    if (placement.overtakes != 0) {
      return tl::unexpected{
          fmt::format("DTensor cuts dimension {} in the order of the mesh's axes, and this layout does not",
                      placement.dim)};
    }
    list += list.empty() ? "" : ", ";
    list += placement.kind == PlacementKind::SHARD ? fmt::format("Shard({})", placement.dim)
            : placement.kind == PlacementKind::SUM ? "Partial()"
                                                   : "Replicate()";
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
  SHARDWISE_TRY(validated(layout));
  SHARDWISE_TRY(check_axis_names(axis_names, layout.mesh));
  std::string list;
  for (int dim = 0; dim < layout.tensor.rank(); ++dim) {
    MeshAxes const order = get_cut_order(layout.placements, dim);
    std::string const axes = list_axes(order, axis_names);
    list += (dim == 0 ? "" : ", ") + (order.empty() ? "None" : order.size() == 1 ? axes : '(' + axes + ')');
  }
  MeshAxes summed;
  for (int axis = 0; axis < layout.mesh.size(); ++axis) {
    if (layout.placements[axis].kind == PlacementKind::SUM) {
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

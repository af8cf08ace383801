#include <map>
#include <set>

#include "helpers.h"
#include "support/property.h"
#include "support/random_operators.h"

namespace shardwise::test {
namespace {

/// Copies, terms, or a plain shard.
Placement get_role(std::int64_t number) {
  return number == 0 ? Placement::copy()
                     : (number == 1 ? Placement::sum() : Placement::shard(static_cast<int>(number) - 2));
}

std::vector<MeshLayout> list_layouts(TensorShape const& tensor, Mesh const& mesh) {
  std::vector<MeshLayout> layouts;
  for_each_position(Box::filled(mesh.size(), {0, tensor.rank() + 2}), [&](Dims const& roles) {
    MeshLayout layout{tensor, mesh};
    for (std::int64_t const role : roles) {
      layout.placements.push_back(get_role(role));
    }
    if (get_parallel_shape(layout)) {
      layouts.push_back(layout);
    }
  });
  return layouts;
}

/// The operator as a framework would run it on pieces: attributes that only restate sizes follow the pieces.
Operator refit(Operator op, Tensors const& pieces, Dims const& output) {
  std::visit(
      [&]<typename Attrs>(Attrs& attrs) {
        if constexpr (requires {
                        attrs.kernel;
                        attrs.groups;
                      }) {
          int const channels = get_channels_dim(attrs.layout, output.size() - 2);
          std::int64_t const grouped =
              attrs.window(0).transposed ? output[channels] : pieces[0].size(channels);
          attrs.groups = std::max<std::int64_t>(grouped / pieces[1].size(1), 1);
          attrs.out_channels = output[channels];
        } else if constexpr (requires { attrs.out_channels; }) {
          attrs.out_channels = output.back();
        } else if constexpr (std::is_same_v<Attrs, MultiHeadAttentionAttrs>) {
          attrs.embed_dim = output.back();
          attrs.num_heads = pieces[3].size(0);
          attrs.head_dim = pieces[3].size(1);
          attrs.value_head_dim = pieces[5].size(1);
        } else if constexpr (std::is_same_v<Attrs, ReshapeAttrs> || std::is_same_v<Attrs, BroadcastAttrs>) {
          attrs.dims = output;
        } else if constexpr (requires { attrs.shape; }) {
          attrs.shape = pieces[0].shape;
        }
      },
      op);
  return op;
}

/// Each device runs the operator alone on its pieces of one draw of the data.
class LoneDevices {
 public:
  LoneDevices(Application const& application, std::vector<MeshLayout> const& inputs, Random& random,
              Variety variety = Variety::LARGE)
      : op_(application.op), pieces_(get_device_count(inputs[0].mesh)) {
    Tensors const values = make_random_inputs(op_, application.inputs, random, variety);
    correct_ = evaluate(op_, values).value();
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      Spread held = spread(values[input], inputs[input], random);
      for (std::size_t device = 0; device < held.size(); ++device) {
        pieces_[device].push_back(std::move(held[device].tensor));
      }
    }
  }

  Tensor const& correct(std::size_t index) const { return correct_[index]; }

  /// Whether their results are the pieces of an output in this layout.
  bool make(MeshLayout const& output, std::size_t index) {
    Spread made;
    for (std::int64_t device = 0; device < std::ssize(pieces_); ++device) {
      Piece piece = get_device_piece(output, device);
      TensorShape const shape{get_dims(piece.box), output.tensor.dtype};
      bool const has_nothing = std::any_of(pieces_[device].begin(), pieces_[device].end(),
                                           [](Tensor const& input) { return input.values.empty(); });
      if (has_nothing || shape.dims.contains(0)) {
        made.push_back({std::move(piece), Tensor::filled(shape)});
        continue;
      }
      Result<Tensors> const& local = run(device, index == 0 ? refit(op_, pieces_[device], shape.dims) : op_);
      if (!local || (*local)[index].shape != shape) {
        return false;
      }
      made.push_back({std::move(piece), (*local)[index]});
    }
    Checked<Tensor> const assembled = assemble(made, output.tensor);
    return assembled && get_difference(*assembled, correct_[index]) < TOLERANCE;
  }

 private:
  Result<Tensors> const& run(std::int64_t device, Operator const& local) {
    auto const [entry, is_new] = results_.try_emplace({device, local});
    if (is_new) {
      entry->second = evaluate(local, pieces_[device]);
    }
    return entry->second;
  }

  Operator op_;
  std::vector<Tensors> pieces_;
  Tensors correct_;
  std::map<std::pair<std::int64_t, Operator>, Result<Tensors>> results_;
};

/// A layout of the output that the devices make with no communication.
std::optional<MeshLayout> find_output_layout(Application const& application,
                                             std::vector<MeshLayout> const& inputs, TensorShape const& output,
                                             std::size_t index = 0) {
  Random random{1};
  std::vector<MeshLayout> layouts = list_layouts(output, inputs[0].mesh);
  std::set<std::size_t> results;
  // Comparisons and the like can agree by luck on one draw of the data, but not on many.
  for (int draw = 0; draw < 200 && !layouts.empty(); ++draw) {
    LoneDevices devices{application, inputs, random, draw % 2 == 0 ? Variety::LARGE : Variety::FEW};
    std::erase_if(layouts, [&](MeshLayout const& layout) { return !devices.make(layout, index); });
    results.insert(std::hash<Tensor>{}(devices.correct(index)));
  }
  // A result that no data changes, such as that of a test for NaN, says nothing about the layout.
  return layouts.empty() || results.size() == 1 ? std::nullopt : std::optional{layouts[0]};
}

/// Whether a mesh axis cuts a single element, and so leaves all of it to its first device.
bool has_trivial_cut(MeshLayout const& layout) {
  for (int axis = 0; axis < layout.mesh.size(); ++axis) {
    Mesh second = Mesh::filled(layout.mesh.size(), 0);
    second[axis] = 1;
    if (get_num_elements(get_device_piece(layout, ravel(second, layout.mesh)).box) == 0) {
      return true;
    }
  }
  return false;
}

template <typename Attrs>
bool is_exception_of(Attrs const& attrs, std::vector<MeshLayout> const& inputs) {
  auto const is_partial = [&](std::size_t input) {
    return input < inputs.size() && inputs[input].placements.contains(Placement::sum());
  };
  if constexpr (std::is_same_v<Attrs, WeightAttrs> || std::is_same_v<Attrs, RandomAttrs>) {
    return is_partial(0);
  } else if constexpr (std::is_same_v<Attrs, CrossEntropyAttrs>) {
    constexpr std::size_t CLASS_WEIGHTS = 2;
    return is_partial(CLASS_WEIGHTS);
  } else if constexpr (std::is_same_v<Attrs, MultiHeadAttentionAttrs>) {
    constexpr std::size_t KEY_BIAS = 8;
    return is_partial(KEY_BIAS);
  } else if constexpr (std::is_same_v<Attrs, AttentionAttrs>) {
    // Softmax cancels a bias that is the same for all keys.
    TensorShape const& mask = inputs.back().tensor;
    return attrs.use_mask && is_floating(mask.dtype) && (mask.rank() == 0 || mask.dims.back() == 1);
  } else if constexpr (std::is_same_v<Attrs, ReshapeAttrs> || std::is_same_v<Attrs, FlatAttrs>) {
    return has_empty_piece(get_parallel_shape(inputs[0]).value());
  } else if constexpr (requires { attrs.p; }) {
    return attrs.p == 1;
  } else if constexpr (requires {
                         attrs.kernel;
                         attrs.groups;
                       }) {
    // A group's channels lie along both of the kernel's first dimensions.
    Dims const degrees = get_shard_degrees(get_parallel_shape(inputs[1]).value());
    return attrs.groups > 1 && (degrees[0] > attrs.groups || degrees[1] > 1);
  } else {
    return false;
  }
}

/// The layouts that run and are refused all the same. docs/concepts.md gives the reasons.
bool is_deliberate_exception(Operator const& op, std::vector<MeshLayout> const& inputs) {
  return std::any_of(inputs.begin(), inputs.end(), has_trivial_cut) ||
         std::visit([&](auto const& attrs) { return is_exception_of(attrs, inputs); }, op);
}

/// Any layouts at all, or a valid choice with one or two roles changed, which comes much nearer to working.
std::vector<MeshLayout> draw_layouts(std::vector<OperatorLayout> const& valid) {
  std::vector<MeshLayout> inputs = valid[draw(0, std::ssize(valid) - 1)].inputs;
  for (std::int64_t changes = draw_from<std::int64_t>({1, 1, 2, std::ssize(inputs) * 2}); changes > 0;
       --changes) {
    MeshLayout& changed = inputs[draw(0, std::ssize(inputs) - 1)];
    MeshLayout layout = changed;
    layout.placements[draw_int(0, layout.mesh.size() - 1)] = get_role(draw(0, layout.tensor.rank() + 1));
    changed = get_parallel_shape(layout) ? layout : changed;
  }
  return inputs;
}

/// The list has no cut out of the mesh's order, only the suggested blocks, and nested cuts only on request.
bool may_be_unlisted(MeshLayout const& layout, Allowances allowed) {
  auto const is_unusual = [](Placement const& placement) {
    return placement.overtakes > 0 || placement.blocks != Blocks{};
  };
  return std::any_of(layout.placements.begin(), layout.placements.end(), is_unusual) ||
         has_trivial_cut(layout) || (!allowed.any_cut && !get_parallel_shape(layout).value().levels.empty());
}

TEST_CASE("a refused layout gives no valid output layout, and an accepted one is listed") {
  check_property("complete", 2000, [] {
    Application const application = draw_application(Sizes::GENERIC);
    Mesh const mesh = draw_from<Mesh>(
        {{2}, {3}, {4}, {2, 2}, {2, 2}, {5}, {2, 3}, {3, 2}, {7}, {8}, {2, 4}, {4, 2}, {2, 2, 2}});
    Allowances const allowed{draw_chance(), draw_chance(), draw_chance()};
    std::vector const valid = get_valid_layouts(application.op, application.inputs, mesh, allowed).value();
    std::vector<MeshLayout> const inputs = draw_layouts(valid);
    note(fmt::format("{} under {}", inputs, allowed));

    Result<OperatorLayout> const found = find_layout(application.op, inputs, allowed);
    bool const is_listed = std::any_of(valid.begin(), valid.end(),
                                       [&](OperatorLayout const& layout) { return layout.inputs == inputs; });
    PROPERTY_REQUIRE(!is_listed || found);
    if (found) {
      auto const is_excused = [&](MeshLayout const& layout) { return may_be_unlisted(layout, allowed); };
      PROPERTY_REQUIRE(is_listed || std::any_of(inputs.begin(), inputs.end(), is_excused) ||
                       std::any_of(found->outputs.begin(), found->outputs.end(), is_excused));
      return;
    }
    note(found.error().message());
    // Empty pieces and blocks run with no communication, and are refused only until they are asked for.
    if (find_layout(application.op, inputs, allowed | Cuts::ANY) ||
        is_deliberate_exception(application.op, inputs)) {
      return;
    }
    for (std::size_t index = 0; index < valid[0].outputs.size(); ++index) {
      std::optional<MeshLayout> const output =
          find_output_layout(application, inputs, valid[0].outputs[index].tensor, index);
      // An axis's only window may lie in the first piece, whose device then has the output's one element.
      if (!output || (found.error().problem == Problem::ONE_WINDOW && has_trivial_cut(*output))) {
        return;
      }
      note("it gives " + to_string(*output));
    }
    fail_case("it runs, but is refused");
  });
}

TEST_CASE("the search for an output layout finds one where there is one") {
  auto const find = [](Operator const& op, std::vector<MeshLayout> const& inputs, std::string_view output) {
    Application application{op};
    for (MeshLayout const& input : inputs) {
      application.inputs.push_back(input.tensor);
    }
    std::optional<MeshLayout> const layout = find_output_layout(application, inputs, whole(output));
    return layout ? to_string(layout->placements) : "none";
  };
  CHECK(find(BatchMatmulAttrs{},
             {{whole("f32[4, 6]"), {2}, {Placement::shard(1)}},
              {whole("f32[6, 5]"), {2}, {Placement::shard(0)}}},
             "f32[4, 5]") == "sum");
  CHECK(find(SoftmaxAttrs{0}, {{whole("f32[6]"), {2}, {Placement::shard(0)}}}, "f32[6]") == "none");

  MeshLayout const queries{whole("f32[1, 4, 3, 3]"), {2, 2}, {Placement::shard(1), Placement::shard(1)}};
  MeshLayout const keys{whole("f32[1, 2, 3, 3]"), {2, 2}, {Placement::shard(1), Placement::copy()}};
  CHECK(find(AttentionAttrs{}, {queries, keys, keys}, "f32[1, 4, 3, 3]") == "shard(1), shard(1)");
}

}  // namespace
}  // namespace shardwise::test

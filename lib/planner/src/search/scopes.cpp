#include "search/scopes.h"

#include <fmt/format.h>

#include <shardwise/op-attrs/placement_text.h>

namespace shardwise::planner {
namespace {

/// A batch with more divisors than this would be tried in many ways that hardly differ.
constexpr std::size_t MAX_MICRO_BATCH_COUNTS = 32;

template <typename... Arguments>
tl::unexpected<Error> refuse_recipe(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  return failure(ErrorCode::INVALID_ATTRS,
                 "recipe: " + fmt::format(format, std::forward<Arguments>(arguments)...));
}

bool matches_pattern(std::string_view pattern, std::string_view name) {
  return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1)) : name == pattern;
}

/// Dimension 1 of the input that has the longest.
std::int64_t get_sequence_length(Graph const& graph) {
  std::int64_t length = 1;
  for (GraphNode const& node : graph.nodes()) {
    if (TensorShape const& shape = graph.tensors()[node.outputs[0]].shape;
        node.role == NodeRole::INPUT && shape.rank() > SEQUENCE_DIM) {
      length = std::max(length, shape.dims[SEQUENCE_DIM]);
    }
  }
  return length;
}

/// As many micro-batches as leave each replica a sample. The batch is cut unevenly only if it must be.
Ladder make_ladder(Family family, MicroBatcher const& batcher, std::int64_t batch) {
  std::int64_t const replicas = family.count_devices(AxisRole::DATA);
  Ladder ladder{std::move(family), batcher.counts()};
  std::erase_if(ladder.micro_batches, [&](std::int64_t count) {
    return count > 1 &&
           (batch / count < replicas || (batch % replicas == 0 && batch / count % replicas != 0));
  });
  if (std::vector<std::int64_t>& counts = ladder.micro_batches; counts.size() > MAX_MICRO_BATCH_COUNTS) {
    for (std::size_t rung = 0; rung < MAX_MICRO_BATCH_COUNTS; ++rung) {
      counts[rung] = counts[rung * (counts.size() - 1) / (MAX_MICRO_BATCH_COUNTS - 1)];
    }
    counts.resize(MAX_MICRO_BATCH_COUNTS);
  }
  return ladder;
}

class RecipeReader {
 public:
  RecipeReader(Graph const& graph, MicroBatcher const& batcher, Cluster const& cluster, Recipe const& recipe,
               Pins const& pins, bool keeps_mesh)
      : batcher_(batcher),
        recipe_(recipe),
        pins_(pins),
        graph_(graph),
        keeps_mesh_(keeps_mesh),
        mesh_(keeps_mesh ? cluster.mesh : merge_equal_links(cluster.mesh)),
        devices_(get_device_count(get_mesh(cluster))),
        batch_(get_batch_size(graph)),
        length_(get_sequence_length(graph)) {}

  Planned<Scope> read() const {
    Scope scope{.recompute = recipe_.recompute, .is_main = true};
    if (std::optional<int> const stage = recipe_.zero_stage) {
      scope.storage = *stage == 0 ? Storage::COPIED : Storage::SHARDED;
      scope.handling = {.keeps_gathered = *stage < 3, .reduces_once = *stage < 2};
    }
    if (!recipe_.data && !recipe_.sequence && !recipe_.tensor && !recipe_.zero_stage &&
        !recipe_.micro_batch) {
      for (Family& family : list_free_families(mesh_, keeps_mesh_)) {
        if (family.count_devices(AxisRole::DATA) <= batch_) {
          scope.ladders.push_back(make_ladder(std::move(family), batcher_, batch_));
        }
      }
    }
    std::optional<Error> first_conflict;
    for (Degrees const degrees : list_degrees(devices_)) {
      if (recipe_.data.value_or(degrees.data) != degrees.data ||
          recipe_.sequence.value_or(degrees.sequence) != degrees.sequence ||
          recipe_.tensor.value_or(degrees.tensor) != degrees.tensor) {
        continue;
      }
      if (Planned<Ladder> ladder = get_ladder(degrees, scope.storage)) {
        scope.ladders.push_back(std::move(*ladder));
      } else if (!first_conflict) {
        first_conflict = ladder.error();
      }
      if (scope.ladders.size() > MAX_SEARCH_MESHES) {
        return failure(
            ErrorCode::TOO_LARGE,
            fmt::format("{} devices can be divided in more than {} ways, which is the search's limit; "
                        "give a recipe with the degree of sequence or of tensor",
                        devices_, MAX_SEARCH_MESHES));
      }
    }
    if (scope.ladders.empty()) {
      return first_conflict ? tl::unexpected{*first_conflict} : refuse_degrees();
    }
    return scope;
  }

 private:
  tl::unexpected<Error> refuse_degrees() const {
    std::vector<std::string> given;
    for (auto const& [name, degree] :
         {std::pair{"data", recipe_.data}, {"sequence", recipe_.sequence}, {"tensor", recipe_.tensor}}) {
      if (degree) {
        given.push_back(fmt::format("{} {}", name, *degree));
      }
    }
    return refuse_recipe("{} must {} the cluster's {} devices", fmt::join(given, " x "),
                         given.size() == 3 ? "come to" : "divide", devices_);
  }

  Planned<Ladder> get_ladder(Degrees degrees, Storage storage) const {
    if (degrees.data > batch_) {
      return refuse_recipe("data {} needs as many samples, but the batch has {}", degrees.data, batch_);
    }
    if (degrees.sequence > length_) {
      return refuse_recipe("sequence {} needs as many positions, but dimension 1 of the inputs has {}",
                           degrees.sequence, length_);
    }
    std::optional<Family> family = make_recipe_family(mesh_, degrees, keeps_mesh_);
    if (!family) {
      return refuse_recipe(
          "data {} x sequence {} x tensor {} {}", degrees.data, degrees.sequence, degrees.tensor,
          keeps_mesh_ ? "would divide an axis of the cluster, but pins keep the mesh as it is "
                        "written. Write that axis as two"
                      : fmt::format("needs a mesh of more than {} axes", MAX_MESH_AXES));
    }
    // Its blocks make the transfers on so many axes take many seconds to price.
    if (bool const is_given = recipe_.sequence || (recipe_.data && recipe_.tensor);
        !is_given && degrees.sequence > 1 && family->mesh.size() == MAX_MESH_AXES) {
      return refuse_recipe("on a mesh of {} axes, the sequence is split only by a degree that is given",
                           MAX_MESH_AXES);
    }
    SHARDWISE_TRY(check_pins(*family, storage));
    if (!recipe_.micro_batch) {
      return make_ladder(std::move(*family), batcher_, batch_);
    }
    SHARDWISE_ASSIGN(std::int64_t const count, count_micro_batches(degrees.data, *recipe_.micro_batch));
    return Ladder{std::move(*family), {count}};
  }

  Planned<std::int64_t> count_micro_batches(std::int64_t replicas, std::int64_t samples) const {
    if (samples == ceil_div(batch_, replicas)) {
      return 1;
    }
    if (samples > batch_ || batch_ % (replicas * samples) != 0) {
      return refuse_recipe("data {} x micro_batch {} must divide the batch of {}", replicas, samples, batch_);
    }
    std::int64_t const count = batch_ / (replicas * samples);
    if (std::vector<std::int64_t> const& counts = batcher_.counts();
        !std::binary_search(counts.begin(), counts.end(), count)) {
      return refuse_recipe("micro_batch {} takes {} micro-batches, but {}", samples, count,
                           batcher_.obstacle().value_or("the model cannot be divided so"));
    }
    return count;
  }

  Planned<void> check_pins(Family const& family, Storage storage) const {
    for (GraphNode const& node : graph_.nodes()) {
      auto const pin = node.role == NodeRole::WEIGHT ? pins_.find(node.name) : pins_.end();
      for (int axis = 0; pin != pins_.end() && axis < family.roles.size(); ++axis) {
        if (std::optional<bool> const wanted = wants_shards(storage, family, axis);
            wanted && *wanted != (pin->second[axis].kind == PlacementKind::SHARD)) {
          return refuse_recipe("zero_stage {} {} weights along the axis '{}', but '{}' is pinned to {} there",
                               recipe_.zero_stage.value_or(0), *wanted ? "splits" : "copies",
                               family.mesh[axis].name, node.name, to_string(pin->second[axis]));
        }
      }
    }
    return {};
  }

  MicroBatcher const& batcher_;
  Recipe const& recipe_;
  Pins const& pins_;
  Graph const& graph_;
  bool keeps_mesh_;
  std::vector<ClusterAxis> mesh_;
  std::int64_t devices_;
  std::int64_t batch_;
  std::int64_t length_;
};

}  // namespace

Planned<Pins> resolve_pins(Graph const& graph, Cluster const& cluster, Recipe const& recipe) {
  std::multimap<std::string_view, GraphNode const*> sources;
  for (GraphNode const& node : graph.nodes()) {
    if (is_source(node.role)) {
      sources.emplace(node.name, &node);
    }
  }
  Pins pins;
  std::map<std::string_view, std::string_view> patterns;
  for (auto const& [pattern, text] : recipe.pins) {
    std::string_view const start{pattern.data(), pattern.size() - (pattern.ends_with('*') ? 1 : 0)};
    auto source = sources.lower_bound(start);
    if (source == sources.end() || !matches_pattern(pattern, source->first)) {
      return refuse_recipe(
          "the pin '{:.200}' matches no weight and no input{}", pattern,
          start.find('*') != std::string_view::npos ? "; a * stands for other text only at the end" : "");
    }
    for (; source != sources.end() && matches_pattern(pattern, source->first); ++source) {
      GraphNode const& node = *source->second;
      TensorShape const& shape = graph.tensors()[node.outputs[0]].shape;
      Parsed<MeshLayout> const layout = parse_dtensor_placements(text, shape, get_mesh(cluster));
      if (!layout || layout->placements.contains(Placement::sum())) {
        return refuse_recipe("the pin '{}' cannot place '{}', which is {}: {}", pattern, node.name,
                             to_string(shape),
                             layout ? "it cannot be stored as partial sums" : layout.error().message);
      }
      Placements const placements = simplify(*layout).placements;
      std::string_view const earlier = patterns.try_emplace(node.name, pattern).first->second;
      if (pins.try_emplace(node.name, placements).first->second != placements) {
        return refuse_recipe("the pins '{}' and '{}' give '{}' different layouts", earlier, pattern,
                             node.name);
      }
    }
  }
  return pins;
}

Planned<Scope> get_recipe_scope(Graph const& graph, MicroBatcher const& batcher, Cluster const& cluster,
                                Recipe const& recipe, Pins const& pins, bool keeps_mesh) {
  return RecipeReader{graph, batcher, cluster, recipe, pins, keeps_mesh}.read();
}

std::vector<BaselineScope> list_baseline_scopes(Graph const& graph, MicroBatcher const& batcher,
                                                Cluster const& cluster) {
  std::vector<ClusterAxis> const mesh = merge_equal_links(cluster.mesh);
  std::int64_t const batch = get_batch_size(graph);
  std::vector<Ladder> by_batch;
  std::vector<Ladder> with_tensor;
  for (Degrees const degrees : list_degrees(get_device_count(get_mesh(cluster)))) {
    std::optional<Family> family = make_recipe_family(mesh, degrees, false);
    if (family && degrees.sequence == 1 && (degrees.tensor == 1 || degrees.data <= batch)) {
      (degrees.tensor == 1 ? by_batch : with_tensor)
          .push_back(make_ladder(std::move(*family), batcher, batch));
    }
  }
  return {{&Baselines::ddp, {by_batch, Storage::COPIED}},
          {&Baselines::fsdp, {by_batch, Storage::SHARDED}},
          {&Baselines::hsdp, {mesh.size() > 1 ? by_batch : std::vector<Ladder>{}, Storage::HYBRID}},
          {&Baselines::tensor_fsdp, {with_tensor, Storage::SHARDED}}};
}

}  // namespace shardwise::planner

#include "files/stored_plan.h"

#include <fmt/format.h>

#include <unordered_map>

#include <shardwise/op-attrs/placement_text.h>
#include <shardwise/planner/files.h>

#include "files/long_json.h"
#include "files/read_cluster.h"

namespace shardwise {

template <>
struct JsonCodec<planner::Derived> {
  static Parsed<void> read(JsonInput const& /*input*/, planner::Derived& /*value*/) { return {}; }
};

template <>
struct JsonCodec<planner::StoredCluster> {
  static Parsed<void> read(JsonInput const& input, Cluster& value) {
    SHARDWISE_ASSIGN(value, planner::read_cluster_json(input));
    return {};
  }
};

template <>
struct JsonCodec<planner::StoredPlacements> {
  static Parsed<void> read(JsonInput const& input, planner::StoredPlacements& value) {
    return input.json().is_array() ? read_json(input, value.spelling.emplace<Placements>())
                                   : read_json(input, value.spelling.emplace<std::string>());
  }
};

Parsed<MeshLayout> planner::StoredPlacements::place(TensorShape const& tensor, Mesh const& mesh) const {
  if (auto const* const text = std::get_if<std::string>(&spelling)) {
    SHARDWISE_ASSIGN(MeshLayout const parsed, parse_dtensor_placements(*text, tensor, mesh));
    return simplify(parsed);
  }
  MeshLayout const layout{tensor, mesh, std::get<Placements>(spelling)};
  SHARDWISE_TRY(get_parallel_shape(layout));
  return simplify(layout);
}

namespace planner {
namespace {

constexpr std::array<std::string_view, 5> LONG_LISTS{"nodes", "transfers", "weights", "whole_graph.nodes",
                                                     "whole_graph.tensors"};

template <typename Value>
Parsed<Value> parse_as(std::string_view text) {
  SHARDWISE_ASSIGN(Json const json, parse_json(text));
  return read_json<Value>(json);
}

template <Record... Records>
std::vector<std::string_view> list_keys() {
  std::vector<std::string_view> keys;
  (for_each_field<Records>([&](auto const& field) { keys.push_back(field.name); }), ...);
  return keys;
}

/// Reads the entries of a list. It parses each form only the first time that its text comes.
template <typename Entry>
class EntryReader {
 public:
  Parsed<Entry> operator()(std::string_view text) {
    Parsed<Entry> entry = read(text);
    if (!entry) {
      // These errors speak of the whole entry, and not of a half.
      SHARDWISE_ASSIGN(Json const json, parse_json(text));
      SHARDWISE_TRY(JsonInput{json}.check_keys(list_keys<Entry, Form>()));
    }
    return entry;
  }

 private:
  using Form = std::remove_const_t<typename decltype(Entry::form)::element_type>;

  Parsed<Entry> read(std::string_view text) {
    own_text_ = form_text_ = '{';
    SHARDWISE_TRY(for_each_item(text, [&](std::string_view member) -> Parsed<void> {
      bool const is_own = std::any_of(own_keys_.begin(), own_keys_.end(),
                                      [&](std::string_view key) { return has_key(member, key); });
      std::string& half = is_own ? own_text_ : form_text_;
      half.append(half.size() > 1 ? "," : "").append(member);
      return {};
    }));
    if (!text.starts_with('{')) {
      return failure(ErrorCode::UNREADABLE, "expected an object");
    }
    SHARDWISE_ASSIGN(Entry entry, parse_as<Entry>(own_text_ += '}'));
    std::shared_ptr<Form const>& form = forms_[form_text_ += '}'];
    if (!form) {
      SHARDWISE_ASSIGN(Form parsed, parse_as<Form>(form_text_));
      form = std::make_shared<Form const>(std::move(parsed));
    }
    entry.form = form;
    return entry;
  }

  std::vector<std::string_view> own_keys_ = list_keys<Entry>();
  std::string own_text_;
  std::string form_text_;
  std::unordered_map<std::string, std::shared_ptr<Form const>> forms_;
};

template <typename Element, typename Reader>
Parsed<void> read_long_list(LongJson const& json, std::string_view path, Reader read,
                            std::vector<Element>& elements) {
  return json.for_each_element(path, [&](std::string_view text) -> Parsed<void> {
    if (path.ends_with("nodes") && elements.size() == MAX_GRAPH_NODES) {
      return failure(ErrorCode::TOO_LARGE, fmt::format("a graph has at most {} nodes", MAX_GRAPH_NODES));
    }
    SHARDWISE_ASSIGN(elements.emplace_back(), read(text));
    return {};
  });
}

Parsed<void> read_long_lists(LongJson const& json, StoredPlan& stored) {
  SHARDWISE_TRY(read_long_list(json, "nodes", EntryReader<StoredNode>{}, stored.nodes));
  if (stored.transfers) {
    SHARDWISE_TRY(read_long_list(json, "transfers", EntryReader<StoredTransfer>{}, *stored.transfers));
  }
  if (stored.weights) {
    SHARDWISE_TRY(read_long_list(json, "weights", EntryReader<StoredWeight>{}, *stored.weights));
  }
  if (std::optional<GraphParts>& whole = stored.whole_graph) {
    SHARDWISE_TRY(read_long_list(json, "whole_graph.nodes", parse_as<GraphNode>, whole->nodes));
    SHARDWISE_TRY(read_long_list(json, "whole_graph.tensors", parse_as<GraphTensor>, whole->tensors));
  }
  return {};
}

Parsed<void> check_version(Json const& json) {
  auto const version = json.find("format_version");
  if (version == json.end()) {
    return tl::unexpected{std::string{"this is not a plan: it has no format_version"}};
  }
  if (int const number = read_json<int>(*version).value_or(0); number < 1 || number > PLAN_FORMAT_VERSION) {
    return tl::unexpected{
        fmt::format("the plan has format_version {:.40}, but this release reads only versions 1 to {}",
                    dump_json(*version), PLAN_FORMAT_VERSION)};
  }
  return {};
}

Parsed<void> check_given_mesh(StoredPlan const& stored) {
  if (stored.given_mesh.empty()) {
    return {};
  }
  Cluster const given{stored.given_mesh, stored.cluster.device};
  SHARDWISE_TRY(validate(given).map_error([](Error const& error) { return error.within("given_mesh"); }));
  if (get_device_count(get_mesh(given)) != get_device_count(get_mesh(stored.cluster))) {
    return tl::unexpected{std::string{"given_mesh and the cluster have different numbers of devices"}};
  }
  return {};
}

}  // namespace

Parsed<StoredPlan> read_stored_plan(std::string_view text) {
  LongJson const json{text, LONG_LISTS};
  StoredPlan stored;
  SHARDWISE_TRY(json.visit_rest([&](Json const& rest) -> Parsed<void> {
    // Before the other fields, which another version may have changed.
    SHARDWISE_TRY(check_version(rest));
    return read_json(JsonInput{rest}, stored);
  }));
  SHARDWISE_TRY(read_long_lists(json, stored));
  SHARDWISE_TRY(
      validate(stored.cluster).map_error([](Error const& error) { return error.within("cluster"); }));
  SHARDWISE_TRY(check_given_mesh(stored));
  if (!stored.schedule.nodes.empty()) {
    return tl::unexpected{std::string{"schedule.nodes: write each node's choices with the node"}};
  }
  if (stored.whole_graph.has_value() != (stored.schedule.micro_batches != 1)) {
    return tl::unexpected{std::string{"a plan has a whole_graph exactly if it has several micro-batches"}};
  }
  return stored;
}

}  // namespace planner
}  // namespace shardwise

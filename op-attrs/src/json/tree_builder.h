#pragma once

#include <shardwise/op-attrs/json.h>

namespace shardwise {

/// Puts a `Json` together from its pieces, in the order of its text.
class TreeBuilder {
 public:
  TreeBuilder() { levels_.reserve(USUAL_DEPTH); }

  Json& add(Json value) {
    if (levels_.empty()) {
      return root_ = std::move(value);
    }
    Level const& level = levels_.back();
    if (level.list == nullptr) {
      level.member->second.swap(value);
      return level.member->second;
    }
    level.list->reserve(USUAL_LENGTH);
    return level.list->emplace_back(std::move(value));
  }

  /// False if the open object has it already.
  bool add_key(std::string_view key) {
    Level& level = levels_.back();
    auto const [member, is_new] = level.object->try_emplace(std::string{key});
    level.member = &*member;
    return is_new;
  }

  void open(Json::value_t kind) {
    Json& opened = add(kind);
    levels_.push_back({opened.get_ptr<Json::array_t*>(), opened.get_ptr<Json::object_t*>(), nullptr});
  }

  void close() { levels_.pop_back(); }

  int depth() const { return static_cast<int>(levels_.size()); }

  /// The keys that lead to what is open, as in `op.activation`.
  std::string get_path() const {
    std::string path;
    for (Level const& level : std::span{levels_}.first(levels_.size() - 1)) {
      if (level.member != nullptr && !level.member->first.empty()) {
        path += (path.empty() ? "" : ".") + level.member->first;
      }
    }
    return path;
  }

  Json take() { return std::move(root_); }

 private:
  static constexpr std::size_t USUAL_DEPTH = 8;
  static constexpr std::size_t USUAL_LENGTH = 4;

  /// An open list, or an open object and its latest member.
  struct Level {
    Json::array_t* list;
    Json::object_t* object;
    Json::object_t::value_type* member;
  };

  Json root_;
  std::vector<Level> levels_;
};

}  // namespace shardwise

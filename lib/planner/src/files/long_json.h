#pragma once

#include <shardwise/op-attrs/json.h>

// A tree of JSON takes ten times the memory of its text. So a plan's long lists stay text, which is cut at
// its brackets and commas, and parsed an element at a time. Cutting validates nothing: `parse_json` does.

namespace shardwise::planner {

using TextVisitor = std::function<Parsed<void>(std::string_view)>;

/// Visits the elements of a list or the members of an object, without the space around them. It stops at the
/// first error. A bracket or a comma that is out of place is an error too, after what stands before it.
Parsed<void> for_each_item(std::string_view text, TextVisitor const& visit);

/// Whether an object's member has this key, however it is escaped.
bool has_key(std::string_view member, std::string_view key);

/// The text of an object with long lists.
class LongJson {
 public:
  /// `paths` name the lists, as `nodes` or `graph.nodes`. They and the text must outlive it.
  LongJson(std::string_view text, std::span<std::string_view const> paths);

  /// Visits the object, in which those lists are empty. A fault in the syntax, which may have cut the object
  /// short, takes the place of the visitor's error.
  Parsed<void> visit_rest(std::function<Parsed<void>(Json const&)> const& visit) const;
  /// Visits the text of each element, if the list is there. The error names the element, or the line and the
  /// column of a fault in the syntax.
  Parsed<void> for_each_element(std::string_view path, TextVisitor const& visit) const;

 private:
  struct List {
    std::string_view path;
    std::string_view text;
  };

  void find_lists(std::string_view object, std::string_view parent, std::span<std::string_view const> paths);
  /// The first fault in the syntax of the whole text, if there is one.
  std::optional<Error> find_fault() const;

  std::string_view text_;
  std::vector<List> lists_;  ///< In the order of the text.
};

}  // namespace shardwise::planner

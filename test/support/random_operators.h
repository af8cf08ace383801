#pragma once

#include <shardwise/testing/values.h>

// The generators of shardwise::testing, for use inside a property. They note what they drew.

namespace shardwise::test {

using testing::Application;
using testing::QueryOptions;
using testing::Sizes;

inline constexpr QueryOptions ANY_QUERY{.allowances = Allowances::all()};

Application draw_application(Sizes sizes = Sizes::ANY);
Query draw_accepted_query(Application const& application, QueryOptions const& options = ANY_QUERY);
Window draw_window(std::int64_t largest);
/// With any cuts.
ParallelTensorShape draw_parallel_shape();
Cut draw_cut();
MeshLayout draw_mesh_layout(TensorShape const& tensor, Mesh const& mesh);

}  // namespace shardwise::test

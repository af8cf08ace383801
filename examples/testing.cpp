// Property tests of a planner's own code, on random operators and splits.

#include <shardwise/testing/generators.h>

using namespace shardwise;

namespace {

/// The code under test: the most elements of its first output that any task holds.
std::int64_t count_busiest_output(Query const& query) {
  ParallelTensorShape const output = get_output_shape(query.op, query.inputs, query.allowances()).value();
  return get_num_elements(get_piece_shape(output));
}

}  // namespace

int main() {
  bool passed = rc::check("a shape's text reads back", [](ParallelTensorShape const& shape) {
    RC_ASSERT(parse_shape(to_string(shape)).value() == shape);
  });

  passed &= rc::check("no task of a pool makes more than the busiest", [] {
    Query const query = *testing::valid_queries<Pool2DAttrs>({.allowances = Halos::ALLOW});
    std::vector const tasks = get_tasks(query.op, query.inputs, query.allowances()).value();
    for (Task<Operator> const& task : tasks) {
      RC_ASSERT(get_num_elements(task.outputs[0].box) <= count_busiest_output(query));
    }
  });

  rc::Gen<testing::Application> const projections = testing::from_draws([](testing::Draws& draws) {
    std::int64_t const width = 64 * draws.between(1, 8);
    return testing::Application{LinearAttrs{.out_channels = width}, {{{draws.between(1, 32), width}}}};
  });
  passed &= rc::check("a task of a square projection makes no more than the whole input", [&] {
    Query const query = *testing::valid_queries_of(projections, {.max_tasks = 64});
    RC_ASSERT(count_busiest_output(query) <= get_num_elements(get_reduced_shape(query.inputs[0])));
  });
  return passed ? 0 : 1;
}

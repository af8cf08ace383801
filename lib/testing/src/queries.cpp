#include <shardwise/op-attrs/parallelizations.h>
#include <shardwise/testing/values.h>

#include "operator_maker.h"

namespace shardwise::testing {
namespace {

std::int64_t draw_task_count(Draws& draws, QueryOptions const& options) {
  std::int64_t const count = draws.between(1, options.max_tasks);
  // A count with several factors can split several dimensions.
  return draws.chance() ? std::min(count + count % 2, options.max_tasks) : count;
}

/// Hands the prime factors of `tasks` out among the axes of the task grid.
std::vector<std::int64_t> draw_degrees(Draws& draws, Signature const& signature, std::int64_t tasks) {
  std::vector<std::int64_t> degrees(signature.factors.size() + signature.linear_sets.size() + 1, 1);
  for (std::int64_t prime = 2; tasks > 1; prime = prime > tasks / prime ? tasks : prime + 1) {
    for (; tasks % prime == 0; tasks /= prime) {
      degrees[draws.between(0, std::ssize(degrees) - 1)] *= prime;
    }
  }
  return degrees;
}

/// A parallel operator's input has the degrees that it changes, so it is no split of a whole one.
Query draw_parallel_query(Draws& draws, QueryOptions const& options,
                          std::function<Operator()> const& draw_op) {
  Query query;
  draws.retry(10'000, "found no input for a parallel operator within max_tasks", [&] {
    query = {draw_op(), {draw_parallel_shape(draws)}};
    Result<ParallelTensorShape> const output = get_output_shape(query.op, query.inputs, options.halos);
    return output && std::max(get_num_pieces(query.inputs[0]), get_num_pieces(*output)) <= options.max_tasks;
  });
  return query;
}

}  // namespace

Query draw_query(Draws& draws, QueryOptions const& options) {
  return draw_query_like(draws, draws.among(get_operator_prototypes()), options);
}

Query draw_query_like(Draws& draws, Operator const& prototype, QueryOptions const& options) {
  if (is_parallel_operator(prototype)) {
    return draw_parallel_query(draws, options,
                               [&] { return make_application(draws, prototype, options.sizes).op; });
  }
  return draw_query_of(draws, draw_application_like(draws, prototype, options.sizes), options);
}

Query draw_query_of(Draws& draws, Operator const& op, QueryOptions const& options) {
  if (is_parallel_operator(op)) {
    return draw_parallel_query(draws, options, [&] { return op; });
  }
  return draw_query_of(draws, draw_application_of(draws, op), options);
}

Query draw_query_of(Draws& draws, Application const& application, QueryOptions const& options) {
  Result<Signature> const signature = get_signature(application.op, application.inputs);
  if (!signature) {
    throw Draws::Rejected{signature.error().message()};
  }
  Query query{application.op};
  draws.retry(1000, "found no valid split of " + to_string(application.op), [&] {
    Result<Parallelization> const split = get_parallelization(
        *signature, draw_degrees(draws, *signature, draw_task_count(draws, options)), options.halos);
    if (split) {
      query.inputs = split->inputs;
      query.halo = split->grid.needs_halo();
    }
    return split.has_value();
  });
  return query;
}

}  // namespace shardwise::testing

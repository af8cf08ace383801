#include <map>
#include <set>

#include <shardwise/op-attrs/operator.h>

#include "pools.h"
#include "support/shapes.h"

namespace shardwise::kernels::test {
namespace {

template <typename View>
std::vector<View> get_views(std::vector<Tensor>& tensors) {
  std::vector<View> views(tensors.size());
  std::transform(tensors.begin(), tensors.end(), views.begin(), [](Tensor& tensor) { return tensor.view(); });
  return views;
}

/// Integers are added byte by byte, so that they wrap around in their own type.
void add_to(Tensor& sum, Tensor const& term) {
  TensorView const total = sum.view();
  int64_t const size = size_of(total.shape.dtype);
  for (int64_t index = get_num_elements(total.shape) - 1; index >= 0; --index) {
    if (is_floating(total.shape.dtype)) {
      set_element(total, index, get_element(total, index) + get_element(term.view(), index));
      continue;
    }
    int carry = 0;
    for (int64_t byte = index * size; byte < (index + 1) * size; ++byte) {
      carry = (carry >> 8) + static_cast<int>(total.bytes[byte]) + static_cast<int>(term.view().bytes[byte]);
      total.bytes[byte] = static_cast<std::byte>(carry);
    }
  }
}

/// The terms of an operand. `sum` is the first, and becomes their sum, which is exact for small whole
/// numbers.
std::vector<Tensor> make_terms(Tensor& sum, int64_t count, std::uint64_t seed) {
  TensorShape const shape = sum.view().shape;
  std::vector<Tensor> terms;
  terms.push_back(cut(sum.view(), get_whole_box(shape.dims)));
  for (int64_t term = 1; term < count; ++term) {
    terms.push_back(make_tensor(shape, Values::TIES, seed + term));
    add_to(sum, terms.back());
  }
  return terms;
}

/// That the tasks' `result` adds up to the whole's, for each value of `kept`.
void check_sums(ShardedPool const& pool, std::vector<TaskTensors>& tasks, TaskTensors const& whole,
                Tensor TaskTensors::*result, std::vector<Piece> TaskPieces::*place, int64_t Piece::*kept,
                double tolerance, double scale) {
  std::map<std::pair<Region, int64_t>, std::vector<Tensor*>> terms;
  for (int64_t task = 0; task < pool.task_count(); ++task) {
    if (Piece const& piece = (pool.tasks()[task].*place)[0]; get_num_elements(piece.box) > 0) {
      terms[{piece.box, piece.*kept}].push_back(&(tasks[task].*result));
    }
  }
  for (auto const& [key, group] : terms) {
    double greatest = scale;
    for (Tensor const* const term : std::span{group}.subspan(1)) {
      greatest =
          std::max({greatest, get_greatest_finite(group[0]->view()), get_greatest_finite(term->view())});
      add_to(*group[0], *term);
    }
    require_same(compare(group[0]->view(), cut((whole.*result).view(), key.first).view(),
                         tolerance * static_cast<double>(group.size()), greatest));
  }
}

/// In a gradient, terms and copies swap roles.
void check_equals_whole(PoolCase const& pool, ShardedPool const& sharded, Values values) {
  int64_t const copies = sharded.output().discard_copy_degree.value;
  TaskTensors whole = make_tensors(pool, values, 1, copies > 1 ? Values::TIES : Values::DISTINCT);
  std::vector<Tensor> const inputs = make_terms(whole.input, sharded.input().sum_degree.value, 10);
  std::vector<Tensor> const output_grads = make_terms(whole.output_grad, copies, 100);
  bool const saves_winners = draw_chance() && add_winners(whole, pool.attrs);
  PROPERTY_REQUIRE(run_reference(pool.attrs, whole));

  std::vector<TaskTensors> tasks;
  for (int64_t task = 0; task < sharded.task_count(); ++task) {
    Piece const& input = sharded.tasks()[task].inputs[0];
    Piece const& output = sharded.tasks()[task].outputs[0];
    tasks.push_back(cut_task(sharded, task, whole));
    tasks.back().input = cut(inputs[input.term].view(), input.box);
    tasks.back().output_grad = cut(output_grads[output.copy].view(), output.box);
    if (saves_winners) {
      add_winners(tasks.back(), pool.attrs, pool.input);
    }
  }
  CpuOptions const options{.vectors = draw_from({Vectors::WIDEST, Vectors::UP_TO_256_BITS, Vectors::NONE})};
  PROPERTY_REQUIRE(pool_forward(sharded, view_tasks(tasks), options));
  check_sums(sharded, tasks, whole, &TaskTensors::output, &TaskPieces::outputs, &Piece::copy, 3,
             std::max(1.0, get_greatest_finite(whole.output.view())));
  if (saves_winners) {
    check_sums(sharded, tasks, whole, &TaskTensors::winners, &TaskPieces::outputs, &Piece::copy, 0, 1);
  }
  if (pool.attrs.returns_indices()) {
    check_sums(sharded, tasks, whole, &TaskTensors::indices, &TaskPieces::outputs, &Piece::copy, 0, 1);
  }
  if (is_floating(pool.input.dtype)) {
    PROPERTY_REQUIRE(pool_backward(sharded, view_tasks(tasks), options));
    check_sums(sharded, tasks, whole, &TaskTensors::input_grad, &TaskPieces::inputs, &Piece::term, 8,
               std::max(1.0, get_greatest_finite(whole.input_grad.view())));
  }
}

TEST_CASE("sharded equals whole") {
  std::set<std::string> seen;
  auto const check_random_split = [&](PoolRanges const& ranges) {
    PoolCase const pool = draw_pool(ranges);
    ShardedPool const sharded = draw_split(pool);
    bool const has_halos = !sharded.halo_plan().transfers.empty();
    bool const has_exchange = sharded.grid().needs_exchange();
    bool const has_terms = sharded.output().sum_degree.value > 1;
    seen.insert({has_halos && has_exchange ? "an exchange with halos" : "",
                 has_halos && has_terms ? "terms with halos" : "",
                 has_halos && has_blocks(sharded.input()) ? "blocks with halos" : "",
                 has_halos && pool.attrs.unpools() ? "unpooling with halos" : "",
                 has_exchange && pool.attrs.returns_indices() ? "exchanged indices" : "",
                 has_exchange && has_empty_piece(sharded.input()) ? "an exchange with empty pieces" : ""});
    check_equals_whole(pool, sharded, draw_from({Values::DISTINCT, Values::SPECIAL}));
  };
  check_property("for any split", 700, [&] { check_random_split({}); });
  check_property("where one window spans the pieces", 700,
                 [&] { check_random_split({.elements = 300, .global_odds = 3}); });
  seen.erase("");
  CAPTURE(shardwise::detail::print(seen));
  CHECK_COVERAGE(seen.size() == 6);
}

TEST_CASE("partial sums and copies add up to the whole") {
  check_property("with the roles swapped in the gradient", 300, [] {
    PoolCase const pool = draw_pool({.elements = 300, .has_activations = false, .is_f64 = true});
    ParallelTensorShape input = draw_split(pool).input();
    input.discard_copy_degree = {draw(1, 2)};
    input.sum_degree = {draw(1, 3)};
    if (!ShardedPool::create(pool.attrs, input)) {
      input.sum_degree = {};
    }
    note(to_string(input));
    check_equals_whole(pool, ShardedPool::create(pool.attrs, input).value(), Values::TIES);
  });
}

TEST_CASE("a task's local operator runs on the kernels for whole tensors") {
  check_property("and gives the task's piece", 500, [] {
    PoolCase const pool = draw_pool({.elements = 300, .global_odds = 4});
    ShardedPool const sharded = draw_split(pool);
    if (sharded.grid().needs_exchange()) {
      return;
    }
    TaskTensors const whole = make_tensors(pool, Values::DISTINCT);
    std::vector<TaskTensors> tasks;
    tasks.reserve(sharded.task_count());
    for (int64_t task = 0; task < sharded.task_count(); ++task) {
      tasks.push_back(cut_task(sharded, task, whole));
    }
    PROPERTY_REQUIRE(pool_forward(sharded, view_tasks(tasks)));

    int64_t const task = draw(0, sharded.task_count() - 1);
    TaskPieces const& pieces = sharded.tasks()[task];
    if (pieces.is_idle() || get_num_elements(pieces.reads[0]) == 0) {
      return;
    }
    std::array inputs{sharded.input(), sharded.input()};
    inputs[1].dtype = DataType::I64;
    Operator const op = std::visit([](auto const& attrs) { return Operator{attrs}; }, pool.attrs);
    Operator const local_op =
        get_local_operator(op, InputShapes{ParallelShapes{inputs}.first(pieces.inputs.size())}, pieces);
    note(to_string(local_op));
    TaskTensors local = cut_task(sharded, task, whole);
    local.input = cut(whole.input.view(), pieces.reads[0]);
    if (pool.attrs.unpools()) {
      local.input_indices = cut(whole.input_indices.view(), pieces.reads[1]);
    }
    KernelStatus const status = pool_forward(as_pooling(local_op).value(), local.views());
    require_same(status ? "" : status.error().message);
    require_same(compare(local.output.view(), tasks[task].output.view(), 2));
    require_same(compare(local.indices.view(), tasks[task].indices.view()));
  });
}

TEST_CASE("a tie across tiles goes to the first position of the whole plane, and NaN wins") {
  // Of the tiles, the second has the first of the plane's maxima, though the first tile has one too.
  AdaptivePool2DAttrs const attrs{.output_size = 1, .return_indices = true};
  ShardedPool const pool = ShardedPool::create(attrs, parallel("f32[1, 2, 2, 4/2]")).value();
  TaskTensors whole = make_tensors(make_case(attrs, get_reduced_shape(pool.input())), Values::TIES);
  std::array<double, 16> const values{0, 0, 0, 5, 5, 0, 0, 0, INFINITY, 0, 0, 0, 0, NAN, NAN, 0};
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    set_element(whole.input.view(), index, values[index]);
  }
  std::vector<TaskTensors> tasks;
  for (int64_t const task : {0, 1}) {
    tasks.push_back(cut_task(pool, task, whole));
  }
  REQUIRE(pool_forward(pool, view_tasks(tasks)));
  for (TaskTensors const& task : tasks) {
    CHECK(get_element(task.output.view(), 0) == 5);
    CHECK(get_element(task.indices.view(), 0) == 3);
    CHECK(std::isnan(get_element(task.output.view(), 1)));
    CHECK(get_element(task.indices.view(), 1) == 5);
  }
}

TEST_CASE("the kernels' values print, compare and hash") {
  Pool1DAttrs const attrs{PoolOp::MAX, {2}, {2}};
  ShardedPool const halves = ShardedPool::create(attrs, parallel("f32[1, 1, 4/2]")).value();
  ShardedPool const one = ShardedPool::create(AnyPoolAttrs{attrs}, parallel("f32[1, 1, 4]")).value();
  CHECK(fmt::format("{}", halves) == "pool_1d(pool_type=max, kernel=[2], stride=[2]) on f32[1, 1, 4/2]");
  CHECK(halves != one);
  CHECK(halves.attrs() == one.attrs());
  CHECK(std::set{halves, one, halves}.size() == 2);
  CHECK(std::hash<ShardedPool>{}(halves) != std::hash<ShardedPool>{}(one));
  CHECK(fmt::format("{}", CpuOptions{2, Vectors::NONE}) == "{threads=2, vectors=none}");
  CHECK(std::hash<CpuOptions>{}(CpuOptions{1}) != std::hash<CpuOptions>{}(CpuOptions{2}));
}

TEST_CASE("a sharded pool refuses what shape inference refuses, and pieces that do not match") {
  Pool1DAttrs const attrs{PoolOp::MAX, {3}, {1}, {{{1, 1}}}};
  CHECK(ShardedPool::create(attrs, parallel("f32[1, 1, 4/2]"), Halos::FORBID).error().refusal.value().code ==
        ErrorCode::NEEDS_HALO);

  CHECK(ShardedPool::create(attrs, parallel("f8_e4m3[1, 1, 4/2]")).error().message ==
        "there is no kernel for f8_e4m3; cast to a wider type first");

  ShardedPool const pool = ShardedPool::create(attrs, parallel("f32[1, 1, 4/2]")).value();
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  for (std::string_view const output : {"f32[1, 1, 2]", "f32[1, 1, 3]"}) {
    inputs.push_back(make_tensor(pool.input_piece(0), Values::DISTINCT, 1));
    outputs.push_back(make_blank(whole(output)));
  }
  CHECK(pool_forward(pool, get_views<ConstTensorView>(inputs), get_views<TensorView>(outputs))
            .error()
            .message == "task 1: output is f32[1, 1, 3], but the pool needs f32[1, 1, 2]");
  CHECK(compare(outputs[0].view(), make_blank(pool.output_piece(0)).view()) == "");
  CHECK(pool_forward(pool, get_views<ConstTensorView>(inputs), {}).error().message ==
        "a tensor came in 0 pieces, but the pool has 2 tasks");
}

}  // namespace
}  // namespace shardwise::kernels::test

#include <map>

#include "pools.h"
#include "support/shapes.h"

namespace shardwise::kernels::test {
namespace {

std::optional<ShardedPool> draw_split(PoolCase const& pool, bool has_terms_and_copies) {
  ParallelTensorShape input = lift_to_parallel(pool.input);
  for (int dim = 0; dim < input.rank(); ++dim) {
    ParallelTensorShape finer = input;
    finer.dims[dim].degree = draw(1, 4);
    input = ShardedPool::create(pool.attrs, finer) ? finer : input;
  }
  if (has_terms_and_copies) {
    input.discard_copy_degree = {draw(1, 2)};
    input.sum_degree = {draw(1, 3)};
  }
  note(to_string(input));
  KernelResult<ShardedPool> sharded = ShardedPool::create(pool.attrs, input);
  return sharded ? std::optional{*sharded} : std::nullopt;
}

template <typename View>
std::vector<View> get_views(std::vector<Tensor>& tensors) {
  std::vector<View> views(tensors.size());
  std::transform(tensors.begin(), tensors.end(), views.begin(), [](Tensor& tensor) { return tensor.view(); });
  return views;
}

/// The pieces of each tensor, after both passes.
struct Pieces {
  std::vector<Tensor> inputs, outputs, output_grads, input_grads;

  /// From the terms of the input and those of the output's gradient.
  Pieces(ShardedPool const& pool, std::span<Tensor const> input_terms,
         std::span<Tensor const> gradient_terms) {
    for (int64_t task = 0; task < pool.task_count(); ++task) {
      Piece const& input = pool.tasks()[task].inputs[0];
      Piece const& output = pool.tasks()[task].outputs[0];
      inputs.push_back(cut(input_terms[input.term].view(), input.box));
      output_grads.push_back(cut(gradient_terms[output.copy].view(), output.box));
      outputs.push_back(make_blank(pool.output_piece(task)));
      input_grads.push_back(make_blank(pool.input_piece(task)));
    }
    CpuOptions const options{.vectors = draw_from({Vectors::WIDEST, Vectors::UP_TO_256_BITS, Vectors::NONE})};
    auto const input_views = get_views<ConstTensorView>(inputs);
    PROPERTY_REQUIRE(pool_forward(pool, input_views, get_views<TensorView>(outputs), options));
    if (is_floating(pool.input().dtype)) {
      PROPERTY_REQUIRE(pool_backward(pool, input_views, get_views<ConstTensorView>(output_grads),
                                     get_views<TensorView>(input_grads), options));
    }
  }
};

void add_to(Tensor& sum, Tensor const& term) {
  for (int64_t index = get_num_elements(term.view().shape) - 1; index >= 0; --index) {
    set_element(sum.view(), index, get_element(sum.view(), index) + get_element(term.view(), index));
  }
}

/// The terms, and then their sum.
std::vector<Tensor> make_terms(TensorShape const& shape, int64_t count, std::uint64_t seed) {
  std::vector<Tensor> terms;
  Tensor sum = make_tensor(shape, Values::TIES, seed);
  for (int64_t term = 0; term < count; ++term) {
    terms.push_back(make_tensor(shape, Values::TIES, seed + term));
    if (term > 0) {
      add_to(sum, terms.back());
    }
  }
  terms.push_back(std::move(sum));
  return terms;
}

TEST_CASE("sharded equals whole") {
  int with_halos = 0;
  check_property("for any split", 700, [&] {
    PoolCase const pool = draw_pool();
    ShardedPool const sharded = draw_split(pool, false).value();
    with_halos += sharded.halo_plan().transfers.empty() ? 0 : 1;
    Tensor const input = make_tensor(pool.input, draw_from({Values::DISTINCT, Values::SPECIAL}), 1);
    Tensor const output_grad = make_tensor(pool.output, Values::DISTINCT, 2);
    Tensor output = make_blank(pool.output);
    Tensor input_grad = make_blank(pool.input);
    PROPERTY_REQUIRE(reference_pool_forward(pool.attrs, input.view(), output.view()));
    PROPERTY_REQUIRE(
        !is_floating(pool.input.dtype) ||
        reference_pool_backward(pool.attrs, input.view(), output_grad.view(), input_grad.view()));

    Pieces const pieces{sharded, {&input, 1}, {&output_grad, 1}};
    double const scale = std::max(1.0, get_greatest_finite(input_grad.view()));
    for (int64_t task = 0; task < sharded.task_count(); ++task) {
      TaskPieces const& place = sharded.tasks()[task];
      require_same(compare(pieces.outputs[task].view(), cut(output.view(), place.outputs[0].box).view(), 2));
      require_same(compare(pieces.input_grads[task].view(),
                           cut(input_grad.view(), place.inputs[0].box).view(), 8, scale));
    }
  });
  CHECK(with_halos > 0);
}

TEST_CASE("partial sums and copies add up to the whole") {
  check_property("with the roles swapped in the gradient", 150, [] {
    PoolCase pool = draw_pool({.elements = 300, .is_floating = true, .has_activations = false});
    pool.input.dtype = pool.output.dtype = DataType::F64;
    std::visit([](auto& attrs) { attrs.output_dtype.reset(); }, pool.attrs);
    std::optional<ShardedPool> const sharded = draw_split(pool, true);
    if (!sharded) {
      discard_case();
    }
    std::vector<Tensor> const inputs = make_terms(pool.input, sharded->input().sum_degree.value, 10);
    std::vector<Tensor> const output_grads =
        make_terms(pool.output, sharded->input().discard_copy_degree.value, 20);
    Tensor output = make_blank(pool.output);
    Tensor input_grad = make_blank(pool.input);
    PROPERTY_REQUIRE(reference_pool_forward(pool.attrs, inputs.back().view(), output.view()));
    PROPERTY_REQUIRE(reference_pool_backward(pool.attrs, inputs.back().view(), output_grads.back().view(),
                                             input_grad.view()));

    Pieces pieces{*sharded, inputs, output_grads};
    auto const check_sums = [&](std::vector<Tensor>& results, std::vector<Piece> TaskPieces::*place,
                                int64_t Piece::*kept, Tensor const& whole) {
      std::map<std::pair<Box, int64_t>, Tensor*> sums;
      for (int64_t task = 0; task < sharded->task_count(); ++task) {
        Piece const& piece = (sharded->tasks()[task].*place)[0];
        if (auto const [sum, is_new] = sums.try_emplace({piece.box, piece.*kept}, &results[task]); !is_new) {
          add_to(*sum->second, results[task]);
        }
      }
      for (auto const& [key, sum] : sums) {
        require_same(compare(sum->view(), cut(whole.view(), key.first).view(), 8));
      }
    };
    check_sums(pieces.outputs, &TaskPieces::outputs, &Piece::copy, output);
    check_sums(pieces.input_grads, &TaskPieces::inputs, &Piece::term, input_grad);
  });
}

TEST_CASE("a sharded pool refuses what shape inference refuses, and pieces that do not match") {
  Pool1DAttrs const attrs{PoolOp::MAX, {3}, {1}, {{{1, 1}}}};
  CHECK(ShardedPool::create(attrs, parallel("f32[1, 1, 4/2]"), Halos::FORBID).error().refusal.value().code ==
        ErrorCode::NEEDS_HALO);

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

// Runs under mpirun with 2, 4 or 6 ranks. A failed check must not end a rank early, so there is no REQUIRE.

#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <shardwise/kernels/mpi.h>

#include "../pools.h"
#include "support/shapes.h"

namespace shardwise::kernels::test {
namespace {

Communicator get_world() {
  return Communicator::duplicate(MPI_COMM_WORLD).value();
}

/// Small whole numbers make every order of addition exact.
void check_equals_whole(Communicator const& ranks, AnyPoolAttrs const& attrs, std::string const& shape) {
  CAPTURE(shape);
  ShardedPool const pool = ShardedPool::create(attrs, parallel(shape)).value();
  Tensor const input = make_tensor(whole(shape), Values::TIES, 1);
  Tensor const output_grad = make_tensor(get_reduced_shape(pool.output()), Values::TIES, 2);
  Tensor output = make_blank(output_grad.view().shape);
  Tensor input_grad = make_blank(input.view().shape);
  CHECK(reference_pool_forward(attrs, input.view(), output.view()));
  CHECK(reference_pool_backward(attrs, input.view(), output_grad.view(), input_grad.view()));

  Box const& owned = pool.tasks()[ranks.rank()].inputs[0].box;
  Box const& made = pool.tasks()[ranks.rank()].outputs[0].box;
  Tensor const x = cut(input.view(), owned);
  Tensor y = make_blank(pool.output_piece(ranks.rank()));
  Tensor dx = make_blank(x.view().shape);
  CHECK(pool_forward(ranks, pool, x.view(), y.view()));
  CHECK(pool_backward(ranks, pool, x.view(), cut(output_grad.view(), made).view(), dx.view()));
  CHECK(compare(y.view(), cut(output.view(), made).view(), 2) == "");
  CHECK(compare(dx.view(), cut(input_grad.view(), owned).view(), 8) == "");
}

TEST_CASE("ranks compute the same as one device") {
  Communicator const world = get_world();
  std::string const all = std::to_string(world.size());
  std::string const half = std::to_string(world.size() / 2);
  for (PoolOp const op : {PoolOp::MAX, PoolOp::AVG}) {
    // Corners; messages too long to be sent eagerly; halos wider than a neighbour; dilation.
    check_equals_whole(world, Pool2DAttrs{op, {3, 3}, {2, 2}, {{{1, 1}, {1, 1}}}},
                       "f32[2, 3, 23/2, 35/" + half + "]");
    check_equals_whole(world, Pool1DAttrs{op, {3}, {1}, {{{1, 1}}}}, "f32[1, 20000, 12/" + all + "]");
    check_equals_whole(world,
                       Pool1DAttrs{.pool_type = op,
                                   .kernel = {9},
                                   .stride = {1},
                                   .padding = {{{4, 4}}},
                                   .activation = Activation::relu()},
                       "f64[1, 2, 11/" + all + "]");
    check_equals_whole(world,
                       Pool3DAttrs{.pool_type = op,
                                   .kernel = {2, 3, 2},
                                   .stride = {1, 1, 2},
                                   .dilation = {3, 2, 1},
                                   .layout = Layout::CHANNELS_LAST},
                       "bf16[1, 12/" + half + ", 9/2, 4, 8]");
  }
}

TEST_CASE("a caller's own communicator and messages are left alone") {
  int const rank = get_world().rank();
  MPI_Comm pair = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank / 2, -rank, &pair);
  int received = -1;
  MPI_Request pending = MPI_REQUEST_NULL;
  MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, pair, &pending);
  Communicator const ranks = Communicator::duplicate(pair).value();
  check_equals_whole(ranks, Pool1DAttrs{PoolOp::SUM, {3}, {1}}, "f32[1, 2, 10/2]");
  MPI_Send(&rank, 1, MPI_INT, 1 - ranks.rank(), 0, pair);
  MPI_Wait(&pending, MPI_STATUS_IGNORE);
  CHECK(received == (rank ^ 1));
  MPI_Comm_free(&pair);
}

TEST_CASE("an error on one rank ends all") {
  Communicator const world = get_world();
  Pool1DAttrs attrs{PoolOp::MAX, {3}, {1}, {{{1, 1}}}};
  ParallelTensorShape const shape = parallel("f32[1, 1, 12/" + std::to_string(world.size()) + "]");
  ShardedPool const pool = ShardedPool::create(attrs, shape).value();
  Tensor const x = make_tensor(pool.input_piece(0), Values::TIES, 1);
  Tensor y = make_blank(pool.output_piece(0));
  Tensor dx = make_blank(pool.input_piece(0));
  auto const message = [](KernelStatus const& status) {
    return status ? "accepted" : status.error().message;
  };
  bool const is_odd_one = world.rank() == 1;

  CHECK(message(pool_forward(world, pool, x.view(), is_odd_one ? TensorView{y.view().shape, {}} : y.view()))
            .starts_with("rank 1: task 1: output holds 0 bytes"));
  CHECK(compare(y.view(), make_blank(y.view().shape).view()) == "");
  // This one strikes after the first messages have gone.
  CHECK(message(pool_backward(world, pool, x.view(), y.view(), dx.view(), {.threads = is_odd_one ? -1 : 1}))
            .starts_with("rank 1: the number of threads"));
  attrs.pool_type = is_odd_one ? PoolOp::MIN : PoolOp::MAX;
  CHECK(message(pool_forward(world, ShardedPool::create(attrs, shape).value(), x.view(), y.view())) ==
        "the ranks were given different pools or shapes");
  CHECK(pool_forward(world, pool, x.view(), y.view()));
}

}  // namespace
}  // namespace shardwise::kernels::test

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int const status = doctest::Context{argc, argv}.run();
  MPI_Finalize();
  return status;
}

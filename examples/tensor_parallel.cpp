// What a planner does with one layer: lists its layouts, and prices the way from each to the next layer. Then
// it lists some splits of attention over many devices.

#include <iostream>

#include <shardwise/op-attrs/operator.h>
#include <shardwise/op-attrs/operator_layouts.h>
#include <shardwise/op-attrs/parallelization_view.h>
#include <shardwise/op-attrs/placement_text.h>
#include <shardwise/op-attrs/reshard.h>

using namespace shardwise;

int main() {
  Operator const layer = LinearAttrs{.out_channels = 1024, .use_bias = true};
  std::vector const inputs{TensorShape{{64, 4096}, DataType::BF16}};

  std::vector const by_input_channels{parse_shape("bf16[64, 4096/4]").value()};
  std::vector const tasks = get_tasks(layer, by_input_channels).value();
  for (Task<Operator> const& task : tasks) {
    std::cout << to_string(task.reads[0]) << " makes term " << task.outputs[0].term << '\n';
  }

  Mesh const mesh{2, 4};
  MeshLayout const wanted{{{64, 1024}, DataType::BF16}, mesh, {Placement::shard(0), Placement::copy()}};
  std::vector const layouts = get_valid_layouts(layer, inputs, mesh).value();
  for (OperatorLayout const& layout : layouts) {
    ReshardPlan const plan = get_reshard_plan(layout.outputs[0], wanted).value();
    std::cout << to_dtensor_placements(layout.inputs[1]).value() << ": " << plan.bytes << " bytes\n";
  }

  MultiHeadAttentionAttrs const attention{.embed_dim = 4096, .num_heads = 32};
  std::vector const sequences(3, TensorShape{{1024, 4096, 4096}, DataType::BF16});
  auto const by_batch_and_heads = [](std::string_view axis, std::int64_t degree) {
    return degree == 1 || axis == "batch" || axis == "heads";
  };
  ParallelizationView const ways =
      view_valid_parallelizations(attention, sequences, 8192, {}, by_batch_and_heads).value();
  for (Parallelization const& way : ways) {
    std::cout << to_string(ways.signature(), way.grid) << '\n';  // batch/1024 heads/8, and two more
  }

  return layouts.size() == 36 ? 0 : 1;
}

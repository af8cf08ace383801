#include <thread>

#include <shardwise/op-attrs/json.h>
#include <shardwise/op-attrs/operator_layouts.h>
#include <shardwise/op-attrs/reshard.h>

#include "support/answers.h"

namespace shardwise::test {
namespace {

std::string ask_everything(Query const& query) {
  std::string text = dump_json(write_json(read_json<Query>(write_json(query)).value()));
  text += get_output_shape(query.op, query.inputs).error().message();
  text += dump_json(write_json(get_halo_plan(query.op, query.inputs).value()));
  std::vector const layouts =
      get_valid_layouts(query.op, std::vector{get_reduced_shape(query.inputs[0])}, {2, 2}).value();
  return text + dump_json(write_json(get_reshard_plan(layouts[0].inputs[0], layouts[1].inputs[0]).value()));
}

TEST_CASE("concurrent queries on shared values agree") {
  Query const query{Conv2DAttrs{.out_channels = 8, .kernel = {3, 3}}, shapes({"f32[4, 4, 16/2, 16/2]"})};
  std::vector<std::string> answers(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(answers.size());
    for (std::string& text : answers) {
      threads.emplace_back([&] {
        for (int repeat = 0; repeat < 20; ++repeat) {
          text = ask_everything(query);
        }
      });
    }
  }
  CHECK(answers == std::vector(4, ask_everything(query)));
}

}  // namespace
}  // namespace shardwise::test

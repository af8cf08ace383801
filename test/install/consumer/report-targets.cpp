#include <shardwise/report/lowering.h>

int main() {
  using namespace shardwise;
  Query const query{Pool2DAttrs{.pool_type = PoolOp::MAX, .kernel = {2, 2}, .stride = {2, 2}},
                    {parse_shape("f32[1, 1, 4, 4]").value()}};
  Parsed<std::string> const table =
      report::report_targets(query, targets::get_built_in_targets(), report::Format::TEXT);
  return table.value().find("tosa") == std::string::npos ? 1 : 0;
}

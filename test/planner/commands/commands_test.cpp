#include "planner/commands/shell.h"

namespace shardwise::test {

TEST_CASE("the commands' answers and exit statuses") {
  std::string const plan = R"("$S" plan transformer.onnx --cluster 8_gpus.json )";
  check_command(R"("$S" shapes transformer.onnx --dim batch=5)", 0, "f32[5, 1024, 32000]");
  check_command(plan + "--dim batch=1", 0, "4 x");
  check_command(plan + R"(--dim batch=8 --json | "$S" check -)", 0, "this plan");
  check_command(R"(echo '{"data": 8}' | )" + plan +
                    R"(--dim batch=8 --recipe - --json | sed 's/"size":8/"size":4/' | "$S" check -)",
                1, "node 'tokens'");
  check_command(plan + "--dim batch=100003 --json", 1, R"("code":"does_not_fit")");
  std::string const following = " | " + plan + "--dim batch=8 --precision bf16 --recipe -";
  check_command(R"(echo '{"tensor": 8}')" + following, 0, "Tensor parallel over 8");
  check_command(R"(echo '{"tensor": 3}')" + following, 1, "tensor 3 must divide the cluster's 8 devices");
  check_command(R"(echo '{"tensor": 0}')" + following, 2, "tensor: expected a positive number");
  check_command(plan + "--dim batch=8 --precision f16", 2, "--precision f16: expected bf16");
  check_command(plan + "--dim batch=8 --optimizer lion", 2, "expected one of adamw, sgd, sgd_momentum");
  check_command(plan, 2,
                "transformer.onnx: the inputs have named dimensions without a size; add --dim batch=SIZE");
  check_command(plan + "--dim batch=8x", 2, "expected NAME=SIZE");
  check_command(plan + "--dim batch=99999999999999999999", 2, "expected NAME=SIZE");
  check_command(plan + "--dim batch=8 --dim batch=4", 2, "another size");
  // The model is missing, so that no failure of the guard could write over the cluster.
  check_command(R"("$S" plan missing.onnx --cluster 8_gpus.json --html ./8_gpus.json)", 2,
                "would overwrite an input");
  check_command(R"("$S" plan missing.onnx --cluster - --html 8_gpus.json <8_gpus.json)", 2,
                "would overwrite an input");
  check_command(R"("$S" check - --html 8_gpus.json <8_gpus.json)", 2, "would overwrite an input");
  check_command(R"("$S" check 8_gpus.json)", 2, "8_gpus.json: this is not a plan");
}

}  // namespace shardwise::test

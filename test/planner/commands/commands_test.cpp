#include <sys/wait.h>

#include <shardwise/report/plan.h>

#include "planner/helpers.h"

namespace shardwise::test {
namespace {

/// Runs a shell command in examples/, with `$S` for the program.
void check_command(std::string const& command, int status, std::string const& text) {
  std::FILE* const pipe =
      popen(("cd '" SOURCE_DIR "/examples' && S='" PROGRAM "' && (" + command + ") 2>&1").c_str(), "r");
  REQUIRE(pipe != nullptr);
  std::string output;
  for (int letter = 0; (letter = std::fgetc(pipe)) != EOF;) {
    output += static_cast<char>(letter);
  }
  int const result = pclose(pipe);
  CAPTURE(command);
  CAPTURE(output);
  CHECK(WEXITSTATUS(result) == status);
  CHECK(output.find(text) != std::string::npos);
}

}  // namespace

TEST_CASE("the commands' answers and exit statuses") {
  std::string const plan = R"("$S" plan transformer.onnx --cluster 8_gpus.json )";
  check_command(R"("$S" shapes transformer.onnx --dim batch=5)", 0, "f32[5, 1024, 32000]");
  check_command(plan + "--dim batch=1", 0, "4 x");
  check_command(plan + R"(--dim batch=8 --json | "$S" check -)", 0, "this plan");
  check_command(plan + R"(--dim batch=8 --json | sed 's/"size":8/"size":4/' | "$S" check -)", 1,
                "node 'tokens'");
  check_command(plan + "--dim batch=100000 --json", 1, R"("code":"does_not_fit")");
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

TEST_CASE("the summary and the page show a plan's exchanges") {
  Graph graph;
  TensorId const x = require_value(graph.add_input("x", whole("f32[1, 100000000]")));
  require_value(graph.add_output(require_value(graph.add("scores", SoftmaxAttrs{1}, {x}))));
  Plan const plan = require_plan(find_plan(graph, make_cluster({2})));
  CHECK(report::report_plan(plan).find("2 devices  8 B") != std::string::npos);
  CHECK(report::make_page(plan, "").find("<td>2 devices</td><td>8 B</td>") != std::string::npos);
}

TEST_CASE("names stay text") {
  std::string const name = "</title><script>\"&\033[2J";
  Graph graph;
  require_value(graph.add_output(require_value(
      graph.add(name, LinearAttrs{4, true}, {require_value(graph.add_input("x", whole("f32[4, 4]")))}))));
  Cluster cluster = make_cluster({2});
  cluster.mesh[0].name = name;
  Plan const plan = require_plan(find_plan(graph, cluster));

  std::string const page = report::make_page(plan, name);
  CHECK(page.find("<script") == std::string::npos);
  CHECK(page.find("&#60;script&#62;&#34;&#38;") != std::string::npos);
  CHECK(report::report_plan(plan).find('\033') == std::string::npos);
}

}  // namespace shardwise::test

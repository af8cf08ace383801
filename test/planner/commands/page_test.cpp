#include <fmt/format.h>

#include <filesystem>
#include <fstream>

#include <shardwise/report/plan.h>

#include "planner/commands/shell.h"
#include "planner/networks.h"

namespace shardwise::test {
namespace {

/// page_checks.js looks for this in the page's text.
constexpr char const* MARKUP = "</title></svg>\"'><img src=x onerror=alert()><script>alert()</script>&amp;";

/// Every name that a user can choose is `name`, or starts so.
Plan plan_with_names(std::string const& name) {
  Graph graph;
  TensorId x = require_value(graph.add_input(name + "input", whole("f32[4096, 1024]")));
  for (int block = 0; block < 3; ++block) {
    x = require_value(graph.add(fmt::format("{0}.{1}.{0}", name, block), LinearAttrs{1024, true}, {x}));
    x = require_value(graph.add(fmt::format("{}.{}.other", name, block),
                                OpaqueAttrs{name, {whole("f32[4096, 1024]")}}, {x}));
  }
  require_value(graph.add_output(x));
  graph.set_untrained({{name, whole("f32[3]"), name}});
  Cluster cluster = make_gpus({2});
  cluster.mesh[0].name = name;
  return require_plan(find_plan(graph, cluster, {.recipe = {.data = 2, .zero_stage = 3}}));
}

void write_page(std::string const& name, std::string const& html) {
  std::ofstream file{PAGES_DIR "/" + name};
  REQUIRE((file << html << std::flush).good());
}

}  // namespace

TEST_CASE("names stay text") {
  std::string const name = MARKUP + std::string{"\033[2J"};
  Plan const plan = plan_with_names(name);
  std::string const page = report::make_page(plan, name);
  CHECK(page.find("<script") == std::string::npos);
  CHECK(page.find("&#60;script&#62;") != std::string::npos);
  CHECK(report::report_plan(plan).find('\033') == std::string::npos);
}

// The test `page` runs this, where there is a browser.
TEST_CASE("pages read in a browser" * doctest::test_suite("browser") * doctest::skip()) {
  std::filesystem::remove_all(PAGES_DIR);
  std::filesystem::create_directories(PAGES_DIR);
  check_command(R"(echo '{"tensor": 4, "zero_stage": 3, "micro_batch": 2, "recompute": "full"}' | )"
                R"("$S" plan transformer.onnx --cluster 16_gpus.json --dim batch=64 --recipe - )"
                "--html '" PAGES_DIR "/transformer.html'",
                0, "FSDP");
  check_command(
      R"("$S" plan cnn.onnx --cluster 8_gpus.json --dim batch=2 --dim height=1024 --dim width=1024 )"
      "--html '" PAGES_DIR "/cnn.html'",
      0, "+halo");
  std::string const name = MARKUP + std::string(150, 'W');
  std::string const page = report::make_page(plan_with_names(name), name);
  write_page("names.html", page);
  write_page("frame.html", "<template>" + report::frame_page(page) + "</template>");
  write_page("checks.html", "<!DOCTYPE html><meta charset=utf-8><body><script src='file://" SOURCE_DIR
                            "/test/planner/commands/page_checks.js'></script>");

  // Chromium's sandbox refuses to start as root, and these pages are our own. No host name resolves.
  check_command(
      "'" CHROMIUM
      "' --headless --no-sandbox --disable-gpu --disable-background-networking "
      "--disable-component-update --no-first-run --log-level=3 --host-resolver-rules='MAP * ^NOTFOUND' "
      "--allow-file-access-from-files --user-data-dir='" PAGES_DIR
      "/profile' "
      "--dump-dom 'file://" PAGES_DIR "/checks.html'",
      0, "<pre>3 pages, 0 faults</pre>");
}

}  // namespace shardwise::test

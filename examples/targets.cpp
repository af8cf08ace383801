#include <iostream>

#include <shardwise/targets/mlir.h>

int main() {
  using namespace shardwise;

  Pool2DAttrs const stem{.pool_type = PoolOp::MAX,
                         .kernel = {3, 3},
                         .stride = {2, 2},
                         .padding = {{{1, 1}, {1, 1}}},
                         .layout = Layout::CHANNELS_LAST};
  TensorShape const images{{1, 112, 112, 64}, DataType::F32};

  Parsed<targets::Target> const tosa = targets::get_built_in_target("tosa");
  Result<targets::Lowering> const lowering = targets::lower(tosa.value(), stem, images);
  if (!lowering || lowering->verdict == targets::Verdict::UNSUPPORTED) {
    std::cerr << (lowering ? lowering->reason : lowering.error().message()) << '\n';
    return 1;
  }
  for (targets::Violation const& violation : lowering->violations) {
    std::cout << violation.message << '\n';
  }
  std::cout << targets::emit_mlir(targets::MlirDialect::TOSA, lowering->steps, images).value();
}

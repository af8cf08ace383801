#include <shardwise/op-attrs/signature.h>

namespace shardwise {

BackwardReads get_backward_reads(Signature const& signature, IndexSet differentiated) {
  if (differentiated.empty()) {
    return {};
  }
  FusedActivation const& fused = signature.fused_activation;
  BackwardReads reads{.outputs = signature.gradient_source == GradientSource::OUTPUT ||
                                 fused.gradient_source == GradientSource::OUTPUT,
                      .preactivation = fused.gradient_source == GradientSource::INPUTS};
  if (signature.gradient_source != GradientSource::INPUTS) {
    return reads;
  }
  bool const has_linear_sets = signature.nonlinearity.empty() || fused.is_only_nonlinearity;
  auto const are_jointly_linear = [&](int a, int b) {
    return has_linear_sets && std::any_of(signature.linear_sets.begin(), signature.linear_sets.end(),
                                          [&](IndexSet set) { return set.contains(a) && set.contains(b); });
  };
  for (int wanted = 0; wanted < signature.inputs.size(); ++wanted) {
    for (int other = 0; other < signature.inputs.size() && differentiated.contains(wanted); ++other) {
      if (signature.inputs[other].reading != Reading::NOTHING && !are_jointly_linear(wanted, other)) {
        reads.inputs.insert(other);
      }
    }
  }
  return reads;
}

}  // namespace shardwise

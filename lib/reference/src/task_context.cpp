#include <shardwise/reference/task_context.h>

namespace shardwise::reference {

Dims TaskContext::get_whole_dims(int input) const {
  return signature_->input_at(input).axes.map([&](Axis axis) { return signature_->size_of(axis, input); });
}

TensorShape TaskContext::get_output_shape(int output) const {
  return {get_dims(pieces_->outputs[output].box), signature_->output_at(output).dtype};
}

Exchange const* TaskContext::find_exchange(int statistic) const {
  auto const found = std::find_if(pieces_->exchanges.begin(), pieces_->exchanges.end(),
                                  [&](Exchange const& exchange) { return exchange.statistic == statistic; });
  return found != pieces_->exchanges.end() ? &*found : nullptr;
}

Rows TaskContext::combine(int statistic, Rows contribution) {
  if (Exchange const* const exchange = find_exchange(statistic)) {
    auto const turn = static_cast<std::size_t>(exchange - pieces_->exchanges.data());
    contributions_[turn] = contribution;
    // Until the group has combined it, whatever the task makes of the result is thrown away.
    return turn < combined_.size() && combined_[turn].size() == contribution.size() ? combined_[turn]
                                                                                    : contribution;
  }
  if (statistic >= 0 && statistic < signature_->statistics.size()) {
    Combination const combination = signature_->statistics[statistic].combination;
    if (combination == Combination::PREFIX || combination == Combination::SUFFIX) {
      std::fill(contribution.begin(), contribution.end(), 0);
    }
  }
  return contribution;
}

}  // namespace shardwise::reference

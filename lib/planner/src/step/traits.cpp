#include "step/traits.h"

namespace shardwise::planner {

bool is_product(Signature const& signature) {
  IndexSet const carried = get_factors(signature.outputs[0].axes);
  auto const is_contracted = [&](Operand const& input) {
    return is_floating(input.dtype) && input.reading == Reading::ALL &&
           !(get_factors(input.axes) - carried).empty();
  };
  // A loss's class weights are a buffer.
  int const operands = std::min(signature.inputs.size(), signature.first_buffer);
  bool const computes = signature.operations_per_point > 0 || !signature.extra_work.empty();
  return computes && !signature.outputs[0].axes.empty() &&
         std::count_if(signature.inputs.begin(), signature.inputs.begin() + operands, is_contracted) > 1;
}

bool takes_two_passes(Signature const& signature) {
  IndexSet const carried = get_factors(signature.outputs[0].axes);
  return std::any_of(
      signature.statistics.begin(), signature.statistics.end(), [&](Statistic const& statistic) {
        return statistic.combination == Combination::LOG_SUM_EXP || !(statistic.over & carried).empty();
      });
}

bool is_cast(Signature const& signature) {
  Operand const& input = signature.inputs[0];
  Operand const& output = signature.outputs[0];
  return signature.input_count() == 1 && signature.output_count() == 1 && input.axes == output.axes &&
         input.dtype != output.dtype && is_floating(output.dtype) && input.reading == Reading::ALL &&
         signature.operations_per_point == 0 && !signature.linear_sets.empty();
}

bool is_transposing(Signature const& signature) {
  auto const list_factors = [](Axes const& axes) {
    InlineVector<int, MAX_RANK> factors;
    for (Axis const axis : axes) {
      if (axis.size > 1 && !factors.contains(axis.factor)) {
        factors.push_back(axis.factor);
      }
    }
    return factors;
  };
  return signature.is_view &&
         list_factors(signature.inputs[0].axes) != list_factors(signature.outputs[0].axes);
}

bool is_reshaping(Signature const& signature) {
  return signature.is_view && !signature.find_factors(FactorKind::FLATTENED).empty();
}

bool passes_gradient_on(Signature const& signature, int place) {
  Operand const& input = signature.inputs[place];
  return signature.inputs.size() == 2 && signature.nonlinearity.empty() &&
         signature.linear_sets.contains({0, 1}) && input.axes == signature.outputs[0].axes &&
         input.dtype == signature.outputs[0].dtype;
}

IndexSet find_windowed_inputs(Signature const& signature, TaskGrid const& grid) {
  IndexSet split;
  for (int factor = 0; factor < signature.factors.size(); ++factor) {
    if (signature.factors[factor].window >= 0 && grid.degrees[factor] > 1) {
      split.insert(factor);
    }
  }
  IndexSet places;
  for (int place = 0; place < signature.inputs.size(); ++place) {
    if (!(get_factors(signature.inputs[place].axes) & split).empty()) {
      places.insert(place);
    }
  }
  return places;
}

}  // namespace shardwise::planner

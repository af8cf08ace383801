#include <numbers>

#include "evaluation.h"
#include "random_inputs.h"

namespace shardwise::reference {

double draw_uniform(std::int64_t seed, std::int64_t step, Dims const& position, int stream) {
  std::uint64_t bits = 0;
  auto const stir = [&](std::int64_t number) { bits = hash_combine(hash_value(number, bits), 0); };
  for (std::int64_t const number : {seed, step, std::int64_t{stream}}) {
    stir(number);
  }
  std::for_each(position.begin(), position.end(), stir);
  return to_fraction(hash_combine(bits, 0));
}

Tensor compute(DropoutAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  return Tensor::generate(shape, [&](Dims const& at) {
    Dims position = place(attrs.region, at);
    for (int dim = 0; dim < attrs.origin.size(); ++dim) {
      position[dim] = saturating_add(position[dim], attrs.origin[dim]);
    }
    return drop(inputs[0][at], attrs.rate, draw_uniform(attrs.seed, attrs.step, position));
  });
}

Tensor compute(RandomAttrs const& attrs, Inputs /*inputs*/, TensorShape const& shape) {
  return Tensor::generate(shape, [&](Dims const& at) {
    auto const draw = [&](int stream) {
      return draw_uniform(attrs.seed, attrs.step, place(attrs.region, at), stream);
    };
    // Box and Muller's transform.
    return attrs.distribution == Distribution::NORMAL
               ? std::sqrt(-2 * std::log(1 - draw(0))) * std::cos(2 * std::numbers::pi * draw(1))
               : draw(0);
  });
}

}  // namespace shardwise::reference

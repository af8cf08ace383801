#pragma once

#include <array>
#include <tuple>

#include <shardwise/op-attrs/engine.h>

namespace shardwise {

std::vector<ParallelTensorShape> lift_to_parallel(std::span<TensorShape const> shapes);

namespace detail {

template <typename T>
concept AnyShape = std::same_as<T, TensorShape> || std::same_as<T, ParallelTensorShape>;

/// Calls `ask` with a span of the leading shapes, and the arguments that follow them.
template <typename Ask, typename Shape, typename... Rest>
auto gather_shapes(Ask const& ask, Shape const& first, Rest const&... rest) {
  constexpr std::size_t MORE = (std::size_t{AnyShape<Rest>} + ... + 0);
  static_assert(((std::same_as<Rest, Shape> || !AnyShape<Rest>)&&...),
                "the inputs are all TensorShape or all ParallelTensorShape");
  if constexpr (MORE == 0) {
    return ask(std::span<Shape const>{&first, 1}, rest...);
  } else {
    std::tuple<Rest const&...> const arguments{rest...};
    return [&]<std::size_t... Input, std::size_t... Option>(std::index_sequence<Input...> /*inputs*/,
                                                            std::index_sequence<Option...> /*options*/) {
      std::array<Shape, MORE + 1> const shapes{first, std::get<Input>(arguments)...};
      return ask(std::span<Shape const>{shapes}, std::get<MORE + Option>(arguments)...);
    }
    (std::make_index_sequence<MORE>{}, std::make_index_sequence<sizeof...(Rest) - MORE>{});
  }
}

}  // namespace detail

}  // namespace shardwise

/// Follows a query that takes its inputs as a span, and lets it take them one by one.
#define SHARDWISE_TAKES_SHAPES_ONE_BY_ONE(query)                                                       \
  template <Described Attrs, detail::AnyShape Shape, typename... Rest>                                 \
  auto query(Attrs const& attrs, Shape const& first, Rest const&... rest) {                            \
    return detail::gather_shapes([&](auto const&... arguments) { return query(attrs, arguments...); }, \
                                 first, rest...);                                                      \
  }

/// The same for a query on parallel shapes, which then takes whole ones too.
#define SHARDWISE_TAKES_ANY_SHAPES(query)                                                    \
  template <Described Attrs, typename... Rest>                                               \
  auto query(Attrs const& attrs, std::span<TensorShape const> inputs, Rest const&... rest) { \
    return query(attrs, ParallelShapes{lift_to_parallel(inputs)}, rest...);                  \
  }                                                                                          \
  SHARDWISE_TAKES_SHAPES_ONE_BY_ONE(query)

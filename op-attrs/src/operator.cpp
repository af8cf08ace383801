#include <shardwise/op-attrs/operator.h>

#include "visit_operator.h"

namespace shardwise {
namespace {

/// Through a copy that is then moved: each way to construct the variant compiles two thousand functions.
template <typename... Attrs>
OperatorVariant copy_alternative(std::size_t index, void const* attrs,
                                 std::variant<Attrs...> const* /*tag*/) {
  static constexpr std::array COPIERS{+[](void const* from) {
    return OperatorVariant{std::in_place_index<detail::OPERATOR_INDEX<Attrs>>,
                           Attrs(*static_cast<Attrs const*>(from))};
  }...};
  return COPIERS[index](attrs);
}

template <std::size_t Index>
Operator make_prototype() {
  return std::variant_alternative_t<Index, OperatorVariant>{};
}

template <std::size_t... Index>
std::vector<Operator> make_prototypes(std::index_sequence<Index...> /*indices*/) {
  std::vector<Operator> prototypes;
  prototypes.reserve(sizeof...(Index));
  for (auto const make : {&make_prototype<Index>...}) {
    prototypes.push_back(make());
  }
  return prototypes;
}

}  // namespace

void const* get_attrs_address(Operator const& op) {
  return std::visit([](auto const& attrs) -> void const* { return &attrs; }, op);
}

Operator::Operator() = default;
Operator::Operator(std::size_t index, void const* attrs)
    : OperatorVariant(copy_alternative(index, attrs, OPERATOR_TYPES)) {}
Operator::Operator(Operator const& other) : Operator(other.index(), get_attrs_address(other)) {}
Operator::Operator(Operator&& other) noexcept = default;
Operator::~Operator() = default;

// By reconstruction, since the variant's own assignments take seconds to compile.
Operator& Operator::operator=(Operator&& other) noexcept {
  if (this != &other) {
    std::destroy_at(this);
    std::construct_at(this, std::move(other));
  }
  return *this;
}

Operator& Operator::operator=(Operator const& other) {
  return *this = Operator{other};
}

bool Operator::operator==(Operator const& other) const {
  // Custom operators can be told apart more cheaply than they are ordered.
  auto const* const custom = std::get_if<CustomOperator>(this);
  return index() == other.index() &&
         (custom != nullptr ? *custom == *std::get_if<CustomOperator>(&other) : std::is_eq(*this <=> other));
}

std::weak_ordering Operator::operator<=>(Operator const& other) const {
  if (index() != other.index()) {
    return index() <=> other.index();
  }
  void const* const others = get_attrs_address(other);
  return visit_operator(*this, [&]<typename Attrs>(Attrs const& attrs) {
    return compare_values(attrs, *static_cast<Attrs const*>(others));
  });
}

Label get_type_name(Operator const& op) {
  return visit_operator(op, [](auto const& attrs) { return get_type_name(attrs); });
}

Status describe(Operator const& op, InputShapes inputs, Signature& signature) {
  return visit_operator(op, [&](auto const& attrs) { return describe(attrs, inputs, signature); });
}

Result<ParallelTensorShape> get_output_shape(Operator const& op, ParallelShapes inputs,
                                             Allowances allowances) {
  return visit_operator(op, [&]<typename Attrs>(Attrs const& attrs) {
    // One copy of the general path serves all that have none of their own.
    if constexpr (detail::Tuned<Attrs>) {
      return get_output_shape(attrs, inputs, allowances);
    } else {
      return get_output_shape(op, inputs, allowances, 0);
    }
  });
}

Operator get_local_operator(Operator const& op, InputShapes whole, TaskPieces const& task) {
  return visit_operator(
      op, [&](auto const& attrs) -> Operator { return get_local_operator(attrs, whole, task); });
}

std::optional<std::int64_t> get_seed(Operator const& op) {
  return visit_operator(op, []<typename Attrs>(Attrs const& attrs) {
    if constexpr (std::is_same_v<Attrs, CustomOperator>) {
      return attrs.seed();
    } else {
      return detail::find_seed(attrs);
    }
  });
}

Operator with_seed(Operator const& op, std::int64_t seed) {
  Operator seeded = op;
  visit_operator(seeded, [&]<typename Attrs>(Attrs& attrs) {
    if constexpr (std::is_same_v<Attrs, CustomOperator>) {
      attrs = with_seed(attrs, seed);
    } else if constexpr (requires { attrs.seed; }) {
      attrs.seed = seed;
    }
  });
  return seeded;
}

std::string to_string(Operator const& op) {
  return visit_operator(op, [](auto const& attrs) { return to_string(attrs); });
}

std::string to_string(AnyPoolAttrs const& pool) {
  return std::visit([](auto const& attrs) { return to_string(attrs); }, pool);
}

std::optional<AnyPoolAttrs> as_pool(Operator const& op) {
  if (auto const* const attrs = std::get_if<Pool1DAttrs>(&op)) {
    return *attrs;
  }
  if (auto const* const attrs = std::get_if<Pool2DAttrs>(&op)) {
    return *attrs;
  }
  if (auto const* const attrs = std::get_if<Pool3DAttrs>(&op)) {
    return *attrs;
  }
  return std::nullopt;
}

std::vector<Operator> const& get_operator_prototypes() {
  static std::vector<Operator> const prototypes =
      make_prototypes(std::make_index_sequence<BUILT_IN_OPERATOR_COUNT>{});
  return prototypes;
}

}  // namespace shardwise

std::size_t std::hash<shardwise::Operator>::operator()(shardwise::Operator const& op) const {
  return shardwise::visit_operator(
      op, [&](auto const& attrs) { return shardwise::hash_value(attrs, op.index()); });
}

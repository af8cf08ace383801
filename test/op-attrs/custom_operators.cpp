#include <map>
#include <unordered_set>

#include <shardwise/op-attrs/json.h>

#include "support/answers.h"

namespace shardwise::test {
namespace {

/// Has nothing but `==`, and converts in nlohmann's way.
struct Shift {
  double by = 0;

  bool operator==(Shift const&) const = default;

  Status describe(InputShapes inputs, Signature& signature) const {
    add_same_shaped_operands(signature, inputs[0], inputs[0].dtype());
    return {};
  }
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Shift, by)

/// Divides each row by its sum, plus some noise. It lists its fields.
struct NoisyShares {
  std::int64_t seed = 0;

  bool operator==(NoisyShares const&) const = default;
  static constexpr auto fields() { return std::tuple{required("seed", &NoisyShares::seed)}; }

  Status describe(InputShapes inputs, Signature& signature) const {
    InputShape const x = inputs[0];
    Axis const rows = signature.carried("rows", x.size(0));
    Axis const columns = signature.exchanged("columns", x.size(1));
    signature.input("x", x.dtype()) = {rows, columns};
    signature.output("y", x.dtype()) = {rows, columns};
    signature.exchange("total", Combination::SUM, x.dtype(), {columns.factor}, {rows.factor});
    signature.is_random = true;
    signature.gradient_source = GradientSource::OUTPUT;
    return {};
  }
};

TEST_CASE("custom operators as keys") {
  auto const shift = [](double by) -> Operator { return CustomOperator{"shift", Shift{by}}; };
  SUBCASE("stay apart though their attributes have no order") {
    std::map<Operator, int> counts;
    std::unordered_set<Operator> hashed;
    for (double const by : {3, 1, 2, 1, 3, 3}) {
      ++counts[shift(by)];
      hashed.insert(shift(by));
    }
    CHECK(counts.size() == 3);
    CHECK(hashed.size() == 3);
    for (int const by : {1, 2, 3}) {
      CHECK(counts.at(shift(by)) == std::array{2, 1, 3}[by - 1]);
    }
    CHECK(!counts.contains(shift(4)));
  }
  SUBCASE("stay apart if only their type or their name differs") {
    CHECK(std::map<Operator, int>{{shift(0), 0},
                                  {CustomOperator{"shift", NoisyShares{}}, 0},
                                  {CustomOperator{"lift", Shift{}}, 0}}
              .size() == 3);
  }
}

TEST_CASE("a custom operator in JSON") {
  SUBCASE("comes back once it is registered") {
    Json const text = Json::parse(R"({"type": "shares", "attributes": {"seed": 7}})");
    CHECK(!read_json<Operator>(text));
    REQUIRE(register_operator<NoisyShares>("shares"));
    Operator const op = CustomOperator{"shares", NoisyShares{7}};
    CHECK(Json(op) == text);
    CHECK(text.get<Operator>() == op);
    CHECK(text.get<CustomOperator>().get_if<NoisyShares>()->seed == 7);
    CHECK(read_json<Operator>(Json::parse(R"({"type": "shares", "attributes": {}})")).error().message ==
          R"(attributes: the field "seed" is missing)");
  }
  SUBCASE("may convert in nlohmann's way, whose exceptions become errors") {
    REQUIRE(register_operator<Shift>("shift"));
    Query const query{CustomOperator{"shift", Shift{1.5}}, shapes({"f32[4/2]"})};
    CHECK(read_json<Query>(write_json(query)) == query);
    CHECK(!read_json<Operator>(Json::parse(R"({"type": "shift", "attributes": {"by": "much"}})")));
  }
  SUBCASE("cannot take another's name") {
    CHECK(!register_operator<Shift>("softmax"));
    CHECK(register_operator<Shift>("taken"));
    CHECK(register_operator<Shift>("taken"));
    CHECK(register_operator<NoisyShares>("taken").error().code == ErrorCode::INVALID_ATTRS);
  }
}

TEST_CASE("a custom operator states its facts") {
  Operator const shares = CustomOperator{"noisy_shares", NoisyShares{}};
  SUBCASE("an exchange") {
    CHECK(answer(shares, {"f32[6, 8/4]"}) == "cannot_shard");
    CHECK(answer(shares, {"f32[6/2, 8/4]"}, Exchanges::ALLOW) == "f32[6/2, 8/4]");
    CHECK(exchanges(shares, {"f16[6/2, 8/4]"}) == "sum among 4: 12 bytes");
  }
  SUBCASE("that it is random") {
    CHECK(get_signature(shares, whole("f32[6, 8]"))->is_random);
    CHECK(to_string(with_seed(shares, 5)) == "noisy_shares(seed=5)");
  }
  SUBCASE("what its backward pass reads") {
    CHECK(get_backward_reads(get_signature(shares, whole("f32[6, 8]")).value(), {0}) ==
          BackwardReads{.outputs = true});
  }
}

}  // namespace
}  // namespace shardwise::test

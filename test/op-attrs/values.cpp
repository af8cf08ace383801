#include <set>
#include <sstream>
#include <unordered_set>

#include <shardwise/op-attrs/json.h>
#include <shardwise/op-attrs/operator_layouts.h>
#include <shardwise/op-attrs/reshard.h>

#include "support/answers.h"
#include "support/property.h"
#include "support/random_operators.h"

namespace shardwise::test {
namespace {

using doctest::toString;

template <typename T>
std::string streamed(T const& value) {
  std::ostringstream stream;
  stream << value;
  return stream.str();
}

/// Holds `value`, and each of the library's values inside it, to all that is promised of a value.
template <typename T>
void require_value(T const& value) {
  if constexpr (shardwise::Printable<T>) {
    std::string const text{to_string(value)};
    PROPERTY_REQUIRE(!text.empty() || std::is_same_v<T, Label>);
    PROPERTY_REQUIRE(fmt::to_string(value) == text && streamed(value) == text &&
                     toString(value).c_str() == text);
    Json const json = value;
    T const read = json.get<T>();
    if (read != value) {
      fail_case(text + " does not come back from " + json.dump());
    }
    PROPERTY_REQUIRE(std::is_eq(read <=> value) && std::hash<T>{}(read) == std::hash<T>{}(value));
  }
  if constexpr (Record<T>) {
    for_each_field<T>([&](auto const& field) { require_value(value.*field.member); });
  } else if constexpr (std::is_same_v<T, Operator>) {
    std::visit(
        []<typename Attrs>(Attrs const& attrs) {
          if constexpr (Record<Attrs>) {
            require_value(attrs);
          }
        },
        value);
  } else if constexpr (IS_OPTIONAL<T>) {
    if (value) {
      require_value(*value);
    }
  } else if constexpr (requires { value.begin(); }) {
    for (auto const& item : value) {
      require_value(item);
    }
  } else {
    static_assert(shardwise::Printable<T> || std::is_arithmetic_v<T>);
  }
}

/// Order, hash and text each tell apart what equality does.
template <typename T>
void require_told_apart(std::vector<T> const& values) {
  for (T const& a : values) {
    for (T const& b : values) {
      PROPERTY_REQUIRE((a == b) == (!(a < b) && !(b < a)));
      PROPERTY_REQUIRE((a == b) == (std::hash<T>{}(a) == std::hash<T>{}(b)));
      PROPERTY_REQUIRE((a == b) == (to_string(a) == to_string(b)));
    }
  }
}

TEST_CASE("every value prints, compares, hashes and converts to and from JSON") {
  SUBCASE("what a query takes and gives") {
    check_property("values", 400, [] {
      Query const query = draw_accepted_query(draw_application());
      Inference const inference = infer_accepted(query);
      std::vector const tasks = get_tasks(query.op, query.inputs, query.allowances()).value();
      require_value(query);
      require_value(query.allowances());
      require_value(inference);
      require_value(tasks.back());
      require_value(get_halo_plan(inference.signature, inference.grid).value());
      require_value(get_phases(inference.signature, inference.grid));
      require_value(get_gradient_shapes(inference.signature, inference.grid).value());
      require_value(get_backward_reads(inference.signature, {0}));
      require_told_apart(tasks);
    });
  }
  SUBCASE("splits, layouts and reshard plans") {
    check_property("mesh values", 10, [] {
      Application const application = draw_application();
      std::vector const splits = get_valid_parallelizations(application.op, application.inputs, 2).value();
      std::vector const layouts = get_valid_layouts(application.op, application.inputs, {2}).value();
      require_value(splits);
      require_value(layouts);
      require_told_apart(splits);
      require_told_apart(layouts);
      require_value(get_reshard_plan(layouts.front().outputs[0], layouts.back().outputs[0]).value());
    });
  }
  SUBCASE("errors, and the small values") {
    check_property("small values", 1, [] {
      ShapeError const refused = get_output_shape(SoftmaxAttrs{0}, parallel("f32[8/2]")).error();
      require_value(Error{refused});
      require_value(parse_shape("f32[").error());
      require_value(as_pool(Pool1DAttrs{.kernel = 2, .stride = 2}).value());
      require_value(Link{1e9, 1e-6});
      require_value(Mesh{2, 4});
      require_value(Cut{{2}, {3, {4}}});
      require_value(get_format(DataType::BF16));
      require_value(get_value_range(DataType::F32));
      require_value(get_source_position(Mapping::LINEAR, 4, 8, 3));
      require_value(find_shared_runs({{0, 4}}, {{2, 6}}));
      require_value(OperandRef{true, 1});
      require_value(TextPosition{3, 4});
      require_value(SamePadding::LOWER);
      require_value(Halos::ALLOW);
    });
  }
}

TEST_CASE("a value's text") {
  SUBCASE("is its notation, wherever it is printed") {
    CHECK(fmt::format("{:>12}|{}", parallel("f32[8/2]"), DataType::BF16) == "    f32[8/2]|bf16");
    CHECK(fmt::format("{}", fmt::join(shapes({"f32[8/2]", "i8[]"}), " ")) == "f32[8/2] i8[]");
    CHECK(streamed(Operator{SoftmaxAttrs{.dim = 1, .log = true}}) == "softmax(dim=1, log=true)");
    CHECK(streamed(Mesh{2, 4}) == "[2,4]");
    CHECK(doctest::toString(shapes({"f32[8/2]", "i8[]"})) == "[f32[8/2],i8[]]");
    CHECK(doctest::toString(std::optional<DataType>{}) == "null");
  }
  SUBCASE("of a result is its value or its reason") {
    CHECK(streamed(get_output_shape(NoopAttrs{}, parallel("f32[8/2]"))) == "f32[8/2]");
    CHECK(streamed(get_output_shape(SoftmaxAttrs{0}, parallel("f32[8/2]"))) ==
          "error: " + refusal(SoftmaxAttrs{0}, {"f32[8/2]"}));
    struct WithoutText {};
    CHECK(streamed(Parsed<WithoutText>{}) == "ok");
  }
}

TEST_CASE("value() on a refusal says why") {
  CHECK_THROWS_WITH_AS(get_output_shape(SoftmaxAttrs{0}, parallel("f32[8/2]")).value(),
                       refusal(SoftmaxAttrs{0}, {"f32[8/2]"}).c_str(), tl::bad_expected_access<ShapeError>);
  CHECK_THROWS_WITH_AS(parse_shape("f32[").value(), parse_shape("f32[").error().message.c_str(),
                       std::exception);
}

TEST_CASE("an error keeps its code on the way up") {
  auto const count_pieces = [](std::string_view text) -> Parsed<std::int64_t> {
    SHARDWISE_ASSIGN(ParallelTensorShape const shape, parse_shape(text));
    SHARDWISE_TRY(validate(shape));
    return get_num_pieces(shape);
  };
  CHECK(count_pieces("f32[").error().code == ErrorCode::UNREADABLE);
  Error const error = count_pieces("f32[9/4]").error().within("node a");
  CHECK(error.code == ErrorCode::EMPTY_SHARD);
  CHECK(error.refusal == validate(parallel("f32[9/4]")).error());
  CHECK(error.message == "node a: " + error.refusal->message());
}

TEST_CASE("operators with NaN attributes stay apart in a map") {
  double const nan = std::numeric_limits<double>::quiet_NaN();
  CHECK(std::set<Operator>{ScaleAttrs{1}, ScaleAttrs{nan}, ScaleAttrs{2}}.size() == 3);
}

TEST_CASE("tasks that differ only in their local operator are not equal") {
  Task<SoftmaxAttrs> const plain = get_task(SoftmaxAttrs{.dim = 1}, parallel("f32[8/2, 4]"), 0).value();
  Task<SoftmaxAttrs> const logarithm =
      get_task(SoftmaxAttrs{.dim = 1, .log = true}, parallel("f32[8/2, 4]"), 0).value();
  CHECK(plain.inputs == logarithm.inputs);
  CHECK(plain != logarithm);
  CHECK(std::unordered_set{plain, logarithm, plain}.size() == 2);
}

/// What a planner might keep in its own files.
struct StoredLayer {
  std::string name;
  Operator op;
  Pool2DAttrs pool;
  std::vector<ParallelTensorShape> inputs;
  DataType dtype = DataType::F32;
  Mesh mesh;

  bool operator==(StoredLayer const&) const = default;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StoredLayer, name, op, pool, inputs, dtype, mesh)

TEST_CASE("nlohmann_json's own ways work") {
  Pool2DAttrs const pool{.kernel = 3, .stride = 2};
  SUBCASE("inside a user's type") {
    StoredLayer const layer{"stem", SoftmaxAttrs{1}, pool, shapes({"f32[8/2, 4]"}), DataType::BF16, {2, 4}};
    Json const json = layer;
    CHECK(json["dtype"] == "bf16");
    CHECK(json["op"]["type"] == "softmax");
    CHECK(json["mesh"] == Json::parse("[2, 4]"));
    CHECK(Json::parse(json.dump()).get<StoredLayer>() == layer);
  }
  SUBCASE("with ordered_json") {
    nlohmann::ordered_json const json{{"pool", pool}, {"op", Operator{pool}}, {"dtype", DataType::I8}};
    CHECK(json["pool"].get<Pool2DAttrs>() == pool);
    CHECK(json["op"].get<Operator>() == Operator{pool});
    CHECK(json["dtype"].get<DataType>() == DataType::I8);
  }
  SUBCASE("in containers") {
    std::map<std::string, Operator> const layers{{"a", pool}, {"b", NoopAttrs{}}};
    CHECK(Json(layers).get<std::map<std::string, Operator>>() == layers);
    CHECK(Json::object().value("shape", whole("f32[2]")) == whole("f32[2]"));
  }
  SUBCASE("and throw nlohmann's error, with the place and the cause") {
    Json json = pool;
    json["kernel"][1] = 2.5;
    CHECK_THROWS_WITH_AS(json.get<Pool2DAttrs>(),
                         "[json.exception.type_error.302] kernel[1]: expected a whole number, but got 2.5",
                         Json::type_error);
    CHECK_THROWS_AS(Json("f33").get<DataType>(), Json::type_error);
    CHECK_THROWS_AS(Json(99).get<DataType>(), Json::type_error);
  }
}

}  // namespace
}  // namespace shardwise::test

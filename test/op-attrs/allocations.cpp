#include <cstdlib>

#include "support/answers.h"
#include "support/property.h"
#include "support/random_operators.h"

namespace {
thread_local std::int64_t allocations = 0;
}

// Not inlined, so that the compiler does not pair `new` with `free`.
[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocations;
  if (void* const memory = std::malloc(size)) {
    return memory;
  }
  throw std::bad_alloc{};
}

[[gnu::noinline]] void* operator new(std::size_t size, std::nothrow_t const& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(size);
}

[[gnu::noinline]] void operator delete(void* memory) noexcept {
  std::free(memory);
}

[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept {
  std::free(memory);
}

namespace shardwise::test {
namespace {

TEST_CASE("a query allocates nothing") {
  SUBCASE("the counter sees allocations") {
    std::int64_t const before = allocations;
    CHECK(get_output_shapes(NoopAttrs{}, shapes({"f32[4]"}))->size() == 1);
    CHECK(allocations > before);
  }
  SUBCASE("accepted or refused, for any operator with a fixed number of operands") {
    check_property("allocations", 4000, [] {
      Application const application = draw_application();
      Query query = draw_accepted_query(application);
      if (std::holds_alternative<ConcatAttrs>(query.op) || std::holds_alternative<SplitAttrs>(query.op)) {
        discard_case();
      }
      std::int64_t const before = allocations;
      bool const accepted = get_output_shape(query.op, query.inputs, query.allowances()) &&
                            get_exchanges(query.op, query.inputs, query.allowances()) &&
                            get_output_shape(query.op, application.inputs);
      [[maybe_unused]] bool const needs_nothing = get_output_shape(query.op, query.inputs).has_value();
      query.inputs[0].discard_copy_degree.value = 0;
      bool const refused = !get_output_shape(query.op, query.inputs);
      std::int64_t const after = allocations;
      PROPERTY_REQUIRE(accepted && refused && after == before);
    });
  }
}

}  // namespace
}  // namespace shardwise::test

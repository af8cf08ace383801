#include <shardwise/testing/generators.h>

namespace shardwise::testing {

rc::Gen<ParallelTensorShape> parallel_shapes(Allowances allowances) {
  return from_draws([allowances](Draws& draws) { return draw_parallel_shape(draws, allowances); });
}

rc::Gen<Application> applications(Sizes sizes) {
  return from_draws([sizes](Draws& draws) { return draw_application(draws, sizes); });
}

rc::Gen<Query> valid_queries(QueryOptions const& options) {
  return from_draws([options](Draws& draws) { return draw_query(draws, options); });
}

rc::Gen<Query> valid_queries_of(Operator const& op, QueryOptions const& options) {
  return from_draws([op, options](Draws& draws) { return draw_query_of(draws, op, options); });
}

rc::Gen<Query> valid_queries_of(Application const& application, QueryOptions const& options) {
  return from_draws(
      [application, options](Draws& draws) { return draw_query_of(draws, application, options); });
}

rc::Gen<Query> valid_queries_of(rc::Gen<Application> const& generator, QueryOptions const& options) {
  return rc::gen::mapcat(generator, [options](Application const& application) {
    return valid_queries_of(application, options);
  });
}

rc::Gen<MeshLayout> layouts_of(TensorShape const& tensor, Mesh const& mesh) {
  return from_draws([tensor, mesh](Draws& draws) { return draw_layout(draws, tensor, mesh); });
}

}  // namespace shardwise::testing

namespace rc {

using namespace shardwise;
using namespace shardwise::testing;

Gen<TensorShape> Arbitrary<TensorShape>::arbitrary() {
  return from_draws(draw_tensor_shape);
}

Gen<ParallelTensorShape> Arbitrary<ParallelTensorShape>::arbitrary() {
  return parallel_shapes({});
}

Gen<Cut> Arbitrary<Cut>::arbitrary() {
  return from_draws([](Draws& draws) { return draw_cut(draws, draws.between(1, 12), Cuts::ANY); });
}

Gen<Allowances> Arbitrary<Allowances>::arbitrary() {
  return from_draws([](Draws& draws) { return Allowances{draws.chance(), draws.chance(), draws.chance()}; });
}

Gen<Activation> Arbitrary<Activation>::arbitrary() {
  return from_draws(draw_activation);
}

Gen<Window> Arbitrary<Window>::arbitrary() {
  return from_draws([](Draws& draws) { return draw_window(draws); });
}

Gen<Mesh> Arbitrary<Mesh>::arbitrary() {
  return from_draws(draw_mesh);
}

Gen<MeshLayout> Arbitrary<MeshLayout>::arbitrary() {
  return from_draws([](Draws& draws) {
    TensorShape const tensor = draw_tensor_shape(draws);
    return draw_layout(draws, tensor, draw_mesh(draws));
  });
}

Gen<Operator> Arbitrary<Operator>::arbitrary() {
  return from_draws([](Draws& draws) { return draw_query(draws).op; });
}

Gen<Application> Arbitrary<Application>::arbitrary() {
  return applications();
}

Gen<Query> Arbitrary<Query>::arbitrary() {
  return valid_queries({.allowances = Allowances::all()});
}

}  // namespace rc

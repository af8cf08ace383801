#include "engine/degree_change.h"

#include <numeric>

#include "shape_checks.h"

namespace shardwise {
namespace {

/// A cut that is not plain gains an inner level, or loses its inner ones first.
Cut change_cut(Cut cut, DegreeChange const& change) {
  std::int64_t left = change.divided_by;
  for (int level = cut.size() - 1; level >= 0; --level) {
    std::int64_t const common = std::gcd(cut[level].degree, left);
    cut[level].degree /= common;
    left /= common;
  }
  if (change.times > 1) {
    cut.push_back({change.times});
  }
  return cut;
}

}  // namespace

Status change_degree(Signature const& signature, TaskGrid const& grid, ParallelTensorShape& shape) {
  using Target = DegreeChange::Target;
  DegreeChange const& change = signature.degree_change;
  bool const is_shard = change.target == Target::SHARD;
  std::int64_t& degree = is_shard                       ? shape.dims[change.dim].degree
                         : change.target == Target::SUM ? shape.sum_degree.value
                                                        : shape.discard_copy_degree.value;
  if (degree % change.divided_by != 0) {
    return refuse_at({signature.inputs[0].name, 0, is_shard ? change.dim : -1},
                     Problem::DEGREE_NOT_A_MULTIPLE, is_shard ? Label{"shard"} : Label{"sum"}, degree,
                     change.divided_by);
  }
  degree /= change.divided_by;
  if (!multiply(degree, change.times)) {
    return refuse_at({"the output"}, Problem::COUNT_OVERFLOWS, "pieces");
  }
  if (Cut const cut = is_shard ? get_cut(shape, change.dim) : Cut{}; !is_plain(cut)) {
    set_cut(shape, change.dim, change_cut(cut, change));
  }
  if (Status status = validate(shape, grid.may_empty_a_piece ? Cuts::ANY : Cuts::PLAIN); !status) {
    status.error().operand_name = "the output";
    return status;
  }
  shape = simplify(shape);
  return {};
}

}  // namespace shardwise

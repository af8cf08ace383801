#include "search/families.h"

#include <numeric>

namespace shardwise::planner {
namespace {

/// Of the ways to divide a mesh of one axis in two, the most even ones.
constexpr std::size_t MAX_FREE_FACTORINGS = 3;

bool is_slower(ClusterAxis const& a, ClusterAxis const& b) {
  return std::pair{a.bytes_per_second, -a.latency_seconds} <
         std::pair{b.bytes_per_second, -b.latency_seconds};
}

std::vector<std::int64_t> list_divisors(std::int64_t number) {
  std::vector<std::int64_t> divisors;
  for (std::int64_t divisor = 1; divisor <= number; ++divisor) {
    if (number % divisor == 0) {
      divisors.push_back(divisor);
    }
  }
  return divisors;
}

void make_names_unique(std::vector<ClusterAxis>& mesh) {
  for (auto axis = mesh.begin(); axis != mesh.end(); ++axis) {
    // Merging and dividing lengthen names.
    if (axis->name.size() + MAX_MESH_AXES > MAX_AXIS_NAME_BYTES) {
      axis->name = "axis";
    }
    while (
        std::any_of(mesh.begin(), axis, [&](ClusterAxis const& other) { return other.name == axis->name; })) {
      axis->name += '_';
    }
  }
}

struct AxisPart {
  AxisRole role;
  std::int64_t size;
};

/// `gpu` becomes `gpu0` and `gpu1`.
std::optional<Family> divide_axes(std::vector<ClusterAxis> const& mesh,
                                  std::vector<std::vector<AxisPart>> const& parts, bool is_pinned) {
  Family family{.obeys_pins = is_pinned};
  for (std::size_t axis = 0; axis < mesh.size(); ++axis) {
    bool const is_divided = parts[axis].size() > 1;
    for (int number = 0; AxisPart const part : parts[axis]) {
      if (family.mesh.size() == MAX_MESH_AXES || (is_pinned && is_divided)) {
        return std::nullopt;
      }
      ClusterAxis& made = family.mesh.emplace_back(mesh[axis]);
      made.size = part.size;
      made.name += is_divided ? std::to_string(number++) : "";
      family.roles.push_back(part.role);
    }
  }
  make_names_unique(family.mesh);
  return family;
}

}  // namespace

std::int64_t Family::count_devices(AxisRole role) const {
  std::int64_t count = 1;
  for (int axis = 0; axis < roles.size(); ++axis) {
    count *= roles[axis] == role ? mesh[axis].size : 1;
  }
  return count;
}

std::vector<std::size_t> order_by_speed(std::vector<ClusterAxis> const& mesh) {
  std::vector<std::size_t> order(mesh.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](std::size_t a, std::size_t b) { return is_slower(mesh[a], mesh[b]); });
  return order;
}

std::vector<ClusterAxis> merge_equal_links(std::vector<ClusterAxis> const& mesh) {
  std::vector<ClusterAxis> merged;
  for (std::size_t const place : order_by_speed(mesh)) {
    ClusterAxis const& axis = mesh[place];
    if (axis.size == 1) {
      continue;
    }
    if (merged.empty() || is_slower(merged.back(), axis)) {
      merged.push_back(axis);
    } else {
      merged.back().name += '_' + axis.name;
      merged.back().size *= axis.size;
    }
  }
  make_names_unique(merged);
  return merged.empty() ? std::vector{mesh.back()} : merged;
}

std::vector<Degrees> list_degrees(std::int64_t devices) {
  std::vector<std::int64_t> const divisors = list_divisors(devices);
  std::vector<Degrees> all;
  for (std::int64_t const sequence : divisors) {
    for (std::int64_t const tensor : divisors) {
      if (devices % (sequence * tensor) == 0) {
        all.push_back({devices / sequence / tensor, sequence, tensor});
      }
    }
  }
  return all;
}

std::optional<Family> make_recipe_family(std::vector<ClusterAxis> const& mesh, Degrees degrees,
                                         bool is_pinned) {
  std::vector<std::size_t> const order = order_by_speed(mesh);
  std::vector<std::vector<AxisPart>> parts(mesh.size());
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    std::int64_t const size = mesh[*axis].size;
    std::int64_t const tensor = std::gcd(size, degrees.tensor);
    std::int64_t const sequence = std::gcd(size / tensor, degrees.sequence);
    degrees.tensor /= tensor;
    degrees.sequence /= sequence;
    parts[*axis] = {{AxisRole::DATA, size / tensor / sequence},
                    {AxisRole::SEQUENCE, sequence},
                    {AxisRole::TENSOR, tensor}};
    std::erase_if(parts[*axis],
                  [&](AxisPart part) { return part.size == 1 && (size > 1 || part.role != AxisRole::DATA); });
  }
  return divide_axes(mesh, parts, is_pinned);
}

std::vector<Family> list_free_families(std::vector<ClusterAxis> const& mesh, bool is_pinned) {
  std::vector<int> wide;
  for (int axis = 0; axis < std::ssize(mesh); ++axis) {
    if (mesh[axis].size > 1) {
      wide.push_back(axis);
    }
  }
  std::vector<Family> families;
  auto const add = [&](auto const& get_role) {
    Family& family = families.emplace_back(
        Family{mesh, AxisRoles::filled(static_cast<int>(mesh.size()), AxisRole::DATA), is_pinned});
    for (std::size_t place = 0; place < wide.size(); ++place) {
      family.roles[wide[place]] = get_role(place);
    }
  };
  if (wide.size() != 2) {
    add([&](std::size_t place) { return place + 2 < wide.size() ? AxisRole::DATA : AxisRole::FREE; });
  }
  for (std::size_t second = 1; second < wide.size(); ++second) {
    add([&](std::size_t place) { return place == 0 || place == second ? AxisRole::FREE : AxisRole::TIED; });
  }

  if (mesh.size() > 1 || is_pinned) {
    return families;
  }
  std::int64_t const devices = mesh[0].size;
  std::vector<std::int64_t> outers = list_divisors(devices);
  std::erase_if(outers, [&](std::int64_t outer) { return outer == 1 || outer * outer > devices; });
  std::reverse(outers.begin(), outers.end());
  outers.resize(std::min(outers.size(), MAX_FREE_FACTORINGS));
  for (std::int64_t const outer : outers) {
    families.push_back(
        divide_axes(mesh, {{{AxisRole::FREE, outer}, {AxisRole::FREE, devices / outer}}}, false).value());
  }
  return families;
}

}  // namespace shardwise::planner

#include "problems/stencil/fusion.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "support/names.hpp"

namespace tiletune::stencil {
namespace {

/// A fused step keeps every plane within its reach in registers, and is unrolled as many times.
constexpr int max_step_radius = 2 * max_radius;

bool reflects_along(const Program& program, int axis) {
  return std::ranges::any_of(program.fields, [&](const NamedField& field) { return field.sides[axis].reflecting(); });
}

/// How far one step reaches through all its stages. Where the boundary reflects, a read stands for one on the other
/// side too.
int radius_of_step(const Program& program, int axis) {
  const bool both_ways = reflects_along(program, axis);
  int before = 0, after = 0;
  for (const Stage& stage : program.stages) {
    before += both_ways ? stage.reach.radius(axis) : stage.reach.before[axis];
    after += both_ways ? stage.reach.radius(axis) : stage.reach.after[axis];
  }
  return std::max(before, after);
}

std::optional<std::string> obstacle_along(const Grid& grid, int axis) {
  const int named = grid.stencil_axis[axis], radius = grid.program.reach.radius(axis);
  if (grid.sides[axis].any(Boundary::halo) && grid.ghosts == 0) {
    return fmt::format("the halo of axis {} would go stale; give it 'ghosts' cells for several steps", named);
  }
  if (reflects_along(grid.program, axis) && grid.shape[axis] <= radius) {
    return fmt::format("axis {} is so short that a read is reflected twice; give it more than {} cells", named, radius);
  }
  if (const int reach = radius_of_step(grid.program, axis); reach > max_step_radius) {
    return fmt::format("the stages together reach {} cells along axis {}; split the update so that they reach {}",
                       reach, named, max_step_radius);
  }
  return std::nullopt;
}

/// A single step overwrites `.prev` in place, while other blocks may still need it for their margins.
std::optional<std::string> obstacle_in_previous(const Grid& grid) {
  const Program& program = grid.program;
  for (std::size_t stage = 0; stage + 1 < program.stages.size(); ++stage) {
    for (const Node& node : program.stages[stage].code) {
      if (!is_read(node, Moment::prev)) continue;
      return fmt::format(
          "'{0}.prev' is read before the last stage; keep it in a field, as in '{0}_old.next = {0}', "
          "and read {0}_old in its place",
          program.fields[node.index].name);
    }
  }
  const bool has_previous = std::ranges::any_of(program.fields, &NamedField::keeps_previous);
  if (has_previous && program.stages.size() == 1 && grid.steps < 4)
    return "with '.prev', steps fuse in pairs of launches; take at least 4 steps a call";
  return std::nullopt;
}

std::optional<std::string> obstacle_to_fusion(const Grid& grid) {
  if (grid.strides[grid.row_axis] != 1 && grid.shape[grid.row_axis] > 1)
    return grid.batch_stride == 1 ? "only the batch axis has adjacent cells; make it the slowest in memory"
                                  : "no axis has adjacent cells; give one of them a stride of 1";
  for (const NamedField& field : grid.program.fields) {
    if (size_of(field.type) <= size_of(grid.program.type)) continue;
    return fmt::format("'{}' is stored in a wider type than the stencil's; store it in {}", field.name,
                       tiletune::label(grid.program.type));
  }
  for (int axis = grid.first_axis(); axis < axes; ++axis) {
    if (auto obstacle = obstacle_along(grid, axis)) return obstacle;
  }
  if (grid.steps == 1 && grid.program.stages.size() == 1)
    return "steps is 1; if a call takes more, give their typical number";
  return obstacle_in_previous(grid);
}

bool has_sweeps_to_fuse(const Program& program) {
  return program.stages.size() > 1 || std::ranges::count(program.fields, Role::updated, &NamedField::role) > 0;
}

}  // namespace

Grid grid_to_fuse(const Grid& grid) {
  if (!grid.program.with_kept_locals) return grid;
  Grid kept = grid;
  kept.program = *grid.program.with_kept_locals;
  return obstacle_to_fusion(kept) ? grid : kept;
}

bool can_fuse(const Grid& grid) {
  const Grid fused = grid_to_fuse(grid);
  return has_sweeps_to_fuse(fused.program) && !obstacle_to_fusion(fused);
}

std::string advice_on_fusion(const Grid& grid) {
  const auto obstacle = has_sweeps_to_fuse(grid.program) ? obstacle_to_fusion(grid_to_fuse(grid)) : std::nullopt;
  return obstacle ? "not fused: " + *obstacle : "";
}

}  // namespace tiletune::stencil

// The host's side of patch.cuh. A geometry `G` has `lanes`, `threads_y`, `cells_y` and `cells_x`.
#pragma once

#include <fmt/core.h>

#include "kernel_templates/model/access.hpp"
#include "kernel_templates/stencil/common/chain.hpp"
#include "kernel_templates/template.hpp"
#include "problems/stencil/fusion.hpp"

namespace tiletune::stencil {

template <class G>
PatchLayout layout_of(const KernelStencil& stencil, const G& g) {
  PatchLayout layout{stencil.element_bytes(), stencil.widest_vector(), g.lanes, g.threads_y, g.cells_y, g.cells_x};
  const auto last_slot = [&](int axis, int tile, int side) {
    if (stencil.grid.sides[axis].periodic()) return side - 1;
    return static_cast<int>((std::min<std::int64_t>(stencil.grid.shape[axis], tile) - 1) % side);
  };
  layout.last_y = last_slot(y_axis, layout.tile_y(), g.cells_y);
  layout.last_x = last_slot(x_axis, layout.tile_x(), g.cells_x);
  const auto inside = [&](int axis, int tile) {
    return !stencil.grid.sides[axis].periodic() && stencil.grid.shape[axis] >= tile;
  };
  layout.inside = inside(y_axis, layout.tile_y()) && inside(x_axis, layout.tile_x());
  return layout;
}

inline AxisTiling overlapped_tiles(const Grid& grid, int axis, int tile, int depth, int pack) {
  const std::int64_t extent = grid.shape[axis];
  const int before = round_up(depth * grid.program.reach.before[axis], pack);
  const int pitch = tile - before - round_up(depth * grid.program.reach.after[axis], pack);
  const bool periodic = grid.sides[axis].periodic();
  if (!periodic && extent <= tile) return {extent, tile, 1};
  if (pitch <= 0) return {extent, 0, 1};
  // A border invalidates nothing, so the first and the last tile keep one of their margins.
  return {extent, pitch, periodic ? ceil_div(extent, pitch) : 1 + ceil_div(extent - tile, pitch), before};
}

/// Two blocks that each write part of a sector make DRAM read it back, so their seams move to the sectors' edges if
/// that takes no further tile.
inline AxisTiling with_whole_sectors(AxisTiling tiling, const Grid& grid, const PatchLayout& layout) {
  if (grid.sides[x_axis].periodic() || tiling.tiles == 1 ||
      tiling.pitch * layout.element_bytes % model::sector_bytes != 0)
    return tiling;
  const std::int64_t shift = tiling.margin % (model::sector_bytes / layout.element_bytes);
  if ((tiling.tiles - 1) * tiling.pitch - shift + layout.tile_x() >= tiling.extent) tiling.shift = shift;
  return tiling;
}

/// Divides y and x into tiles whose margins last for `depth` steps. A pitch is 0 if the margins leave nothing.
inline Header overlapped_tiles(const KernelStencil& stencil, const PatchLayout& layout, int depth) {
  return {.tilings = {tiled_by(stencil.grid.shape[z_axis], stencil.grid.shape[z_axis]),
                      overlapped_tiles(stencil.grid, y_axis, layout.tile_y(), depth, 1),
                      with_whole_sectors(overlapped_tiles(stencil.grid, x_axis, layout.tile_x(), depth, layout.pack),
                                         stencil.grid, layout)},
          .depth = depth};
}

template <class G>
void limit_patch(Space<G>& s, const KernelStencil& stencil) {
  prune_long_update(s, stencil);
  s.require("a patch is as large as the reach, so that its halo lies in the next threads", [&](const G& g) {
    return std::ranges::all_of(stencil.program().stages, [&](const Stage& stage) {
      return stage.reach.radius(y_axis) <= g.cells_y && stage.reach.radius(x_axis) <= g.cells_x;
    });
  });
}

/// `depth` is the member, or member function, that gives the steps of the deepest pass.
template <class G, class Depth>
void limit_depth(Space<G>& s, const Chain& stencil, Depth depth) {
  s.prune("a launch fuses something, and a pass has no more steps than a call", [&, depth](const G& g) {
    const int steps = std::invoke(depth, g);
    return steps == 1 ? stencil.stage_count() > 1 : steps * (stencil.launches_in_pairs() ? 2 : 1) <= stencil.grid.steps;
  });
  const auto keeps = [&, depth](const G& g, double share) {
    const Header header = overlapped_tiles(stencil, layout_of(stencil, g), std::invoke(depth, g));
    const auto rows = header.tilings[y_axis].pitch, columns = header.tilings[x_axis].pitch;
    return rows * columns > 0 && rows >= share * g.threads_y * g.cells_y && columns >= share * g.lanes * g.cells_x &&
           fits_a_launch(header);
  };
  s.require("the margins leave some cells, and the tiles fit in a launch", [keeps](const G& g) { return keeps(g, 0); });
  s.prune("the margins leave a quarter of each side", [keeps](const G& g) { return keeps(g, 0.25); });
}

/// What the kernel needs in front of it: `Chain::prelude`, `layout` and `blocks_per_sm`.
inline std::string patch_prelude(const Chain& stencil, const PatchLayout& layout, int blocks_per_sm) {
  return stencil.prelude() +
         fmt::format(
             "namespace tiletune::stencil {{\n"
             "constexpr PatchLayout layout{{.element_bytes = {}, .pack = {}, .lanes = {}, .threads_y = {}, "
             ".cells_y = {}, .cells_x = {}, .last_y = {}, .last_x = {}, .inside = {}}};"
             "\nconstexpr int blocks_per_sm = {};\n}}\n",
             layout.element_bytes, layout.pack, layout.lanes, layout.threads_y, layout.cells_y, layout.cells_x,
             layout.last_y, layout.last_x, layout.inside, blocks_per_sm);
}

/// The cells around a patch that `gather_halo` fills.
inline int halo_cells(const PatchLayout& layout, const InputArray& array) {
  const int rows = array.span(y_axis), columns = array.span(x_axis);
  return rows * layout.cells_x + columns * (layout.cells_y + (array.corners ? rows : 0));
}

/// The cells of a patch that may need a selection, for a boundary along y or x.
inline int border_cells(const KernelStencil& stencil, const PatchLayout& layout, const InputArray& array) {
  const FieldFacts& field = stencil.program().fields[array.field];
  const auto frozen = [&](int axis, int side) {
    const auto [low, high] = stencil.grid.sides[axis];
    const int cells = (low.rule == Boundary::fixed ? field.needs.before[axis] : 0) +
                      (high.rule == Boundary::fixed ? field.needs.after[axis] : 0);
    return field.stage == array.stage ? std::min(side, cells) : 0;
  };
  const auto ghosts = [&](int axis) {
    const auto [low, high] = field.sides[axis];
    return (has_ghosts(low) ? array.reach.before[axis] : 0) + (has_ghosts(high) ? array.reach.after[axis] : 0);
  };
  const int free =
      (layout.cells_y - frozen(y_axis, layout.cells_y)) * (layout.cells_x - frozen(x_axis, layout.cells_x));
  return layout.patch_cells() - free + ghosts(y_axis) * layout.cells_x + ghosts(x_axis) * layout.cells_y;
}

/// Registers for what is no field: each step's series and device scalars, the search for points, and the reductions.
inline int extra_registers(const KernelStencil& stencil, const PatchLayout& layout, int steps) {
  const auto count = [](const auto& items) { return static_cast<int>(items.size()); };
  const Program& program = stencil.program();
  const int finding = program.points.empty() ? 0 : 12;
  const int injected = std::min(count(stencil.grid.injections), 2) * layout.patch_cells();
  const int reducing = program.reductions.empty() ? 0 : 4 + 2 * count(program.reductions);
  return finding + reducing + (steps * count(stencil.uniforms()) + injected) * stencil.words();
}

/// What a thread spends on one step of its patch. The instructions include the arithmetic.
struct StepCost {
  double arithmetic = 0, instructions = 0, shared_cycles = 0;
};

inline StepCost step_cost(const KernelStencil& stencil, const PatchLayout& layout) {
  StepCost cost;
  cost.instructions = cost.arithmetic = layout.patch_cells() * stencil.arithmetic_instructions();
  for (const InputArray& array : stencil.arrays) {
    const int in_rows = array.span(y_axis) * layout.cells_x, shuffled = halo_cells(layout, array) - in_rows;
    const double through_shared = layout.threads_y > 1 ? 2 * in_rows : 0;
    cost.instructions +=
        (shuffled + border_cells(stencil, layout, array)) * stencil.words() + through_shared / layout.run();
    cost.shared_cycles += (shuffled + through_shared) * stencil.words();
  }
  return cost;
}

/// The same once it is compiled, in a loop that is unrolled over so many `planes`.
inline StepCost compiled_step_cost(const KernelStencil& stencil, const PatchLayout& layout, int planes = 1) {
  const StepCost written = step_cost(stencil, layout);
  const double saved = layout.patch_cells() * stencil.saved_instructions(layout.patch_cells(), planes);
  return {written.arithmetic - saved, written.instructions - saved, written.shared_cycles};
}

}  // namespace tiletune::stencil

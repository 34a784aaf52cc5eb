#pragma once

#include "kernel_templates/stencil/common/geometry.hpp"

namespace tiletune::stencil::fused {

/// A block is a pipeline of `groups` groups of warps, each of which lays out the whole tile and takes `steps` steps.
struct Geometry {
  bool async;  ///< The GPU copies to shared memory asynchronously.

  int lanes, threads_y;
  int cells_x, cells_y;
  int steps, groups;
  bool bulk;  ///< One instruction copies a whole row.
  int batch;  ///< Planes that pass through the pipeline between two barriers: a round.
  int ahead;  ///< Rounds on their way from global memory.
  bool branchless_division;
  // Known to the host only.
  bool balanced;  ///< Every block gets the same work, even if that spans tiles. Otherwise all tiles are divided alike.
  int waves;      ///< Times that the blocks fill the GPU, which decides the length of a chunk.

  [[nodiscard]] constexpr int threads() const { return groups * lanes * threads_y; }
  [[nodiscard]] constexpr int depth() const { return steps * groups; }

  /// The pipeline of one group that takes the steps which the deep passes leave over.
  [[nodiscard]] constexpr Geometry shallow(int depth) const {
    Geometry g = *this;
    g.steps = depth;
    g.groups = 1;
    g.branchless_division = false;
    g.balanced = false;
    g.waves = 4;
    return g;
  }

  /// A pass must swap the buffers once whatever its depth, so even depths alone waste steps on getting the parity
  /// right.
  [[nodiscard]] constexpr bool has_half_depth() const { return groups == 1 && steps > 2 && steps % 2 == 0; }
};

/// Whether a thread's rows are each one coalesced access, so that results need not pass through shared memory.
constexpr bool stores_directly(const Geometry& g, const PatchLayout& layout) {
  return !g.bulk && layout.cells_x == layout.pack;
}

/// Packs of a plane that each of a block's threads copies.
constexpr int copies_of(const Geometry& g, const PatchLayout& layout) {
  if (g.bulk) return 0;
  return stores_directly(g, layout) ? layout.cells_y : ceil_div(layout.patch_cells(), layout.pack * g.groups);
}

/// Whether those packs lie equally far apart in the grid for all threads.
constexpr bool copies_are_uniform(const Geometry& g, const PatchLayout& layout) {
  const bool whole_rows = g.groups * layout.threads() * layout.pack % layout.tile_x() == 0;
  return layout.inside && (stores_directly(g, layout) || layout.tile_y() == 1 || whole_rows);
}

/// Whether an array's halo is needed as soon as its plane arrives, which takes a barrier for every step.
constexpr bool needs_halo_at_once(const PatchLayout& layout, const InputArray& array) {
  return layout.halo_row_cells(array) > 0 && array.last_wide == array.newest;
}

/// What lies in shared memory, counted in cells. Each field has its planes, and then the halo rows of its arrays:
///
///     input      a ring, whose planes stay until the last step has used them
///     carried    a ring from global memory, then two places behind each group
///     output     two places behind the last group
///
/// A place holds a round's planes. Where results are stored directly, the last group has none.
///
/// A scattered update has no window from which a cell on a fixed border could take its old value. Since that never
/// changes, every step may reload it from the ring, whose planes then stay until the last step has passed them.
struct SharedLayout {
  Geometry g;
  PatchLayout layout;
  const Flow* flows;
  const InputArray* arrays;
  int array_count;
  int lead;  ///< How far a step reaches ahead along z.
  bool reloads_frozen;

  /// Of a carried field.
  [[nodiscard]] constexpr int ring_places() const {
    return g.ahead + 1 + (reloads_frozen ? g.groups - 1 + g.depth() * lead : 0);
  }

  [[nodiscard]] constexpr int planes(int field) const {
    const int last_places = stores_directly(g, layout) ? 0 : 2;
    if (is_carried(flows[field])) return (ring_places() + 2 * (g.groups - 1) + last_places) * g.batch;
    if (flows[field] != Flow::input) return flows[field] == Flow::output ? last_places * g.batch : 0;
    int newest = max_radius;
    for (int i = 0; i < array_count; ++i) {
      if (arrays[i].field == field) newest = lesser(newest, arrays[i].newest);
    }
    return (g.ahead + g.groups) * g.batch + g.depth() * lead - newest;
  }

  /// Of all steps.
  [[nodiscard]] constexpr int halo_row_cells(const InputArray& array) const {
    return g.depth() * (needs_halo_at_once(layout, array) ? 1 : 2) * layout.halo_row_cells(array);
  }

  /// Where a field's planes start. After the last field, that is the end of all.
  [[nodiscard]] constexpr int start_of(int field) const {
    int start = 0;
    for (int earlier = 0; earlier < field; ++earlier) start += planes(earlier) * layout.tile_cells();
    for (int i = 0; i < array_count; ++i) start += arrays[i].field < field ? halo_row_cells(arrays[i]) : 0;
    return start;
  }

  [[nodiscard]] constexpr int halo_rows_of(int array) const {
    const int field = arrays[array].field;
    int start = start_of(field) + planes(field) * layout.tile_cells();
    for (int i = 0; i < array; ++i) start += arrays[i].field == field ? halo_row_cells(arrays[i]) : 0;
    return start;
  }
};

}  // namespace tiletune::stencil::fused

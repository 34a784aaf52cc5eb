// A tile of y and x that lives in registers: its place in the grid, and how its threads exchange halos.
// The source before it declares `layout`, and an update that is a `Chain`: see chain.hpp.
#pragma once

#include "kernel_templates/stencil/common/boundary.cuh"
#include "kernel_templates/stencil/common/fields.cuh"
#include "kernel_templates/stencil/common/geometry.hpp"
#include "kernel_templates/stencil/common/totals.cuh"

namespace tiletune::stencil {

constexpr int cells_y = layout.cells_y, cells_x = layout.cells_x, run_cells = layout.run();
using Run = Vector<Real, run_cells>;

template <int axis>
constexpr int patch_side = axis == x_axis ? cells_x : cells_y;
template <int axis>
constexpr int tile_side = axis == x_axis ? layout.tile_x() : layout.tile_y();
template <int axis>
constexpr int last_slot = axis == x_axis ? layout.last_x : layout.last_y;
template <int field>
constexpr Flow flow_at = flows[field];
template <int array>
constexpr bool is_input = flow_at<array_at<array>.field> == Flow::input;

/// The farthest that any one stage reads.
constexpr Reach stage_reach = [] {
  Reach most;
  for (const Reach& reach : Update::reach) {
    for (int axis = 0; axis < axes; ++axis) {
      most.before[axis] = greater(most.before[axis], reach.before[axis]);
      most.after[axis] = greater(most.after[axis], reach.after[axis]);
    }
  }
  return most;
}();

/// A launch loads a field from the first buffer of its view, and stores it to the second of this one.
constexpr int first_target = view_count - Update::field_count;
inline const FieldView& target_view(const Arguments& args, int field) { return args.views[first_target + field]; }
template <int field>
inline Stored<field>* target_of(const Arguments& args) {
  return cells_of<field>(args, first_target + field, 1);
}
template <int field>
inline bool has_target(const Arguments& args) {
  return flow_at<field> == Flow::updated || target_view(args, field).buffers[1] != nullptr;
}

/// A block's tile along one axis. Each step invalidates one more radius at both ends, except at a border.
template <int axis>
struct TileSpan {
  Index extent, origin;
  int keep_from, keep_to;  ///< The cells that this block stores, counted from `origin`.

  TileSpan(const AxisTiling& tiling, Index tile) : extent(tiling.extent) {
    const Index start = tile * Index(tiling.pitch) - Index(tiling.shift);
    const int margin = int(tiling.margin);
    if constexpr (is_periodic<axis>) {
      origin = start - margin;
      keep_from = margin;
      keep_to = margin + int(lesser(Index(tiling.pitch), extent - start));
    } else {
      const bool last = tile + 1 == tiling.tiles;
      origin = greater(last ? extent - tile_side<axis> : start, Index(0));
      keep_from = tile == 0 ? 0 : int(start - origin) + margin;
      keep_to = last ? int(extent - origin) : int(start - origin) + margin + int(tiling.pitch);
    }
  }

  [[nodiscard]] bool keeps(int i) const { return i >= keep_from && i < keep_to; }

  /// Where `count` cells from the tile's i-th on come from. Beyond a border, any cells will do.
  [[nodiscard]] Index source(int i, int count = 1) const {
    return is_periodic<axis> ? wrapped<axis>(origin + i, extent) : lesser(origin + i, extent - count);
  }
};

/// Where a patch meets the borders of one axis. They can only fall on a few slots, so all others pay nothing.
template <int axis>
class Border {
 public:
  Border(const TileSpan<axis>& span, int first_cell)
      : first_(span.origin + first_cell == 0),
        last_(span.origin + first_cell + last == span.extent - 1),
        before_last_(span.origin + first_cell + side + last == span.extent - 1) {}

  /// Whether the update of `field` at slot i would read beyond a fixed border.
  template <int field>
  [[nodiscard]] bool freezes(int i) const {
    constexpr int before = frozen_before<axis>(field_at<field>.needs),
                  after = frozen_after<axis>(field_at<field>.needs);
    if constexpr (before + after == 0) return false;
    return (i < before && first_) | (i <= last && i > last - after && last_) |
           (i > side + last - after && before_last_);
  }

  /// Where slot i lies, which may be in the halo.
  [[nodiscard]] Outside place_of(int i) const {
    return {(i < 0 && first_) || (i > last && last_) || (i > side + last && before_last_), i < 0};
  }

  /// Puts the field's boundary in those of `cell(-Before)` to `cell(side + After - 1)` that lie outside.
  template <int field, int Before, int After, class CellAt>
  __forceinline__ void make_ghosts(CellAt&& cell) const {
    if constexpr (has_ghosts(field_sides<field, axis>.low)) {
#pragma unroll
      for (int i = -Before; i < 0; ++i) cell(i) = first_ ? ghost<field, true>(cell, i, 0) : cell(i);
    }
    if constexpr (has_ghosts(field_sides<field, axis>.high)) {
#pragma unroll
      for (int i = last + 1; i <= last + After; ++i) cell(i) = last_ ? ghost<field, false>(cell, i, last) : cell(i);
#pragma unroll
      for (int i = side + last + 1; i < side + After; ++i)
        cell(i) = before_last_ ? ghost<field, false>(cell, i, side + last) : cell(i);
    }
  }

 private:
  /// What stands for slot i, which lies beyond the grid's cell at slot `edge`.
  template <int field, bool low, class CellAt>
  static __forceinline__ Real ghost(CellAt& cell, int i, int edge) {
    constexpr Boundary rule = field_sides<field, axis>.toward(low ? -1 : 1).rule;
    if constexpr (rule == Boundary::constant) return beyond_side<field, axis, low>(0);
    return beyond_side<field, axis, low>(cell(reflects(rule) ? edge + reflected<rule>(i - edge) : edge));
  }

  static constexpr int side = patch_side<axis>, last = last_slot<axis>;
  bool first_, last_, before_last_;
};

/// A thread's place in its tile, and the tile's in the grid.
struct ThreadTile {
  int thread;
  TileSpan<y_axis> span_y;
  TileSpan<x_axis> span_x;
  int y, x;  ///< Of the patch's first cell in the tile.
  Border<y_axis> border_y;
  Border<x_axis> border_x;

  ThreadTile(const Header& header, Position tile, int thread_of_group)
      : thread(thread_of_group),
        span_y(header.tilings[y_axis], tile.y),
        span_x(header.tilings[x_axis], tile.x),
        y(u32(thread) / layout.lanes * cells_y),
        x(u32(thread) % layout.lanes * cells_x),
        border_y(span_y, y),
        border_x(span_x, x) {}

  /// Of the patch's first cell, in the grid.
  [[nodiscard]] Position corner(Index z) const { return {z, span_y.origin + y, span_x.origin + x}; }

  /// Whether this block stores a cell of the patch.
  [[nodiscard]] auto keeps() const {
    return [this](int row, int column) -> bool { return span_y.keeps(y + row) & span_x.keeps(x + column); };
  }
};

/// A thread's cells of one plane, with room for a halo. What is never read takes no register.
class Patch {
 public:
  Real& operator()(int y, int x) { return cells_[top + y][left + x]; }
  Real operator()(int y, int x) const { return cells_[top + y][left + x]; }

  template <int N>
  __forceinline__ Vector<Real, N> get(int y, int x) const {
    Vector<Real, N> cells;
#pragma unroll
    for (int i = 0; i < N; ++i) cells[i] = (*this)(y, x + i);
    return cells;
  }

  template <int N>
  __forceinline__ void set(int y, int x, Vector<Real, N> cells) {
#pragma unroll
    for (int i = 0; i < N; ++i) (*this)(y, x + i) = cells[i];
  }

  /// Writes the rows that the threads above and below need into `halo_rows`, which holds `PatchLayout::halo_row_cells`.
  template <int array>
  __forceinline__ void publish_halo_rows(Real* halo_rows, const ThreadTile& thread_tile) const {
    constexpr int above = array_at<array>.reach.before[y_axis], below = array_at<array>.reach.after[y_axis];
    for_each_halo_run<array>([&](int row, int x) {
      halo_run_at(halo_rows, row, x, thread_tile.thread) =
          get<run_cells>(row < above ? cells_y - above + row : row - above, x);
    });
    static_assert(above <= cells_y && below <= cells_y);
  }

  /// Takes the halo from the neighbours' rows, which a barrier has made visible, and from the lanes beside.
  /// At the edge of the tile it is garbage, unless that is also the edge of the grid.
  template <int array>
  __forceinline__ void gather_halo(Real* halo_rows, const ThreadTile& thread_tile) {
    constexpr int above = array_at<array>.reach.before[y_axis], below = array_at<array>.reach.after[y_axis];
    constexpr int lanes = layout.lanes;
    const int upper = thread_tile.thread < lanes ? thread_tile.thread : thread_tile.thread - lanes;
    const int lower = thread_tile.thread + lanes < layout.threads() ? thread_tile.thread + lanes : thread_tile.thread;
    for_each_halo_run<array>([&](int row, int x) {
      set(row < above ? row - above : cells_y + row - above, x,
          halo_run_at(halo_rows, row, x, row < above ? upper : lower));
    });
#pragma unroll
    for (int x = 0; x < cells_x; ++x) {
      thread_tile.border_y.make_ghosts<array_at<array>.field, above, below>(
          [&](int y) -> Real& { return (*this)(y, x); });
    }
    constexpr bool corners = array_at<array>.corners;
#pragma unroll
    for (int y = corners ? -above : 0; y < cells_y + (corners ? below : 0); ++y) gather_row<array>(y, thread_tile);
  }

 private:
  static constexpr Reach reach = stage_reach;
  static constexpr int top = reach.before[y_axis], left = reach.before[x_axis];

  /// Consecutive threads have consecutive runs, so no bank is met twice.
  static Run& halo_run_at(Real* halo_rows, int row, int x, int thread) {
    return vector_at<run_cells>(halo_rows + thread * run_cells + (row * cells_x + x) * layout.threads());
  }

  template <int array, class Body>
  static __forceinline__ void for_each_halo_run(Body&& body) {
    constexpr int halo_rows = layout.threads_y > 1 ? array_at<array>.span(y_axis) : 0;
#pragma unroll
    for (int row = 0; row < halo_rows; ++row) {
#pragma unroll
      for (int x = 0; x < cells_x; x += run_cells) body(row, x);
    }
  }

  template <int array>
  __forceinline__ void gather_row(int y, const ThreadTile& thread_tile) {
    constexpr int west = array_at<array>.reach.before[x_axis], east = array_at<array>.reach.after[x_axis];
    static_assert(west <= cells_x && east <= cells_x);
    Patch& patch = *this;
#pragma unroll
    for (int x = -west; x < 0; ++x) patch(y, x) = __shfl_up_sync(all_lanes, patch(y, x + cells_x), 1);
#pragma unroll
    for (int x = 0; x < east; ++x) patch(y, cells_x + x) = __shfl_down_sync(all_lanes, patch(y, x), 1);
    thread_tile.border_x.make_ghosts<array_at<array>.field, west, east>([&](int x) -> Real& { return patch(y, x); });
  }

  Real cells_[top + cells_y + reach.after[y_axis]][left + cells_x + reach.after[x_axis]] = {};
};

/// One plane of every field.
struct Patches {
  Patch of_field[Update::field_count];
};

using PatchValues = BoxValues<cells_y, cells_x>;
using PatchPoints = PointFinder<false>;

/// What `Update::apply` needs of a cell in a patch, except for its reads and writes.
template <int stage>
struct PatchCell : CellBase<stage, PatchValues> {
  const ThreadTile& thread_tile;
  Index z;
  int y, x;

  template <int axis, int distance>
  Index coordinate() const {
    const Position corner = thread_tile.corner(z);
    return coordinate_at<axis>(this->args, (axis == z_axis   ? z
                                            : axis == y_axis ? corner.y + y
                                                             : corner.x + x) +
                                               distance);
  }

  /// Ghosts are made along y, then x, then z. This mends a read that may be outside along several of them, if the
  /// stencil's own order gives another value.
  template <int field, bool leaves_z, int dy, int dx>
  Real in_order_of_axes(Real cell, Outside along_z = {}) const {
    if constexpr (!corners_depend_on_order<field> || leaves_z + (dy != 0) + (dx != 0) < 2) return cell;
    const Beyond beyond{{along_z, thread_tile.border_y.place_of(y + dy), thread_tile.border_x.place_of(x + dx)}};
    return meets<field, is_constant>(beyond) ? extended<field>(0, beyond) : cell;
  }

  /// What a field holds after this stage, if the update gives `value` and a fixed border would leave `kept`.
  template <int field>
  Real written(Real value, Real kept, bool frozen_plane = false) const {
    if constexpr (field_at<field>.stage != stage || flow_at<field> == Flow::previous) return value;  // only handed on
    return as_stored<field>((frozen_plane | is_on_frozen_edge<field>()) ? kept : value);
  }

  template <int field>
  [[nodiscard]] bool is_on_frozen_edge() const {
    return thread_tile.border_y.template freezes<field>(y) | thread_tile.border_x.template freezes<field>(x);
  }
};

/// Calls `body(y, x)` for every `N`-th cell of a patch.
template <int N = 1, class Body>
__forceinline__ void for_each_cell(Body&& body) {
#pragma unroll
  for (int y = 0; y < cells_y; ++y) {
#pragma unroll
    for (int x = 0; x < cells_x; x += N) body(y, x);
  }
}

/// Calls `body(Constant<field>{})` for each field whose flow is `chosen`.
template <bool (*chosen)(Flow), class Body>
__forceinline__ void for_each_field(Body&& body) {
  static_for<Update::field_count>([&](auto field) {
    if constexpr (chosen(flow_at<field.value>)) body(field);
  });
}

/// Calls `body(Constant<array>{})` for each array that a stage reads.
template <int stage, class Body>
__forceinline__ void for_each_array_of(Body&& body) {
  static_for<array_count>([&](auto array) {
    if constexpr (array_at<array.value>.stage == stage) body(array);
  });
}

}  // namespace tiletune::stencil

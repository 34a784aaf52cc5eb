#pragma once

#include "kernel_templates/stencil/common/arguments.hpp"

namespace tiletune::stencil::tiled {

/// A block streams a tile of y and x along z. A thread updates one vector in each of `cells_y` rows.
struct Geometry {
  int element_bytes;
  int params_bytes;  ///< At the start of shared memory, before the rings.

  bool streaming;  ///< Of a grid with two axes: whether its rows take the part of planes.
  int vector;
  int threads_x, threads_y, cells_y;
  int padding;  ///< Vectors after each row in shared memory.
  Load load_path;
  int ahead;  ///< Planes on their way while one is updated.
  Params params;
  bool branchless_division;
  int chunk;  ///< Planes that a block updates. Known to the host only.

  [[nodiscard]] constexpr int threads() const { return threads_x * threads_y; }
  [[nodiscard]] constexpr int tile_x() const { return threads_x * vector; }
  [[nodiscard]] constexpr int tile_y() const { return threads_y * cells_y; }
};

/// The planes of one array in shared memory, each with the halo that this array needs.
///
///           left   tile_x  right padding
///         +------+--------+-----+---+
///     top |      |        |     |   |
///         +------+--------+-----+---+
///  tile_y |      |  tile  |     |   |
///         +------+--------+-----+---+
///         |      |        |     |   |
///         +------+--------+-----+---+
struct Ring {
  int left, top;
  int vectors;  ///< Of a row, without the padding.
  int rows, pitch;
  int planes;

  constexpr Ring(const Geometry& g, const InputArray& array)
      : left(round_up(array.reach.before[x_axis], g.vector)),
        top(array.reach.before[y_axis]),
        vectors(left / g.vector + g.threads_x + ceil_div(array.reach.after[x_axis], g.vector)),
        rows(g.tile_y() + array.span(y_axis)),
        pitch((vectors + g.padding) * g.vector),
        // Once a plane has no more reads off the column, a thread's queue has all that it still needs.
        planes(g.ahead + 1 + (array.wide() ? array.reach.after[z_axis] - array.first_wide : 0)) {}

  [[nodiscard]] constexpr int plane_cells() const { return rows * pitch; }
  [[nodiscard]] constexpr int bytes(const Geometry& g) const {
    return round_up(planes * plane_cells() * g.element_bytes, 16);
  }
};

/// Where the rings of those of the first `count` arrays that belong to `stage` end.
template <class Feeds>
constexpr int shared_bytes(const Geometry& g, const Feeds& all, int count, int stage) {
  int bytes = g.params == Params::shared ? g.params_bytes : 0;
  for (int array = 0; array < count; ++array) {
    if (all[array].stage == stage) bytes += Ring(g, all[array]).bytes(g);
  }
  return bytes;
}

}  // namespace tiletune::stencil::tiled

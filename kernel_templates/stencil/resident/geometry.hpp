#pragma once

#include "kernel_templates/stencil/common/geometry.hpp"

namespace tiletune::stencil::resident {

/// The tunables of a `Layout`, and the depth.
struct Geometry {
  int lanes, threads_y;
  int cells_x, cells_y;
  // Known to the host only.
  int depth;     ///< Steps of the deepest pass.
  bool overlap;  ///< A launch's blocks are placed while the one before still runs.
};

/// Where the rims of the first `count` feeds end. Each has two sets, so that a step needs only one barrier.
template <class Feeds>
constexpr int shared_cells(const Layout& layout, const Feeds& all, int count) {
  int cells = 0;
  for (int feed = 0; feed < count; ++feed) cells += 2 * layout.rim_cells(all[feed]);
  return cells;
}

}  // namespace tiletune::stencil::resident

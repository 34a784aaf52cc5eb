// One step a launch, with no shared tile: a thread loads all that its box of cells needs straight into registers, and
// the caches serve what neighbouring threads share. It takes every stencil, boundary and stride.
#pragma once

#include "kernel_templates/stencil/common/sweep.cuh"
#include "kernel_templates/stencil/direct/geometry.hpp"

namespace tiletune::stencil::direct {

constexpr int vector = geometry.vector, cells_y = geometry.cells_y, cells_z = geometry.cells_z;

template <int array>
constexpr Footprint footprint = footprint_of(geometry, array_at<array>, Update::reads, Update::read_count,
                                             field_at<array_at<array>.field>.stage == array_at<array>.stage);

/// The cells around one box. Every index is a constant, so only those in a footprint ever become registers.
template <int stage>
struct Neighbourhood {
  static constexpr Reach reach = Update::reach[stage];
  static constexpr int z0 = reach.before[z_axis], y0 = reach.before[y_axis], x0 = reach.before[x_axis];
  static constexpr int planes = z0 + cells_z + reach.after[z_axis], rows = y0 + cells_y + reach.after[y_axis],
                       columns = x0 + vector + reach.after[x_axis];

  Real cells[greater(array_count, 1)][planes][rows][columns];

  /// `origin.x` lies inside the grid, so only the cells beside the vector can be beyond it.
  template <int array>
  __forceinline__ void load(const Arguments& args, Position origin) {
    constexpr Reach halo = array_at<array>.reach;
    constexpr int field = array_at<array>.field;
    const FieldView& view = args.views[field];
    const Index nz = extent_of<z_axis>(args), ny = extent_of<y_axis>(args), nx = extent_of<x_axis>(args);
    Index zs[planes], ys[rows], xs[columns];
    find_sources<field, z_axis, halo.before[z_axis], halo.after[z_axis]>(zs, origin.z - z0, nz);
    find_sources<field, y_axis, halo.before[y_axis], halo.after[y_axis]>(ys, origin.y - y0, ny);
    find_sources<field, x_axis, halo.before[x_axis], halo.after[x_axis]>(xs, origin.x - x0, nx);

    static_for<planes>([&](auto z) {
      static_for<rows>([&](auto y) {
        constexpr u64 wanted = footprint<array>.row(decltype(z)::value - z0, y.value - y0);
        if constexpr (wanted != 0) {
          const i64 row = row_offset(view, zs[z], ys[y]);
          const Beyond beyond{{outside(origin.z + z - z0, nz), outside(origin.y + y - y0, ny)}};
          load_row<array, wanted>(cells[array][z][y], args, row, origin.x, xs, beyond);
        }
      });
    });
  }

 private:
  template <int field, int axis, int Before, int After, int N>
  static __forceinline__ void find_sources(Index (&sources)[N], Index first, Index extent) {
#pragma unroll
    for (int i = 0; i < N; ++i) sources[i] = source_of<field, axis, Before, After>(first + i, extent);
  }

  template <int array, u64 wanted>
  static __forceinline__ void load_row(Real (&to)[columns], const Arguments& args, i64 row, Index x,
                                       const Index (&xs)[columns], Beyond beyond) {
    constexpr Load path = geometry.load_path;
    constexpr u64 own = Footprint::vector_bits(geometry);
    constexpr int field = array_at<array>.field;
    const FieldView& view = args.views[field];
    if constexpr ((wanted & own) != 0) {
      const auto middle = load_cells<path, vector, array>(args, row + column_offset<field>(view, x));
#pragma unroll
      for (int i = 0; i < vector; ++i) to[x0 + i] = extended<field>(middle[i], beyond);
    }
    static_for<columns>([&](auto i) {
      if constexpr (((wanted & ~own) >> (max_reach + i.value - x0) & 1) != 0) {
        const Real cell = load_cells<path, 1, array>(args, row + column_offset<field>(view, xs[i]))[0];
        beyond.along[x_axis] = outside(x + i - x0, extent_of<x_axis>(args));
        to[i] = extended<field>(cell, beyond);
      }
    });
  }
};

/// The neighbours of the vector in plane z and row y of a box.
template <int stage>
struct Neighbours {
  const Neighbourhood<stage>& box;
  int z, y;

  template <int array, int dz, int dy, int dx>
  Real at(int i) const {
    using Box = Neighbourhood<stage>;
    return box.cells[array][Box::z0 + z + dz][Box::y0 + y + dy][Box::x0 + i + dx];
  }
};

template <int stage>
__forceinline__ void update_box(Sweep& sweep, const VectorPoints& points, const Neighbourhood<stage>& box,
                                Position origin) {
#pragma unroll
  for (int z = 0; z < cells_z; ++z) {
#pragma unroll
    for (int y = 0; y < cells_y; ++y) {
      const Position at{origin.z + z, origin.y + y, origin.x};
      store_vector<stage>(sweep, points, update_vector<stage, vector>(sweep, points, Neighbours<stage>{box, z, y}, at),
                          at);
    }
  }
}

template <int stage>
__forceinline__ void update_tile(Sweep& sweep) {
  const Arguments& args = sweep.args;
  constexpr int threads_x = geometry.threads_x, boxes = geometry.vectors_x;
  const Position tile = tile_of_block(args.header);
  const Index z = tile.z * cells_z, y = tile.y * geometry.tile_y() + int(threadIdx.x / threads_x) * cells_y;
  const auto x_of = [&](int box) {
    return tile.x * geometry.tile_x() + (box * threads_x + int(threadIdx.x % threads_x)) * vector;
  };

  // A store might alias a later load, so all loads come first, where they can be in flight together.
  Neighbourhood<stage> around[boxes];
  VectorPoints points[boxes];
#pragma unroll
  for (int box = 0; box < boxes; ++box) {
    const Position origin{z, y, lesser(x_of(box), extent_of<x_axis>(args) - vector)};
    for_each_array<stage>([&](auto array) { around[box].template load<array.value>(args, origin); });
    points[box].template look_ahead<stage, cells_y, vector>(args, {z, y, x_of(box)}, cells_z);
  }
#pragma unroll
  for (int box = 0; box < boxes; ++box) update_box(sweep, points[box], around[box], {z, y, x_of(box)});
}

extern "C" __global__ void __launch_bounds__(geometry.threads())
    tiletune_stencil_direct(const __grid_constant__ Arguments args) {
  run_sweep<geometry.params>(args, [](auto stage, Sweep& sweep) { update_tile<stage.value>(sweep); });
}

}  // namespace tiletune::stencil::direct

// One step a launch, through shared memory. The planes of each array pass through a ring, with their halo and the
// boundary rule already applied; a thread keeps the cells of its own columns in a queue of registers.
#pragma once

#include "kernel_templates/device/async_copy.cuh"
#include "kernel_templates/stencil/common/sweep.cuh"
#include "kernel_templates/stencil/tiled/geometry.hpp"

namespace tiletune::stencil::tiled {

constexpr int vector = geometry.vector, cells_y = geometry.cells_y, threads = geometry.threads();
constexpr bool copies_async = geometry.load_path == Load::async;

template <int array>
constexpr Ring ring_of{geometry, array_at<array>};

/// A block counts its rounds from 0. This is the plane of the ring that is newest in `round`.
template <int array>
inline Real* plane_of(u32 round) {
  constexpr int start = shared_bytes(geometry, arrays, array, array_at<array>.stage);
  constexpr int planes = ring_of<array>.planes, cells = ring_of<array>.plane_cells();
  return reinterpret_cast<Real*>(dynamic_shared() + start) + round % planes * cells;
}

template <int N, int array>
inline void copy_cells(Real* to, const Arguments& args, i64 offset, const Beyond& beyond) {
  constexpr int field = array_at<array>.field;
  if (meets<field, is_constant>(beyond)) {
    vector_at<N>(to) = filled<N>(extended<field>(0, beyond));
  } else if (copies_async && is_plain<field> && !meets<field, is_odd>(beyond)) {
    if constexpr (copies_async) copy_async<N * sizeof(Real)>(to, memory_of<array>(args) + offset);
  } else {
    Vector<Real, N> cells = load_cells<copies_async ? Load::plain : geometry.load_path, N, array>(args, offset);
    if (meets<field, is_odd>(beyond)) {
#pragma unroll
      for (int i = 0; i < N; ++i) cells[i] = extended<field>(cells[i], beyond);
    }
    vector_at<N>(to) = cells;
  }
}

/// A thread's part in bringing the planes of one array into its ring.
template <int array>
class Loader {
 public:
  Loader(const Arguments& args, Position origin) : origin_(origin) {
#pragma unroll
    for (int copy = 0; copy < copy_count; ++copy) {
      const int index = copy * threads + threadIdx.x;
      const Index y = origin.y - top + index / vectors, x = origin.x - left + index % vectors * vector;
      offsets_[copy] = offset_of_row(args, y) + column_offset<field>(view(args), x);
      copies_[copy] = index < rows * vectors && within(x, extent_of<x_axis>(args));
      rows_[copy] = outside(y, extent_of<y_axis>(args));
    }
  }

  __forceinline__ void fetch(const Arguments& args, Index z, Real* plane) const {
    const Index nz = extent_of<z_axis>(args);
    const i64 start =
        source_of<field, z_axis, reach.before[z_axis], reach.after[z_axis]>(z, nz) * view(args).strides[z_axis];
    const Outside along_z = outside(z, nz);
#pragma unroll
    for (int copy = 0; copy < copy_count; ++copy) {
      const u32 index = copy * threads + threadIdx.x;
      Real* to = plane + index * vector + index / vectors * (pitch - vectors * vector);
      if (copies_[copy]) copy_cells<vector, array>(to, args, start + offsets_[copy], {{along_z, rows_[copy]}});
    }
    if constexpr (!sides_of<x_axis>.both(Boundary::fixed) && west + east > 0) fetch_ghosts(args, start, along_z, plane);
  }

 private:
  static constexpr int field = array_at<array>.field;
  static constexpr Reach reach = array_at<array>.reach;
  static constexpr int west = reach.before[x_axis], east = reach.after[x_axis];
  static constexpr int left = ring_of<array>.left, top = ring_of<array>.top, pitch = ring_of<array>.pitch;
  static constexpr int rows = ring_of<array>.rows, vectors = ring_of<array>.vectors;
  static constexpr int copy_count = ceil_div(rows * vectors, threads);

  static const FieldView& view(const Arguments& args) { return args.views[field]; }

  static i64 offset_of_row(const Arguments& args, Index y) {
    const Index source =
        source_of<field, y_axis, reach.before[y_axis], reach.after[y_axis]>(y, extent_of<y_axis>(args));
    return source * view(args).strides[y_axis];
  }

  /// The cells beyond either end of a row form no vectors, so the tiles that touch an end copy them one by one.
  void fetch_ghosts(const Arguments& args, i64 start, Outside along_z, Real* plane) const {
    const Index nx = extent_of<x_axis>(args), first = origin_.x - west, end = origin_.x + geometry.tile_x() + east;
    if (first >= 0 && end <= nx) return;
    for (int index = threadIdx.x; index < rows * (west + east); index += threads) {
      const int row = index / (west + east), ghost = index % (west + east) - west;
      const Index y = origin_.y - top + row, x = ghost < 0 ? ghost : nx + ghost;
      if (x < first || x >= end) continue;
      copy_cells<1, array>(plane + row * pitch + left + int(x - origin_.x), args,
                           start + offset_of_row(args, y) +
                               column_offset<field>(view(args), source_of<field, x_axis, west, east>(x, nx)),
                           {{along_z, outside(y, extent_of<y_axis>(args)), {true, ghost < 0}}});
    }
  }

  Position origin_;
  i64 offsets_[copy_count];
  bool copies_[copy_count];
  Outside rows_[copy_count];
};

/// What a thread holds of one array: its own cells in every plane that is read, and where the others lie.
template <int array>
class Column {
 public:
  Column(const Arguments& args, Position origin) : loader_(args, origin) {}

  /// Starts to bring what is newest in `round`, when plane `z` is updated, unless no plane from `first_z` on needs it.
  __forceinline__ void fetch(const Arguments& args, u32 round, Index z, Index first_z) const {
    if (z >= first_z - before - after) loader_.fetch(args, z + after, plane_of<array>(round));
  }

  __forceinline__ void advance(u32 round) {
    round_ = round;
#pragma unroll
    for (int y = 0; y < cells_y; ++y) {
#pragma unroll
      for (int z = 0; z < before + after; ++z) queue_[z][y] = queue_[z + 1][y];
      queue_[before + after][y] = from_ring<after>(y, 0);
    }
  }

  /// `y` and `x` count from the thread's first cell.
  template <int dz, bool wide>
  Real at(int y, int x) const {
    if (!wide || (y >= 0 && y < cells_y && x >= 0 && x < vector)) return queue_[before + dz][y][x];
    const int element = (x + max_reach) % vector;
    return from_ring<dz>(y, x - element)[element];
  }

 private:
  static constexpr int before = array_at<array>.reach.before[z_axis], after = array_at<array>.reach.after[z_axis];

  template <int dz>
  Vector<Real, vector> from_ring(int y, int x) const {
    constexpr int pitch = ring_of<array>.pitch, corner = ring_of<array>.top * pitch + ring_of<array>.left;
    constexpr int threads_x = geometry.threads_x;
    const int own = threadIdx.x / threads_x * cells_y * pitch + threadIdx.x % threads_x * vector;
    return vector_at<vector>(plane_of<array>(round_ - (after - dz)) + corner + own + y * pitch + x);
  }

  Loader<array> loader_;
  Vector<Real, vector> queue_[before + 1 + after][cells_y] = {};
  u32 round_ = 0;
};

/// A `Column` for each of the first `count` arrays. Those of other stages are never used, and so cost nothing.
template <int count>
struct Columns : Columns<count - 1>, Column<count - 1> {
  Columns(const Arguments& args, Position origin) : Columns<count - 1>(args, origin), Column<count - 1>(args, origin) {}
};

template <>
struct Columns<0> {
  Columns(const Arguments& /*args*/, Position /*origin*/) {}
};

/// The neighbours of a thread's vector in its row y.
struct Neighbours {
  const Columns<array_count>& columns;
  int y;

  template <int array, int dz, int dy, int dx>
  Real at(int i) const {
    return static_cast<const Column<array>&>(columns).template at < dz, dy != 0 || dx != 0 > (y + dy, i + dx);
  }
};

template <int stage>
__forceinline__ void update_plane(Sweep& sweep, const VectorPoints& points, const Columns<array_count>& columns,
                                  Position first) {
  // Nothing is stored until all is read, so that rows can share their loads from the ring.
  Results<vector> results[cells_y];
#pragma unroll
  for (int y = 0; y < cells_y; ++y) {
    results[y] = update_vector<stage, vector, geometry.branchless_division>(sweep, points, Neighbours{columns, y},
                                                                            {first.z, first.y + y, first.x});
  }
#pragma unroll
  for (int y = 0; y < cells_y; ++y) store_vector<stage>(sweep, points, results[y], {first.z, first.y + y, first.x});
}

template <int stage>
__forceinline__ void stream_tile(Sweep& sweep) {
  const Arguments& args = sweep.args;
  constexpr int warm_up = Update::reach[stage].before[z_axis] + Update::reach[stage].after[z_axis];
  constexpr int ahead = geometry.ahead, threads_x = geometry.threads_x;
  const Position tile = tile_of_block(args.header);
  const Index chunk = args.header.tilings[z_axis].pitch;
  const Position origin{tile.z * chunk, tile.y * geometry.tile_y(), tile.x * geometry.tile_x()};
  const Index y = origin.y + int(threadIdx.x / threads_x) * cells_y,
              x = origin.x + int(threadIdx.x % threads_x) * vector;
  const int rounds = warm_up + int(lesser(chunk, extent_of<z_axis>(args) - origin.z));

  VectorPoints points;
  points.look_through<stage, cells_y, vector>(args, {origin.z, y, x}, rounds - warm_up);
  Columns<array_count> columns(args, origin);
  const auto fetch = [&](int round) {
    for_each_array<stage>([&](auto array) {
      if (round < rounds)
        static_cast<Column<array.value>&>(columns).fetch(args, round, origin.z - warm_up + round, origin.z);
    });
    if constexpr (copies_async) commit_copies();
  };

#pragma unroll 1
  for (int round = 0; round < ahead; ++round) fetch(round);
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
    if constexpr (copies_async) wait_for_copies<ahead - 1>();
    __syncthreads();
    fetch(round + ahead);
    for_each_array<stage>([&](auto array) { static_cast<Column<array.value>&>(columns).advance(round); });
    if (round >= warm_up) update_plane<stage>(sweep, points, columns, {origin.z - warm_up + round, y, x});
  }
}

extern "C" __global__ void __launch_bounds__(threads) tiletune_stencil_tiled(const __grid_constant__ Arguments args) {
  run_sweep<geometry.params>(args, [](auto stage, Sweep& sweep) { stream_tile<stage.value>(sweep); });
}

}  // namespace tiletune::stencil::tiled

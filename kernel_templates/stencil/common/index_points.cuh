// The two launches that begin a call with points. Any number of threads shares their work.
#pragma once

#include "kernel_templates/stencil/common/points.cuh"

namespace tiletune::stencil {

inline i64 thread_of_launch() { return i64{blockIdx.x} * blockDim.x + threadIdx.x; }
inline i64 threads_of_launch() { return i64{gridDim.x} * blockDim.x; }

extern "C" __global__ void tiletune_stencil_clear_points(const __grid_constant__ Arguments args) {
  for (int set = 0; set < Update::set_count; ++set) {
    const PointsView& points = args.points[set];
    const i64 count = reinterpret_cast<PlaneMarks*>(points.links) - points.marks;
    for (i64 i = thread_of_launch(); i < count; i += threads_of_launch()) points.marks[i] = 0;
  }
}

/// Where a point lies in the grid with its ghost cells. False if it takes no part.
template <int set>
inline bool locate(const Arguments& args, i64 point, i64& batch, Index (&at)[axes]) {
  const i64* cell = args.points[set].cells + point * (Update::rank + has_batch);
  constexpr int outermost = stencil_axis[batch_axis];
  batch = has_batch ? cell[outermost] : 0;
  bool inside = batch >= 0 && batch < args.call.batch;
  static_for<axes>([&](auto axis) {
    constexpr int named = stencil_axis[axis.value], ghosts = ghost_reach.before[axis.value];
    const i64 i = named < 0 ? 0 : cell[named];
    inside = inside && i >= -ghosts && i < i64{extent_of<axis.value>(args)} - ghosts;
    at[axis] = inside ? Index(i + ghosts) : 0;
    if constexpr (!points_at<set>.is_source) inside &= is_observed<axis.value, points_at<set>.needs>(args, at[axis]);
  });
  return inside;
}

/// Lists stay sorted, so they come out the same in whichever order threads arrive.
inline void insert(const PointIndex& index, u32* before, Link link) {
  while (true) {
    const u32 next = *static_cast<volatile u32*>(before);
    if (next != 0 && next < link.bits) {
      before = &index.after({next});
      continue;
    }
    static_cast<volatile u32&>(index.after(link)) = next;
    __threadfence();
    if (atomicCAS(before, next, link.bits) == next) return;
  }
}

extern "C" __global__ void tiletune_stencil_index_points(const __grid_constant__ Arguments args) {
  static_for<Update::set_count>([&](auto set) {
    const PointsView& points = args.points[set];
    const PointIndex index{args, set};
    for (i64 point = thread_of_launch(); point < points.count; point += threads_of_launch()) {
      i64 batch;
      Index at[axes];
      if (locate<set.value>(args, point, batch, at)) {
        const i64 column = index.column(batch, at[y_axis], at[x_axis]);
        atomicOr(&index.marks(column, at[z_axis]), PlaneMarks{1} << at[z_axis] % marked_planes);
        insert(index, &index.head(column, at[z_axis]), Link::to(point, at[x_axis] % segment_cells));
      } else if constexpr (!points_at<set.value>.is_source) {
        for (i64 step = 0; step < points.steps; ++step)
          static_cast<Real*>(points.values)[step * points.stride + point] = not_a_number();
      }
    }
  });
}

}  // namespace tiletune::stencil

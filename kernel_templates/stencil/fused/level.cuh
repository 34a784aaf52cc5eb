// One time step of a pipeline. The source before this declares `partial_count`, for which see scatter.hpp, and
// `reloads_frozen`: see `SharedLayout`.
#pragma once

#include "kernel_templates/stencil/common/division.cuh"
#include "kernel_templates/stencil/common/patch.cuh"

namespace tiletune::stencil::fused {

/// A window includes the centre, which stands in for the planes beyond a clamped end.
constexpr int oldest_of(const InputArray& array) { return lesser(array.oldest, 0); }

constexpr int planes_before(int array) {
  int planes = 0;
  for (int i = 0; i < array; ++i) planes += arrays[i].newest + 1 - oldest_of(arrays[i]);
  return planes;
}

/// Whether a fixed border may keep the update from writing a field.
template <int field>
constexpr bool may_freeze = [] {
  constexpr Reach needs = field_at<field>.needs;
  return frozen_before<z_axis>(needs) + frozen_after<z_axis>(needs) + frozen_before<y_axis>(needs) +
             frozen_after<y_axis>(needs) + frozen_before<x_axis>(needs) + frozen_after<x_axis>(needs) >
         0;
}();

/// For each field, a thread's first cell of a plane as it came from global memory.
struct LoadedPatches {
  const Real* of_field[Update::field_count];
};

/// Planes go in, and the planes of the next step come out `lead` later. Each array that a
/// stage reads has a window of planes.
class Level {
 public:
  /// Makes `patch` the newest plane of an array.
  template <int array>
  __forceinline__ void push(const Patch& patch) {
    constexpr int oldest = oldest_of(array_at<array>), newest = array_at<array>.newest;
#pragma unroll
    for (int dz = oldest; dz < newest; ++dz) plane<array>(dz) = plane<array>(dz + 1);
    plane<array>(newest) = patch;
  }

  template <int array>
  Patch& plane(int dz) {
    constexpr int centre = planes_before(array) - oldest_of(array_at<array>);
    return windows_[centre + dz];
  }

  /// Computes a stage of plane `z`. Unless it may be `NearEnd`, all the planes that it reads lie inside the grid.
  template <int stage, bool NearEnd, bool Branchless>
  __forceinline__ void update(const Arguments& args, const ThreadTile& thread_tile, Index z, PatchValues& box,
                              const LoadedPatches& loaded, Patches& next) {
    with_division<Branchless && !NearEnd>([&](auto&& divide) {
      for_each_cell([&](int y, int x) {
        Cell<stage, NearEnd> cell{
            {{args, values, box, y * cells_x + x}, thread_tile, z, y, x}, *this, loaded, next, extent_of<z_axis>(args)};
        Update::apply<stage>(cell, divide);
      });
    });
  }

  StepValues values;

 private:
  /// Fields from `field_count` on are the partial results that a scattered update passes on to its next plane.
  template <int stage, bool NearEnd>
  struct Cell : PatchCell<stage> {
    using PatchCell<stage>::z, PatchCell<stage>::y, PatchCell<stage>::x;
    Level& level;
    const LoadedPatches& loaded;
    Patches& next;
    Index nz;

    template <int field, Moment moment, int dz, int dy, int dx>
      requires(moment == Moment::prev)
    Real read() const {
      return level.partials_[field - Update::field_count][y][x];
    }

    template <int field, Moment moment, int dz, int dy, int dx>
    Real read() const {
      // A scattered update reads a plane for other cells than this one.
      constexpr bool leaves_z = NearEnd && (dz != 0 || partial_count > 0);
      return this->template in_order_of_axes<field, leaves_z, dy, dx>(along_z<field, dz, dy, dx>(),
                                                                      leaves_z ? outside(z + dz, nz) : Outside{});
    }

    /// A read, with the boundary along z.
    template <int field, int dz, int dy, int dx>
    Real along_z() const {
      constexpr int array = array_of<stage, field, Moment::now>;
      constexpr Boundary rule = field_sides<field, z_axis>.toward(dz).rule;
      Real cell = level.template plane<array>(dz)(y + dy, x + dx);
      if constexpr (NearEnd && rule == Boundary::clamp && dz != 0) {
        const Real inward = along_z<field, (dz < 0 ? dz + 1 : dz - 1), dy, dx>();
        return within(z + dz, nz) ? cell : inward;
      } else if constexpr (NearEnd && reflects(rule) && dz != 0) {
        // The grid may end at any plane from this one up to the one before `dz`.
        constexpr int direction = dz < 0 ? -1 : 1;
#pragma unroll
        for (int edge = 0; edge != dz; edge += direction) {
          const Real inward = level.template plane<array>(edge + reflected<rule>(dz - edge))(y + dy, x + dx);
          cell = z + edge == (dz < 0 ? 0 : nz - 1) ? beyond_side<field, z_axis, (dz < 0)>(inward) : cell;
        }
      } else if constexpr (NearEnd && field_sides<field, z_axis>.any(Boundary::constant)) {
        return across<field, z_axis>(cell, outside(z + dz, nz));
      }
      return cell;
    }

    template <int field>
    Real write(Real value) {
      if constexpr (field >= Update::field_count) {
        return level.partials_[field - Update::field_count][y][x] = value;
      } else {
        return next.of_field[field](y, x) = unless_frozen<field>(value);
      }
    }

    template <int field>
    Real unless_frozen(Real value) const {
      const bool frozen_plane = NearEnd && is_frozen<z_axis, field>(z, nz);
      if constexpr (flow_at<field> != Flow::updated || field_at<field>.stage != stage || !may_freeze<field>) {
        return this->template written<field>(value, boundary_value, frozen_plane);
      } else if constexpr (reloads_frozen) {
        if (frozen_plane | this->template is_on_frozen_edge<field>())
          value = loaded.of_field[field][y * layout.tile_x() + x];
        return value;
      } else {
        const Real kept = level.template plane<array_of<stage, field, Moment::now>>(0)(y, x);
        return this->template written<field>(value, kept, frozen_plane);
      }
    }
  };

  Patch windows_[greater(planes_before(array_count), 1)];
  Real partials_[greater(partial_count, 1)][cells_y][cells_x] = {};
};

}  // namespace tiletune::stencil::fused

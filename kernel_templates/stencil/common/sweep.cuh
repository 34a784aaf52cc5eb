// What the families that take one step a launch have in common: load paths, params, stages and the fixed border.
#pragma once

#include "kernel_templates/device/load.cuh"
#include "kernel_templates/stencil/common/boundary.cuh"
#include "kernel_templates/stencil/common/division.cuh"
#include "kernel_templates/stencil/common/fields.cuh"
#include "kernel_templates/stencil/common/totals.cuh"

namespace tiletune::stencil {

template <int array>
inline const auto* memory_of(const Arguments& args) {
  return cells_of<array_at<array>.field>(args, array_at<array>.field, array_at<array>.spare);
}

/// N cells of an array, into registers.
template <Load Path, int N, int array>
inline Vector<Real, N> load_cells(const Arguments& args, i64 offset) {
  constexpr InputArray facts = array_at<array>;
  if constexpr (N > 1 && !lies_along_x<facts.field>) {
    return filled<N>(load_cells<Path, 1, array>(args, offset)[0]);
  } else if constexpr (facts.moment == Moment::prev) {
    return widened(load_global<Load::bypass_l1, N>(memory_of<array>(args) + offset));  // this launch may write it
  } else if constexpr (Path == Load::texture) {
    const FieldView& view = args.views[facts.field];
    const TextureView& texture = (N == 1 ? view.element_textures : view.vector_textures)[facts.spare];
    // A field that brings strides of its own may be too long for a texture.
    if (texture.object == 0) return load_global<Load::read_only, N>(memory_of<array>(args) + offset);
    return load_texture<Real, N>(texture, int(offset));
  } else {
    return widened(load_global<Path, N>(memory_of<array>(args) + offset));
  }
}

struct ParamValues {
  Real at[Update::param_count + 1];
};

/// All threads call this. `Params::shared` uses the start of shared memory.
template <Params Place>
inline ParamValues load_params(const Arguments& args) {
  if constexpr (Place == Params::shared) {
    for (int i = threadIdx.x; i < Update::param_count; i += blockDim.x) dynamic_shared<Real>()[i] = args.params[i];
    __syncthreads();
  }
  ParamValues values;
#pragma unroll
  for (int i = 0; i < Update::param_count; ++i) {
    if constexpr (Place == Params::shared) {
      values.at[i] = dynamic_shared<Real>()[i];
    } else if constexpr (Place == Params::global) {
      values.at[i] = load_global<Load::read_only, 1>(static_cast<const Real*>(args.header.workspace) + i)[0];
    } else {
      values.at[i] = args.params[i];
    }
  }
  return values;
}

/// What a thread keeps throughout its launch.
struct Sweep {
  const Arguments& args;
  ParamValues params;
  StepValues step{args, 0};
  Totals totals{};
};

/// What a stage makes of N cells along x: the new values of the fields that it writes, before they are rounded.
template <int N>
struct Results {
  Vector<Real, N> of_field[Update::field_count];
  BoxValues<1, N> box;
};

/// One cell as `Update::apply` sees it. `Neighbours::at<array, dz, dy, dx>(i)` is relative to a vector's cell i.
template <int stage, int N, class Neighbours>
struct SweptCell : CellBase<stage, BoxValues<1, N>> {
  using Base = CellBase<stage, BoxValues<1, N>>;
  using Base::args, Base::slot;
  const ParamValues& params;
  const Neighbours& neighbours;
  Results<N>& results;
  Position vector;

  template <int field, Moment moment, int dz, int dy, int dx>
  Real read() const {
    return neighbours.template at<array_of<stage, field, moment>, dz, dy, dx>(slot);
  }
  template <int index>
  Real param() const {
    if constexpr (uniform_of<index> >= 0) return Base::template param<index>();
    return index == Update::param_count ? args.params[index] : params.at[index];
  }
  template <int axis, int distance>
  Index coordinate() const {
    return coordinate_at<axis>(args, (axis == z_axis   ? vector.z
                                      : axis == y_axis ? vector.y
                                                       : vector.x + slot) +
                                         distance);
  }

  template <int field>
  Real write(Real value) {
    const bool frozen = is_frozen<z_axis, field>(vector.z, extent_of<z_axis>(args)) |
                        is_frozen<y_axis, field>(vector.y, extent_of<y_axis>(args)) |
                        is_frozen<x_axis, field>(vector.x + slot, extent_of<x_axis>(args));
    Real kept = boundary_value;
    if constexpr (field_at<field>.role == Role::updated && array_of<stage, field, Moment::now> >= 0) {
      kept = read<field, Moment::now, 0, 0, 0>();
    }
    return as_stored<field>(results.of_field[field][slot] = frozen ? kept : value);
  }
};

using VectorPoints = PointFinder<true>;

template <int stage, int N, bool Branchless = false, class Neighbours>
__forceinline__ Results<N> update_vector(const Sweep& sweep, const VectorPoints& points, const Neighbours& neighbours,
                                         Position vector) {
  Results<N> results;
  points.inject<stage>(sweep.args, sweep.step, vector, results.box);
  with_division<Branchless>([&](auto&& divide) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      SweptCell<stage, N, Neighbours> cell{
          {sweep.args, sweep.step, results.box, i}, sweep.params, neighbours, results, vector};
      Update::apply<stage>(cell, divide);
    }
  });
  return results;
}

/// Does nothing beyond the grid's end. N divides the length of a row.
template <int stage, int N>
__forceinline__ void store_vector(Sweep& sweep, const VectorPoints& points, const Results<N>& results,
                                  Position vector) {
  const Arguments& args = sweep.args;
  const bool inside = (vector.z < extent_of<z_axis>(args)) & (vector.y < extent_of<y_axis>(args)) &
                      (vector.x < extent_of<x_axis>(args));
  static_for<Update::field_count>([&](auto field) {
    if constexpr (field_at<field.value>.stage == stage) {
      const FieldView& view = args.views[field];
      const i64 offset = row_offset(view, vector.z, vector.y) + column_offset<field.value>(view, vector.x);
      if (inside)
        vector_at<N>(destination<field.value>(args) + offset) = narrowed<field.value>(results.of_field[field]);
    }
  });
  const auto owns = [&](int /*row*/, int /*column*/) { return inside; };
  points.sample<stage>(args, sweep.step, vector, results.box, owns);
  if (reduces(args)) sweep.totals.add<stage>(args, vector, results.box, owns);
}

/// A whole launch: `body(Constant<stage>{}, sweep)` updates this thread's cells in the launch's stage.
template <Params Place, class Body>
__forceinline__ void run_sweep(const Arguments& args, Body&& body) {
  sync_with_previous_kernel();
  Sweep sweep{args, load_params<Place>(args)};
  static_for<Update::stage_count>([&](auto stage) {
    if (Update::stage_count > 1 && args.header.stage != stage) return;
    body(stage, sweep);
    sweep.totals.publish<stage.value>(args);
  });
}

/// Calls `body(Constant<array>{})` for each array that the stage reads.
template <int stage, class Body>
__forceinline__ void for_each_array(Body&& body) {
  static_for<array_count>([&](auto array) {
    if constexpr (array_at<array.value>.stage == stage) body(array);
  });
}

/// The set-up launch of `Params::global`, with a thread for each param.
extern "C" __global__ void tiletune_stencil_copy_params(const __grid_constant__ Arguments args) {
  static_cast<Real*>(args.header.workspace)[threadIdx.x] = args.params[threadIdx.x];
}

}  // namespace tiletune::stencil

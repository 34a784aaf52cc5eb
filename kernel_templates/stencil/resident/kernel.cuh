// Many steps a launch on a small grid of one or two axes, or a batch of such planes. A block loads its tile, with a
// margin, into registers and steps it there. Unlike a pipeline it has nothing to fill, so every SM has work even when
// the grid is tiny.
#pragma once

#include "kernel_templates/stencil/common/patch.cuh"
#include "kernel_templates/stencil/resident/geometry.hpp"

namespace tiletune::stencil::resident {

constexpr int pack = power_of_two_in(cells_x, layout.pack);

template <int stage>
struct Cell : PatchCell<stage> {
  using PatchCell<stage>::y, PatchCell<stage>::x;
  const Patches& now;
  Patches& next;

  template <int field, Moment moment, int dz, int dy, int dx>
  Real read() const {
    return this->template in_order_of_axes<field, false, dy, dx>(now.of_field[field](y + dy, x + dx));
  }

  template <int field>
  Real write(Real value) {
    const Real kept = flow_at<field> == Flow::output ? boundary_value : now.of_field[field](y, x);
    return next.of_field[field](y, x) = this->template written<field>(value, kept);
  }
};

/// A launch is short, so the rows' addresses are worked out while the one before it still runs.
__forceinline__ Patches wait_and_load(const Arguments& args, const ThreadTile& thread_tile, Index z) {
  const void* rows[Update::field_count][cells_y];
  for_each_field<is_loaded>([&](auto field) {
#pragma unroll
    for (int y = 0; y < cells_y; ++y) {
      const i64 offset = row_offset(args.views[field], z, thread_tile.span_y.source(thread_tile.y + y));
      rows[field][y] = computed_once(cells_of<field.value>(args, field, 0) + offset);
    }
  });
  sync_with_previous_kernel();
  Patches patches;
  for_each_field<is_loaded>([&](auto field) {
    constexpr int f = field.value;
    const FieldView& view = args.views[f];
    for_each_cell<pack>([&](int y, int x) {
      const i64 column = column_offset<f>(view, thread_tile.span_x.source(thread_tile.x + x, pack));
      patches.of_field[f].set(y, x, cells_at<f, pack>(static_cast<const Stored<f>*>(rows[f][y]) + column));
    });
  });
  return patches;
}

__forceinline__ void store(const Arguments& args, const ThreadTile& thread_tile, Index z, const Patches& patches) {
  for_each_field<is_stored>([&](auto field) {
    constexpr int f = field.value;
    if (!has_target<f>(args)) return;
    const FieldView& view = target_view(args, f);
    auto* first = target_of<f>(args) + z * view.strides[z_axis] +
                  (thread_tile.span_y.origin + thread_tile.y) * view.strides[y_axis] +
                  (thread_tile.span_x.origin + thread_tile.x);
    for_each_cell<pack>([&](int y, int x) {
      if (thread_tile.span_y.keeps(thread_tile.y + y) & thread_tile.span_x.keeps(thread_tile.x + x))
        vector_at<pack>(first + y * view.strides[y_axis] + x) =
            narrowed<f>(patches.of_field[f].template get<pack>(y, x));
    });
  });
}

template <int array>
inline Real* halo_rows_of(int parity) {
  constexpr int start = shared_cells(layout, arrays, array), cells = layout.halo_row_cells(array_at<array>);
  return dynamic_shared<Real>() + start + parity * cells;
}

template <int stage>
constexpr bool has_halo_rows = [] {
  bool any = false;
  for (int array = 0; array < array_count; ++array)
    any |= arrays[array].stage == stage && layout.halo_row_cells(arrays[array]) > 0;
  return any;
}();

/// Fills the halos that a stage reads: those of the inputs, which last for the whole launch, or else the others.
template <int stage, bool of_inputs>
__forceinline__ void exchange_halos(Patches& patches, const ThreadTile& thread_tile, int parity) {
  for_each_array_of<stage>([&](auto array) {
    constexpr int a = array.value, field = array_at<a>.field;
    if constexpr (is_input<a> == of_inputs)
      patches.of_field[field].template publish_halo_rows<a>(halo_rows_of<a>(parity), thread_tile);
  });
  if constexpr (has_halo_rows<stage>) __syncthreads();
  for_each_array_of<stage>([&](auto array) {
    constexpr int a = array.value, field = array_at<a>.field;
    if constexpr (is_input<a> == of_inputs)
      patches.of_field[field].template gather_halo<a>(halo_rows_of<a>(parity), thread_tile);
  });
}

constexpr bool is_written(Flow flow) { return flow != Flow::input; }

/// What a thread keeps from step to step.
struct State {
  Patches patches;
  PatchPoints points{};
  Totals totals{};
};

/// `left` is the steps that remained before this pair of them, and `parity` says which of the two this is.
__forceinline__ void step(const Arguments& args, const ThreadTile& thread_tile, Position corner, State& state, int left,
                          int parity) {
  const StepValues values(args, args.header.depth - left + parity);
  static_for<Update::stage_count>([&](auto stage) {
    constexpr int s = stage.value;
    exchange_halos<s, false>(state.patches, thread_tile, parity);
    PatchValues box;
    state.points.inject<s>(args, values, corner, box);
    Patches next;
    for_each_cell([&](int y, int x) {
      Cell<s> cell{{{args, values, box, y * cells_x + x}, thread_tile, corner.z, y, x}, state.patches, next};
      Update::apply<s>(cell);
    });
    for_each_field<is_written>([&](auto field) { state.patches.of_field[field] = next.of_field[field]; });
    state.points.sample<s>(args, values, corner, box, thread_tile.keeps());
    if (left == parity + 1 && reduces(args)) state.totals.add<s>(args, corner, box, thread_tile.keeps());
  });
}

extern "C" __global__ void __launch_bounds__(layout.threads(), blocks_per_sm)
    tiletune_stencil_resident(const __grid_constant__ Arguments args) {
  const Position tile = tile_of_block(args.header);
  const ThreadTile thread_tile(args.header, tile, threadIdx.x);
  const Position corner = thread_tile.corner(Update::rank == axes ? tile.z : 0);
  State state{wait_and_load(args, thread_tile, corner.z)};
  state.points.look_ahead<all_stages, cells_y, cells_x>(args, corner, 1);
  static_for<Update::stage_count>(
      [&](auto stage) { exchange_halos<stage.value, true>(state.patches, thread_tile, 0); });
  // Two steps a round, so that the old and the new cells trade registers without a move.
#pragma unroll 1
  for (int left = args.header.depth;; left -= 2) {
    step(args, thread_tile, corner, state, left, 0);
    if (left == 1) break;
    step(args, thread_tile, corner, state, left, 1);
    if (left == 2) break;
  }
  store(args, thread_tile, corner.z, state.patches);
  state.totals.publish<all_stages>(args);
}

}  // namespace tiletune::stencil::resident

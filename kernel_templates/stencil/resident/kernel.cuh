// Many steps a launch on a small grid of one or two axes. A block loads its tile, with a margin, into registers and
// steps it there. Unlike a pipeline it has nothing to fill, so every SM has work even when the grid is tiny.
#pragma once

#include "kernel_templates/stencil/common/patch.cuh"
#include "kernel_templates/stencil/resident/geometry.hpp"

namespace tiletune::stencil::resident {

constexpr int pack = power_of_two_in(cells_x, layout.pack);

struct Cell : PatchCell {
  const Patches& now;
  Patches& next;

  template <int field, int dz, int dy, int dx>
  Real read() const {
    return now.of_field[field](y + dy, x + dx);
  }

  template <int field>
  Real write(Real value) {
    return next.of_field[field](y, x) = on_fixed_border<field>() ? read<field, 0, 0, 0>() : value;
  }
};

inline i64 offset_of(const View& view, const Seat& seat, int y, int x) {
  return seat.span_y.source(seat.y + y) * view.strides[y_axis] + seat.span_x.source(seat.x + x, pack);
}

__forceinline__ Patches load(const Arguments& args, const Seat& seat) {
  Patches patches;
  static_for<Update::field_count>([&](auto field) {
    const View& view = args.views[field];
    for_each_cell<pack>([&](int y, int x) {
      const Real* from = static_cast<const Real*>(view.buffers[0]) + offset_of(view, seat, y, x);
      patches.of_field[field].set(y, x, vector_at<pack>(from));
    });
  });
  return patches;
}

__forceinline__ void store(const Arguments& args, const Seat& seat, const Patches& patches) {
  for_each_field([&](auto field) {
    const View& view = args.views[field];
    Real* first = destination<field.value>(args) + (seat.span_y.origin + seat.y) * view.strides[y_axis] +
                  (seat.span_x.origin + seat.x);
    for_each_cell<pack>([&](int y, int x) {
      if (seat.span_y.keeps(seat.y + y) & seat.span_x.keeps(seat.x + x)) {
        vector_at<pack>(first + y * view.strides[y_axis] + x) = patches.of_field[field].template get<pack>(y, x);
      }
    });
  });
}

template <int field>
inline Real* rims_of(int parity) {
  constexpr int start = shared_cells(layout, feeds, field), cells = layout.rim_cells(feed_at<field>);
  return dynamic_shared<Real>() + start + parity * cells;
}

template <bool updated>
__forceinline__ void trade_halos(Patches& patches, const Seat& seat, int parity) {
  for_each_field<updated>(
      [&](auto field) { patches.of_field[field].template show_rims<field.value>(rims_of<field.value>(parity), seat); });
  if constexpr (shared_cells(layout, feeds, feed_count) > 0) __syncthreads();
  for_each_field<updated>([&](auto field) {
    patches.of_field[field].template gather_halo<field.value>(rims_of<field.value>(parity), seat);
  });
}

__forceinline__ void step(const Arguments& args, const Seat& seat, Patches& patches, int parity) {
  trade_halos<true>(patches, seat, parity);
  Patches next;
  for_each_cell([&](int y, int x) {
    Cell cell{{args, seat, y, x}, patches, next};
    Update::apply<0>(cell);
  });
  for_each_field([&](auto field) { patches.of_field[field] = next.of_field[field]; });
}

extern "C" __global__ void __launch_bounds__(layout.threads(), blocks_per_sm)
    advance(const __grid_constant__ Arguments args) {
  const Seat seat(args.header, tile_of_block(args.header), threadIdx.x);
  take_turn();
  Patches patches = load(args, seat);
  trade_halos<false>(patches, seat, 0);
  // Two steps a round, so that the old and the new cells trade registers without a move.
#pragma unroll 1
  for (int left = args.header.depth;; left -= 2) {
    step(args, seat, patches, 0);
    if (left == 1) break;
    step(args, seat, patches, 1);
    if (left == 2) break;
  }
  store(args, seat, patches);
}

}  // namespace tiletune::stencil::resident

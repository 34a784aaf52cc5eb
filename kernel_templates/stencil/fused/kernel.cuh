// Many steps in one pass over the grid. A block streams a tile along z through a pipeline; in a grid of two axes, the
// planes are rows. Each group of warps keeps the windows of `steps` time levels in registers, and hands its planes to
// the next group through shared memory:
//
//   global -> ring -> group 0: level, level, ... -> handover -> group 1: level, ... -> handover -> global
//
// A level runs the stages of its step one behind the other, each on the planes that the one before has just finished.
// Each fused step invalidates one radius of a tile's edge, so tiles overlap by depth x radius, and blocks never talk to
// each other. The source before this declares `window_unroll`, and whether the update `divides`.
#pragma once

#include "kernel_templates/stencil/fused/copier.cuh"
#include "kernel_templates/stencil/fused/level.cuh"

namespace tiletune::stencil::fused {

/// Goes round `count` places in shared memory, from the `first`, that are `Cells` apart.
template <int Cells>
class RingCursor {
 public:
  RingCursor(int first, int count, int start)
      : begin_(first * Cells), end_((first + count) * Cells), at_((first + start) * Cells) {}

  [[nodiscard]] int cell() const { return at_; }
  void advance() { at_ = at_ + Cells == end_ ? begin_ : at_ + Cells; }

 private:
  int begin_, end_, at_;
};

constexpr bool is_output(Flow flow) { return flow == Flow::output; }

template <Geometry g>
constexpr SharedLayout shared_layout{g, layout, flows, arrays, array_count, lead, reloads_frozen};

/// Unless it `MayReduce`, it has no code for reductions.
template <Geometry g, bool MayReduce>
class Pipeline {
 public:
  Pipeline(const Arguments& args, Position tile, const Chunk& chunk, Totals& totals)
      : args_(args),
        totals_(totals),
        group_(g.groups == 1 ? 0 : warp_uniform(threadIdx.x / layout.threads())),
        last_group_(g.groups == 1 ? 0 : args.header.depth / g.steps - 1),
        thread_tile_(args.header, tile, g.groups == 1 ? threadIdx.x : threadIdx.x % layout.threads()),
        chunk_(chunk),
        copier_(args, thread_tile_, chunk_, group_, -lag() - (direct_stores ? 0 : batch), barriers()),
        filling_(0, ring_places, 0),
        reading_(group_ == 0 ? Cursor(0, ring_places, 0) : handover(group_ - 1, 1)),
        writing_(handover(group_, 0)),
        draining_(handover(last_group_, 1)) {
#pragma unroll
    for (int step = 0; step < g.steps; ++step) levels_[step].values = {args, group_ * g.steps + step};
  }

  __forceinline__ void run() {
#pragma unroll 1
    for (int round = 0; round < g.ahead; ++round) fetch(round);

    // Separate loops, because joining two versions of the body inside one costs registers.
    const int rounds = ceil_div(chunk_.store_to + lag() + (direct_stores ? 0 : batch), batch);
    int round = 0;
    if constexpr (is_periodic<z_axis>) {
#pragma unroll 1
      for (; round < rounds; round += period) run_period(round);
    } else {
      const Index inside_from = ceil_div(trail + lag() - chunk_.first, batch);
      const Index inside_to = (extent_of<z_axis>(args_) - chunk_.first) / batch;
      const int plain_from = int(greater(Index(0), lesser(inside_from, Index(rounds))));
      const int plain_to = int(lesser(inside_to - period + 1, Index(rounds)));
#pragma unroll 1
      for (; round < plain_from; ++round) run_round<true>(round);
#pragma unroll 1
      for (; round < plain_to; round += period) run_period(round);
#pragma unroll 1
      for (; round < rounds; ++round) run_round<true>(round);
    }
    copier_.finish();
  }

 private:
  static constexpr SharedLayout shared = shared_layout<g>;
  static constexpr int batch = g.batch, ring_places = shared.ring_places();
  /// A carried field has a place for each round in its ring, and then two behind each group.
  using Cursor = RingCursor<batch * tile_cells>;
  static constexpr int period = batch > 1 ? 1 : window_unroll;  ///< Rounds in the unrolled loop.
  static constexpr int point_horizon = 512;                     ///< Planes that one look for points covers.

  template <int field>
  static constexpr int start_of = shared.start_of(field);

  template <int stage>
  static constexpr bool needs_barrier = [] {
    bool fresh = false;
    for (int array = 0; array < array_count; ++array)
      fresh |= arrays[array].stage == stage && needs_halo_at_once(layout, arrays[array]);
    return fresh;
  }();

  /// Not if each thread copies only its own cells, and another step's barrier keeps a step's halo rows from being
  /// overwritten too soon.
  static constexpr bool needs_round_barrier = !direct_stores || g.groups > 1 || g.steps == 1 || !needs_barrier<0>;

  /// Planes between one that enters the pipeline and the one that leaves its last group.
  [[nodiscard]] int lag() const { return last_group_ * batch + (last_group_ + 1) * g.steps * lead; }
  /// The same up to the one that enters this group.
  [[nodiscard]] int group_lag() const { return group_ * (batch + g.steps * lead); }

  static Barrier* barriers() {
    return reinterpret_cast<Barrier*>(dynamic_shared<Real>() + start_of<Update::field_count>);
  }
  static Cursor handover(int group, int start) { return {ring_places + 2 * group, 2, start}; }

  /// A field of a narrower type fills only the start of each plane.
  template <int field>
  static Stored<field>* as_plane(Real* start) {
    return reinterpret_cast<Stored<field>*>(start);
  }

  template <int field>
  static Stored<field>* plane_in(const Cursor& places, int i) {
    return as_plane<field>(dynamic_shared<Real>() + start_of<field> + places.cell() + i * tile_cells);
  }

  /// The same behind the last group, which is the only one that has places for outputs.
  template <int field>
  Stored<field>* result_in(const Cursor& places, int i) const {
    const int absent = flow_at<field> == Flow::output ? handover(last_group_, 0).cell() : 0;
    return as_plane<field>(dynamic_shared<Real>() + start_of<field> + places.cell() + i * tile_cells - absent);
  }

  /// Plane i of a round, of a field that is only read. It may lie before the first, while the pipeline fills.
  template <int field>
  static Stored<field>* input_plane(int round, int i) {
    constexpr u32 planes = shared.planes(field);
    return as_plane<field>(dynamic_shared<Real>() + start_of<field> +
                           (round * batch + i + planes) % planes * tile_cells);
  }

  /// Of a plane that entered the pipeline at most `lag()` planes ago. A round is then one plane.
  [[nodiscard]] LoadedPatches loaded_patches(int plane) const {
    LoadedPatches patches{};
    if constexpr (reloads_frozen) {
      const int cell = u32(plane + ring_places) % ring_places * tile_cells + thread_tile_.y * tile_x + thread_tile_.x;
      for_each_field<is_carried>(
          [&](auto field) { patches.of_field[field] = dynamic_shared<Real>() + start_of<field.value> + cell; });
    }
    return patches;
  }

  template <int array>
  Real* halo_rows(int step, int round) const {
    constexpr int start = shared.halo_rows_of(array), cells = layout.halo_row_cells(array_at<array>);
    const int set = (fresh<array> ? 0 : (round & 1) * g.groups) + group_;
    return dynamic_shared<Real>() + set * (g.steps * cells) + (start + step * cells);
  }
  template <int array>
  static constexpr bool fresh = array_at<array>.last_wide == array_at<array>.newest;

  template <class T>
  __forceinline__ Patch read_patch(const T* plane) const {
    Patch patch;
    const T* own = plane + thread_tile_.y * tile_x + thread_tile_.x;
    for_each_cell<run_cells>(
        [&](int y, int x) { patch.set(y, x, widened(vector_at<run_cells>(own + y * tile_x + x))); });
    return patch;
  }

  template <int field>
  __forceinline__ void write_patch(Stored<field>* plane, const Patch& patch) const {
    Stored<field>* own = plane + thread_tile_.y * tile_x + thread_tile_.x;
    for_each_cell<run_cells>([&](int y, int x) {
      vector_at<run_cells>(own + y * tile_x + x) = narrowed<field>(patch.get<run_cells>(y, x));
    });
  }

  __forceinline__ void fetch(int round) {
    copier_.load(round, [&](auto field, int i) {
      return is_carried(flow_at<field.value>) ? plane_in<field.value>(filling_, i) : input_plane<field.value>(round, i);
    });
    filling_.advance();
  }

  /// Stores what the last group left in the round before.
  __forceinline__ void drain(int round) {
    copier_.drain((round - 1) * batch - lag(), [&](auto field, int i) { return result_in<field.value>(draining_, i); });
    draining_.advance();
  }

  /// A halo that is not needed at once is published a round early, and so costs no barrier of its own.
  template <int stage>
  __forceinline__ void exchange_halos(Level& level, int step, int round) const {
    for_each_array_of<stage>([&](auto array) {
      constexpr int a = array.value, dz = array_at<a>.last_wide;
      if constexpr (array_at<a>.wide()) {
        if constexpr (!fresh<a>)
          level.plane<a>(dz).template gather_halo<a>(halo_rows<a>(step, round - 1), thread_tile_);
        level.plane<a>(fresh<a> ? dz : dz + 1).template publish_halo_rows<a>(halo_rows<a>(step, round), thread_tile_);
      }
    });
    if constexpr (needs_barrier<stage>) {
      // Never true, but no instruction is scheduled across a branch. Without one, the work ahead on partial sums sinks
      // to the round's end, holds every step's halo in registers until then, and leaves the barriers nothing to hide.
      if (partial_count > 0 && step > 0 && args_.header.depth <= step) __trap();
      __syncthreads();
    }
    for_each_array_of<stage>([&](auto array) {
      constexpr int a = array.value, dz = array_at<a>.last_wide;
      if constexpr (array_at<a>.wide() && fresh<a>)
        level.plane<a>(dz).template gather_halo<a>(halo_rows<a>(step, round), thread_tile_);
    });
  }

  /// Gives a stage `patches`, and replaces them with its plane `leaving`, counted from the round's first.
  template <int stage, bool NearEnd>
  __forceinline__ void run_stage(int step, int round, int leaving, Patches& patches) {
    Level& level = levels_[step];
    for_each_array_of<stage>([&](auto array) {
      constexpr int a = array.value, field = array_at<a>.field;
      if constexpr (!is_input<a>) level.push<a>(patches.of_field[field]);
    });
    for_each_array_of<stage>([&](auto array) {
      constexpr int a = array.value, field = array_at<a>.field, newest = array_at<a>.newest;
      if constexpr (is_input<a>) level.push<a>(read_patch(input_plane<field>(round, leaving + newest)));
    });
    exchange_halos<stage>(level, step, round);
    const Position corner = thread_tile_.corner(chunk_.first + round * batch + leaving);
    PatchValues box;
    points_.inject<stage>(args_, level.values, corner, box);
    level.update<stage, NearEnd, g.branchless_division>(args_, thread_tile_, corner.z, box,
                                                        loaded_patches(round + leaving), patches);

    // Blocks overlap, so a cell is sampled and reduced by the one that stores it.
    if (group_ > last_group_ || !chunk_.stores(round * batch + leaving)) return;
    points_.sample<stage>(args_, level.values, corner, box, thread_tile_.keeps());
    if (MayReduce && step == g.steps - 1 && group_ == last_group_ && reduces(args_))
      totals_.add<stage>(args_, corner, box, thread_tile_.keeps());
  }

  /// Takes plane i of a round through this group's levels.
  template <bool NearEnd>
  __forceinline__ void run_levels(int round, int i) {
    Patches patches;
    for_each_field<is_carried>(
        [&](auto field) { patches.of_field[field] = read_patch(plane_in<field.value>(reading_, i)); });

    const int entering = i - group_lag();  // counted from the round's first plane
#pragma unroll
    for (int step = 0; step < g.steps; ++step) {
      static_for<Update::stage_count>([&](auto stage) {
        run_stage<stage.value, NearEnd>(step, round, entering - (step * lead + lead_of<stage.value + 1>), patches);
      });
    }

    if constexpr (stores_directly(g, layout)) {
      copier_.store((group_ == last_group_) & chunk_.stores(round * batch + i - lag()),
                    [&](auto field, int y, int /*cell*/) {
                      return narrowed<field.value>(patches.of_field[field].template get<pack>(y, 0));
                    });
    }
    if (direct_stores && group_ == g.groups - 1) return;
    for_each_field<is_carried>(
        [&](auto field) { write_patch<field.value>(plane_in<field.value>(writing_, i), patches.of_field[field]); });
    for_each_field<is_output>([&](auto field) {
      if (!direct_stores && group_ == last_group_ && has_target<field.value>(args_))
        write_patch<field.value>(result_in<field.value>(writing_, i), patches.of_field[field]);
    });
  }

  template <bool NearEnd>
  __forceinline__ void run_round(int round) {
    copier_.wait(round);
    if constexpr (needs_round_barrier) __syncthreads();
    fetch(round + g.ahead);
    if constexpr (!direct_stores) drain(round);
    const Index earliest = chunk_.first + round * batch - group_lag() - g.steps * lead;
    points_.look_ahead<all_stages, cells_y, cells_x>(args_, thread_tile_.corner(earliest), point_horizon);
    if constexpr (NearEnd) {
#pragma unroll 1
      for (int i = 0; i < batch; ++i) run_levels<true>(round, i);
    } else {
#pragma unroll
      for (int i = 0; i < batch; ++i) run_levels<false>(round, i);
    }
    reading_.advance();
    writing_.advance();
  }

  __forceinline__ void run_period(int first_round) {
#pragma unroll
    for (int i = 0; i < period; ++i) run_round<false>(first_round + i);
  }

  const Arguments& args_;
  Totals& totals_;
  const int group_, last_group_;  // a shallower pass ignores what the groups after its last compute
  const ThreadTile thread_tile_;
  const Chunk chunk_;
  select_t<g.bulk, RowCopier<g>, Copier<g>> copier_;
  Cursor filling_, reading_, writing_, draining_;
  PatchPoints points_;
  Level levels_[g.steps];
};

/// While a pipeline fills, it computes on whatever shared memory holds, and dividing zeros is many times slower.
template <Geometry g>
__forceinline__ void fill_with_ones() {
  constexpr int cells = shared_layout<g>.start_of(Update::field_count);
  for (int cell = threadIdx.x; cell < cells; cell += g.threads()) dynamic_shared<Real>()[cell] = 1;
  if constexpr (g.bulk) fence_async_proxy();
  __syncthreads();
}

/// The columns of all tiles lie end to end, `column_planes` apart, and each block takes the same length of them. The
/// gaps between columns stand for the time that starting a chunk and passing the grid's ends take.
template <Geometry g, bool MayReduce = true>
__forceinline__ void stream_share(const Arguments& args) {
  const Header& header = args.header;
  const AxisTiling& tiling = header.tilings[z_axis];
  const u32 across = header.tilings[x_axis].tiles, columns = across * header.tilings[y_axis].tiles;
  // Where all columns are divided alike, consecutive blocks take the same planes, so that L2 serves what their tiles
  // share.
  const i64 chunks = header.column_planes / tiling.pitch;
  const bool alike = chunks * tiling.pitch == header.column_planes;
  const i64 first = tiling.pitch * (alike ? blockIdx.x % columns * chunks + blockIdx.x / columns : blockIdx.x);
  if constexpr (divides) fill_with_ones<g>();
  sync_with_previous_kernel();
  Totals totals;
#pragma unroll 1
  for (u32 column = first / header.column_planes; column < columns; ++column) {
    const i64 from = first - column * header.column_planes - tiling.margin;
    const i64 start = greater(from, i64{0}), end = lesser(from + tiling.pitch, tiling.extent);
    if (end <= 0) break;
    if (start >= end) continue;
    Pipeline<g, MayReduce>(args, {0, Index(column / across), Index(column % across)}, Chunk(header, start, end), totals)
        .run();
  }
  if constexpr (MayReduce) totals.publish<all_stages>(args);
}

extern "C" __global__ void __launch_bounds__(geometry.threads(), blocks_per_sm)
    tiletune_stencil_fused(const __grid_constant__ Arguments args) {
  // A reduction takes registers even where it is skipped, so the passes before a call's last have code without it.
  if constexpr (Update::reduction_count > 0 && geometry.depth() > 1) {
    if (!reduces(args)) return stream_share<geometry, false>(args);
  }
  stream_share<geometry>(args);
}

extern "C" __global__ void __launch_bounds__(layout.threads())
    tiletune_stencil_fused_half(const __grid_constant__ Arguments args) {
  if constexpr (geometry.has_half_depth()) stream_share<geometry.shallow(greater(geometry.steps / 2, 1))>(args);
}

extern "C" __global__ void __launch_bounds__(layout.threads())
    tiletune_stencil_fused_single(const __grid_constant__ Arguments args) {
  stream_share<geometry.shallow(1)>(args);
}

}  // namespace tiletune::stencil::fused

// Many steps in one pass over the grid. A block streams a tile along z through a pipeline; in a grid of two axes, the
// planes are rows. Each group of warps keeps the windows of `steps` time levels in registers, and hands its planes to
// the next group through shared memory:
//
//   global -> ring -> group 0: level, level, ... -> handover -> group 1: level, ... -> handover -> global
//
// Tiles overlap by what the steps spoil, so blocks never talk to each other.
#pragma once

#include "kernel_templates/device/async_copy.cuh"
#include "kernel_templates/stencil/fused/level.cuh"

namespace tiletune::stencil::fused {

constexpr int pack = layout.pack, tile_x = layout.tile_x(), tile_cells = layout.tile_cells();
constexpr bool direct_stores = stores_directly(layout);

/// A thread's share of the copies between the planes of a tile and global memory.
template <int threads>
class Copier {
 public:
  explicit Copier(const Seat& seat) {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const u32 cell = cell_of(seat, i);
      y_[i] = seat.span_y.source(cell / tile_x);
      x_[i] = seat.span_x.source(cell % tile_x, pack);
      keeps_[i] = seat.span_y.keeps(cell / tile_x) & seat.span_x.keeps(cell % tile_x);
    }
  }

  __forceinline__ void load(const View& view, const Seat& seat, Index z, Real* plane) const {
    const Real* from = static_cast<const Real*>(view.buffers[0]) + z * view.strides[z_axis];
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const int cell = cell_of(seat, i);
      if (direct_stores ? threads > layout.threads() && threadIdx.x >= layout.threads()
                        : (i + 1) * threads * pack > tile_cells && cell >= tile_cells) {
        continue;
      }
      if constexpr (geometry.async) {
        copy_async<pack * sizeof(Real)>(plane + cell, from + offset(view, i));
      } else {
        vector_at<pack>(plane + cell) = vector_at<pack>(from + offset(view, i));
      }
    }
  }

  /// `pack_at(i, cell)` gives the share's i-th pack, which starts at that cell of the tile.
  template <class PackAt>
  __forceinline__ void store(const View& view, const Seat& seat, Index z, bool wanted, PackAt&& pack_at) const {
    Real* to = static_cast<Real*>(view.buffers[1]) + z * view.strides[z_axis];
#pragma unroll
    for (int i = 0; i < count; ++i) {
      if (wanted & keeps_[i]) vector_at<pack>(to + offset(view, i)) = pack_at(i, cell_of(seat, i));
    }
  }

 private:
  static constexpr int count = direct_stores ? cells_y : ceil_div(tile_cells / pack, threads);

  static int cell_of(const Seat& seat, int i) {
    return direct_stores ? (seat.y + i) * tile_x + seat.x : (i * threads + threadIdx.x) * pack;
  }
  [[nodiscard]] i64 offset(const View& view, int i) const {
    return layout.tile_y() == 1 ? x_[i] : y_[i] * view.strides[y_axis] + x_[i];
  }

  Index y_[count], x_[count];
  bool keeps_[count];
};

/// The planes of a block's chunk, counted from the first that goes into the pipeline.
struct Chunk {
  Index first;
  int load_from, load_to, store_from, store_to;

  Chunk(const Header& header, Index tile) {
    const Index nz = header.cuts[z_axis].extent, start = tile * Index(header.cuts[z_axis].pitch);
    const int length = int(lesser(Index(header.cuts[z_axis].pitch), nz - start));
    constexpr bool periodic = edge_of<z_axis> == Edge::periodic;
    store_from = periodic ? header.depth * trail : int(lesser(Index(header.depth * trail), start + trail));
    store_to = store_from + length;
    first = start - store_from;
    load_from = periodic ? 0 : int(greater(-first, Index(0)));
    load_to = store_to + header.depth * lead;
    if (!periodic) load_to = int(lesser(Index(load_to), nz - first));
  }

  [[nodiscard]] bool loads(int plane) const { return u32(plane - load_from) < u32(load_to - load_from); }
  [[nodiscard]] bool stores(int plane) const { return u32(plane - store_from) < u32(store_to - store_from); }
};

template <Geometry g>
class Pipeline {
 public:
  Pipeline(const Arguments& args, Position tile)
      : args_(args),
        group_(g.groups == 1 ? 0 : warp_uniform(threadIdx.x / layout.threads())),
        last_group_(g.groups == 1 ? 0 : args.header.depth / g.steps - 1),
        seat_(args.header, tile, g.groups == 1 ? threadIdx.x : threadIdx.x % layout.threads()),
        copier_(seat_),
        chunk_(args.header, tile.z) {}

  __forceinline__ void run() {
    take_turn();
#pragma unroll 1
    for (int round = 0; round < g.ahead; ++round) fetch(round);

    // Separate loops, because joining two versions of the body inside one costs registers.
    const int rounds = ceil_div(chunk_.store_to + lag() + (direct_stores ? 0 : batch), batch);
    int round = 0;
    if constexpr (edge_of<z_axis> == Edge::periodic) {
#pragma unroll 1
      for (; round < rounds; round += period) play_period(round);
    } else {
      const Index inside_from = ceil_div(trail + lag() - chunk_.first, batch);
      const Index inside_to = (extent_of<z_axis>(args_) - chunk_.first) / batch;
      const int plain_from = int(greater(Index(0), lesser(inside_from, Index(rounds))));
      const int plain_to = int(lesser(inside_to - period + 1, Index(rounds)));
#pragma unroll 1
      for (; round < plain_from; ++round) play<true>(round);
#pragma unroll 1
      for (; round < plain_to; round += period) play_period(round);
#pragma unroll 1
      for (; round < rounds; ++round) play<true>(round);
    }
  }

 private:
  static constexpr int batch = g.batch;
  /// After this many rounds the windows are back in the same registers, so unrolling by it leaves no moves.
  static constexpr int period = partial_count > 0 || batch > 1 ? 1 : trail + 1 + lead;

  template <int field>
  static constexpr int start_of = shared_cells(g, layout, feeds, Update::fields, lead, field);
  template <int field>
  static constexpr Buffers buffers_of{g, layout, feed_at<field>, is_updated<field>, lead, start_of<field>};

  static constexpr bool barrier_every_step = [] {
    bool fresh = false;
    for (int feed = 0; feed < feed_count; ++feed) fresh |= needs_fresh_rims(layout, feeds[feed]);
    return fresh;
  }();

  /// Planes between one that enters the pipeline and the one that leaves its last group.
  [[nodiscard]] int lag() const { return last_group_ * batch + (last_group_ + 1) * g.steps * lead; }

  /// The ring's place for plane i of a round. The plane may lie before the first, while the pipeline fills.
  template <int field>
  static Real* ring(int round, int i) {
    constexpr u32 planes = buffers_of<field>.ring_planes;
    const u32 slot = is_updated<field> ? u32(round) % (g.ahead + 1) * batch + i : (round * batch + i + planes) % planes;
    return dynamic_shared<Real>() + start_of<field> + slot * tile_cells;
  }

  /// Where a group leaves the planes of a round.
  template <int field>
  static Real* handover(int group, int round) {
    constexpr int start = buffers_of<field>.handovers;
    return dynamic_shared<Real>() + start + (2 * group + (round & 1)) * batch * tile_cells;
  }

  template <int field>
  Real* rims(int step, int round) const {
    constexpr int start = buffers_of<field>.rims, cells = layout.rim_cells(feed_at<field>);
    const int level = group_ * g.steps + step;
    return dynamic_shared<Real>() + start + cells * (fresh<field> ? level : 2 * level + (round & 1));
  }
  template <int field>
  static constexpr bool fresh = feed_at<field>.last_wide == feed_at<field>.newest;

  __forceinline__ Patch read_patch(const Real* plane) const {
    Patch patch;
    const Real* own = plane + seat_.y * tile_x + seat_.x;
    for_each_cell<run_cells>([&](int y, int x) { patch.set(y, x, vector_at<run_cells>(own + y * tile_x + x)); });
    return patch;
  }

  __forceinline__ void write_patch(Real* plane, const Patch& patch) const {
    Real* own = plane + seat_.y * tile_x + seat_.x;
    for_each_cell<run_cells>(
        [&](int y, int x) { vector_at<run_cells>(own + y * tile_x + x) = patch.get<run_cells>(y, x); });
  }

  __forceinline__ void fetch(int round) const {
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const int plane = round * batch + i;
      if (!chunk_.loads(plane)) continue;
      Index z = chunk_.first + plane;
      if constexpr (edge_of<z_axis> == Edge::periodic) z = source_of<z_axis>(z, extent_of<z_axis>(args_));
      static_for<feed_count>(
          [&](auto field) { copier_.load(args_.views[field], seat_, z, ring<field.value>(round, i)); });
    }
    if constexpr (geometry.async) commit_copies();
  }

  /// All threads store what the last group left in the round before.
  __forceinline__ void drain(int round) const {
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const int plane = (round - 1) * batch + i - lag();
      for_each_field([&](auto field) {
        const Real* from = handover<field.value>(last_group_, round - 1) + i * tile_cells;
        copier_.store(args_.views[field], seat_, chunk_.first + plane, chunk_.stores(plane),
                      [&](int /*i*/, int cell) { return vector_at<pack>(from + cell); });
      });
    }
  }

  /// A halo that is not needed at once is shown a round early, and so costs no barrier of its own.
  __forceinline__ void trade_halos(Level& level, int step, int round) const {
    static_for<feed_count>([&](auto field) {
      constexpr int f = field.value, dz = feed_at<f>.last_wide;
      if constexpr (feed_at<f>.wide()) {
        if constexpr (!fresh<f>) level.plane(f, dz).template gather_halo<f>(rims<f>(step, round - 1), seat_);
        level.plane(f, fresh<f> ? dz : dz + 1).template show_rims<f>(rims<f>(step, round), seat_);
      }
    });
    if constexpr (barrier_every_step) __syncthreads();
    static_for<feed_count>([&](auto field) {
      constexpr int f = field.value, dz = feed_at<f>.last_wide;
      if constexpr (feed_at<f>.wide() && fresh<f>)
        level.plane(f, dz).template gather_halo<f>(rims<f>(step, round), seat_);
    });
  }

  /// Takes plane i of a round through this group's levels.
  template <bool NearEnd>
  __forceinline__ void advance(int round, int i) {
    Patches patches;
    for_each_field([&](auto field) {
      const Real* from = group_ == 0 ? ring<field.value>(round, 0) : handover<field.value>(group_ - 1, round - 1);
      patches.of_field[field] = read_patch(from + i * tile_cells);
    });

    const int entering = i - group_ * (batch + g.steps * lead);  // counted from the round's first plane
#pragma unroll
    for (int step = 0; step < g.steps; ++step) {
      Level& level = levels_[step];
      const int leaving = entering - (step + 1) * lead;
      for_each_field([&](auto field) { level.push<field.value>(patches.of_field[field]); });
      for_each_field<false>([&](auto field) {
        constexpr int newest = feed_at<field.value>.newest;
        level.push<field.value>(read_patch(ring<field.value>(round, leaving + newest)));
      });
      trade_halos(level, step, round);
      level.update<NearEnd>(args_, seat_, chunk_.first + round * batch + leaving, patches);
    }

    for_each_field([&](auto field) {
      const Patch& patch = patches.of_field[field];
      if constexpr (direct_stores) {
        const int plane = round * batch + i - lag();
        copier_.store(args_.views[field], seat_, chunk_.first + plane, (group_ == last_group_) & chunk_.stores(plane),
                      [&](int y, int /*cell*/) { return patch.get<pack>(y, 0); });
      }
      if (!direct_stores || group_ < g.groups - 1)
        write_patch(handover<field.value>(group_, round) + i * tile_cells, patch);
    });
  }

  template <bool NearEnd>
  __forceinline__ void play(int round) {
    if constexpr (geometry.async) wait_for_copies<g.ahead - 1>();
    __syncthreads();
    fetch(round + g.ahead);
    if constexpr (!direct_stores) drain(round);
    if constexpr (NearEnd) {
#pragma unroll 1
      for (int i = 0; i < batch; ++i) advance<true>(round, i);
    } else {
#pragma unroll
      for (int i = 0; i < batch; ++i) advance<false>(round, i);
    }
  }

  __forceinline__ void play_period(int first_round) {
#pragma unroll
    for (int i = 0; i < period; ++i) play<false>(first_round + i);
  }

  const Arguments& args_;
  const int group_, last_group_;  // a shallower pass ignores what the groups after its last compute
  const Seat seat_;
  const Copier<g.groups * layout.threads()> copier_;
  const Chunk chunk_;
  Level levels_[g.steps];
};

template <Geometry g>
__forceinline__ void stream_tile(const Arguments& args) {
  Pipeline<g>(args, tile_of_block(args.header)).run();
}

extern "C" __global__ void __launch_bounds__(geometry.groups* layout.threads(), blocks_per_sm)
    deep(const __grid_constant__ Arguments args) {
  stream_tile<geometry>(args);
}

extern "C" __global__ void __launch_bounds__(layout.threads()) half(const __grid_constant__ Arguments args) {
  if constexpr (geometry.has_half_depth()) stream_tile<geometry.shallow(greater(geometry.steps / 2, 1))>(args);
}

extern "C" __global__ void __launch_bounds__(layout.threads()) single(const __grid_constant__ Arguments args) {
  stream_tile<geometry.shallow(1)>(args);
}

}  // namespace tiletune::stencil::fused

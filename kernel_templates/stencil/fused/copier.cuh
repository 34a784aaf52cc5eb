// How a pipeline's planes get from global memory to shared memory, and its results back.
#pragma once

#include "kernel_templates/device/async_copy.cuh"
#include "kernel_templates/device/bulk_copy.cuh"
#include "kernel_templates/stencil/common/patch.cuh"
#include "kernel_templates/stencil/fused/geometry.hpp"

namespace tiletune::stencil::fused {

/// The planes that the first `stages` stages together read behind and ahead of their own.
template <int stages>
constexpr int trail_of = trail_of<stages - 1> + Update::reach[stages - 1].before[z_axis];
template <int stages>
constexpr int lead_of = lead_of<stages - 1> + Update::reach[stages - 1].after[z_axis];
template <>
constexpr int trail_of<0> = 0;
template <>
constexpr int lead_of<0> = 0;

/// Those of a whole step.
constexpr int trail = trail_of<Update::stage_count>, lead = lead_of<Update::stage_count>;
/// Those whose flow is `chosen`.
template <bool (*chosen)(Flow), int field>
constexpr int fields_before = [] {
  int count = 0;
  for (int i = 0; i < field; ++i) count += chosen(flows[i]);
  return count;
}();
constexpr int loaded_count = fields_before<is_loaded, Update::field_count>;
constexpr int pack = layout.pack, tile_x = layout.tile_x(), tile_cells = layout.tile_cells();
constexpr bool direct_stores = stores_directly(geometry, layout);

/// The planes of a block's chunk, counted from the first that goes into the pipeline.
struct Chunk {
  Index first;
  int load_from, load_to, store_from, store_to;

  /// Stores the grid's planes from `start` up to `end`.
  Chunk(const Header& header, Index start, Index end) {
    const Index nz = header.tilings[z_axis].extent;
    constexpr bool periodic = is_periodic<z_axis>;
    store_from = periodic ? header.depth * trail : int(lesser(Index(header.depth * trail), start + trail));
    store_to = store_from + int(end - start);
    first = start - store_from;
    load_from = periodic ? 0 : int(greater(-first, Index(0)));
    load_to = store_to + header.depth * lead;
    if (!periodic) load_to = int(lesser(Index(load_to), nz - first));
  }

  [[nodiscard]] bool loads(int plane) const { return u32(plane - load_from) < u32(load_to - load_from); }
  [[nodiscard]] bool stores(int plane) const { return u32(plane - store_from) < u32(store_to - store_from); }
};

/// The first step cannot update the rows at a tile's edge, so a field that only a cell's own row reads is not needed
/// there.
template <int field>
constexpr bool skips_edge_rows = [] {
  bool is_read_along_y = false;
  for (int array = 0; array < array_count; ++array)
    is_read_along_y |= arrays[array].field == field && arrays[array].span(y_axis) > 0;
  return flow_at<field> == Flow::input && !is_read_along_y && Update::stage_count == 1 && layout.tile_y() > 1;
}();

/// A thread's share of the copies. Its pointers run along z, since every instruction here is taken from the arithmetic.
template <Geometry g>
class Copier {
 public:
  /// `first_stored` is the plane that the first call of `store` or `drain` is for.
  Copier(const Arguments& args, const ThreadTile& thread_tile, const Chunk& chunk, int /*group*/, int first_stored,
         Barrier* /*landed*/)
      : args_(args),
        chunk_(chunk),
        first_cell_(direct_stores ? thread_tile.y * tile_x + thread_tile.x : threadIdx.x * pack),
        z_(wrapped<z_axis>(chunk.first, extent_of<z_axis>(args))) {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const u32 cell = first_cell_ + i * cells_apart;
      y_[i] = thread_tile.span_y.source(cell / tile_x);
      x_[i] = thread_tile.span_x.source(cell % tile_x, pack);
      keeps_[i] = thread_tile.span_y.keeps(cell / tile_x) & thread_tile.span_x.keeps(cell % tile_x);
      constexpr Reach reach = Update::reach[0];
      const int row = cell / tile_x, later_steps = args.header.depth - 1;
      is_updated_[i] = (row >= thread_tile.span_y.keep_from - later_steps * reach.before[y_axis]) &
                       (row < thread_tile.span_y.keep_to + later_steps * reach.after[y_axis]);
    }
    static_for<Update::field_count>([&](auto field) {
      constexpr int f = field.value;
      const auto first_pack = [&](int number, int buffer, Index z) {
        const FieldView& view = args.views[number];
        const i64 offset = y_[0] * view.strides[y_axis] + column_offset<f>(view, x_[0]);
        return cells_of<f>(args, number, buffer) + z * view.strides[z_axis] + offset;
      };
      if constexpr (is_loaded(flow_at<f>)) from_[f] = first_pack(f, 0, z_);
      if constexpr (is_stored(flow_at<f>)) to_[f] = first_pack(first_target + f, 1, chunk.first + first_stored);
    });
  }

  /// With a barrier after it, the round's planes are there, and those drained before may be overwritten.
  __forceinline__ void wait(int /*round*/) const {
    if constexpr (g.async) wait_for_copies<g.ahead - 1>();
  }

  /// Starts to copy each plane i of the next round to `place_of(field, i)`.
  template <class Place>
  __forceinline__ void load(int round, Place&& place_of) {
#pragma unroll
    for (int i = 0; i < g.batch; ++i) {
      load_plane(chunk_.loads(round * g.batch + i), [&](auto field) { return place_of(field, i); });
    }
    if constexpr (g.async) commit_copies();
  }

  /// Stores each plane i of the next batch from `place_of(field, i)`.
  template <class Place>
  __forceinline__ void drain(int first_plane, Place&& place_of) {
#pragma unroll
    for (int i = 0; i < g.batch; ++i) {
      store(chunk_.stores(first_plane + i),
            [&](auto field, int /*pack*/, int cell) { return vector_at<pack>(place_of(field, i) + cell); });
    }
  }

  /// After this, shared memory is free for the next chunk.
  void finish() const { __syncthreads(); }

  /// Stores the next plane, if it is `wanted`. `pack_at(field, i, cell)` gives the share's i-th pack, which starts at
  /// that cell of the tile.
  template <class PackAt>
  __forceinline__ void store(bool wanted, PackAt&& pack_at) {
    for_each_field<is_stored>([&](auto field) {
      const FieldView& view = target_view(args_, field);
      auto* to = static_cast<Stored<field.value>*>(to_[field]);
#pragma unroll
      for (int i = 0; i < count; ++i) {
        if (wanted & keeps_[i] & has_target<field.value>(args_))
          vector_at<pack>(to + offset<field.value>(view, i)) = pack_at(field, i, first_cell_ + i * cells_apart);
      }
      to_[field] = to + view.strides[z_axis];
    });
  }

 private:
  static constexpr int threads = g.threads();
  static constexpr int count = copies_of(g, layout), cells_apart = direct_stores ? tile_x : threads * pack;

  /// Copies the next plane, if it is `wanted`, to `place_of(field)`.
  template <class Place>
  __forceinline__ void load_plane(bool wanted, Place&& place_of) {
    const bool wraps = is_periodic<z_axis> && ++z_ == extent_of<z_axis>(args_);
    for_each_field<is_loaded>([&](auto field) {
      constexpr int f = field.value;
      auto* to = place_of(field) + first_cell_;
      const auto* from = static_cast<const Stored<f>*>(from_[f]);
#pragma unroll
      for (int i = 0; i < count; ++i)
        copy_pack_if<f>(wanted & has_copy(i) & (is_updated_[i] | !skips_edge_rows<f>), to + i * cells_apart,
                        from + offset<f>(args_.views[f], i));
      from_[f] = from + (wraps ? (1 - extent_of<z_axis>(args_)) * stride(f) : stride(f));
    });
    if (wraps) z_ = 0;
  }

  /// Shared memory holds a field in its stored type, and every cell of a row.
  template <int field, class T>
  static void copy_pack_if(bool wanted, T* to, const T* from) {
    if constexpr (lies_along_x<field>) {
      copy_if<pack>(wanted, to, from);
    } else {
      static_for<pack>([&](auto i) { copy_if<1>(wanted, to + i, from); });
    }
  }

  template <int N, class T>
  static void copy_if(bool wanted, T* to, const T* from) {
    if constexpr (g.async && N * sizeof(T) >= 4) {
      copy_async_if<N * sizeof(T)>(wanted, to, from);
    } else {
      if (wanted) vector_at<N>(to) = vector_at<N>(from);
    }
  }

  [[nodiscard]] bool has_copy(int i) const {
    if constexpr (direct_stores) return threads == layout.threads() || threadIdx.x < layout.threads();
    return (i + 1) * cells_apart <= tile_cells || first_cell_ + i * cells_apart < tile_cells;
  }

  [[nodiscard]] i64 stride(int field) const { return args_.views[field].strides[z_axis]; }

  /// From the share's first pack to its i-th. If that is the same in all threads, it takes no registers.
  template <int field>
  [[nodiscard]] i64 offset(const FieldView& view, int i) const {
    constexpr bool uniform = copies_are_uniform(g, layout);
    const Index rows = uniform ? i * cells_apart / tile_x : y_[i] - y_[0];
    const Index columns = !lies_along_x<field> ? 0 : uniform ? i * cells_apart % tile_x : x_[i] - x_[0];
    return layout.tile_y() == 1 ? columns : rows * view.strides[y_axis] + columns;
  }

  const Arguments& args_;
  Chunk chunk_;
  int first_cell_;
  Index z_, y_[count], x_[count];
  bool keeps_[count], is_updated_[count];
  const void* from_[Update::field_count];
  void* to_[Update::field_count];
};

/// A `Copier` for planes that are aligned rows within the grid, of plain fields. One warp starts all the copies
/// of a field that come in, and one those that go out. A round waits for its slowest warp, so they take turns: the
/// loads from the first warp on, and the stores from the last back.
template <Geometry g>
class RowCopier {
 public:
  RowCopier(const Arguments& args, const ThreadTile& thread_tile, const Chunk& chunk, int group, int /*first_stored*/,
            Barrier* landed)
      : args_(args),
        chunk_(chunk),
        keep_from_(thread_tile.span_x.keep_from),
        keep_to_(thread_tile.span_x.keep_to),
        group_(group),
        landed_(landed) {
    static_for<Update::field_count>([&](auto field) {
      const Index y = Update::rank == axes ? thread_tile.span_y.origin : 0, x = thread_tile.span_x.origin;
      if constexpr (is_loaded(flow_at<field.value>))
        from_[field] = cells_of<field.value>(args, field, 0) + row_offset(args.views[field], 0, y) + x;
      if constexpr (is_stored(flow_at<field.value>)) {
        const i64 row = row_offset(target_view(args, field), chunk.first + chunk.store_from, y);
        to_[field] = target_of<field.value>(args) + row + x + keep_from_;
      }
    });
    if (threadIdx.x == 0) {
      for (int place = 0; place < places; ++place) landed_[place].init(1);
      publish_barriers();
    }
    __syncthreads();
  }

  __forceinline__ void wait(u32 round) const {
    settle();
    if (group_ == 0) landed_[round % places].wait(round / places % 2);
  }

  template <class Place>
  __forceinline__ void load(u32 round, Place&& place_of) {
    if (group_ >= greater(loaded_count, 1)) return;
    constexpr int row_bytes = tile_x * sizeof(Real);
    const int first_plane = round * g.batch;
    const int begin = greater(chunk_.load_from - first_plane, 0), end = lesser(chunk_.load_to - first_plane, g.batch);
    Barrier& landed = landed_[round % places];
    if (group_ == 0 && is_elected()) landed.arrive_expecting(greater(end - begin, 0) * loaded_count * row_bytes);
    for_each_field<is_loaded>([&](auto field) {
      if (group_ != fields_before<is_loaded, field.value> % g.groups) return;
#pragma unroll 1
      for (int i = begin; i < end; ++i) {
        const Index z = wrapped<z_axis>(chunk_.first + first_plane + i, extent_of<z_axis>(args_));
        if (is_elected()) bulk_load(place_of(field, i), from_[field] + z * stride(field), row_bytes, landed);
      }
    });
  }

  template <class Place>
  __forceinline__ void drain(int first_plane, Place&& place_of) {
    if (!stores()) return;
    const int begin = greater(chunk_.store_from - first_plane, 0), end = lesser(chunk_.store_to - first_plane, g.batch);
    for_each_field<is_stored>([&](auto field) {
      if (g.groups - 1 - group_ != fields_before<is_stored, field.value> % g.groups) return;
#pragma unroll 1
      for (int i = begin; i < end; ++i) {
        if (has_target<field.value>(args_) && is_elected())
          bulk_store(to_[field], place_of(field, i) + keep_from_, (keep_to_ - keep_from_) * sizeof(Real));
        to_[field] += target_view(args_, field).strides[z_axis];
      }
    });
  }

  __forceinline__ void finish() const {
    settle();
    __syncthreads();
    if (threadIdx.x != 0) return;
    for (u32 place = 0; place < places; ++place) retire(landed_[place]);
  }

 private:
  static constexpr u32 places = g.ahead + 1;

  [[nodiscard]] bool stores() const { return g.groups - 1 - group_ < fields_before<is_stored, Update::field_count>; }

  /// With a barrier after it, copies and threads may trade what they have read or written in shared memory.
  __forceinline__ void settle() const {
    fence_async_proxy();
    if (stores()) wait_for_tma_stores<0>();
  }

  [[nodiscard]] i64 stride(int field) const { return args_.views[field].strides[z_axis]; }

  const Arguments& args_;
  Chunk chunk_;
  const Real* from_[Update::field_count];  ///< In plane 0.
  Real* to_[Update::field_count];
  int keep_from_, keep_to_;
  int group_;
  Barrier* landed_;  ///< One for each place in the ring.
};

}  // namespace tiletune::stencil::fused

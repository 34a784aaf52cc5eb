#pragma once

#include "kernel_templates/device/bulk_copy.cuh"
#include "kernel_templates/stencil/fused/copier.cuh"

namespace tiletune::stencil::fused {

/// A `Copier` for planes that are aligned rows within the grid. The first warp starts a copy for each row that comes
/// in, and the last for each that goes out, which leaves all others to their arithmetic.
template <Geometry g>
class RowCopier {
 public:
  RowCopier(const Arguments& args, const Seat& seat, const Chunk& chunk, int group, int /*first_stored*/,
            Barrier* landed)
      : args_(args),
        chunk_(chunk),
        keep_from_(seat.span_x.keep_from),
        keep_to_(seat.span_x.keep_to),
        loads_(group == 0),
        stores_(group == g.groups - 1),
        landed_(landed) {
    static_for<feed_count>([&](auto field) {
      const Index x = seat.span_x.origin;
      from_[field] =
          static_cast<const Real*>(args.views[field].buffers[0]) + (chunk.first + chunk.load_from) * stride(field) + x;
      if constexpr (is_updated<field.value>) {
        to_[field] = destination<field.value>(args) + (chunk.first + chunk.store_from) * stride(field) + x + keep_from_;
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
    if (loads_) landed_[round % places].wait(round / places % 2);
  }

  template <class Place>
  __forceinline__ void load(u32 round, Place&& place_of) {
    if (!loads_) return;
    constexpr int row_bytes = tile_x * sizeof(Real);
    const int first_plane = round * g.batch;
    const int begin = greater(chunk_.load_from - first_plane, 0), end = lesser(chunk_.load_to - first_plane, g.batch);
    Barrier& landed = landed_[round % places];
    if (is_elected()) landed.arrive_expecting(greater(end - begin, 0) * feed_count * row_bytes);
#pragma unroll 1
    for (int i = begin; i < end; ++i) {
      static_for<feed_count>([&](auto field) {
        if (is_elected()) bulk_load(place_of(field, i), from_[field], row_bytes, landed);
        from_[field] += stride(field);
      });
    }
  }

  template <class Place>
  __forceinline__ void drain(int first_plane, Place&& place_of) {
    if (!stores_) return;
    const int begin = greater(chunk_.store_from - first_plane, 0), end = lesser(chunk_.store_to - first_plane, g.batch);
#pragma unroll 1
    for (int i = begin; i < end; ++i) {
      for_each_field([&](auto field) {
        if (is_elected())
          bulk_store(to_[field], place_of(field, i) + keep_from_, (keep_to_ - keep_from_) * sizeof(Real));
        to_[field] += stride(field);
      });
    }
  }

  __forceinline__ void finish() const {
    settle();
    __syncthreads();
    if (threadIdx.x != 0) return;
    for (u32 place = 0; place < places; ++place) retire(landed_[place]);
  }

 private:
  static constexpr u32 places = g.ahead + 1;

  /// With a barrier after it, copies and threads may trade what they have read or written in shared memory.
  __forceinline__ void settle() const {
    fence_async_proxy();
    if (stores_) wait_for_tma_stores<0>();
  }

  [[nodiscard]] i64 stride(int field) const { return args_.views[field].strides[z_axis]; }

  const Arguments& args_;
  Chunk chunk_;
  const Real* from_[feed_count];
  Real* to_[feed_count];
  int keep_from_, keep_to_;
  bool loads_, stores_;
  Barrier* landed_;  ///< One for each place in the ring.
};

}  // namespace tiletune::stencil::fused

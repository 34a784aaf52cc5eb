#pragma once

#include "kernel_templates/gemm/common/tma/geometry.hpp"

namespace tiletune::gemm::wgmma {

enum class Consumers {
  single,       ///< One warpgroup.
  cooperative,  ///< Two or three, each with its share of the left operand's rows.
  ping_pong,    ///< Two, with alternate tiles, so that one multiplies while the other stores.
};

constexpr const char* label(Consumers consumers) {
  constexpr const char* names[] = {"single", "cooperative", "ping_pong"};
  return names[static_cast<int>(consumers)];
}

/// D leaves through strips of shared memory, 16 rows by one line, that a warp each sends on.
constexpr int strip_rows = 16, strip_bytes = strip_rows * swizzle_bytes;

/// In a set of the epilogue's arrays, which has a bit for each: how many come before `array`.
constexpr int place_among(int arrays, int array) {
  int place = 0;
  for (int earlier = 0; earlier < array; ++earlier) place += arrays >> earlier & 1;
  return place;
}

/// Persistent blocks, in clusters that share their loads. Shared memory holds: barriers | strips | stages.
struct Geometry {
  Traits traits;
  int tma_inputs, tma_outputs;  ///< The epilogue's arrays that TMA could move. None if it has only D to move.
  int tile_m, tile_n;
  bool swap_ab;  ///< B is wgmma's left operand, whose rows come in slabs, and A its right one.
  Consumers consumers;
  int cluster_m, cluster_n, cluster_k;
  bool tma_store;
  bool staged_epilogue;  ///< The sums pass through shared memory before the epilogue, and not its results after it.
  int stages, split_k_per_sm, raster_group, prefetch;
  bool early_launch;

  /// A thread has two slabs' worth of the left operand, and all of the right one.
  [[nodiscard]] constexpr ColumnOrder order() const { return order_for_tma(traits, swap_ab ? slab_rows : tile_n / 2); }
  [[nodiscard]] constexpr StageLayout stage() const {
    return stage_for(traits, tile_m, tile_n, swap_ab, order(), cluster_m, cluster_n, cluster_k);
  }
  [[nodiscard]] constexpr int left_rows() const { return swap_ab ? tile_n : tile_m; }
  [[nodiscard]] constexpr int right_rows() const { return swap_ab ? tile_m : tile_n; }
  /// wgmma cannot transpose tf32 in shared memory, so then the threads fetch it.
  [[nodiscard]] constexpr bool left_in_registers() const {
    return traits.multiplicand() == Type::f32 && !(swap_ab ? traits.b : traits.a).k_major;
  }

  [[nodiscard]] constexpr int warpgroups() const {
    return consumers == Consumers::ping_pong ? 2 : warpgroups_on_tile();
  }
  [[nodiscard]] constexpr int warpgroups_on_tile() const {
    return consumers != Consumers::cooperative ? 1 : left_rows() == 3 * slab_rows ? 3 : 2;
  }
  [[nodiscard]] constexpr int slabs() const { return left_rows() / slab_rows / warpgroups_on_tile(); }

  /// For each thread.
  [[nodiscard]] constexpr int acc_in_slab() const { return right_rows() / 2; }
  /// Split terms and promoted sums keep a running total apart from the tensor core's.
  [[nodiscard]] constexpr int accumulators() const {
    const int passing = traits.promotes ? slabs_promoted_together(slabs(), acc_in_slab()) *
                                              steps_promoted_together(slabs(), acc_in_slab())
                                        : traits.is_split() * slabs();
    return (slabs() + passing) * acc_in_slab();
  }
  /// With two stages' share of a left operand that is in registers, or of a right one's many scales.
  [[nodiscard]] constexpr int values() const {
    const int scales =
        traits.promotes && shared_right_rows(traits, stage()) < 32 ? 2 * right_scales(traits, stage()) : 0;
    return accumulators() + scales + (left_in_registers() || traits.is_weight_only() ? 32 * slabs() : 0);
  }
  [[nodiscard]] constexpr WarpRoles roles() const {
    return {4 * warpgroups(), 4 * warpgroups_on_tile(), warpgroups() == 2 && values() > 96};
  }
  [[nodiscard]] constexpr int threads() const { return roles().threads(); }

  [[nodiscard]] constexpr int strip_columns() const { return swizzle_bytes / traits.output_bytes(); }
  /// Whether TMA moves those arrays. Each warp then needs whole strips, in the order of its accumulators.
  [[nodiscard]] constexpr bool has_tma_epilogue() const {
    return tma_store && tma_outputs != 0 && !swap_ab && !left_in_registers() &&
           tile_n % (traits.parts() * strip_columns()) == 0;
  }
  [[nodiscard]] constexpr int strips_in_set() const {
    return greater(place_among(tma_inputs, most_arrays), place_among(tma_outputs, most_arrays));
  }
  [[nodiscard]] constexpr int strip_sets() const { return tma_inputs != 0 || strips_in_set() == 1 ? 2 : 1; }
  [[nodiscard]] constexpr int strips_in_warp() const {
    if (has_tma_epilogue()) return strip_sets() * strips_in_set();
    return staged_epilogue || (tma_store && slabs() * right_rows() > strip_columns()) ? 2 : 1;
  }
  [[nodiscard]] constexpr int ring_offset() const {
    return barrier_bytes + warpgroups() * 4 * strips_in_warp() * strip_bytes;
  }
  [[nodiscard]] constexpr int shared_bytes() const { return ring_offset() + stages * stage().bytes(); }
};

}  // namespace tiletune::gemm::wgmma

#pragma once

#include "kernel_templates/gemm/common/tma/geometry.hpp"

namespace tiletune::gemm::dmma {

constexpr int warps = 8;

/// Persistent blocks, whose tile is cut among eight warps. Shared memory holds: barriers | stages.
struct Geometry {
  Traits traits;
  int tile_m, tile_n, warps_m;
  int mma_k;
  int cluster_m, cluster_n;
  static constexpr int cluster_k = 1;
  int stages, split_k_per_sm, raster_group, prefetch;
  bool early_launch;

  [[nodiscard]] constexpr int warps_n() const { return warps / warps_m; }
  [[nodiscard]] constexpr int warp_m() const { return tile_m / warps_m; }
  [[nodiscard]] constexpr int warp_n() const { return tile_n / warps_n(); }

  /// Of a thread: its accumulators, two slices of A and B, and addresses.
  [[nodiscard]] constexpr int registers() const {
    return (warp_m() * warp_n() + 2 * (warp_m() + warp_n()) * mma_k) / 16 + 36;
  }
  [[nodiscard]] constexpr WarpRoles roles() const { return {warps, warps, registers() > 140}; }
  [[nodiscard]] constexpr int threads() const { return roles().threads(); }

  [[nodiscard]] constexpr ColumnOrder order() const { return order_for_tma(traits, warp_n() / 2); }
  [[nodiscard]] constexpr StageLayout stage() const {
    return stage_for(traits, tile_m, tile_n, false, order(), cluster_m, cluster_n);
  }
  [[nodiscard]] constexpr int shared_bytes() const { return barrier_bytes + stages * stage().bytes(); }
};

}  // namespace tiletune::gemm::dmma

#pragma once

#include "kernel_templates/gemm/common/multistage/geometry.hpp"
#include "support/packed_weights.hpp"

namespace tiletune::gemm::weight_only {

constexpr int most_cluster_k = 8;

/// A block's warps form `warps_k` teams, each of which takes its own part of k through its own ring of stages. A team's
/// `warps_n` warps share the activations, and each has its own strips of weights.
///
///     shared memory    | team 0's ring, and later its accumulators | team 1's | ... | the table of groups |
///     a stage          | tile_m x tile_k of A | warp 0's strips | warp 1's | ... |
struct Geometry {
  Traits traits;
  bool has_clusters;
  int tile_m, warp_n, warps_n, warps_k, tile_k, stages;
  int cluster_k, split_k_per_sm, prefetch;
  bool early_launch;

  [[nodiscard]] constexpr int tile_n() const { return warp_n * warps_n; }
  [[nodiscard]] constexpr int team_threads() const { return warps_n * 32; }
  [[nodiscard]] constexpr int threads() const { return warps_k * team_threads(); }
  [[nodiscard]] constexpr ColumnOrder order() const { return order_for_tma(traits, tile_n() / 2); }

  /// What a warp multiplies in a step: `strips` by `chunks` of weights, and `octets` of A's rows.
  [[nodiscard]] constexpr int strips() const { return warp_n / packed::strip_columns; }
  [[nodiscard]] constexpr int chunks() const { return tile_k / packed::chunk_depth; }
  [[nodiscard]] constexpr int octets() const { return ceil_div(tile_m, 8); }
  [[nodiscard]] constexpr int scales_in_step() const { return traits.b.scales.in_step(tile_k); }

  [[nodiscard]] constexpr SharedTile activations() const { return {tile_m, tile_k, 2, true, 0, true}; }
  [[nodiscard]] constexpr int activation_copies() const { return ceil_div(tile_m * tile_k / 8, team_threads()); }
  [[nodiscard]] constexpr int chunk_bytes() const { return packed::chunk_bytes(facts_of(traits.b.type).bits); }
  [[nodiscard]] constexpr int strip_bytes() const { return chunks() * chunk_bytes(); }
  [[nodiscard]] constexpr int weight_bytes() const { return warps_n * strips() * strip_bytes(); }
  [[nodiscard]] constexpr int stage_bytes() const { return activations().bytes() + weight_bytes(); }

  /// Between rows of the accumulators. The padding spreads a warp's stores over the banks.
  [[nodiscard]] constexpr int acc_pitch() const { return tile_n() + 4; }
  [[nodiscard]] constexpr int team_bytes() const {
    return round_up(greater(stages * stage_bytes(), tile_m * acc_pitch() * 4), 128);
  }
  [[nodiscard]] constexpr int shared_bytes() const { return warps_k * team_bytes(); }

  /// For each strip its accumulators, codes, weights and scales; A's fragments; and addresses.
  [[nodiscard]] constexpr int registers() const {
    const int scales = scales_in_step() * (traits.b.scales.has_zeros ? 2 : 1);
    return strips() * (4 * octets() + 8 + 3 * scales) + 5 * octets() + 2 * activation_copies() + 46;
  }
  [[nodiscard]] constexpr int blocks_per_sm() const { return blocks_to_fit(threads(), registers()); }
};

struct KernelArguments {
  Arguments gemm;
  int log2_cluster_k, prefetch;
};

}  // namespace tiletune::gemm::weight_only

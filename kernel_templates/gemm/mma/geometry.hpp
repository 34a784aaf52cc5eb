#pragma once

#include "kernel_templates/gemm/common/multistage/geometry.hpp"

namespace tiletune::gemm::mma {

enum class Instruction { m8n8k4, m16n8k4, m16n8k8, m16n8k16, m16n8k32 };

constexpr const char* label(Instruction instruction) {
  constexpr const char* names[] = {"m8n8k4", "m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32"};
  return names[static_cast<int>(instruction)];
}

/// A block's tile of D is cut among warps, each of which covers its part with tensor-core instructions.
struct Geometry {
  Traits traits;
  int tile_m, tile_n, tile_k;
  int warp_m, warp_n;
  Instruction instruction;
  int stages, padding;
  bool swizzle;
  int copy_parts;
  bool staged_store;
  int split_k_per_sm, raster_group;
  bool early_launch;

  [[nodiscard]] constexpr int threads() const { return tile_m / warp_m * (tile_n / warp_n) * 32; }
  [[nodiscard]] constexpr int mma_k() const {
    constexpr int depths[] = {4, 4, 8, 16, 32};
    return depths[static_cast<int>(instruction)];
  }

  /// A slice of a stage is one instruction's depth.
  [[nodiscard]] constexpr int slices() const { return tile_k / mma_k(); }

  [[nodiscard]] constexpr ColumnOrder order() const { return order_for_copies(traits, warp_n / 2); }
  [[nodiscard]] constexpr TileCopy copy(const InputTraits& input, int rows, ColumnOrder order = {}) const {
    const SharedTile tile{rows, tile_k, traits.element_bytes(), input.k_major, padding, swizzle};
    return {tile, input.k_major, input.vector, threads(), order};
  }
  [[nodiscard]] constexpr Pipeline pipeline() const {
    // An asynchronous copy moves at least 4 bytes.
    const bool async = lesser(traits.a.vector, traits.b.vector) * traits.element_bytes() >= 4;
    return {copy(traits.a, tile_m),
            copy(traits.b, tile_n, order()),
            async ? Load::async : Load::read_only,
            stages,
            traits.grouped,
            copy_parts};
  }

  /// Under `staged_store`, each warp has a strip of 16 rows of accumulators, which lies over the drained stages.
  [[nodiscard]] constexpr int strip_pitch() const { return warp_n + 8; }
  [[nodiscard]] constexpr int strip_elements() const { return 16 * strip_pitch(); }
  /// The padding spreads the pairs that lanes write over the banks. Lanes read 32 bytes each, 16 at a time, so the two
  /// halves trade places after every 128 bytes.
  [[nodiscard]] constexpr int strip_offset(int row, int column) const {
    return row * strip_pitch() + (column ^ (row * warp_n + column) / 32 % 2 * 4);
  }
  /// The elements of D that a lane then takes at once.
  [[nodiscard]] constexpr int staged_vector() const { return 16 / traits.output_bytes(); }

  /// Whether one scale serves all of a warp's rows in a step, and one each half of its columns.
  [[nodiscard]] constexpr bool rows_share_scale() const { return traits.a.scales.shared_rows % warp_m == 0; }
  [[nodiscard]] constexpr bool columns_share_scale() const { return traits.b.scales.shared_rows % warp_n == 0; }
  /// That a lane needs in a step.
  [[nodiscard]] constexpr int row_scales() const { return rows_share_scale() ? 1 : warp_m / 8; }
  [[nodiscard]] constexpr int column_scales() const { return columns_share_scale() ? 2 : warp_n / 4; }

  /// Accumulators, two sets of operands, a stage in flight, addresses, and any totals with their scales.
  [[nodiscard]] constexpr int registers() const {
    const int bytes =
        warp_m * warp_n * traits.accumulator_bytes() + 2 * (warp_m + warp_n) * mma_k() * traits.element_bytes();
    const int promoted = traits.promotes ? warp_m * warp_n / 32 + 3 * (row_scales() + column_scales()) : 0;
    return bytes / (32 * 4) + pipeline().registers() + 36 + promoted;
  }
  [[nodiscard]] constexpr int blocks_per_sm() const { return blocks_to_fit(threads(), registers()); }
};

/// Whether `load_matrices` can fetch this tile's operands. It moves 16-bit values, so it can turn no others.
constexpr bool loads_by_matrix(const SharedTile& tile) {
  return tile.element_bytes == 2 || (tile.element_bytes <= 4 && tile.k_major);
}

struct TileCoord {
  int row, k;
};

/// Where `lane` starts to read, in a block of 16 rows by one slice. For `load_matrices`, the four matrices come in the
/// order that the instruction wants its registers: rows first for A, k first for B.
constexpr TileCoord coord_of_lane(const SharedTile& tile, bool rows_first, int lane) {
  if (!loads_by_matrix(tile)) return {lane / 4, lane % 4};
  const int first = lane / 8 % 2, second = lane / 16;
  return {8 * (rows_first ? first : second) + (tile.k_major ? lane % 8 : 0),
          tile.chunk() * (rows_first ? second : first) + (tile.k_major ? 0 : lane % 8)};
}

}  // namespace tiletune::gemm::mma

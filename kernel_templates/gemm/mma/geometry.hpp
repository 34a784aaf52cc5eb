#pragma once

#include "kernel_templates/gemm/common/arguments.hpp"
#include "kernel_templates/gemm/common/geometry.hpp"

namespace tiletune::gemm::mma {

enum class Instruction { m8n8k4, m16n8k4, m16n8k8, m16n8k16 };

constexpr const char* label(Instruction instruction) {
  constexpr const char* names[] = {"m8n8k4", "m16n8k4", "m16n8k8", "m16n8k16"};
  return names[static_cast<int>(instruction)];
}

/// A block's tile of D is cut among warps, each of which covers its part with tensor-core instructions.
struct Geometry {
  Form form;
  int tile_m, tile_n, tile_k;
  int warp_m, warp_n;
  Instruction instruction;
  int stages, padding;
  bool swizzle;
  int split_to;
  bool early_launch;

  [[nodiscard]] constexpr int threads() const { return tile_m / warp_m * (tile_n / warp_n) * 32; }
  [[nodiscard]] constexpr int slice_k() const {
    return instruction == Instruction::m16n8k16 ? 16 : instruction == Instruction::m16n8k8 ? 8 : 4;
  }

  [[nodiscard]] constexpr TileCopy copy(const Side& side, int rows) const {
    return {{rows, tile_k, form.factor_bytes(), side.k_major, padding, swizzle}, side.k_major, side.vector, threads()};
  }
  [[nodiscard]] constexpr Pipeline pipeline() const {
    // An asynchronous copy moves at least 4 bytes.
    const bool async = lesser(form.a.vector, form.b.vector) * form.factor_bytes() >= 4;
    return {copy(form.a, tile_m), copy(form.b, tile_n), async ? Load::async : Load::read_only, stages};
  }

  /// Sums, two sets of operands, a stage in flight, and addresses.
  [[nodiscard]] constexpr int registers() const {
    const int bytes = warp_m * warp_n * form.sum_bytes() + 2 * (warp_m + warp_n) * slice_k() * form.factor_bytes();
    return bytes / (32 * 4) + pipeline().registers() + 36;
  }
  [[nodiscard]] constexpr int blocks_per_sm() const { return blocks_to_fit(threads(), registers()); }
};

/// Whether `load_matrices` can fetch this tile's operands. It moves 16-bit values, so it can turn no wider ones.
constexpr bool loads_by_matrix(const SharedTile& tile) {
  return tile.element_bytes == 2 || (tile.element_bytes == 4 && tile.k_major);
}

/// The offset from which `lane` reads, for the 16 rows from `row` and the slice at `k`. The four matrices come in the
/// order that the instruction wants its registers: rows first for A, k first for B.
constexpr int matrix_line_offset(const SharedTile& tile, bool rows_first, int row, int k, int lane) {
  const int first = lane / 8 % 2, second = lane / 16;
  row += 8 * (rows_first ? first : second);
  k += tile.chunk() * (rows_first ? second : first);
  return tile.k_major ? tile.offset(row + lane % 8, k) : tile.offset(row, k + lane % 8);
}

}  // namespace tiletune::gemm::mma

// The stages that TMA fills and wgmma reads. Host and device both read this.
#pragma once

#include "kernel_templates/gemm/common/arguments.hpp"
#include "kernel_templates/gemm/common/geometry.hpp"

namespace tiletune::gemm {

constexpr int warpgroup_threads = 128;
/// One wgmma covers a slab of this many rows.
constexpr int slab_rows = 64;
/// Every line in a stage is this long, and swizzled.
constexpr int line_bytes = 128;
constexpr int slab_bytes = slab_rows * line_bytes;
/// Shared memory starts with the ring's barriers.
constexpr int barrier_bytes = 1024;

/// One input's tile in a stage. With lines along k it is `rows` lines. Otherwise it is a slab for each 64 rows, with a
/// line for each of 64 values of k. Either way, each of the `sharers` blocks that need it fetches some lines for all.
struct Panel {
  int rows = 0;
  bool k_major = false;
  int sharers = 1;

  [[nodiscard]] constexpr int boxes() const { return k_major ? 1 : ceil_div(rows, slab_rows); }
  [[nodiscard]] constexpr int box_lines() const { return (k_major ? rows : slab_rows) / sharers; }
  [[nodiscard]] constexpr int bytes() const { return boxes() * box_lines() * sharers * line_bytes; }
  /// From one wgmma's depth of k to the next.
  [[nodiscard]] constexpr int slice_bytes() const { return k_major ? 32 : 16 * line_bytes; }
};

/// A stage holds wgmma's left operand, whose rows come in slabs, and then its right one.
struct Stage {
  Panel left{}, right{};
  int depth = 0;  ///< Values of k.

  [[nodiscard]] constexpr int bytes() const { return left.bytes() + right.bytes(); }
};

struct RingArguments {
  Arguments gemm;
  int stages;
  int prefetch;  ///< Steps to bring into L2 while the previous kernel still runs.
  int cluster_splits;
  TensorMap a, b, d;
};

}  // namespace tiletune::gemm

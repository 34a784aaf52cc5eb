// The three ways in which a warpgroup gets from the ring's stages to its sums.
#pragma once

#include "kernel_templates/device/vector.cuh"
#include "kernel_templates/gemm/common/ring.cuh"
#include "kernel_templates/gemm/wgmma/geometry.hpp"

namespace tiletune::gemm::wgmma {

constexpr Stage stage = geometry.stage();
constexpr int slabs = geometry.slabs(), sums_in_slab = geometry.right_rows() / 2;
constexpr bool left_in_registers = geometry.left_in_registers();
using Sums = float[slabs][sums_in_slab];

/// The first or second of the two rows of a slab that this thread has sums for. Threads that fetch the left operand
/// themselves can choose: two adjacent rows, at which each half of a warp meets all banks.
inline u32 left_row(int which) {
  const u32 warp = threadIdx.x / 32 % 4, group = threadIdx.x % 32 / 4;
  if (!left_in_registers) return warp * 16 + group + which * 8;
  return warp / 2 * 32 + group / 2 % 2 * 16 + warp % 2 * 8 + group / 4 * 4 + group % 2 * 2 + which;
}

/// The row of the right operand that this thread's sum `i` is for.
inline u32 right_row(int i) { return i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2; }

/// f32 from bf16 terms: the six products that matter, smallest first. The tensor core truncates as it adds, so each
/// step's sum leaves it for a total that rounds.
template <class Started>
__forceinline__ void multiply_terms(Ring<stage>& ring, int slab, int steps, Sums& totals, const Started& started) {
  Sums sums;
  const auto each_sum = [](const auto& body) {
#pragma unroll
    for (int i = 0; i < slabs * sums_in_slab; ++i) body(i / sums_in_slab, i % sums_in_slab);
  };
  each_sum([&](int s, int i) { totals[s][i] = 0; });
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    const auto low_high = ring.take(slab), middle = ring.take(slab), high_low = ring.take(slab);
    begin_wgmma();
    start_products<stage>(sums, low_high.left, low_high.right, false);
    start_products<stage>(sums, middle.left, middle.right, true);
    start_products<stage>(sums, high_low.left, high_low.right, true);
    start_products<stage>(sums, middle.left, low_high.right, true);
    start_products<stage>(sums, high_low.left, middle.right, true);
    start_products<stage>(sums, high_low.left, low_high.right, true);
    commit_wgmma();
    wait_for_wgmma<0>();
    pin(sums);
    ring.release(low_high.index);
    ring.release(middle.index);
    ring.release(high_low.index);
    each_sum([&](int s, int i) { totals[s][i] += sums[s][i]; });
  }
  started();
}

/// A thread's share of one stage's left operand: four values for each wgmma.
struct LeftValues {
  u32 of[slabs][4][4];

  void load(const char* first_slab) {
    constexpr int square_rows = stage.left.depth, square_bytes = stage.left.square_bytes();
    const u32 row = left_row(0);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const u32 k = threadIdx.x % 4 + half * 4;
      const char* own = first_slab + row / square_rows * square_bytes + swizzled(k, row % square_rows * 4);
#pragma unroll
      for (int i = 0; i < 4 * slabs; ++i) {
        const auto pair = vector_at<2>(reinterpret_cast<const u32*>(own + i / 4 * slab_bytes + i % 4 * 8 * line_bytes));
        of[i / 4][i % 4][2 * half] = pair[0];
        of[i / 4][i % 4][2 * half + 1] = pair[1];
      }
    }
  }
};

/// tf32 whose left operand has lines along m or n. The threads fetch a stage's while wgmma works on the one before.
template <class S, class Started>
__forceinline__ void multiply_from_registers(Ring<stage>& ring, int slab, int steps, S& sums, const Started& started) {
  constexpr int right_slice = stage.right.slice_bytes() / 16;
  auto landed = ring.take(slab);
  LeftValues even, odd;
  even.load(ring.data(landed.index) + slab * slab_bytes);
  const auto multiply_step = [&](int step, const LeftValues& now, LeftValues& next) {
    const int index = landed.index;
    begin_wgmma();
#pragma unroll
    for (int i = 0; i < 4 * slabs; ++i) {
      const int slice = i / slabs, s = i % slabs;
      start_wgmma(sums[s], now.of[s][slice], landed.right + slice * right_slice, step > 0 || slice > 0);
    }
    commit_wgmma();
    if (step + 1 < steps) {
      landed = ring.take(slab);
      next.load(ring.data(landed.index) + slab * slab_bytes);
    } else {
      started();
    }
    wait_for_wgmma<0>();
    pin(sums);
    ring.release(index);
  };
#pragma unroll 1
  for (int step = 0; step < steps; step += 2) {
    multiply_step(step, even, odd);
    if (step + 1 < steps) multiply_step(step + 1, odd, even);
  }
}

/// Sets `sums` to the product over the next `steps` steps of k. Calls `started()` once it needs no further stage.
template <class S, class Started>
__forceinline__ void multiply_tile(Ring<stage>& ring, int slab, int steps, S& sums, const Started& started) {
  if constexpr (form.is_split()) {
    multiply_terms(ring, slab, steps, sums, started);
  } else if constexpr (left_in_registers) {
    multiply_from_registers(ring, slab, steps, sums, started);
  } else {
    multiply_stages(ring, slab, steps, sums, started);
  }
}

}  // namespace tiletune::gemm::wgmma

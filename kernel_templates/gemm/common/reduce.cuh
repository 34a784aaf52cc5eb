// Adds the splits of k in a fixed order, so that results repeat bit for bit, and finishes D.
#pragma once

#include "kernel_templates/gemm/common/epilogue.cuh"
#include "kernel_templates/gemm/common/schedule.cuh"

namespace tiletune::gemm {

/// Threads along x take 16 bytes of sums each. Those along y share the splits, which matters when D is small.
extern "C" __global__ void __launch_bounds__(pass_threads) reduce(const __grid_constant__ Arguments args) {
  constexpr int width = 16 / sizeof(Sum);
  using Sums = Vector<Sum, width>;
  const auto add = [](Sums& total, const Sums part) {
#pragma unroll
    for (int i = 0; i < width; ++i) total[i] += part[i];
  };

  // The workspace is limited, so 32 bits count its vectors.
  const u32 index = blockIdx.x * blockDim.x + threadIdx.x, rows = args.m, in_row = ceil_div<u32>(args.n, width);
  const Place place{static_cast<int>(index / in_row / rows), static_cast<int>(index / in_row % rows),
                    static_cast<int>(index % in_row * width)};
  const bool inside = place.batch < args.batch;
  follow_previous_kernel(args);

  Sums total{};
  if (inside) {
#pragma unroll 4
    for (int split = threadIdx.y; split < args.splits; split += blockDim.y) {
      add(total, vector_at<width>(partial_at(args, split, place)));
    }
  }
  if (blockDim.y > 1) {
    Sums* parts = dynamic_shared<Sums>() + threadIdx.x;
    parts[threadIdx.y * blockDim.x] = total;
    __syncthreads();
    if (threadIdx.y > 0) return;
    for (u32 y = 1; y < blockDim.y; ++y) add(total, parts[y * blockDim.x]);
  }
  if (inside) store_result(args, place, total);
}

}  // namespace tiletune::gemm

// Under `cluster_k = 2`, two blocks each take half of a tile's k. Then each finishes the rows of one warpgroup.
#pragma once

#include "kernel_templates/gemm/common/tma/persistent.cuh"
#include "kernel_templates/gemm/wgmma/geometry.hpp"

namespace tiletune::gemm::wgmma {

/// Both warpgroups call this after the block's only tile. One leaves its sums in the drained stages. The other adds
/// what the partner block has left, and gets true.
template <Geometry G>
__forceinline__ bool add_partners_sums(char* stages, int warpgroup, float (&acc)[G.slabs()][G.acc_in_slab()]) {
  using Tiles = PersistentSchedule<G.stage()>;
  constexpr int in_slab = G.acc_in_slab(), count = G.slabs() * in_slab;
  float* own = reinterpret_cast<float*>(stages) + threadIdx.x % warpgroup_threads * 4;
  const bool finishes = warpgroup == Tiles::rank_k();
  sync_threads(1, 2 * warpgroup_threads);
  if (!finishes) {
#pragma unroll
    for (int i = 0; i < count; i += 4) {
      const float* four = &acc[i / in_slab][i % in_slab];
      vector_at<4>(own + i * warpgroup_threads) = {four[0], four[1], four[2], four[3]};
    }
  }
  sync_cluster();
  if (!finishes) return false;
#pragma unroll
  for (int i = 0; i < count; i += 4) {
    const Vector<float, 4> four = load_from_block(own + i * warpgroup_threads, Tiles::partner());
#pragma unroll
    for (int j = 0; j < 4; ++j) acc[i / in_slab][i % in_slab + j] += four[j];
  }
  return true;
}

}  // namespace tiletune::gemm::wgmma

// The part of the cost model that GEMM families share.
#pragma once

#include "kernel_templates/gemm/common/planner.hpp"
#include "kernel_templates/model/access.hpp"
#include "kernel_templates/model/estimate.hpp"

namespace tiletune::gemm {

/// Starts a demand with its work, padded flops, and the bytes at L2 and DRAM. `resident` tiles run at once.
model::Demand tiled_demand(const Planner& planner, const Target& target, const Tiling& tiling, int band, int resident);

/// Adds the instructions, shared-memory cycles and latency of filling a block's stages, for all `steps` of all blocks.
void add_pipeline(model::Demand& demand, const Pipeline& pipeline, double steps);

/// Adds `count` warp-wide loads from shared memory, each with these addresses.
void add_shared_loads(model::Demand& demand, double count, const model::WarpAddresses& addresses, int width_bytes);

/// Adds the loads of one input's fragments for `slices` values of k, counted over all warps.
template <class FirstRowOfLane>
void add_fragment(model::Demand& demand, const Fragment& fragment, double slices, const FirstRowOfLane& first_row) {
  const SharedTile& tile = fragment.tile;
  const double loads = slices * fragment.count / (fragment.group() * fragment.depth());
  add_shared_loads(demand, loads, model::warp_addresses([&](int lane) {
                     return tile.offset(first_row(lane), 0) * tile.element_bytes;
                   }),
                   fragment.load_bytes());
  if (tile.swizzle) demand.instructions += loads / 2;
  if (tile.element_bytes == 2) demand.instructions += slices * fragment.count;  // to widen them
}

}  // namespace tiletune::gemm

// The host side of mainloop.cuh: a block for each tile, whose threads load it themselves. With groups, the blocks are
// persistent, so that each reads the offsets once.
#pragma once

#include "kernel_templates/gemm/common/family.hpp"
#include "kernel_templates/gemm/common/multistage/traffic.hpp"

namespace tiletune::gemm {

/// Serves unless a kernel is fast enough to come near the limits of L2 and DRAM.
constexpr int default_raster_group = 8;

template <class Geometry>
Tiling multistage_tiling(const Planner& planner, const Geometry& g) {
  return planner.tiling(g.tile_m, g.tile_n, g.tile_k, g.split_k_per_sm * planner.target().sm_count);
}

template <class Geometry>
void add_block_tile(Space<Geometry>& s, const Planner& planner, const std::vector<int>& sizes) {
  const Product& p = planner.product();
  // Small tiles pay only where large ones would leave SMs idle, even with k split.
  const std::int64_t work = ceil_div(p.m, 64) * ceil_div(p.n, 64) * p.batch * ceil_div(p.k + 1, 1024);
  const std::int64_t least = work >= planner.target().sm_count ? 64 : 16;
  s.tunable("tile_m", &Geometry::tile_m, sizes_for(p.m, sizes, least), "rows of D in a block's tile").by_default(64);
  s.tunable("tile_n", &Geometry::tile_n, sizes_for(p.n, sizes, least), "columns of D in a block's tile").by_default(64);
}

/// Declares how tiles lie in shared memory, and then how blocks are launched.
template <class Geometry>
void add_multistage(Space<Geometry>& s, const Planner& planner, const std::vector<int>& paddings,
                    int default_padding = 0) {
  const int room_bytes = planner.target().shared_bytes_per_block;
  s.require("a thread's values fit in registers", [](const Geometry& g) { return g.registers() <= 262; });
  s.tunable("stages", &Geometry::stages, {2, 3, 4}, "pipeline stages: tiles of A and B in shared memory");
  s.require("only asynchronous copies have more than two stages",
            [](const Geometry& g) { return g.stages == 2 || g.pipeline().path == Load::async; });
  s.prune("k has a step for every stage",
          [&](const Geometry& g) { return g.stages == 2 || g.stages * g.tile_k <= planner.product().k; });
  s.tunable("padding", &Geometry::padding, paddings, "bytes after each row in shared memory, against bank conflicts")
      .by_default(default_padding);
  s.tunable("swizzle", &Geometry::swizzle, paddings.front() == 0 ? std::vector{false, true} : std::vector{false},
            "permute each row's 16-byte chunks, in place of padding");
  s.require("a swizzled row has several chunks, and no padding", [](const Geometry& g) {
    const Pipeline p = g.pipeline();
    return !g.swizzle || (g.padding == 0 && std::min(p.a.tile.pitch(), p.b.tile.pitch()) > p.a.tile.chunk());
  });
  s.require("a load holds only gates or only ups", [](const Geometry& g) {
    const TileCopy b = g.pipeline().b;
    return b.order.run == 0 || b.k_major || b.vector <= b.order.run;
  });
  s.require("the stages fit in shared memory", [=, &planner](const Geometry& g) {
    return g.pipeline().shared_bytes() + planner.group_table_bytes() <= room_bytes;
  });
  add_split_k(s, planner, {0, 1, 2, 4, 8}, multistage_tiling);
  s.prune("the blocks of a split-k all run at once", [=](const Geometry& g) {
    return g.split_k_per_sm <= g.blocks_per_sm() && g.split_k_per_sm * g.pipeline().shared_bytes() <= room_bytes;
  });
  add_early_launch(s, planner.target());
}

/// For a shortlist: `tile_k` and `stages`, or as much of them as k has use for. The space's least tile_k is `least_k`.
inline std::string pipeline_text(const Planner& planner, int least_k, int tile_k, int stages) {
  const std::int64_t k = planner.product().k;
  while (tile_k > least_k && tile_k / 2 >= k) tile_k /= 2;
  return "tile_k=" + std::to_string(tile_k) +
         " stages=" + std::to_string(std::clamp<std::int64_t>(k / tile_k, 2, stages));
}

template <class Geometry>
Launch multistage_launch(const Planner& planner, const Geometry& g, int raster_group = default_raster_group) {
  const Tiling t = multistage_tiling(planner, g);
  const int registers = std::min(g.registers(), model::register_budget(g.threads(), g.blocks_per_sm()));
  const model::Block block{g.threads(), registers, g.pipeline().shared_bytes() + planner.group_table_bytes()};
  const std::int64_t resident = model::occupancy(planner.target(), block).resident_blocks;
  const std::int64_t blocks = planner.product().is_grouped() ? std::min(t.most_work, resident) : t.most_work;
  Launch launch = planner.main_launch(g.tile_m, g.tile_n, blocks, g.threads(), block.shared_bytes);
  Arguments arguments = planner.arguments(t, raster_group, g.early_launch);
  arguments.group_table_offset = g.pipeline().shared_bytes();
  launch.set_argument(arguments);
  launch.overlaps_previous = is_coherent(g.pipeline().path);
  return launch;
}

/// Everything but the multiplier's own work.
model::Demand multistage_demand(const Planner& planner, const auto& g, const Tiling& t,
                                int raster_group = default_raster_group) {
  model::Demand demand = planner.demand(t, raster_group, planner.target().sm_count * g.blocks_per_sm());
  demand.block = {g.threads(), g.registers(), g.pipeline().shared_bytes() + planner.group_table_bytes()};
  demand.register_limit = model::register_budget(g.threads(), g.blocks_per_sm());
  demand.block_start_us = block_start_us(g.early_launch);
  const Target& target = planner.target();
  demand.extra_us += model::launch_us(target, is_coherent(g.pipeline().path)) - model::launch_us(target, true);
  add_pipeline(demand, g.pipeline(), 1.0 * t.work * t.steps_in_split);
  return demand;
}

}  // namespace tiletune::gemm

#pragma once

#include "kernel_templates/gemm/common/family.hpp"
#include "kernel_templates/gemm/common/traffic.hpp"

namespace tiletune::gemm {

/// A family whose kernel is `multiply_tile` of pipeline.cuh: a block for each tile, whose threads load it themselves.
template <class Geometry>
class PipelinedTemplate : public GemmTemplate<Geometry> {
 protected:
  using GemmTemplate<Geometry>::GemmTemplate;

  /// These kernels are far from the limit of DRAM when order matters at all, so one band serves.
  static constexpr int band = 8;

  void tile_tunables(const std::vector<int>& sizes) {
    const Product& p = this->product();
    // Small tiles pay only where large ones would leave SMs idle, even with k split.
    const std::int64_t work = ceil_div(p.m, 64) * ceil_div(p.n, 64) * p.batch * ceil_div(p.k + 1, 1024);
    const std::int64_t least = work >= this->target().sm_count ? 64 : 16;
    this->tunable("tile_m", &Geometry::tile_m, sizes_for(p.m, sizes, least), "rows of D for each block");
    this->tunable("tile_n", &Geometry::tile_n, sizes_for(p.n, sizes, least), "columns of D for each block");
  }

  /// Declares how tiles lie in shared memory.
  void layout_tunables(const std::vector<int>& paddings) {
    this->require("a thread's values fit in registers", [](const Geometry& g) { return g.registers() <= 262; });
    this->tunable("stages", &Geometry::stages, {2, 3, 4}, "tiles of A and B in shared memory");
    this->require("only asynchronous copies have more than two stages, and only if k has steps for them",
                  [this](const Geometry& g) {
                    return g.stages == 2 ||
                           (g.pipeline().path == Load::async && g.stages * g.tile_k <= this->product().k);
                  });
    this->tunable("padding", &Geometry::padding, paddings,
                  "bytes after each line in shared memory, against bank conflicts");
    this->tunable("swizzle", &Geometry::swizzle, {false, true}, "whether lines permute their 16-byte chunks instead");
    this->require("a swizzled line has several chunks, and no padding", [](const Geometry& g) {
      const Pipeline p = g.pipeline();
      return !g.swizzle || (g.padding == 0 && std::min(p.a.tile.pitch(), p.b.tile.pitch()) > p.a.tile.chunk());
    });
    this->require("the stages fit in shared memory", [this](const Geometry& g) {
      return g.pipeline().shared_bytes() <= this->target().shared_bytes_per_block;
    });
  }

  void launch_tunables() {
    this->split_tunable({0, 1, 2, 4, 8});
    this->require("the blocks of a split product all run at once", [this](const Geometry& g) {
      return g.split_to <= g.blocks_per_sm() &&
             g.split_to * g.pipeline().shared_bytes() <= this->target().shared_bytes_per_block;
    });
    this->early_launch_tunable();
  }

  [[nodiscard]] Tiling tiling(const Geometry& g) const final {
    return this->planner().tiling(g.tile_m, g.tile_n, g.tile_k, g.split_to * this->target().sm_count);
  }

  /// Without its argument.
  [[nodiscard]] Launch main_launch(const Geometry& g) const {
    return {.grid = {static_cast<u32>(tiling(g).work)},
            .block = {static_cast<u32>(g.threads())},
            .shared_bytes = g.pipeline().shared_bytes()};
  }

  /// Everything but the multiplier's own work.
  [[nodiscard]] model::Demand pipeline_demand(const Geometry& g) const {
    const Tiling t = tiling(g);
    const Target& gpu = this->target();
    model::Demand demand = tiled_demand(this->planner(), gpu, t, band, gpu.sm_count * g.blocks_per_sm());
    demand.block = {g.threads(), g.registers(), g.pipeline().shared_bytes()};
    demand.register_limit = model::register_budget(g.threads(), g.blocks_per_sm());
    demand.block_latency_us = 1.2;
    add_pipeline(demand, g.pipeline(), 1.0 * t.work * t.steps_in_split);
    demand.block_start_us = this->block_start_us(g);
    return demand;
  }
};

}  // namespace tiletune::gemm

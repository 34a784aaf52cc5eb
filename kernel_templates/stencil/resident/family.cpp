#include <set>

#include "kernel_templates/stencil/common/patch.hpp"
#include "kernel_templates/stencil/families.hpp"
#include "kernel_templates/stencil/resident/geometry.hpp"

namespace tiletune::stencil::resident {
namespace {

TILETUNE_FITTED(fitted, "stencil/resident",
                barrier_us = 0.026,  // each step waits for one
                start_us = 0.18,      // of a block
                bytes_per_cycle = 20,  // at which a block loads and stores its tile, which overlaps with no step
                start_instructions = 100, access_instructions = 6.2, step_instructions = 3.8);

class Resident final : public Template<Geometry> {
 public:
  Resident(const DeviceGrid& grid, const Target& target) : Template("stencil/resident", target), stencil_(grid) {
    using Values = std::vector<int>;
    const bool is_1d = grid.program.rank == 1;
    Space<Geometry> s;
    s.tunable("lanes", &Geometry::lanes, is_1d ? Values{32} : Values{16, 32}, "lanes of a warp along x").by_default(32);
    s.tunable("threads_y", &Geometry::threads_y, is_1d ? Values{1} : Values{4, 8, 16, 24, 32},
              "threads of a block along y")
        .by_default(8);
    s.prune("a block has at most 512 threads", [](const Geometry& g) { return g.lanes * g.threads_y <= 512; });
    s.tunable("cells_x", &Geometry::cells_x, is_1d ? Values{4, 8, 16, 32} : Values{2, 3, 4, 5, 6, 8, 10, 12},
              "cells along x in a thread's registers")
        .by_default(4);
    s.tunable("cells_y", &Geometry::cells_y, is_1d ? Values{1} : Values{2, 3, 4, 5, 6, 8, 10},
              "rows in a thread's registers")
        .by_default(4);
    limit_patch(s, stencil_);
    s.require("the unrolled code is short enough to compile",
              [this](const Geometry& g) { return step_cost(stencil_, layout(g)).arithmetic <= 2048; });
    s.prune("the patches fit in registers",
            [this](const Geometry& g) { return registers(g) <= model::register_budget(layout(g).threads()); });
    s.require("the halo rows fit in shared memory",
              [this](const Geometry& g) { return shared_bytes(g) <= this->target().shared_bytes_per_block; });
    Values depths = {2, 3, 4, 6, 8, 10, 12, 14, 16, 20, 24, 32, 48, 64};
    if (stencil_.stage_count() > 1) depths.insert(depths.begin(), 1);
    s.launch_tunable("depth", &Geometry::depth, depths, "time steps in one launch");
    limit_depth(s, stencil_, &Geometry::depth);
    s.require("the tiles of all planes fit in a launch",
              [this](const Geometry& g) { return fits_a_launch(header_of(g, g.depth)); });
    s.launch_tunable("overlap", &Geometry::overlap,
                     target.has(Feature::dependent_launch) ? std::vector{true, false} : std::vector{false},
                     "start a launch before the one before it ends, which is quicker but may spread blocks unevenly");
    declare(std::move(s));
  }

 private:
  [[nodiscard]] PatchLayout layout(const Geometry& g) const { return layout_of(stencil_, g); }

  [[nodiscard]] int registers(const Geometry& g) const {
    const PatchLayout tile = layout(g);
    const auto cells_of = [&](const InputArray& array) {
      // New rows wait until the old ones have been read for the last time.
      return tile.patch_cells() + halo_cells(tile, array) + (array.reach.before[y_axis] + 1) * g.cells_x;
    };
    int cells =
        stencil_.count(Flow::output) * tile.patch_cells() + stencil_.most_in_a_stage([&](const InputArray& array) {
          return stencil_.is_input(array) ? 0 : cells_of(array);
        });
    for (const InputArray& array : stencil_.arrays) cells += stencil_.is_input(array) ? cells_of(array) : 0;
    return 24 + cells * stencil_.words() + extra_registers(stencil_, tile, 1);
  }

  [[nodiscard]] int shared_bytes(const Geometry& g) const {
    return shared_cells(layout(g), stencil_.arrays, stencil_.array_count()) * stencil_.element_bytes();
  }

  /// A block has one plane.
  [[nodiscard]] Header header_of(const Geometry& g, int depth) const {
    Header header = overlapped_tiles(stencil_, layout(g), depth);
    header.tilings[z_axis] = tiled_by(stencil_.grid.shape[z_axis], 1);
    return header;
  }

  [[nodiscard]] model::Block block(const Geometry& g) const {
    return {layout(g).threads(), registers(g), shared_bytes(g)};
  }

  [[nodiscard]] std::string prelude(const Geometry& g) const override {
    // Tighter bounds let the next launch's blocks crowd in beside these, and spread unevenly.
    return patch_prelude(stencil_, layout(g), std::clamp(model::occupancy(target(), block(g)).blocks_per_sm, 1, 2));
  }

  [[nodiscard]] Plan plan_for(const Geometry& g) const override {
    std::set<int> depths = {std::max(g.depth - 1, 1)};
    for (int depth = g.depth; depth > 0; depth /= 2) depths.insert(depth);
    std::vector<Pass> passes;
    for (const int depth : depths) {
      const Header header = header_of(g, depth);
      Launch launch =
          stencil_.launch_without_fields("tiletune_stencil_resident", header, layout(g).threads(), shared_bytes(g));
      launch.overlaps_previous = g.overlap;
      passes.push_back({depth, {launch}, depth * estimate_pass(g, depth).time_us});
    }
    return stencil_.plan(passes);
  }

  [[nodiscard]] model::Estimate estimate_pass(const Geometry& g, int depth) const {
    const PatchLayout tile = layout(g);
    const StepCost step = compiled_step_cost(stencil_, tile);
    const double arrays = stencil_.loaded_share() + stencil_.stored_share(depth);
    const int pack = power_of_two_in(g.cells_x, tile.pack);
    model::Demand demand{.block = block(g), .register_limit = model::register_budget(tile.threads()), .steps = depth};
    demand.blocks = static_cast<std::int64_t>(stencil_.block_count(header_of(g, depth)));
    const double warps = demand.blocks * tile.threads() / 32.0, accesses = arrays * tile.patch_cells() / pack;
    const double grid_bytes = static_cast<double>(stencil_.grid.all_cells()) * tile.element_bytes * arrays;

    demand.unit = stencil_.unit();
    demand.flops = 2 * 32 * warps * depth * step.arithmetic;
    demand.instructions = warps * (fitted.start_instructions + fitted.access_instructions * accesses +
                                   depth * (step.instructions + fitted.step_instructions));
    // The lanes' patches lie side by side, so each access to global memory touches all the lines of a row.
    demand.shared_cycles = warps * (depth * step.shared_cycles + accesses * g.cells_x * stencil_.words());
    demand.l2_bytes = 1.0 * demand.blocks * tile.tile_cells() * tile.element_bytes * arrays;
    demand.dram_bytes = grid_bytes > target().l2_bytes / 2.0 ? grid_bytes : 0;
    const double transfer_us =
        demand.l2_bytes / demand.blocks / (fitted.bytes_per_cycle * target().rates.clock_ghz * 1e3);
    demand.block_latency_us = fitted.start_us + transfer_us + depth * stencil_.stage_count() * fitted.barrier_us;
    demand.extra_us = model::launch_us(target(), g.overlap);
    return model::predict(target(), demand);
  }

  [[nodiscard]] model::Estimate estimate_for(const Geometry& g) const override {
    model::Estimate estimate = estimate_pass(g, g.depth);
    estimate.time_us += stencil_.framing_us(target(), static_cast<double>(estimate.demand.blocks));
    return estimate;
  }

  Chain stencil_;
};

}  // namespace
}  // namespace tiletune::stencil::resident

std::unique_ptr<tiletune::Family> tiletune::stencil::bind_resident(const Problem& problem, const Target& target) {
  const Grid* grid = grid_if(problem, {Type::f32, Type::f64});
  if (grid == nullptr || !can_fuse(*grid)) return nullptr;
  const DeviceGrid planes = with_planes_apart(DeviceGrid(grid_to_fuse(*grid)));
  return planes.reaches_along(z_axis) ? nullptr : std::make_unique<resident::Resident>(planes, target);
}

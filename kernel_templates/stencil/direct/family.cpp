#include <bit>
#include <cmath>
#include <map>

#include "kernel_templates/stencil/common/sweep.hpp"
#include "kernel_templates/stencil/direct/geometry.hpp"
#include "kernel_templates/stencil/families.hpp"

namespace tiletune::stencil::direct {
namespace {

TILETUNE_FITTED(
    fitted, "stencil/direct", start_instructions = 50, load_instructions = 4, row_instructions = 6,  // of a thread
    texture_cycles = 8,     // the least that a fetch takes
    share_in_flight = 0.5,  // of a block's traffic
    block_latency_us = 0.2, warps_to_fill = 24,
    plane_cost = 0.015,       // each plane past the fourth is another DRAM page that a block keeps open
    split_sector_bytes = 8);  // lost by an unaligned row of a block, which shares sectors with its neighbours

/// Up to this many cells, as an image's channels are, a warp spans several whole rows.
constexpr int longest_short_row = 12;

/// What a thread loads for one box, over all arrays.
struct Loads {
  int vectors = 0, cells = 0, rows = 0;
};

Loads count_loads(const KernelStencil& stencil, const Geometry& g) {
  Loads loads;
  for (const InputArray& array : stencil.arrays) {
    const auto& reads = stencil.program().stages[array.stage].reads;
    const bool written = stencil.program().fields[array.field].stage == array.stage;
    const Footprint footprint = footprint_of(g, array, reads, static_cast<int>(reads.size()), written);
    for (const auto& plane : footprint.rows) {
      for (const u64 row : plane) {
        loads.rows += row != 0;
        loads.vectors += (row & Footprint::vector_bits(g)) != 0;
        loads.cells += std::popcount(row & ~Footprint::vector_bits(g));
      }
    }
  }
  return loads;
}

class Direct final : public Template<Geometry> {
 public:
  Direct(const Grid& grid, const Target& target) : Template("stencil/direct", target), stencil_(DeviceGrid(grid)) {
    const std::vector<int> one = {1}, few = {1, 2, 4, 8};
    const std::int64_t row = stencil_.grid.shape[x_axis];
    const bool has_short_rows = row <= longest_short_row && grid.program.rank >= 2;
    // Short rows have no wide loads, so a thread can save loads only by sharing them among more planes.
    const std::vector<int> planes = has_short_rows ? std::vector{1, 2, 4, 8, 12, 16} : few;
    const std::vector<int> along_y = grid.program.rank >= 2 ? few : one,
                           along_z = grid.program.rank == 3 ? planes : one;
    for (int vector = 1; vector <= stencil_.widest_vector(); vector *= 2) {
      for (const int y : along_y) {
        for (const int z : along_z)
          loads_[{vector, y, z}] = count_loads(stencil_, {.vector = vector, .cells_y = y, .cells_z = z});
      }
    }

    Space<Geometry> s;
    add_vector(s, stencil_);
    std::vector<int> threads_x = {16, 32, 64, 128, 256}, threads_y = along_y;
    if (has_short_rows) {
      for (int vector = 1; vector <= stencil_.widest_vector(); vector *= 2)
        threads_x.insert(threads_x.begin(), static_cast<int>(row) / vector);
      threads_y.insert(threads_y.end(), {16, 32, 64, 128});
    }
    add_block(s, stencil_, threads_x, threads_y);
    s.tunable("vectors_x", &Geometry::vectors_x, {1, 2, 4}, "vectors along x that a thread updates");
    s.tunable("cells_y", &Geometry::cells_y, along_y, "cells along y that a thread updates");
    s.tunable("cells_z", &Geometry::cells_z, along_z, "cells along z that a thread updates");
    s.require("the unrolled code is short enough to compile",
              [](const Geometry& g) { return g.box_cells() * g.vectors_x <= 32; });
    prune_slow_compiles(s, stencil_, [](const Geometry& g) { return g.box_cells() * g.vectors_x; });
    s.prune("the update is short enough to load all its cells first",
            [length = grid.program.unrolled_length()](const Geometry& /*g*/) { return length <= 800; });
    s.prune("what a thread loads fits in its registers", [this](const Geometry& g) {
      return g.box_cells() * g.vectors_x == 1 || registers(g) <= model::register_budget(g.threads());
    });
    s.require("the tiles fit in a launch", [this](const Geometry& g) { return fits_a_launch(header_of(g)); });
    add_load_path(s, stencil_, {Load::plain, Load::read_only, Load::texture, Load::bypass_l1});
    add_params(s, stencil_);
    declare(std::move(s));
  }

 private:
  [[nodiscard]] const Loads& loads_of(const Geometry& g) const { return loads_.at({g.vector, g.cells_y, g.cells_z}); }

  [[nodiscard]] int registers(const Geometry& g) const {
    const Loads& loads = loads_of(g);
    return 20 + (loads.vectors * g.vector + loads.cells) * g.vectors_x * stencil_.words();
  }

  [[nodiscard]] Header header_of(const Geometry& g) const {
    const auto& shape = stencil_.grid.shape;
    return {
        {tiled_by(shape[z_axis], g.cells_z), tiled_by(shape[y_axis], g.tile_y()), tiled_by(shape[x_axis], g.tile_x())}};
  }

  [[nodiscard]] int shared_bytes(const Geometry& g) const {
    return g.params == Params::shared ? params_bytes(stencil_) : 0;
  }

  [[nodiscard]] std::string prelude(const Geometry& /*g*/) const override { return stencil_.prelude(); }

  [[nodiscard]] Plan plan_for(const Geometry& g) const override {
    return plan_sweep("tiletune_stencil_direct", stencil_, g, header_of(g),
                      [&](int /*stage*/) { return shared_bytes(g); });
  }

  /// Whether a block's rows are whole ones, so that they lie end to end in a packed field.
  [[nodiscard]] bool spans_rows(const Geometry& g) const {
    return g.threads_x <= longest_short_row && g.tile_x() >= stencil_.grid.shape[x_axis];
  }

  [[nodiscard]] double bytes_of_row(const Geometry& g, int halo_sides) const {
    return spans_rows(g) ? g.tile_x() * stencil_.element_bytes() : row_bytes(stencil_, g.tile_x(), halo_sides);
  }

  /// L1 serves what the threads of a block share, so L2 sees each block's tile and halo once.
  [[nodiscard]] double block_load_bytes(const Geometry& g) const {
    const Loads& loads = loads_of(g);
    if (g.load_path == Load::bypass_l1) return (loads.vectors + loads.cells) * g.threads_y * bytes_of_row(g, 0);
    double bytes = 0;
    for (const InputArray& array : stencil_.arrays) {
      const int halo_z = array.span(z_axis), halo_y = array.span(y_axis);
      const int sides = (array.reach.before[x_axis] > 0) + (array.reach.after[x_axis] > 0);
      const int wide_planes = g.cells_z + (array.wide() ? array.last_wide - array.first_wide : 0);
      const int rows = (g.cells_z + halo_z) * g.tile_y() + wide_planes * halo_y;
      bytes += rows * bytes_of_row(g, sides) * stencil_.share_of(array.field);
    }
    return bytes;
  }

  [[nodiscard]] model::Estimate estimate_for(const Geometry& g) const override {
    const Loads& loads = loads_of(g);
    model::Demand demand = sweep_demand(stencil_, target(), g, stencil_.block_count(header_of(g)),
                                        g.threads() * g.vectors_x * g.box_cells());
    const double warps = demand.blocks * g.threads() / 32.0, boxes = warps * g.vectors_x;
    const int vector_bytes = g.vector * stencil_.element_bytes();
    demand.block.registers = g.box_cells() == 1 ? std::min(registers(g), 128) : registers(g);
    demand.block.shared_bytes = shared_bytes(g);
    demand.instructions +=
        fitted.start_instructions * warps +
        (fitted.load_instructions * (loads.vectors + loads.cells) + fitted.row_instructions * loads.rows) * boxes;

    // A load takes a cycle for each line that it touches; one beside the vector straddles one more.
    const double lines = vector_bytes / 4.0, texture_cycles = g.load_path == Load::texture ? fitted.texture_cycles : 0;
    demand.shared_cycles +=
        (loads.vectors * std::max(lines, texture_cycles) + loads.cells * std::max(lines + 1, texture_cycles)) * boxes;
    demand.l2_bytes += block_load_bytes(g) * demand.blocks;
    demand.bytes_in_flight = demand.l2_bytes / demand.blocks * fitted.share_in_flight;
    // The compiler moves a read-only load down to its first use, so a thread's rows wait for memory one after another.
    if (g.load_path == Load::read_only) demand.bytes_in_flight /= std::sqrt(g.cells_y * g.cells_z * g.vectors_x);
    demand.block_latency_us += fitted.block_latency_us;
    demand.warps_to_fill = fitted.warps_to_fill;
    demand.dram_bytes *= 1 + fitted.plane_cost * std::max(0, g.cells_z - 4);
    if (stencil_.grid.row_alignment_bytes < 16 && !spans_rows(g))
      demand.dram_bytes *= 1 + fitted.split_sector_bytes / (g.threads_x * vector_bytes);
    const std::int64_t stride_bytes = stencil_.grid.strides[x_axis] * vector_bytes;
    demand.sector_use =
        model::sector_use(model::warp_addresses([&](int lane) { return lane * stride_bytes; }), vector_bytes);
    return model::predict(target(), demand);
  }

  KernelStencil stencil_;
  std::map<std::array<int, 3>, Loads> loads_;
};

}  // namespace
}  // namespace tiletune::stencil::direct

std::unique_ptr<tiletune::Family> tiletune::stencil::bind_direct(const Problem& problem, const Target& target) {
  const Grid* grid = grid_if(problem, {Type::f32, Type::f64});
  return grid ? std::make_unique<direct::Direct>(*grid, target) : nullptr;
}

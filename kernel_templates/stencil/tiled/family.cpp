#include <cmath>

#include "kernel_templates/stencil/common/sweep.hpp"
#include "kernel_templates/stencil/families.hpp"
#include "kernel_templates/stencil/tiled/geometry.hpp"

namespace tiletune::stencil::tiled {
namespace {

TILETUNE_FITTED(fitted, "stencil/tiled",
                start_instructions = 100, plane_instructions = 15, ring_instructions = 16, copy_instructions = 3.3,
                texture_cycles = 4,  // more than another load takes
                warm_up_misses = 0.5,  // a chunk's first planes have long left L2 when the chunk before ends
                halo_misses = 0.15,
                planes_in_flight = 0.6,  // without asynchronous copies
                division_registers = 4,  // for each cell
                streaming_cost = 0.2,  // blocks that each stream a column spread over more DRAM pages than a copy does
                block_latency_us = 0.67, async_plane_us = 0.05, plane_us = 0.5, warps_to_fill = 16);

/// The vectors that a thread reads from a ring in one round.
int ring_reads(const Geometry& g, const InputArray& array, const Ring& ring) {
  if (!array.wide()) return g.cells_y;
  const int beside = ring.vectors - g.threads_x, halo_rows = array.span(y_axis);
  const int around = halo_rows + beside * (g.cells_y + (array.corners ? halo_rows : 0));
  return g.cells_y + around * (array.last_wide - array.first_wide + 1);
}

class Tiled final : public Template<Geometry> {
 public:
  Tiled(const DeviceGrid& grid, const Target& target)
      : Template("stencil/tiled", target),
        plain_(grid),
        by_rows_(grid.program.rank == 2 ? with_rows_as_planes(grid) : grid) {
    const int rank = grid.program.rank;
    const auto unless_1d = [&](const std::vector<int>& values) { return rank == 1 ? std::vector{1} : values; };
    Space<Geometry> s;
    s.fix("element_bytes", &Geometry::element_bytes, plain_.element_bytes());
    s.fix("params_bytes", &Geometry::params_bytes, params_bytes(plain_));
    s.tunable("streaming", &Geometry::streaming, rank == 2 ? std::vector{false, true} : std::vector{rank == 3},
              "move each block along the slowest axis, a plane or a row at a time");
    add_vector(s, plain_);
    add_block(s, plain_, {8, 16, 32, 64, 128, 256}, unless_1d({1, 2, 4, 8, 16}));
    s.tunable("cells_y", &Geometry::cells_y, unless_1d({1, 2, 4, 8}), "rows that a thread updates");
    s.prune("a block that streams rows has a tile of one row",
            [rank](const Geometry& g) { return rank == 3 || !g.streaming || g.tile_y() == 1; });
    s.require("the unrolled code is short enough to compile", [this](const Geometry& g) {
      return g.vector * g.cells_y == 1 || g.vector * g.cells_y * plain_.program().operations.instructions() <= 2048;
    });
    prune_slow_compiles(s, plain_, [](const Geometry& g) { return g.vector * g.cells_y; });
    s.prune("the queues fit in registers",
            [this](const Geometry& g) { return registers(g) <= model::register_budget(g.threads()); });

    s.tunable("padding", &Geometry::padding, {0, 1}, "vectors after each row in shared memory, against bank conflicts");
    s.prune("padding matters only if the lanes that share a cycle span several rows",
            [](const Geometry& g) { return g.padding == 0 || g.tile_x() * g.element_bytes < 128; });
    add_load_path(s, plain_, {Load::async, Load::plain, Load::read_only, Load::texture, Load::bypass_l1});
    s.require("asynchronous copies need sm_80",
              [has = target.has(Feature::async_copy)](const Geometry& g) { return g.load_path != Load::async || has; });
    s.tunable("ahead", &Geometry::ahead, {1, 2, 4}, "planes in flight from global memory while one is updated");
    s.prune("only asynchronous copies of a stream gain by running further ahead",
            [](const Geometry& g) { return g.ahead == 1 || (g.streaming && g.load_path == Load::async); });
    add_params(s, plain_);
    s.require("the rings fit in shared memory",
              [this](const Geometry& g) { return most_shared_bytes(g) <= this->target().shared_bytes_per_block; });

    add_branchless_division(s, plain_);
    s.launch_tunable("chunk", &Geometry::chunk, unless_1d({1, 8, 16, 32, 64, 128, 256}),
                     "planes that a block streams through")
        .by_default(rank == 3 ? 8 : 1);
    s.prune("a block has several planes exactly if it streams",
            [](const Geometry& g) { return g.streaming == (g.chunk > 1); });
    s.prune("half the chunk would not hold the grid",
            [this](const Geometry& g) { return g.chunk <= 8 || g.chunk / 2 < stencil(g).grid.shape[z_axis]; });
    s.require("the tiles fit in a launch", [this](const Geometry& g) { return fits_a_launch(header_of(g)); });
    declare(std::move(s));
  }

 private:
  [[nodiscard]] const KernelStencil& stencil(const Geometry& g) const { return g.streaming ? by_rows_ : plain_; }

  [[nodiscard]] int registers(const Geometry& g) const {
    int cells = 0, addresses = 0;
    for (const InputArray& array : stencil(g).arrays) {
      const Ring ring(g, array);
      cells += (array.span(z_axis) + 1) * g.cells_y * g.vector + (array.wide() ? array.span(y_axis) * g.vector : 0);
      addresses += 3 * ceil_div(ring.rows * ring.vectors, g.threads());
    }
    return 28 + addresses + (cells + g.cells_y * g.vector) * plain_.words();
  }

  [[nodiscard]] int stage_shared_bytes(const Geometry& g, int stage) const {
    return shared_bytes(g, stencil(g).arrays, stencil(g).array_count(), stage);
  }

  [[nodiscard]] int most_shared_bytes(const Geometry& g) const {
    int bytes = 0;
    for (const InputArray& array : stencil(g).arrays) bytes = std::max(bytes, stage_shared_bytes(g, array.stage));
    return bytes;
  }

  [[nodiscard]] Header header_of(const Geometry& g) const {
    const auto& shape = stencil(g).grid.shape;
    const std::int64_t even_chunk = ceil_div(shape[z_axis], ceil_div(shape[z_axis], g.chunk));
    return {{tiled_by(shape[z_axis], even_chunk), tiled_by(shape[y_axis], g.tile_y()),
             tiled_by(shape[x_axis], g.tile_x())}};
  }

  [[nodiscard]] std::string prelude(const Geometry& g) const override { return stencil(g).prelude(); }

  [[nodiscard]] Plan plan_for(const Geometry& g) const override {
    return plan_sweep("tiletune_stencil_tiled", stencil(g), g, header_of(g),
                      [&](int stage) { return stage_shared_bytes(g, stage); });
  }

  void add_array(model::Demand& demand, const Geometry& g, const InputArray& array, double chunk) const {
    const Ring ring(g, array);
    const int vector_bytes = g.vector * g.element_bytes, warps = g.threads() / 32;
    const auto addresses = model::warp_addresses([&](int lane) {
      return (lane / g.threads_x * g.cells_y * ring.pitch + lane % g.threads_x * g.vector) * g.element_bytes;
    });
    const double ways = g.tile_x() * g.element_bytes < 128 ? model::conflict_ways(addresses, vector_bytes) : 1;
    const double planes = demand.blocks * (chunk + array.span(z_axis)), reads = ring_reads(g, array, ring);
    const double copies = ceil_div(ring.rows * ring.vectors, g.threads()), trips = g.load_path == Load::async ? 1 : 2;
    const int sides = (array.reach.before[x_axis] > 0) + (array.reach.after[x_axis] > 0);
    const double plane_bytes = ring.rows * row_bytes(plain_, g.tile_x(), sides) * plain_.share_of(array.field);
    const double moves = array.span(z_axis) * g.cells_y * vector_bytes / 4.0;

    // The first warp's share of bringing a plane into the ring, in a tile that is not at the grid's edge.
    const auto copied = [&](std::int64_t pitch, int first) {
      return model::warp_addresses([&](int lane) {
        return (first + lane / ring.vectors * pitch + lane % ring.vectors * g.vector) * g.element_bytes;
      });
    };
    const double store_ways = g.padding > 0 ? model::conflict_ways(copied(ring.pitch, 0), vector_bytes) : 1;
    const auto loaded = copied(stencil(g).grid.strides[y_axis], g.tile_x() - ring.left);

    demand.instructions +=
        planes * warps * (fitted.ring_instructions + reads + moves + copies * (fitted.copy_instructions + trips));
    demand.shared_cycles += planes * warps * (reads * ways + copies * (trips - 1 + store_ways)) * vector_bytes / 4;
    if (g.load_path == Load::texture) demand.shared_cycles += planes * warps * copies * fitted.texture_cycles;
    demand.l2_bytes += planes * plane_bytes;
    const double tile_bytes = g.tile_y() * g.tile_x() * g.element_bytes * plain_.share_of(array.field);
    if (demand.dram_bytes > 0) {
      demand.dram_bytes += demand.blocks * array.span(z_axis) * tile_bytes * fitted.warm_up_misses +
                           planes * (plane_bytes - tile_bytes) * fitted.halo_misses;
    }
    demand.bytes_in_flight += plane_bytes * (g.load_path == Load::async ? g.ahead : fitted.planes_in_flight);
    demand.load_conflict_ways = std::max(demand.load_conflict_ways, ways);
    demand.store_conflict_ways = std::max(demand.store_conflict_ways, store_ways);
    demand.sector_use = std::min(demand.sector_use, model::sector_use(loaded, vector_bytes));
  }

  [[nodiscard]] model::Estimate estimate_for(const Geometry& g) const override {
    const Header header = header_of(g);
    const auto chunk = static_cast<double>(header.tilings[z_axis].pitch);
    model::Demand demand =
        sweep_demand(stencil(g), target(), g, plain_.block_count(header), chunk * g.tile_y() * g.tile_x());
    const double dividing = plain_.divisions > 0 ? fitted.division_registers * g.cells_y * g.vector : 0;
    demand.block.registers = registers(g) + static_cast<int>(dividing);
    demand.register_limit = model::register_budget(g.threads());
    demand.block.shared_bytes = most_shared_bytes(g);
    demand.instructions +=
        demand.blocks * (g.threads() / 32.0) * (fitted.start_instructions + fitted.plane_instructions * chunk);
    demand.instructions += plain_.division_stalls(g.branchless_division) * plain_.grid.all_cells() / 32;
    for (const InputArray& array : stencil(g).arrays) add_array(demand, g, array, chunk);
    // The blocks of a tile that overhangs the grid draw less than their share.
    const double overhang = plain_.block_count(header) * chunk * g.tile_y() * g.tile_x() / plain_.grid.all_cells();
    if (g.streaming)
      demand.dram_bytes *= (1 + fitted.streaming_cost / plain_.program().values_moved()) * std::sqrt(overhang);
    demand.block_latency_us +=
        fitted.block_latency_us + (g.load_path == Load::async ? fitted.async_plane_us : fitted.plane_us) * chunk;
    demand.warps_to_fill = fitted.warps_to_fill;
    return model::predict(target(), demand);
  }

  KernelStencil plain_, by_rows_;
};

}  // namespace
}  // namespace tiletune::stencil::tiled

std::unique_ptr<tiletune::Family> tiletune::stencil::bind_tiled(const Problem& problem, const Target& target) {
  const Grid* grid = grid_if(problem, {Type::f32, Type::f64});
  if (grid == nullptr) return nullptr;
  const KernelStencil stencil{DeviceGrid(*grid)};
  return stencil.unit_stride() ? std::make_unique<tiled::Tiled>(stencil.grid, target) : nullptr;
}

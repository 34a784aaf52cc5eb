#include <cmath>
#include <utility>

#include "kernel_templates/stencil/common/patch.hpp"
#include "kernel_templates/stencil/families.hpp"
#include "kernel_templates/stencil/fused/geometry.hpp"
#include "kernel_templates/stencil/fused/scatter.hpp"

namespace tiletune::stencil::fused {
namespace {

// Fitted to an H100.
TILETUNE_FITTED(fitted, "stencil/fused",
                overlap_cost = 0.38, balanced_overlap_cost = 1.6,  // DRAM bytes for each byte by which tiles overlap
                seam_bytes = 90, balanced_seam_bytes = 420,  // for each sector that two blocks write
                streaming_efficiency = 0.93, unit_efficiency = 0.95, block_latency_us = 1.5,
                round_instructions = 30, plane_instructions = 6, copy_instructions = 5,  // of the copier
                wrapped_copy_instructions = 17, bulk_round_instructions = 40, bulk_instructions = 4.9,
                crowding_cost = 0.098, crowding_bytes = 40000,  // more in flight on an SM drives a tile's margins out of L2
                shared_registers = 1.1,  // for each word and field, if cells have arithmetic in common
                reducing_registers = 3,  // for each word, beside the copier's addresses
                moves_per_word = 0.2,  // wide accesses want their registers in a row
                barrier_cycles = 30, bulk_barrier_cycles = 260,
                branch_cycles = 120,  // over code that seldom runs: a search for points, or a second division
                window_moves = 0.39,  // for each word of a window that is not unrolled
                address_cycles = 140, f64_address_cycles = 100,  // f64 leaves every other issue slot free for them
                exchange_stall = 0.27, exchange_power = 1.7,  // halos share one memory, so a second block hides little
                cached_instructions = 2600,  // a loop that outgrows the 32 KiB cache waits for its own code
                fetch_instructions = 4000, most_fetch_cost = 0.3,
                spill_cost = 0.018, spill_margin = 18,  // spills start this many registers short of the limit
                shallow_dram_cost = 1.2, shallow_in_l2 = 0.7);  // a pass for leftover steps, against a deep one

/// One way to evaluate an update as the planes arrive: gathered from a window of planes, or scattered.
struct Streamed {
  Chain stencil;
  int partial_count;

  Streamed(Chain chain, int partials) : stencil(std::move(chain)), partial_count(partials) {
    for (InputArray& array : stencil.arrays) {
      // A written field arrives as the stage before produces it. Under `clamp`, a plane stands in for those before it.
      if (!stencil.is_input(array)) array.newest = stencil.program().stages[array.stage].reach.after[z_axis];
      if (!stencil.program().fields[array.field].sides[z_axis].any(Boundary::clamp)) continue;
      array.newest = std::max(array.newest, 0);
      if (array.wide()) array.last_wide = std::max(array.last_wide, 0);
    }
  }

  [[nodiscard]] int trail() const { return stencil.program().reach.before[z_axis]; }
  [[nodiscard]] int lead() const { return stencil.program().reach.after[z_axis]; }
};

bool reflects_along_z(const NamedField& field) { return field.sides[z_axis].reflecting(); }

/// Whether a plane is more than a row. If not, y is a batch, or has one cell.
bool has_tall_tiles(const KernelStencil& stencil) { return stencil.grid.reaches_along(y_axis); }

/// The gathered way is first.
std::vector<Streamed> ways_to_stream(const DeviceGrid& grid) {
  const Chain chain(grid);
  std::vector<Streamed> ways = {{chain, 0}};
  // Scattering would need the first plane's stand-ins before that plane has arrived.
  const auto has_stand_ins = [](const NamedField& field) {
    return field.sides[z_axis].any(Boundary::clamp) || reflects_along_z(field);
  };
  if (std::ranges::any_of(grid.program.fields, has_stand_ins) || chain.stage_count() > 1) return ways;
  const Scattered scattered = scatter(chain.grid);
  if (scattered.partial_count > 0)
    ways.emplace_back(chain.with_stage(scattered.grid.program.stages[0]), scattered.partial_count);
  return ways;
}

/// For one part of the batch.
std::int64_t block_count(const Header& header) {
  return ceil_div(static_cast<std::int64_t>(tile_count(header)) * header.column_planes, header.tilings[z_axis].pitch);
}

/// Whether neighbouring tiles write parts of the same sectors.
bool splits_sectors(const KernelStencil& stencil, const AxisTiling& along_x) {
  const std::int64_t seam = stencil.grid.sides[x_axis].periodic() ? 0 : along_x.margin - along_x.shift;
  const std::int64_t row = stencil.grid.shape[x_axis];
  return along_x.tiles > 1 && (seam | along_x.pitch | row) * stencil.element_bytes() % model::sector_bytes != 0;
}

/// A geometry with all that follows from it: its resources, its share of the grid, and its expected cost.
class PipelineConfig {
  const Target& target_;
  Geometry g_;

 public:
  const PatchLayout layout;
  const Streamed& update;  ///< The way that needs the fewest registers.
  const Chain& stencil = update.stencil;

  PipelineConfig(const std::vector<Streamed>& ways, const Target& target, const Geometry& g)
      : target_(target),
        g_(g),
        layout(layout_of(ways.front().stencil, g)),
        update(*std::ranges::min_element(ways, {}, [this](const Streamed& each) { return cells_kept(each); })) {}

  [[nodiscard]] int registers() const {
    // At a reflecting end, the planes on both sides of the centre wait for the selection between them.
    const bool reflects = std::ranges::any_of(stencil.program().fields, reflects_along_z);
    const int reflected = reflects && update.lead() > 0 ? 2 * layout.patch_cells() : 0;
    const int passing = reflected + stencil.most_in_a_stage([&](const InputArray& array) {
      return layout.patch_cells() + halo_cells(layout, array);
    });
    const int offsets = copies_are_uniform(g_, layout) ? 0 : copies_of(g_, layout) - 1;
    const int addresses =
        (stencil.loaded_count() + stencil.count(Flow::output)) * (4 + offsets * (layout.tile_y() > 1 ? 2 : 1));
    return (layout.threads_y > 1 ? 40 : 36) + addresses + (g_.steps * cells_kept(update) + passing) * stencil.words() +
           extra_registers(stencil, layout, g_.steps);
  }

  /// Whether a loop of so many planes is at most a little past the instruction cache. A longer one runs slower, and may
  /// take minutes to compile.
  [[nodiscard]] bool can_unroll(int planes) const {
    constexpr double most_instructions = 2500;
    return planes * g_.steps * step_cost(stencil, layout).instructions <= most_instructions &&
           planes * g_.steps * stencil.lookup_count() <= most_lookups;
  }

  /// After a window's length of planes it is back in the same registers, so unrolling by that leaves no moves.
  /// They cost less than jumping over so many copies of the search for points.
  [[nodiscard]] int window_unroll() const {
    const int planes = update.trail() + 1 + update.lead();
    return update.partial_count == 0 && stencil.lookup_count() == 0 && can_unroll(planes) ? planes : 1;
  }

  /// Only in a tall tile does a large part of each patch lie where a border may.
  [[nodiscard]] bool reloads_frozen() const {
    const auto is_fixed = [](const Sides& sides) { return sides.any(Boundary::fixed); };
    return update.partial_count > 0 && has_tall_tiles(stencil) && stencil.has_plain_fields() &&
           std::ranges::any_of(stencil.grid.sides, is_fixed);
  }

  [[nodiscard]] int shared_bytes() const {
    const int barrier_bytes = g_.bulk ? 8 * (g_.ahead + 1) : 0;
    const SharedLayout shared{g_,
                              layout,
                              stencil.flows().data(),
                              stencil.arrays.data(),
                              stencil.array_count(),
                              update.lead(),
                              reloads_frozen()};
    return barrier_bytes + layout.element_bytes * shared.start_of(static_cast<int>(stencil.flows().size()));
  }

  [[nodiscard]] int blocks_per_sm() const {
    const int capped = std::min(registers(), model::register_budget(g_.threads()));
    return model::occupancy(target_, {g_.threads(), capped, shared_bytes()}).blocks_per_sm;
  }

  /// The tiles and chunks of a pass of `depth` steps, which takes only as many groups as it needs.
  [[nodiscard]] Header header(int depth) const {
    constexpr std::int64_t longest_chunk = 1 << 24;  // a block counts its planes in 32 bits
    Header header = overlapped_tiles(stencil, layout, depth);
    const auto columns = static_cast<std::int64_t>(tile_count(header));
    const std::int64_t planes = header.tilings[z_axis].extent;
    const std::int64_t blocks =
        std::max<std::int64_t>(1, g_.waves * blocks_per_sm() * target_.sm_count / stencil.grid.batch);
    const std::int64_t shortest_chunk = lag(depth) + g_.ahead, penalty = end_penalty(depth);
    // At the grid's start, a chunk needs no planes to warm up on.
    const int saved = stencil.grid.sides[z_axis].periodic() ? 0 : depth * update.trail();
    if (g_.balanced) {
      const std::int64_t gap = lag(depth) + depth * update.trail() - saved + penalty + 2 * g_.batch;
      header.column_planes = gap + planes + penalty;
      header.tilings[z_axis] = {
          planes, std::clamp(ceil_div(columns * header.column_planes, blocks), shortest_chunk, longest_chunk), 1, gap};
      return header;
    }
    // As many chunks as fit in the waves, so that no wave is nearly empty.
    const std::int64_t chunks = std::max<std::int64_t>(1, blocks / columns);
    const bool has_room = chunks > 2 && planes / chunks > 4 * penalty;
    const std::int64_t gap = has_room ? std::max<std::int64_t>(penalty - saved, 0) : 0;
    const std::int64_t pitch =
        std::clamp(ceil_div(gap + planes + (has_room ? penalty : 0), chunks), shortest_chunk, longest_chunk);
    header.column_planes = round_up(gap + planes, pitch);
    header.tilings[z_axis] = {planes, pitch, 1, gap};
    return header;
  }

  [[nodiscard]] model::Estimate estimate(int depth) const {
    const Header tiles = header(depth);
    const PlaneCost cost = plane_cost();
    model::Demand demand{.block = {g_.threads(), registers(), shared_bytes()}, .steps = depth};
    demand.register_limit = model::register_budget(g_.threads(), blocks_per_sm());
    demand.blocks = block_count(tiles) * stencil.grid.batch;
    add_traffic(demand, tiles);

    const double uncached =
        std::max(0.0, std::max(g_.batch, window_unroll()) * cost.instructions - fitted.cached_instructions);
    const double fetching = 1 + std::min(uncached / fitted.fetch_instructions, fitted.most_fetch_cost);
    const double for_each_word = fitted.shared_registers * stencil.repeats * stencil.loaded_count() +
                                 (stencil.program().reductions.empty() || g_.bulk ? 0 : fitted.reducing_registers);
    const double wanted = registers() + for_each_word * layout.patch_cells() * stencil.words();
    const double spilling =
        1 + fitted.spill_cost * std::max(0.0, wanted + fitted.spill_margin - model::register_budget(g_.threads()));
    const double planes = tiles.tilings[z_axis].pitch + depth * update.trail() + lag(depth);
    const double warp_planes = demand.blocks * planes * g_.threads() / 32;
    demand.unit = stencil.unit();
    demand.flops = 2 * 32 * warp_planes * cost.arithmetic * fetching * spilling;
    const double stalls = g_.steps * layout.patch_cells() * stencil.division_stalls(g_.branchless_division);
    demand.instructions = warp_planes * (cost.instructions + stalls) * fetching * spilling;
    demand.shared_cycles = warp_planes * cost.shared_cycles * spilling;
    demand.load_conflict_ways = demand.store_conflict_ways = cost.conflict_ways;
    demand.unit_efficiency = fitted.unit_efficiency;
    const double branching = fitted.branch_cycles * g_.steps * (stencil.lookup_count() + g_.branchless_division);
    demand.block_latency_us =
        fitted.block_latency_us + planes * (stall_cycles(cost) + branching) / (target_.rates.clock_ghz * 1e3);
    demand.extra_us = model::launch_us(target_, true);
    return model::predict(target_, demand);
  }

 private:
  /// What a thread does for each plane.
  struct PlaneCost {
    double arithmetic = 0, instructions = 0, shared_cycles = 0, conflict_ways = 1, barriers = 0;
  };

  /// What a level keeps from one plane to the next.
  [[nodiscard]] int cells_kept(const Streamed& each) const {
    int cells = each.partial_count * layout.patch_cells();
    for (const InputArray& array : each.stencil.arrays) {
      cells += (array.newest - array.oldest) * layout.patch_cells();
      if (array.wide()) cells += (array.last_wide - array.first_wide) * halo_cells(layout, array);
    }
    return cells;
  }

  /// Planes between one that enters the pipeline and the one that is stored.
  [[nodiscard]] int lag(int depth) const { return depth * update.lead() + g_.groups * g_.batch; }

  /// What passing an end of the grid costs, in planes: a window also moves from register to register there, and each
  /// cell takes a selection.
  [[nodiscard]] int end_penalty(int depth) const {
    if (stencil.grid.sides[z_axis].periodic()) return 0;
    constexpr double instructions_per_word = 1.4;  // it decides the chunks, and so is no part of a refit
    const double extra = instructions_per_word * (cells_kept(update) + layout.patch_cells()) * stencil.words();
    const StepCost step = step_cost(stencil, layout);
    return static_cast<int>(lag(depth) * extra / std::max({1.0, step.instructions, step.arithmetic * stencil.words()}));
  }

  void add_traffic(model::Demand& demand, const Header& header) const {
    const double fields = stencil.loaded_share(), updated = stencil.stored_share(header.depth);
    const double array_bytes = static_cast<double>(stencil.grid.all_cells()) * layout.element_bytes;
    const double plane_bytes = layout.tile_cells() * layout.element_bytes;
    const double columns = stencil.block_count(header), column_planes = columns * header.tilings[z_axis].extent;
    const double chunk_starts = g_.balanced ? demand.blocks : demand.blocks - columns;
    const double warm_up = chunk_starts * header.depth * (update.trail() + update.lead()) / column_planes;
    const double loaded = column_planes * plane_bytes * (1 + warm_up), once = array_bytes * (1 + warm_up);

    demand.l2_bytes = fields * loaded + updated * array_bytes;
    // Tiles that are divided alike pass the same planes at about the same time, so L2 hides some of both costs.
    const double overlap_cost = g_.balanced ? fitted.balanced_overlap_cost : fitted.overlap_cost;
    const double seam_bytes = g_.balanced ? fitted.balanced_seam_bytes : fitted.seam_bytes;
    const AxisTiling& along_x = header.tilings[x_axis];
    const double seams = splits_sectors(stencil, along_x) ? 1.0 * stencil.grid.all_cells() / along_x.pitch : 0;
    const double written = array_bytes + seams * seam_bytes;
    demand.dram_bytes =
        (fields * (once + overlap_cost * (loaded - once)) + updated * written) / fitted.streaming_efficiency;
    if ((fields + updated) * array_bytes < target_.l2_bytes / 2.0) demand.dram_bytes = 0;
    const double crowding = blocks_per_sm() * plane_bytes * g_.batch * g_.ahead * fields / fitted.crowding_bytes;
    demand.dram_bytes *= 1 + fitted.crowding_cost * std::max(0.0, crowding - 1) * (loaded - once) / loaded;
    demand.bytes_in_flight = g_.async ? plane_bytes * g_.batch * g_.ahead * (fields + updated) : plane_bytes;
  }

  [[nodiscard]] PlaneCost plane_cost() const {
    const StepCost step = compiled_step_cost(stencil, layout, std::max(g_.batch, window_unroll()));
    const int fields = stencil.loaded_count(), updated = stencil.carried_count();
    const auto inputs =
        std::ranges::count_if(stencil.arrays, [&](const auto& array) { return stencil.is_input(array); });
    const int patches = 2 * updated + g_.steps * static_cast<int>(inputs),
              patch_words = layout.patch_cells() * stencil.words();
    const int drained = stores_directly(g_, layout) ? 0 : updated, runs = layout.cells_x / layout.run();
    int fresh_stages = 0, last_fresh = -1;
    for (const InputArray& array : stencil.arrays) {
      if (needs_halo_at_once(layout, array) && std::exchange(last_fresh, array.stage) != array.stage) ++fresh_stages;
    }

    PlaneCost cost{.arithmetic = g_.steps * step.arithmetic, .conflict_ways = 1.0 * power_of_two_in(runs, 8)};
    cost.barriers = (1.0 + fresh_stages * g_.steps) / g_.batch;
    const double copy = copies_are_uniform(g_, layout) ? fitted.copy_instructions : fitted.wrapped_copy_instructions;
    const double copying =
        g_.bulk ? fitted.bulk_instructions * (fields + updated) + fitted.bulk_round_instructions / g_.batch
                : (fields + updated) * (fitted.plane_instructions + copy * copies_of(g_, layout)) +
                      fitted.round_instructions / g_.batch;
    const double moves = fitted.moves_per_word * patch_words * (updated + (layout.threads_y > 1 ? 2 * g_.steps : 0));
    cost.instructions = g_.steps * step.instructions + patches * layout.cells_y * runs + copying + moves;
    if (g_.batch == 1 && window_unroll() == 1 && update.partial_count == 0)
      cost.instructions += fitted.window_moves * g_.steps * cells_kept(update) * stencil.words();
    cost.shared_cycles = g_.steps * step.shared_cycles +
                         patch_words * (patches * cost.conflict_ways + 1.0 * (fields + drained) / g_.groups);
    return cost;
  }

  /// The warps of a block move in step, so for a while after each barrier none has arithmetic to do.
  [[nodiscard]] double stall_cycles(const PlaneCost& cost) const {
    const double exchanging = fitted.exchange_stall * cost.shared_cycles * g_.threads() / 32 *
                              std::pow(blocks_per_sm(), fitted.exchange_power);
    if (layout.threads_y > 1) return fitted.barrier_cycles * cost.barriers + exchanging;
    if (g_.bulk) return fitted.bulk_barrier_cycles * cost.barriers;
    return (stencil.unit() == Unit::f64 ? fitted.f64_address_cycles : fitted.address_cycles) * cost.barriers;
  }
};

using Values = std::vector<int>;

/// A thread's patch, and the steps that it takes. Where planes are rows, a group is one warp and its tile a strip.
void add_patch(Space<Geometry>& s, const Chain& stencil) {
  const bool is_3d = has_tall_tiles(stencil);
  if (is_3d) {
    s.tunable("lanes", &Geometry::lanes, {8, 16, 32}, "lanes of a warp along x").by_default(16);
    s.tunable("threads_y", &Geometry::threads_y, {4, 8, 12, 16, 24, 32}, "threads of a group along y").by_default(8);
    s.tunable("cells_x", &Geometry::cells_x, {2, 4, 6, 8}, "cells along x in a thread's registers");
    s.tunable("cells_y", &Geometry::cells_y, {1, 2, 3, 4, 5, 6, 7, 8}, "rows in a thread's registers").by_default(2);
  } else {
    s.fix("lanes", &Geometry::lanes, 32);
    s.fix("threads_y", &Geometry::threads_y, 1);
    s.fix("cells_y", &Geometry::cells_y, 1);
    // Lanes that lie an odd number of runs apart meet in no bank.
    const Values cells = stencil.words() == 1 ? Values{4, 6, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 36}
                                              : Values{2, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 18};
    s.tunable("cells_x", &Geometry::cells_x, cells, "cells of a row in a thread's registers").by_default(6);
  }
  limit_patch(s, stencil);
  s.tunable("steps", &Geometry::steps, is_3d ? Values{1, 2, 3, 4, 5, 6} : Values{1, 2, 3, 4, 5, 6, 8},
            "time steps that each group of warps takes");
  s.tunable("groups", &Geometry::groups, is_3d ? Values{1, 2, 3} : Values{1, 2, 4, 6, 8, 12},
            "groups of warps in the pipeline; a pass takes steps x groups time steps")
      .by_default(2);
  s.require("a block has at most 1024 threads", [](const Geometry& g) { return g.threads() <= 1024; });
  s.prune("a block has at most 512 threads", [](const Geometry& g) { return g.threads() <= 512; });
  limit_depth(s, stencil, &Geometry::depth);
}

/// One row, or a window of them if any patch of `s` is small enough to unroll so far.
Values batches(const Space<Geometry>& s, const std::vector<Streamed>& ways, const Target& target) {
  const int window = std::max(ways.front().trail() + 1 + ways.front().lead(), 2);
  const bool unrolls = std::ranges::any_of(s.axes().configs(), [&](const search::Config& patch) {
    return PipelineConfig(ways, target, s.geometry(patch)).can_unroll(window);
  });
  return unrolls ? Values{1, window} : Values{1};
}

void add_copies(Space<Geometry>& s, const std::vector<Streamed>& ways, const Target& target) {
  const KernelStencil& stencil = ways.front().stencil;
  if (has_tall_tiles(stencil)) {
    s.fix("batch", &Geometry::batch, 1);
    s.tunable("ahead", &Geometry::ahead, {1, 2, 3}, "planes in flight from global memory");
  } else {
    s.tunable("bulk", &Geometry::bulk, {false, true}, "copy each row, in or out, with one TMA instruction");
    s.require("bulk copies need sm_90, and strips of aligned rows of the arithmetic's type that lie within the grid",
              [&stencil, can_copy = target.has(Feature::tma) && stencil.has_plain_fields()](const Geometry& g) {
                const PatchLayout layout = layout_of(stencil, g);
                return !g.bulk || (can_copy && layout.inside && layout.pack * layout.element_bytes == 16);
              });
    s.tunable("batch", &Geometry::batch, batches(s, ways, target), "rows that pass between two barriers");
    s.tunable("ahead", &Geometry::ahead, {1, 2, 4}, "batches in flight from global memory");
  }
  s.prune("only asynchronous copies gain by running further ahead",
          [](const Geometry& g) { return g.async || g.ahead == 1; });
}

class Fused final : public Template<Geometry> {
 public:
  Fused(const Grid& grid, const Target& target)
      : Template("stencil/fused", target),
        ways_(ways_to_stream(with_rows_as_planes(DeviceGrid(grid)))),
        steps_(grid.steps) {
    Space<Geometry> s;
    s.fix("async", &Geometry::async, target.has(Feature::async_copy));
    add_patch(s, stencil());
    s.require("the unrolled code is short enough to compile", [this](const Geometry& g) {
      return g.steps * step_cost(stencil(), layout_of(stencil(), g)).arithmetic <= 2048;
    });
    s.prune("the windows fit in registers", [this](const Geometry& g) {
      const PipelineConfig config = config_of(g);
      return config.registers() <= model::register_budget(g.threads());
    });
    add_copies(s, ways_, target);
    s.prune("a batch's unrolled code is near the instruction cache's size",
            [this](const Geometry& g) { return g.batch == 1 || config_of(g).can_unroll(g.batch); });
    s.require("the rings and handovers fit in shared memory", [this](const Geometry& g) {
      return config_of(g).shared_bytes() <= this->target().shared_bytes_per_block;
    });
    add_branchless_division(s, stencil());
    s.require("a scattered update cannot start again",
              [this](const Geometry& g) { return !g.branchless_division || config_of(g).update.partial_count == 0; });
    s.launch_tunable("balanced", &Geometry::balanced, {false, true},
                     "give every block the same work, even if that spans tiles");
    s.launch_tunable("waves", &Geometry::waves, has_tall_tiles(stencil()) ? Values{1, 2, 3, 4, 6, 8} : Values{1, 2, 3},
                     "times that the blocks fill the GPU, which sets the length of a block's chunk");
    s.prune("balanced blocks need only one wave", [](const Geometry& g) { return !g.balanced || g.waves == 1; });
    s.prune("another wave makes more chunks", [this](Geometry g) {
      const auto chunks = [&] { return block_count(config_of(g).header(g.depth())); };
      const std::int64_t more = chunks();
      return --g.waves == 0 || chunks() < more;
    });
    declare(std::move(s));
  }

 private:
  [[nodiscard]] const Chain& stencil() const { return ways_.front().stencil; }
  [[nodiscard]] PipelineConfig config_of(const Geometry& g) const { return {ways_, target(), g}; }

  [[nodiscard]] std::string prelude(const Geometry& g) const override {
    const PipelineConfig config = config_of(g);
    return patch_prelude(config.stencil, config.layout, config.blocks_per_sm()) +
           fmt::format(
               "namespace tiletune::stencil {{\nconstexpr int partial_count = {}, window_unroll = {};\n"
               "constexpr bool reloads_frozen = {}, divides = {};\n}}\n",
               config.update.partial_count, config.window_unroll(), config.reloads_frozen(),
               stencil().program().operations.of(Cost::division) > 0);
  }

  [[nodiscard]] Pass pass(const std::string& suffix, const Geometry& g, int depth) const {
    const PipelineConfig config = config_of(g);
    const Header header = config.header(depth);
    Launch launch = config.stencil.launch_without_fields("tiletune_stencil_fused" + suffix, header, g.threads(),
                                                         config.shared_bytes());
    launch.grid = {static_cast<std::uint32_t>(block_count(header)), static_cast<std::uint32_t>(stencil().grid.batch)};
    return {depth, {launch}, depth * config.estimate(depth).time_us};
  }

  [[nodiscard]] Plan plan_for(const Geometry& g) const override {
    std::vector passes = {g.depth() == 1 ? pass("", g, 1) : pass("_single", g.shallow(1), 1)};
    if (g.has_half_depth()) passes.push_back(pass("_half", g.shallow(g.steps / 2), g.steps / 2));
    for (int depth = std::max(g.steps, 2); depth <= g.depth(); depth += g.steps) passes.push_back(pass("", g, depth));
    return stencil().plan(passes);
  }

  /// The time of a typical call, in deep launches, if one that takes leftover steps costs `shallow`.
  [[nodiscard]] double passes_in_call(const Geometry& g, double shallow) const {
    if (g.depth() == 1) return static_cast<double>(steps_);
    if (stencil().launches_in_pairs()) {
      const std::int64_t left = steps_ % (2 * g.steps), deep = 2 * ceil_div(steps_ - left, 2 * g.depth());
      const bool has_halves = g.has_half_depth() && left >= g.steps;
      return static_cast<double>(deep) + static_cast<double>(has_halves ? left - g.steps + 2 : left) * shallow;
    }
    double least = std::numeric_limits<double>::infinity();
    for (std::int64_t left = steps_ % g.steps; left <= std::min<std::int64_t>(steps_, 2 * g.steps); left += g.steps) {
      const std::int64_t shallow_passes = g.has_half_depth() && left == g.steps ? 2 : left;
      std::int64_t deep = ceil_div(steps_ - left, g.depth());
      deep += (deep + shallow_passes + steps_) % 2;
      if (deep * g.steps <= steps_ - left) least = std::min(least, deep + shallow_passes * shallow);
    }
    return std::min(least, steps_ * shallow);
  }

  [[nodiscard]] model::Estimate estimate_for(const Geometry& g) const override {
    model::Estimate estimate = config_of(g).estimate(g.depth());
    const double pass_us = estimate.time_us * g.depth();
    // A single step takes the traffic of a whole pass, and at least its share of the arithmetic.
    const double traffic_us = estimate.demand.dram_bytes / (target().rates.dram_gb_s * 1e3);
    const double shallow = std::min(1.0, fitted.shallow_dram_cost * std::max(traffic_us, estimate.time_us) / pass_us);
    estimate.time_us = pass_us * passes_in_call(g, traffic_us > 0 ? shallow : fitted.shallow_in_l2) / steps_;
    estimate.time_us += stencil().framing_us(target(), static_cast<double>(estimate.demand.blocks));
    return estimate;
  }

  std::vector<Streamed> ways_;
  std::int64_t steps_;
};

}  // namespace
}  // namespace tiletune::stencil::fused

std::unique_ptr<tiletune::Family> tiletune::stencil::bind_fused(const Problem& problem, const Target& target) {
  const Grid* grid = grid_if(problem, {Type::f32, Type::f64});
  return grid && grid->program.rank > 1 && can_fuse(*grid) ? std::make_unique<fused::Fused>(grid_to_fuse(*grid), target)
                                                           : nullptr;
}

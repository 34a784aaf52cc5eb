#include "kernel_templates/gemm/common/traffic.hpp"

#include <algorithm>
#include <cmath>

namespace tiletune::gemm {
namespace {

/// L2 is built in two halves that each keep a copy of what their SMs read.
constexpr double usable_l2_share = 0.4;

/// Adds one input's copies, for a single step of a single block.
void add_copy(model::Demand& step, const TileCopy& copy, Load path) {
  const int bytes = copy.tile.element_bytes;
  const auto line = [&](int lane) { return lane / copy.lanes(); };
  const auto along = [&](int lane) { return lane % copy.lanes() * copy.vector; };
  const auto to = model::warp_addresses([&](int lane) { return copy.shared_offset(line(lane), along(lane)) * bytes; });
  const int stores = copy.transposes() ? copy.vector : 1, store_bytes = copy.vector_bytes() / stores;
  const int store_cycles = model::shared_cycles(to, store_bytes);

  const int run_bytes = std::min(32, copy.lanes()) * copy.vector_bytes();
  const int cache_lines = ceil_div(32, copy.lanes()) * ceil_div(run_bytes, 128);
  const double warp_copies = copy.lines() * copy.vectors_in_line() / 32.0;
  const double texture_cycles = path == Load::texture ? 8 : 0;
  step.shared_cycles += warp_copies * (stores * store_cycles + std::max<double>(cache_lines, texture_cycles));
  step.instructions +=
      warp_copies * (path == Load::async ? 1.5 : 1.5 + stores) + 2.0 * copy.passes() * copy.threads / 32;
  step.store_conflict_ways = std::max(step.store_conflict_ways, 1.0 * store_cycles / std::max(1, store_bytes / 4));
  step.sector_use = std::min(step.sector_use, 1.0 * run_bytes / round_up(run_bytes, 32));
}

}  // namespace

model::Demand tiled_demand(const Planner& planner, const Target& target, const Tiling& tiling, int band, int resident) {
  const Product& p = planner.product();
  const Form& form = planner.form();
  const int factor_bytes = form.factor_bytes() * (form.is_split() ? split_terms : 1);
  const double a_bytes = stored_bytes(p.a, p.batch, factor_bytes), b_bytes = stored_bytes(p.b, p.batch, factor_bytes);
  const double d_bytes = stored_bytes(p.d, p.batch, form.output_bytes()) * (p.add_c ? 2.0 : 1.0);

  // Tiles that run together share their loads in L2. A band of A, or all of B, may even stay there between waves.
  const double rows = std::max<double>(1, tiling.rows), columns = std::max<double>(1, tiling.columns);
  const double height = std::min(rows, std::max<double>(band, resident / columns));
  const double width = std::clamp(resident / height, 1.0, columns);
  const double room_bytes = usable_l2_share * target.l2_bytes * std::max<double>(1, p.batch);
  const double a_reads = a_bytes * height / rows < room_bytes / 2 ? 1 : columns / width;
  const double b_reads = b_bytes < room_bytes ? 1 : rows / height;

  const double loaded_elements = 1.0 * p.batch * p.k * (p.m * tiling.columns + p.n * tiling.rows);
  return {.blocks = tiling.work,
          .flops = 2.0 * tiling.work * tiling.tile_m * tiling.tile_n * tiling.steps_in_split * tiling.tile_k,
          .l2_bytes = loaded_elements * factor_bytes + d_bytes,
          .dram_bytes = a_bytes * a_reads + b_bytes * b_reads + d_bytes,
          .extra_us = planner.overhead_us(tiling)};
}

void add_pipeline(model::Demand& demand, const Pipeline& pipeline, double steps) {
  constexpr double loop_instructions = 16;
  model::Demand step{.instructions = loop_instructions * pipeline.a.threads / 32};
  add_copy(step, pipeline.a, pipeline.path);
  add_copy(step, pipeline.b, pipeline.path);
  demand.instructions += steps * step.instructions;
  demand.shared_cycles += steps * step.shared_cycles;
  demand.store_conflict_ways = step.store_conflict_ways;
  demand.sector_use = step.sector_use;
  demand.l2_bytes /= step.sector_use;
  // All stages but the one in use are on their way, though of a ragged tile only what lies inside.
  demand.bytes_in_flight = (pipeline.stages - 1) * demand.l2_bytes / std::max(1.0, steps);
}

void add_shared_loads(model::Demand& demand, double count, const model::WarpAddresses& addresses, int width_bytes) {
  const int cycles = model::shared_cycles(addresses, width_bytes);
  demand.instructions += count;
  demand.shared_cycles += count * cycles;
  demand.load_conflict_ways = std::max(demand.load_conflict_ways, 1.0 * cycles / std::max(1, width_bytes / 4));
}

}  // namespace tiletune::gemm

#include "kernel_templates/gemm/common/family.hpp"

#include <bit>

#include "kernel_templates/gemm/weight_only/geometry.hpp"

namespace tiletune::gemm::weight_only {
namespace {

TILETUNE_FITTED(fitted, "gemm/weight_only", hopper_efficiency = 0.4, first_load_us = 1.4, cluster_us = 1.2,
                prefetched_us = 0.067, long_prefetch_us = 0.1, late_launch_us = 0.1,
                crowded_us = 0.074,  // the next kernel finds no room to set up
                sharing_us = 0.1,  // with more room than it needs, its blocks are not spread evenly
                stage_latencies = 2.1,  // of DRAM, since a load queues behind those of all other SMs
                converting_cost = 1.8,  // the units that convert take a warp in two cycles
                step_instructions = 44, copy_instructions = 3, scale_instructions = 5, prologue_instructions = 160,
                store_instructions = 50);

constexpr int long_prefetch = 16, raster_group = 16;

Tiling tiling(const Planner& planner, const Geometry& g) {
  return planner.tiling(g.tile_m, g.tile_n(), g.tile_k, g.split_k_per_sm * planner.target().sm_count / g.cluster_k);
}

std::int64_t blocks(const Planner& planner, const Geometry& g) { return tiling(planner, g).most_work * g.cluster_k; }

/// Of the busiest team.
std::int64_t steps(const Planner& planner, const Geometry& g) {
  return ceil_div(tiling(planner, g).steps_in_split, g.cluster_k * g.warps_k);
}

/// That are multiplied by the same weights.
std::int64_t typical_rows(const Product& p) { return p.is_grouped() ? ceil_div(p.m, std::ssize(p.group_ends)) : p.m; }

model::Block block_of(const Planner& planner, const Geometry& g) {
  return {g.threads(), g.registers(), g.shared_bytes() + planner.group_table_bytes(), g.cluster_k};
}

void add_tile(Space<Geometry>& s, const Planner& planner) {
  const Product& p = planner.product();
  const std::int64_t rows = typical_rows(p);
  s.tunable("tile_m", &Geometry::tile_m,
            sizes_for(std::min(p.m, 4 * rows), {1, 8, 16, 32, 64, 128}, std::clamp<std::int64_t>(rows / 2, 8, 32)),
            "rows of D in a block's tile, and in each warp's")
      .by_default(16);
  s.tunable("warp_n", &Geometry::warp_n, {16, 32, 48, 64}, "columns of D in a warp's tile").by_default(32);
  s.tunable("warps_n", &Geometry::warps_n, {1, 2, 4, 8}, "warps side by side in a team, which share A").by_default(4);
  s.require("a strip holds only gates or only ups",
            [](const Geometry& g) { return g.order().run % packed::strip_columns == 0; });
  s.prune("most of a wide tile lies in D",
          [&](const Geometry& g) { return g.tile_n() <= 128 || g.tile_n() < 2 * p.n; });
  s.prune("a tile is at least twice as wide as it is high, or A would crowd the weights out of L2's bandwidth",
          [](const Geometry& g) { return g.tile_n() >= std::min(128, 2 * g.tile_m); });
  s.tunable("warps_k", &Geometry::warps_k, {1, 2, 4, 8, 16}, "teams of a block, each of which takes a part of k");
  s.require("a block has at most 16 warps", [](const Geometry& g) { return g.threads() <= 512; });
  s.prune("a block has a warp for each scheduler", [](const Geometry& g) { return g.threads() >= 128; });
}

void add_ring(Space<Geometry>& s, const Planner& planner) {
  const std::int64_t k = planner.product().k;
  s.tunable("tile_k", &Geometry::tile_k, sizes_for(k, {64, 128, 256}), "values of k in a stage").by_default(128);
  s.require("a thread's values fit in registers, or nearly",
            [](const Geometry& g) { return g.registers() <= model::register_budget(g.threads()) + 12; });
  s.prune("a warp's step is long enough to pay for its barrier, and no longer", [](const Geometry& g) {
    const int chunks = g.strips() * g.chunks();
    return chunks >= 2 && chunks <= 8 && chunks * g.octets() <= 64 && g.activation_copies() <= 8;
  });
  s.prune("a thin tile reads at least 1 KiB of a strip at once",
          [=](const Geometry& g) { return g.tile_m > 8 || g.strip_bytes() >= 1024 || g.tile_k >= k; });
  s.prune("every team has a step",
          [=](const Geometry& g) { return g.warps_k == 1 || g.warps_k <= ceil_div(k, g.tile_k); });
  s.tunable("stages", &Geometry::stages, {3, 4, 6, 8}, "pipeline stages of each team: activations and codes");
  s.require("the stages fit in shared memory", [&](const Geometry& g) {
    return g.shared_bytes() + planner.group_table_bytes() <= planner.target().shared_bytes_per_block;
  });
}

void add_launch(Space<Geometry>& s, const Planner& planner) {
  const Target& gpu = planner.target();
  const bool is_grouped = planner.product().is_grouped(), has_clusters = gpu.cluster_capacity.front() > 0;
  s.fix("has_clusters", &Geometry::has_clusters, has_clusters && !is_grouped);
  s.launch_tunable("cluster_k", &Geometry::cluster_k,
                   has_clusters && !is_grouped ? std::vector{1, 2, 4, most_cluster_k} : std::vector{1},
                   "blocks of a cluster that split k, and reduce through shared memory");
  s.require("the GPU runs such clusters",
            [&](const Geometry& g) { return g.cluster_k == 1 || gpu.cluster_capacity.at(g.cluster_k - 1) > 0; });
  add_split_k(s, planner, {0, 1, 2, 4}, tiling);
  s.require("the blocks fit in a grid", [&](const Geometry& g) { return blocks(planner, g) <= most_blocks; });
  s.prune("blocks split k only while SMs would idle, and leave each team a few steps", [&](const Geometry& g) {
    return (g.cluster_k == 1 && g.split_k_per_sm == 0) ||
           (blocks(planner, g) * g.threads() <= std::int64_t{768} * gpu.sm_count && steps(planner, g) >= 2);
  });
  s.prune("a reducing kernel is for what clusters cannot split", [](const Geometry& g) {
    return g.split_k_per_sm == 0 || !g.has_clusters || (g.cluster_k == 1 && g.tile_m > 16) ||
           g.cluster_k == most_cluster_k;
  });
  s.prune("a long product uses most SMs", [&, is_grouped](const Geometry& g) {
    return is_grouped || steps(planner, g) <= 4 || 2 * blocks(planner, g) >= gpu.sm_count;
  });
  s.prune("k has a step for nearly every stage",
          [&](const Geometry& g) { return g.stages == 3 || g.stages <= steps(planner, g) + 2; });

  add_early_launch(s, gpu);
  // With groups, the previous kernel may still be deciding which tiles there are.
  s.launch_tunable(
      "prefetch", &Geometry::prefetch,
      gpu.has(Feature::dependent_launch) && !is_grouped ? std::vector{0, 4, long_prefetch} : std::vector{0},
      "steps of each team's weights to prefetch into L2 while the previous kernel still runs");
  s.prune("a long prefetch has an early launch, and that many steps", [&](const Geometry& g) {
    return g.prefetch < long_prefetch || (g.early_launch && 2 * steps(planner, g) >= long_prefetch);
  });
}

void declare(Space<Geometry>& s, const Planner& planner) {
  add_tile(s, planner);
  add_ring(s, planner);
  add_launch(s, planner);
}

/// For each height, tiles for a narrow B and for a wide one. A problem's space has at most three of the heights.
std::vector<std::string> shortlist(const Planner& planner) {
  if (planner.target().has(Feature::wgmma) && typical_rows(planner.product()) > 64) return {};
  return {"tile_m=1 warp_n=16 warps_n=1 warps_k=8 tile_k=128 stages=4",
          "tile_m=1 warp_n=48 warps_n=1 warps_k=8 tile_k=128 stages=4",
          "tile_m=1 warp_n=32 warps_n=4 warps_k=1 tile_k=128 stages=4",
          "tile_m=8 warp_n=16 warps_n=1 warps_k=8 tile_k=128 stages=3",
          "tile_m=8 warp_n=16 warps_n=2 warps_k=4 tile_k=128 stages=6",
          "tile_m=8 warp_n=32 warps_n=2 warps_k=4 tile_k=128 stages=4",
          "tile_m=8 warp_n=32 warps_n=4 warps_k=1 tile_k=128 stages=4",
          "tile_m=16 warp_n=32 warps_n=2 warps_k=4 tile_k=128 stages=3",
          "tile_m=16 warp_n=48 warps_n=2 warps_k=4 tile_k=64 stages=4",
          "tile_m=16 warp_n=32 warps_n=4 warps_k=1 tile_k=128 stages=3",
          "tile_m=32 warp_n=32 warps_n=2 warps_k=2 tile_k=64 stages=4",
          "tile_m=32 warp_n=32 warps_n=4 warps_k=2 tile_k=64 stages=4",
          "tile_m=32 warp_n=48 warps_n=4 warps_k=1 tile_k=64 stages=4",
          "tile_m=64 warp_n=32 warps_n=4 warps_k=1 tile_k=64 stages=4",
          "tile_m=64 warp_n=32 warps_n=8 warps_k=1 tile_k=64 stages=3",
          "tile_m=128 warp_n=32 warps_n=8 warps_k=1 tile_k=64 stages=4"};
}

Launch launch(const Planner& planner, const Geometry& g) {
  Launch launch =
      planner.main_launch(g.tile_m, g.tile_n(), blocks(planner, g), g.threads(), block_of(planner, g).shared_bytes);
  KernelArguments arguments{planner.arguments(tiling(planner, g), raster_group, g.early_launch),
                            std::countr_zero(static_cast<u32>(g.cluster_k)), g.prefetch};
  arguments.gemm.group_table_offset = g.shared_bytes();
  launch.cluster = {static_cast<u32>(g.cluster_k)};
  launch.set_argument(arguments);
  return launch;
}

/// One warp's instructions and cycles of shared memory, for one step.
model::Demand step_demand(const Planner& planner, const Geometry& g) {
  const double chunks = g.strips() * g.chunks(), code_loads = g.strips() * g.strip_bytes() / 512.0;
  const double matrix_loads = 2.0 * g.chunks() * g.octets();
  const double scales = g.strips() * g.scales_in_step() * (g.traits.b.scales.has_zeros ? 2 : 1);
  const double rows = std::min<double>(g.tile_m, typical_rows(planner.product()));
  return {.instructions = chunks * (16 * instructions_per_pair(g.traits) * fitted.converting_cost + 4 * g.octets()) +
                          matrix_loads + (code_loads + g.activation_copies()) * fitted.copy_instructions +
                          scales * fitted.scale_instructions + fitted.step_instructions,
          .shared_cycles = 8 * code_loads + 4 * matrix_loads + 5 * scales + rows * g.chunks() / g.warps_n};
}

double scale_bytes(const Product& p) {
  if (!p.b.scales) return 0;
  const std::vector<OperandAxis>& axes = p.b.scales->operand.axes;
  const int bytes = size_of(p.b.scales->operand.type) + (p.b.scales->has_zeros ? 1 : 0);
  return p.share_of_b() * axes[0].extent * axes[1].extent * axes[2].extent * bytes;
}

/// What it costs to follow another such kernel in a stream.
double handover_us(const Target& gpu, const model::Demand& demand, const Geometry& g) {
  if (!gpu.has(Feature::dependent_launch)) return 0;
  // How many kernels like this one fit on the SMs at once.
  const int kernels = model::occupancy(gpu, demand.block).blocks_per_sm / ceil_div(demand.blocks, gpu.sm_count);
  const double prefetch_us = g.prefetch == long_prefetch ? fitted.long_prefetch_us : 0;
  if (!g.early_launch) return fitted.late_launch_us + fitted.crowded_us + prefetch_us;
  if (kernels < 2) return fitted.crowded_us + prefetch_us;
  return fitted.sharing_us * (kernels - 2) + prefetch_us - (g.prefetch > 0 ? fitted.prefetched_us : 0);
}

model::Estimate estimate(const Planner& planner, const Geometry& g) {
  const Target& gpu = planner.target();
  const Tiling t = tiling(planner, g);
  model::Demand demand = planner.demand(t, raster_group, gpu.sm_count);
  demand.blocks = t.work * g.cluster_k;
  demand.block = block_of(planner, g);
  demand.register_limit = model::register_budget(g.threads(), g.blocks_per_sm());
  demand.block_start_us = block_start_us(g.early_launch);
  demand.flops *= 8.0 * g.octets() / g.tile_m;
  if (gpu.has(Feature::wgmma)) demand.unit_efficiency = fitted.hopper_efficiency;
  demand.dram_bytes += scale_bytes(planner.product());
  demand.l2_bytes += scale_bytes(planner.product());

  const model::Demand step = step_demand(planner, g);
  const double warps = g.threads() / 32.0, team_steps = steps(planner, g);
  const double vectors = std::min<double>(g.tile_m, typical_rows(planner.product())) * g.tile_n() / (4 * 32);
  const double stores = vectors * (fitted.store_instructions + 4 * planner.instructions_per_sum() + 5 * g.warps_k);
  demand.instructions =
      demand.blocks * (warps * (team_steps * step.instructions + fitted.prologue_instructions) + stores);
  demand.shared_cycles = demand.blocks * (warps * team_steps * step.shared_cycles + 8 * vectors * g.warps_k);
  demand.bytes_in_flight =
      demand.l2_bytes / demand.blocks * std::min(1.0, (g.stages - 1) / team_steps) / fitted.stage_latencies;

  // The last step is multiplied once all loads are in, and nothing is multiplied while the sums leave.
  const double last_cycles = std::max(2.0, warps / 4) * step.instructions + stores / 2;
  demand.block_latency_us =
      fitted.first_load_us + last_cycles / (gpu.rates.clock_ghz * 1e3) + (g.cluster_k > 1 ? fitted.cluster_us : 0);
  demand.extra_us += handover_us(gpu, demand, g);
  return model::predict(gpu, demand);
}

}  // namespace
}  // namespace tiletune::gemm::weight_only

std::unique_ptr<tiletune::Family> tiletune::gemm::bind_weight_only(const Problem& problem, const Target& target) {
  using namespace weight_only;
  const auto p = problem.as<Product>();
  if (!p || !p->b.is_packed || !p->has_terms() || !target.has(Feature::mma_sync)) return nullptr;
  return make_family<Geometry>(*p, target,
                               {.name = "weight_only",
                                .types = {{Type::f16, Unit::tensor_16}, {Type::bf16, Unit::tensor_16}},
                                .needs = {.aligned_lines = true, .k_major_a = true},
                                .declare = declare,
                                .tiling = tiling,
                                .launch = launch,
                                .estimate = estimate,
                                .shortlist = shortlist,
                                .takes_packed_weights = true});
}

#include "kernel_templates/gemm/common/tma/ring.hpp"
#include "kernel_templates/gemm/skinny/geometry.hpp"

namespace tiletune::gemm::skinny {
namespace {

TILETUNE_FITTED(fitted, "gemm/skinny", gathered_bytes_per_us = 40e3, cluster_us = 1.1, cluster_block_us = 0.03,
                late_launch_us = 0.3, sharing_us = 0.05,  // blocks that may share an SM are not spread evenly
                long_prefetch_us = 0.3, prefetched_speedup = 4);

Tiling tiling(const Planner& planner, const Geometry& g) {
  return planner.tiling(g.tile_m(), g.tile_n(), g.stage().depth(),
                        g.split_k_per_sm * planner.target().sm_count / g.cluster_k);
}

std::int64_t blocks(const Planner& planner, const Geometry& g) { return tiling(planner, g).work * g.cluster_k; }
std::int64_t steps(const Planner& planner, const Geometry& g) {
  return ceil_div(tiling(planner, g).steps_in_split, g.cluster_k);
}

/// Tiles that share the wide input run side by side.
int raster_group(const Geometry& g) { return g.few_rows ? 16 : 1; }

/// Only the 64-row operand can come from registers, as packed weights must.
bool has_few_rows(const Product& p) { return p.m <= p.n || p.b.is_packed; }

void declare(Space<Geometry>& s, const Planner& planner) {
  const Product& p = planner.product();
  const Target& gpu = planner.target();
  s.fix("few_rows", &Geometry::few_rows, has_few_rows(p));
  const std::int64_t wide = has_few_rows(p) ? p.n : p.m, narrow = has_few_rows(p) ? p.m : p.n;
  s.tunable("tile_wide", &Geometry::tile_wide, sizes_for(wide, {64, 128}), "a tile's extent along D's wider side");
  s.tunable("tile_narrow", &Geometry::tile_narrow,
            sizes_for(narrow, {8, 16, 32, 48, 64, 96, 128}, lesser(32, narrow / 2)),
            "a tile's extent along D's narrower side")
      .by_default(64);
  require_whole_runs(s);
  s.prune("promoted sums fit in the registers of two blocks",
          [](const Geometry& g) { return !g.traits.promotes || g.tile_narrow <= (g.tile_wide == 64 ? 64 : 32); });
  s.launch_tunable("cluster_k", &Geometry::cluster_k, {1, 2, 3, 4, 6, 8},
                   "blocks of a cluster that split k, and reduce through shared memory")
      .formerly("cluster_splits");
  s.require("the GPU runs such clusters",
            [&](const Geometry& g) { return g.cluster_k == 1 || gpu.cluster_capacity.at(g.cluster_k - 1) > 0; });
  s.prune("every block has part of k",
          [&](const Geometry& g) { return g.cluster_k <= ceil_div(p.k, g.stage().depth()); });
  add_split_k(s, planner, {0, 1, 2}, tiling);
  s.require("the blocks fit in a grid", [&](const Geometry& g) { return blocks(planner, g) <= most_blocks; });
  s.prune("k is split only while SMs would idle",
          [&](const Geometry& g) { return g.cluster_k == 1 || blocks(planner, g) <= 2 * gpu.sm_count; });
  s.prune("k is deep enough to pay for a reducing kernel",
          [&](const Geometry& g) { return g.split_k_per_sm == 0 || (g.cluster_k <= 2 && steps(planner, g) >= 4); });
  const auto is_long = [&](const Geometry& g) { return steps(planner, g) > 64; };
  s.prune("a long product uses most SMs",
          [&, is_long](const Geometry& g) { return !is_long(g) || 3 * blocks(planner, g) >= 2 * gpu.sm_count; });
  add_stages(s, planner, steps);
  // Behind an early launch, the first SMs to come free would take two blocks each. Timing between kernels hides that.
  s.prune("a long single wave fills its SMs", [&, is_long](const Geometry& g) {
    return !is_long(g) || blocks(planner, g) > gpu.sm_count || blocks_sharing_sm(gpu, g) == 1;
  });
  add_early_launch(s, gpu);
  s.prune("an early launch can do harm only where blocks share SMs",
          [&](const Geometry& g) { return g.early_launch || blocks_sharing_sm(gpu, g) > 1; });
  add_prefetch(s, planner);
  s.prune("a long prefetch has an early launch, and room for the next kernel to wait", [&](const Geometry& g) {
    return g.prefetch < long_prefetch ||
           (g.early_launch && 3 * blocks(planner, g) <= 2 * blocks_sharing_sm(gpu, g) * gpu.sm_count);
  });
}

std::vector<std::string> shortlist(const Planner& planner) {
  const std::int64_t narrow = has_few_rows(planner.product()) ? planner.product().m : planner.product().n;
  if (narrow > 128) return {};
  // A box of a B that is not k-major has 64 columns, which must all be gates or all ups.
  const bool needs_two_boxes = planner.traits().gated == Gated::halves && !planner.traits().b.k_major;
  return each_with({narrow <= 8    ? "tile_narrow=8"
                    : narrow <= 16 ? "tile_narrow=16"
                                   : "tile_narrow=32"},
                   needs_two_boxes ? "tile_wide=128" : "tile_wide=64");
}

Launch launch(const Planner& planner, const Geometry& g) {
  const Arguments arguments = planner.arguments(tiling(planner, g), raster_group(g), g.early_launch);
  return ring_launch(planner, g, blocks(planner, g), g.cluster_k, {arguments, g.stages, g.prefetch, g.cluster_k});
}

model::Estimate estimate(const Planner& planner, const Geometry& g) {
  const Target& gpu = planner.target();
  model::Demand demand = planner.demand(tiling(planner, g), raster_group(g), gpu.sm_count);
  demand.blocks = blocks(planner, g);
  demand.block = {g.threads(), std::max(56, g.tile_narrow / 2 + 30), g.shared_bytes(), g.cluster_k};
  add_ring(demand, planner, g, 1.0 * demand.blocks * steps(planner, g));
  add_wgmma(demand, g.traits, g.stage(), g.tile_wide / slab_rows, 1.0 * demand.blocks * steps(planner, g));

  const double gathered_bytes = std::min<double>(g.tile_m(), planner.product().m) * g.tile_n() * 4;
  const double cluster_us = g.cluster_k > 1 ? fitted.cluster_us + fitted.cluster_block_us * g.cluster_k : 0;
  demand.block_latency_us = ring_fitted.first_load_us + cluster_us + gathered_bytes / fitted.gathered_bytes_per_us;
  demand.shared_cycles += demand.blocks * gathered_bytes / 32;
  demand.extra_us += (g.early_launch ? 0 : fitted.late_launch_us) + fitted.sharing_us * (blocks_sharing_sm(gpu, g) - 1);
  if (g.prefetch == long_prefetch) {
    // It holds up the loads behind it, but on spare SMs it has everything in L2 before its kernel starts.
    demand.extra_us += fitted.long_prefetch_us;
    const bool in_time = 2 * demand.blocks <= gpu.sm_count && steps(planner, g) <= long_prefetch;
    if (in_time) demand.bytes_in_flight *= fitted.prefetched_speedup;
  }
  return model::predict(gpu, demand);
}

}  // namespace
}  // namespace tiletune::gemm::skinny

std::unique_ptr<tiletune::Family> tiletune::gemm::bind_skinny(const Problem& problem, const Target& target) {
  using namespace skinny;
  const auto p = problem.as<Product>();
  if (!p || !suits_wgmma(*p, target) || p->math == Math::split || p->is_grouped()) return nullptr;
  const bool few_tiles = ceil_div(p->m, 128) * ceil_div(p->n, 128) * p->batch <= target.sm_count;
  if (p->b.is_packed && p->m > 128) return nullptr;
  if (!few_tiles && std::min(p->m, p->n) > 128) return nullptr;
  return make_family<Geometry>(
      *p, target,
      {"skinny", wgmma_types(), wgmma_needs(*p), declare, tiling, launch, estimate, wgmma_prelude, shortlist, true});
}

// The host side of persistent.cuh.
#pragma once

#include "kernel_templates/gemm/common/tma/ring.hpp"

namespace tiletune::gemm {

TILETUNE_FITTED(persistent_fitted, "gemm/common/tma", cluster_start_us = 0.19,
                crowding_us = 0.2,  // the next call's repacking may crowd onto the few SMs that this kernel leaves idle
                merging_clusters = 11, merging_in_waves = 1.5, multicast_power = 3.9,  // see `l2_merging`
                merging_alone = 2.8, merging_by_rows = 0.67, merging_in_clusters = 1.5, merging_in_pairs = 0.35,
                l2_power = 0.13, dram_power = 0.15, spare_power = 0.19, warming_us = 150,  // see `throttling`
                short_prefetch_gain_us = 0.12, short_prefetch_loss_us = 0.1, long_prefetch_us = 0.4);

int cluster_size(const auto& g) { return g.cluster_m * g.cluster_n * g.cluster_k; }

/// Clusters that run at once.
int capacity(const Target& target, const auto& g) {
  return cluster_size(g) == 1 ? target.sm_count : target.cluster_capacity.at(cluster_size(g) - 1);
}

/// In whole clusters.
Tiling persistent_tiling(const Planner& planner, const auto& g) {
  return planner.tiling(g.tile_m * g.cluster_m, g.tile_n * g.cluster_n, g.stage().depth(),
                        g.split_k_per_sm * capacity(planner.target(), g));
}

std::int64_t waves(const Planner& planner, const auto& g) {
  return ceil_div(persistent_tiling(planner, g).work, capacity(planner.target(), g));
}

std::int64_t persistent_stages(const Planner& planner, const auto& g) {
  const std::int64_t steps = persistent_tiling(planner, g).steps_in_split;
  return (g.cluster_k > 1 ? ceil_div(steps, g.cluster_k) : waves(planner, g) * steps) * g.traits.terms();
}

bool has_idle_sms(const Planner& planner, const auto& g) {
  return 2 * persistent_tiling(planner, g).work <= capacity(planner.target(), g);
}

/// A kernel that starts early gets SMs in the order in which they come free. If it is like this one, neighbouring tiles
/// then lie far apart and their loads no longer merge, which costs a long single wave of lone blocks up to a third.
bool scatters_next_kernel(const Planner& planner, const auto& g) {
  constexpr int most_short_steps = 16;
  const Tiling t = persistent_tiling(planner, g);
  return cluster_size(g) == 1 && std::min(t.rows, t.columns) > 1 && t.work <= planner.target().sm_count &&
         !has_idle_sms(planner, g) && t.steps > most_short_steps;
}

template <class Geometry>
void add_clusters(Space<Geometry>& s, const Planner& planner) {
  s.tunable("cluster_m", &Geometry::cluster_m, {1, 2}, "blocks of a cluster along m, which share B by multicast");
  s.tunable("cluster_n", &Geometry::cluster_n, {1, 2}, "blocks of a cluster along n, which share A by multicast");
  s.require("the GPU runs such clusters", [&](const Geometry& g) { return capacity(planner.target(), g) > 0; });
  s.prune("there are tiles to share with", [&p = planner.product()](const Geometry& g) {
    return (g.cluster_m == 1 || p.m > g.tile_m) && (g.cluster_n == 1 || p.n > g.tile_n);
  });
}

/// Declares how the blocks are launched.
template <class Geometry>
void add_persistent(Space<Geometry>& s, const Planner& planner) {
  require_whole_runs(s);
  add_split_k(s, planner, {0, 1}, persistent_tiling);
  s.launch_tunable("raster_group", &Geometry::raster_group, {1, 4, 8, 16},
                   "rows of tiles that are taken together, so that they share B in L2")
      .by_default(4)
      .formerly("band");
  s.prune("a large raster group is for many waves, and 1 for one wave without multicast of A", [&](const Geometry& g) {
    if (g.raster_group == 4) return true;
    const Tiling t = persistent_tiling(planner, g);
    const bool single_wave = t.rows * t.columns <= capacity(planner.target(), g);
    return t.columns > 1 && t.rows > std::max(1, g.raster_group / 2) &&
           (g.raster_group == 1 ? single_wave && g.cluster_n == 1 : !single_wave);
  });
  add_stages(s, planner, persistent_stages);
  add_early_launch(s, planner.target());
  s.prune("the next kernel starts early unless that scatters its blocks, or it repacks or reduces",
          [&](const Geometry& g) {
            return planner.repacks() || g.split_k_per_sm > 0 || g.early_launch != scatters_next_kernel(planner, g);
          });
  add_prefetch(s, planner);
  s.prune("a prefetch matters only for a single wave, and a long one needs idle SMs", [&](const Geometry& g) {
    return g.prefetch == 0 ||
           (waves(planner, g) == 1 && (g.prefetch < long_prefetch || planner.repacks() || has_idle_sms(planner, g)));
  });
}

Launch persistent_launch(const Planner& planner, const auto& g) {
  const Tiling t = persistent_tiling(planner, g);
  // No more blocks than the waves need, since idle SMs leave their power to the others. A range may need them all, and
  // so may other groups.
  const Product& p = planner.product();
  const std::int64_t clusters = g.cluster_k > 1 ? t.work
                                : p.m_ranged || p.n_ranged || p.is_grouped()
                                    ? std::min<std::int64_t>(t.most_work, capacity(planner.target(), g))
                                    : ceil_div(t.work, waves(planner, g));
  Launch launch = ring_launch(planner, g, clusters * cluster_size(g), cluster_size(g),
                              {planner.arguments(t, g.raster_group, g.early_launch), g.stages, g.prefetch});
  // Blocks that fit in pairs are placed in pairs, while other SMs idle.
  launch.shared_bytes = std::max(launch.shared_bytes, planner.target().shared_bytes_per_sm / 2);
  return launch;
}

/// Only whole cache lines merge, and only if enough clusters need them for some to be neighbours. Little merges of what
/// multicast has merged already. A single wave runs in step, so there the blocks' places decide: lone blocks merge
/// most, unless they go along a row, and those that split k least.
double l2_merging(const Planner& planner, const auto& g, const Tiling& t, double multicast) {
  const auto& fitted = persistent_fitted;
  const auto chance = [&](const InputView& input, std::int64_t clusters) {
    return is_cache_aligned(g.traits, input) ? std::min(1.0, (clusters - 1) / fitted.merging_clusters) : 0;
  };
  const double merged_rows = chance(planner.a(), t.columns) * t.tile_m + chance(planner.b(), t.rows) * t.tile_n;
  const double in_step = g.cluster_k > 1       ? fitted.merging_in_pairs
                         : cluster_size(g) > 1 ? fitted.merging_in_clusters
                         : g.raster_group == 1 ? fitted.merging_by_rows
                                               : fitted.merging_alone;
  const double gain =
      (waves(planner, g) == 1 ? in_step : fitted.merging_in_waves) / std::pow(multicast, fitted.multicast_power);
  return 1 + gain * (merged_rows / (t.tile_m + t.tile_n));
}

/// A prefetch pays if it is done, on spare SMs, before its kernel starts. Otherwise it holds up the loads behind it.
double prefetch_gain_us(const Planner& planner, const auto& g, std::int64_t blocks) {
  const auto& fitted = persistent_fitted;
  if (g.prefetch == 0) return 0;
  if (g.prefetch < long_prefetch)
    return blocks < 0.92 * planner.target().sm_count ? fitted.short_prefetch_gain_us : -fitted.short_prefetch_loss_us;
  const bool in_time = has_idle_sms(planner, g) && persistent_stages(planner, g) <= long_prefetch / 2;
  return in_time ? fitted.long_prefetch_us : -fitted.long_prefetch_us;
}

/// Long products run at the power limit, where every byte that is read from L2 or DRAM takes from the clock.
inline double throttling(const Target& gpu, const model::Demand& demand) {
  const auto& fitted = persistent_fitted;
  const double arithmetic_us = demand.flops / (gpu.rates.peak_tflops(demand.unit) * 1e6);
  const double moving_us = fitted.l2_power * demand.l2_bytes / (gpu.rates.l2_gb_s * 1e3) +
                           fitted.dram_power * demand.dram_bytes / (gpu.rates.dram_gb_s * 1e3);
  const double excess = std::max(0.0, moving_us / arithmetic_us - fitted.spare_power);
  return excess * arithmetic_us / (arithmetic_us + fitted.warming_us);
}

/// `add_consumers(demand, steps)` adds what the consumers do in all steps of all blocks.
model::Estimate persistent_estimate(const Planner& planner, const auto& g, int registers, const auto& add_consumers) {
  const Tiling t = persistent_tiling(planner, g);
  const Target& gpu = planner.target();
  model::Demand demand = planner.demand(t, g.raster_group, capacity(gpu, g));
  demand.blocks *= cluster_size(g);
  // A persistent block has its SM to itself, however little it takes.
  demand.block = {g.threads(), std::min(model::register_budget(g.threads()), registers), gpu.shared_bytes_per_block,
                  cluster_size(g)};
  const double steps = 1.0 * demand.blocks * t.steps_in_split / g.cluster_k;
  add_ring(demand, planner, g, steps);
  demand.multicast = 1.0 * g.cluster_m * g.cluster_n * (g.tile_m + g.tile_n) / (t.tile_m + t.tile_n);
  demand.merging = l2_merging(planner, g, t, demand.multicast);
  if (cluster_size(g) > 1) demand.extra_us += persistent_fitted.cluster_start_us;
  demand.extra_us += ring_fitted.first_load_us - prefetch_gain_us(planner, g, demand.blocks);
  if (planner.repacks() && g.early_launch && waves(planner, g) == 1) demand.extra_us += persistent_fitted.crowding_us;
  add_consumers(demand, steps);
  demand.unit_efficiency /= 1 + throttling(gpu, demand);
  model::Estimate estimate = model::predict(gpu, demand);
  estimate.demand.block.shared_bytes = g.shared_bytes();
  return estimate;
}

}  // namespace tiletune::gemm

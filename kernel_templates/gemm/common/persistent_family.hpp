#pragma once

#include "kernel_templates/gemm/common/ring_family.hpp"

namespace tiletune::gemm {

/// A family whose kernel is that of persistent.cuh.
template <class Geometry>
class PersistentTemplate : public RingTemplate<Geometry> {
 protected:
  using RingTemplate<Geometry>::RingTemplate;
  using RingTemplate<Geometry>::form;
  using RingTemplate<Geometry>::planner;
  using RingTemplate<Geometry>::product;
  using RingTemplate<Geometry>::require;
  using RingTemplate<Geometry>::target;

  void cluster_tunables() {
    this->tunable("cluster_m", &Geometry::cluster_m, {1, 2}, "blocks along m that share each load of B");
    this->tunable("cluster_n", &Geometry::cluster_n, {1, 2}, "blocks along n that share each load of A");
    require("there are tiles to share with", [this](const Geometry& g) {
      return (g.cluster_m == 1 || product().m > g.tile_m) && (g.cluster_n == 1 || product().n > g.tile_n) &&
             capacity(g) > 0;
    });
  }

  /// Declares those that follow `split_to`.
  void launch_tunables() {
    this->launch_tunable("band", &Geometry::band, {1, 4, 8, 16}, "rows of tiles that are swept together");
    require("deep bands are for many waves, and a band of 1 for a single wave without multicast of A",
            [this](const Geometry& g) {
              const Tiling t = tiling(g);
              const bool single_wave = t.rows * t.columns <= capacity(g);
              if (g.band == 4) return true;
              return t.columns > 1 && t.rows > std::max(1, g.band / 2) &&
                     (g.band == 1 ? single_wave && g.cluster_n == 1 : !single_wave);
            });
    this->stages_tunable();
    this->early_launch_tunable();
    require("an early launch can do harm only before a repacking or reducing kernel",
            [this](const Geometry& g) { return g.early_launch || repacks() || g.split_to > 0; });
    this->prefetch_tunable();
    require("a prefetch matters only for a single wave, and a long one needs somewhere to wait",
            [this](const Geometry& g) {
              return g.prefetch == 0 || (waves(g) == 1 && (g.prefetch < long_prefetch || repacks() || has_idle_sms(g)));
            });
  }

  /// In whole clusters.
  [[nodiscard]] Tiling tiling(const Geometry& g) const final {
    return planner().tiling(g.tile_m * g.cluster_m, g.tile_n * g.cluster_n, g.stage().depth(),
                            g.split_to * capacity(g));
  }

  [[nodiscard]] std::int64_t waves(const Geometry& g) const { return ceil_div(tiling(g).work, capacity(g)); }

  [[nodiscard]] std::int64_t stages_used(const Geometry& g) const final {
    return waves(g) * tiling(g).steps_in_split * (form().is_split() ? split_terms : 1);
  }

  [[nodiscard]] Launch persistent_launch(const Geometry& g) const {
    const Tiling t = tiling(g);
    Launch launch = this->ring_launch(g, {planner().arguments(t, g.band, g.early_launch), g.stages, g.prefetch});
    // No more blocks than the waves need, since idle SMs leave their power to the others. A range may need them all.
    const std::int64_t clusters = product().m_ranged || product().n_ranged ? std::min<std::int64_t>(t.work, capacity(g))
                                                                           : ceil_div(t.work, waves(g));
    launch.grid = {static_cast<u32>(clusters * cluster(g))};
    launch.cluster = {static_cast<u32>(cluster(g))};
    // Blocks that fit in pairs are placed in pairs, while other SMs idle.
    launch.shared_bytes = std::max(launch.shared_bytes, target().shared_bytes_per_sm / 2);
    return launch;
  }

  /// All but what the consumers do.
  [[nodiscard]] model::Demand persistent_demand(const Geometry& g, int registers) const {
    const Tiling t = tiling(g);
    model::Demand demand = tiled_demand(planner(), target(), t, g.band, capacity(g));
    demand.blocks *= cluster(g);
    // A persistent block has its SM to itself, however little it takes.
    demand.block = {g.threads(), std::min(model::register_budget(g.threads()), registers),
                    target().shared_bytes_per_block, cluster(g)};
    this->add_ring(demand, g, 1.0 * demand.blocks * t.steps_in_split);
    demand.multicast = 1.0 * cluster(g) * (g.tile_m + g.tile_n) / (t.tile_m + t.tile_n);
    demand.merging = merging(g, t, demand.multicast);
    constexpr double first_load_us = 0.7, cluster_start_us = 0.25;
    if (cluster(g) > 1) demand.extra_us += cluster_start_us;
    demand.extra_us += first_load_us - prefetch_gain_us(g);
    // The next call's repacking may crowd onto the few SMs that this kernel leaves idle.
    if (repacks() && g.early_launch && waves(g) == 1) demand.extra_us += 0.2;
    return demand;
  }

  [[nodiscard]] model::Estimate predict(const Geometry& g, const model::Demand& demand) const {
    model::Estimate estimate = model::predict(target(), demand);
    estimate.demand.block.shared_bytes = g.shared_bytes();
    return estimate;
  }

 private:
  static int cluster(const Geometry& g) { return g.cluster_m * g.cluster_n; }

  /// Clusters that run at once.
  [[nodiscard]] int capacity(const Geometry& g) const {
    return cluster(g) == 1 ? target().sm_count : target().cluster_capacity.at(cluster(g) - 1);
  }

  [[nodiscard]] bool has_idle_sms(const Geometry& g) const { return 2 * tiling(g).work <= capacity(g); }
  [[nodiscard]] bool repacks() const { return form().a.repack != Repack::none || form().b.repack != Repack::none; }

  /// Only whole lines merge, and only if enough clusters need them for some to be neighbours. A single wave runs in
  /// step, which merges most, though little of what multicast has merged already, and less if adjacent blocks do not
  /// share A.
  [[nodiscard]] double merging(const Geometry& g, const Tiling& t, double multicast) const {
    const auto chance = [&](const Feed& input, std::int64_t clusters) {
      return this->has_whole_lines(input.matrix) ? std::min(1.0, (clusters - 1) / 8.0) : 0;
    };
    const double merged_rows = chance(planner().a(), t.columns) * t.tile_m + chance(planner().b(), t.rows) * t.tile_n;
    const double merged_share = merged_rows / (t.tile_m + t.tile_n);
    const double in_step = (g.cluster_n == 1 && g.band > 1 ? 0.8 : 1.1) / (multicast * multicast);
    return 1 + (waves(g) == 1 ? in_step : 0.7) * merged_share;
  }

  /// A prefetch pays if it is done, on spare SMs, before its kernel's turn. Otherwise it holds up the loads behind it.
  [[nodiscard]] double prefetch_gain_us(const Geometry& g) const {
    if (g.prefetch == 0) return 0;
    if (g.prefetch < long_prefetch) return tiling(g).work * cluster(g) < 0.92 * target().sm_count ? 0.2 : -0.1;
    return has_idle_sms(g) && stages_used(g) <= long_prefetch / 2 ? 0.4 : -0.4;
  }
};

}  // namespace tiletune::gemm

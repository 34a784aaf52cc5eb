// What a GPU's memories and arithmetic units cost, from microbenchmarks.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kernel_templates/plan/target.hpp"

namespace tiletune::measure {

struct Probe {
  struct Level {
    std::string name;
    bool on_chip = true;
    double latency_cycles = 0;  ///< Of a load that the next one waits for, its address arithmetic included.
    double gb_s = 0;            ///< Delivered to the threads of all SMs.
  };

  struct Point {
    std::int64_t x = 0;
    double cycles = 0;
  };
  using Curve = std::vector<Point>;

  /// Cycles for which a warp's load occupies the SM, by the stride between its lanes in elements.
  struct ByStride {
    std::string route;
    int width_bytes = 4;
    Curve curve{};
  };

  Target target;  ///< With the measured rates.
  std::vector<Level> levels{};

  /// Latency, by the bytes that the loads cycle through.
  Curve global_by_size{}, texture_by_size{}, constant_by_size{};
  /// Latency, by the bytes between loads: over far more than L1 holds; over a little more; and over a few lines.
  Curve missing_by_stride{}, overflowing_by_stride{}, fitting_by_stride{};

  std::vector<ByStride> shared{}, global{};
  Curve constant_by_addresses{};  ///< Cycles a warp's load, by how many distinct addresses it has.
};

/// What the latency curves show. Capacities are as one SM sees them.
struct Caches {
  std::int64_t l1_bytes = 0, l2_bytes = 0, constant_bytes = 0;
  std::int64_t sector_bytes = 0;                        ///< What a miss fetches.
  std::int64_t line_bytes = 0;                          ///< What a miss reserves.
  std::optional<std::int64_t> conflict_stride_bytes{};  ///< At which lines that would fit L1 begin to evict each other.
};

/// The last size before the latency leaves its first plateau.
std::int64_t first_capacity(const Probe::Curve& by_size);

/// The latency of the plateau after the first.
double second_plateau_cycles(const Probe::Curve& by_size);

Caches caches_of(const Probe& probe);

/// In a worker process. It takes a few seconds.
Probe run_probe(int device);

}  // namespace tiletune::measure

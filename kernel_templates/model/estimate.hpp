#pragma once

#include <cstdint>
#include <string_view>

#include "kernel_templates/model/fitted.hpp"
#include "kernel_templates/plan/target.hpp"

namespace tiletune::model {

/// What one block takes from an SM.
struct Block {
  int threads = 0;
  int registers = 0;  ///< A thread's.
  int shared_bytes = 0;
  int cluster = 1;  ///< Blocks that are scheduled together.
};

struct Occupancy {
  int blocks_per_sm = 0;
  int resident_blocks = 0;  ///< On the whole GPU.
  double fraction = 0;      ///< Of the SM's warp slots.
  std::string_view limit;   ///< "registers", "shared memory", "threads" or "blocks".
};

Occupancy occupancy(const Target& target, const Block& block);

/// The most registers that a thread can have if `blocks_per_sm` blocks of `threads` are to fit on an SM.
int register_budget(int threads, int blocks_per_sm = 1);

/// What one launch asks of the GPU, as its family counts it. Amounts are totals over the launch, waste included.
struct Demand {
  Block block;               ///< With the registers that the code wants, even if it cannot have them.
  int register_limit = 255;  ///< What the launch bounds allow; the excess spills.
  std::int64_t blocks = 1;   ///< For a persistent kernel, its tiles.

  Unit unit = Unit::f32;
  double flops = 0;
  double unit_efficiency = 1;  ///< The fraction of the unit's peak that these instructions can reach.
  double instructions = 0;     ///< Warp-wide, of every kind.
  double shared_cycles = 0;    ///< Of the shared-memory and L1 data path, conflicts included.
  double l2_bytes = 0;
  double dram_bytes = 0;
  double multicast = 1;  ///< SMs that receive each byte read from L2, on average.
  double merging = 1;    ///< Reads that L2 serves as one, because neighbouring SMs ask for a line at the same time.

  double bytes_in_flight = 0;   ///< Of global loads, for each block.
  double warps_to_fill = 8;     ///< Resident warps on an SM that hide the latency of this code's instructions.
  double block_latency_us = 0;  ///< A block's prologue and epilogue, which only its neighbours on the SM can hide.
  double block_start_us = 0;    ///< The least time from one block's start to the next, over the whole GPU.
  double extra_us = 0;          ///< Launch overhead, and other launches of the same pass.
  int steps = 1;                ///< Time steps that the launch advances.

  /// A share of the blocks that take at least so long, whatever the others do.
  double slow_share = 0, slow_block_us = 0;

  /// For `explain`; their cost is already in the amounts above.
  double load_conflict_ways = 1, store_conflict_ways = 1, sector_use = 1;
};

struct Estimate {
  double time_us = 0;  ///< Of one step.
  /// "arithmetic", "instruction issue", "shared memory", "L2", "DRAM", "memory latency" or "launch".
  std::string_view bound;
  Occupancy occupancy;
  double waves = 0;
  int spilled_registers = 0;
  Demand demand;
  bool is_modelled = true;  ///< If not, it holds only the demand's block and blocks.
};

/// A roofline over every resource, with wave quantisation, occupancy and spills.
Estimate predict(const Target& target, const Demand& demand);

/// What a launch costs between dependent kernels of a stream.
double launch_us(const Target& target, bool overlaps_previous);

}  // namespace tiletune::model

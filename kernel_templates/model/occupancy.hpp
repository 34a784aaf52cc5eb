#pragma once

#include <string_view>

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

}  // namespace tiletune::model

#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernel_templates/plan/plan.hpp"

namespace tiletune::launch {

/// One of a Plan's passes, run `count` times over.
struct Repeat {
  std::size_t pass = 0;
  std::int64_t count = 1;

  bool operator==(const Repeat&) const = default;
};

/// The cheapest passes that advance `steps` steps, in the Plan's order. The number of those that swap the buffers
/// is odd exactly when `steps` is.
std::vector<Repeat> schedule(const Plan& plan, std::int64_t steps);

/// The same with an even number of swaps, which leaves the newest values where they were. Empty if that takes longer
/// than `schedule` and a copy, or cannot be done.
std::vector<Repeat> schedule_in_place(const Plan& plan, std::int64_t steps);

}  // namespace tiletune::launch

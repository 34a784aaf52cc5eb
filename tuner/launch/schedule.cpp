#include "tuner/launch/schedule.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "support/error.hpp"

namespace tiletune::launch {
namespace {

/// The cheapest way to advance some number of steps with an even or an odd number of swaps.
struct Way {
  double cost = std::numeric_limits<double>::infinity();
  std::size_t last_pass = 0;
};

/// Indexed by steps, then by the parity of the number of swaps.
std::vector<std::array<Way, 2>> cheapest_ways(const std::vector<Pass>& passes, std::int64_t steps) {
  std::vector<std::array<Way, 2>> ways(steps + 1);
  ways[0][0].cost = 0;
  for (std::int64_t done = 1; done <= steps; ++done) {
    for (std::size_t pass = 0; pass < passes.size(); ++pass) {
      if (passes[pass].depth > done) continue;
      for (const int odd : {0, 1}) {
        const double cost = ways[done - passes[pass].depth][odd ^ passes[pass].swaps].cost + passes[pass].cost;
        if (cost < ways[done][odd].cost) ways[done][odd] = {cost, pass};
      }
    }
  }
  return ways;
}

/// Empty if no passes make an odd, or an even, number of swaps.
std::vector<Repeat> cheapest_passes(const std::vector<Pass>& passes, std::int64_t steps, bool swaps) {
  // Among any 2d passes, some can be traded for passes of the best depth d, with the same steps and the same parity.
  // So all but a bounded remainder goes to that depth, and only the remainder needs a search.
  const auto best = std::ranges::min_element(passes, {}, [](const Pass& pass) { return pass.cost / pass.depth; });
  const std::int64_t searched = 2 * best->depth * std::ranges::max_element(passes, {}, &Pass::depth)->depth;
  const std::int64_t bulk = std::max<std::int64_t>(steps - searched, 0) / best->depth;
  std::vector<Repeat> repeats(passes.size());
  for (std::size_t pass = 0; pass < passes.size(); ++pass) repeats[pass] = {pass, 0};
  repeats[best - passes.begin()].count = bulk;

  std::int64_t left = steps - bulk * best->depth;
  const auto ways = cheapest_ways(passes, left);
  auto odd = (swaps + (best->swaps ? bulk : 0)) % 2;
  if (std::isinf(ways[left][odd].cost)) return {};
  while (left > 0) {
    const std::size_t pass = ways[left][odd].last_pass;
    ++repeats[pass].count;
    left -= passes[pass].depth;
    odd ^= passes[pass].swaps;
  }
  std::erase_if(repeats, [](const Repeat& repeat) { return repeat.count == 0; });
  return repeats;
}

double cost_of(const Plan& plan, const std::vector<Repeat>& repeats) {
  double cost = 0;
  for (const Repeat& repeat : repeats) cost += static_cast<double>(repeat.count) * plan.passes[repeat.pass].cost;
  return cost;
}

}  // namespace

std::vector<Repeat> schedule(const Plan& plan, std::int64_t steps) {
  const std::vector<Pass>& passes = plan.passes;
  if (steps <= 0 || passes.empty()) return {};
  if (passes.size() == 1 && passes[0].depth == 1) return {{0, steps}};
  std::vector<Repeat> repeats = cheapest_passes(passes, steps, steps % 2 == 1);
  if (repeats.empty()) throw failure("the plan has no pass of depth 1; this is a bug in its family");
  return repeats;
}

std::vector<Repeat> schedule_in_place(const Plan& plan, std::int64_t steps) {
  if (steps <= 0 || plan.passes.empty()) return {};
  const std::vector<Repeat> repeats = cheapest_passes(plan.passes, steps, false);
  const double copy_cost = std::ranges::min(plan.passes, {}, &Pass::cost).cost;
  return cost_of(plan, repeats) <= cost_of(plan, schedule(plan, steps)) + copy_cost ? repeats : std::vector<Repeat>();
}

}  // namespace tiletune::launch

#include "search/race.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "search/statistics.hpp"

namespace tiletune::search {

Standing compare(std::span<const double> times, std::span<const double> reference_times) {
  // Medians, since one interruption can double a sample.
  std::vector<double> ratios(times.size());
  std::ranges::transform(times, reference_times, ratios.begin(), std::divides{});
  const double ratio = median(ratios);
  if (ratios.size() < 3) return {ratio, std::numeric_limits<double>::infinity()};

  // For normal noise, a median's standard error is 1.86 median deviations over the root of the count. The doubt is
  // two of those, and more while there are too few rounds to know the noise.
  for (double& each : ratios) each = std::abs(each - ratio);
  const double rounds = ratios.size();
  return {ratio, (2 + 4 / (rounds - 1)) * 1.86 * median(ratios) / std::sqrt(rounds)};
}

std::vector<Standing> standings(const std::vector<std::vector<double>>& lanes) {
  std::size_t leader = 0;
  for (std::size_t lane = 1; lane < lanes.size(); ++lane) {
    if (compare(lanes[lane], lanes[leader]).ratio < 1) leader = lane;
  }
  std::vector<Standing> result(lanes.size());
  for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
    if (lane != leader) result[lane] = compare(lanes[lane], lanes[leader]);
  }
  return result;
}

}  // namespace tiletune::search

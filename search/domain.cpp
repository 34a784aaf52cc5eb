#include "search/domain.hpp"

#include <algorithm>

namespace tiletune::search {

void Domain::add(std::vector<Axis> axes, std::vector<Config> configs) {
  regions_.push_back({std::move(axes), std::move(configs), size()});
}

std::size_t Domain::region_of(Point point) const {
  return std::ranges::upper_bound(regions_, point, {}, &Region::end) - regions_.begin();
}

const Config& Domain::config(Point point) const {
  const Region& region = regions_.at(region_of(point));
  return region.configs[point - region.first];
}

std::optional<Point> Domain::find(std::size_t region, const Config& config) const {
  const std::vector<Config>& configs = regions_.at(region).configs;
  const auto found = std::ranges::lower_bound(configs, config);
  if (found == configs.end() || *found != config) return std::nullopt;
  return regions_[region].first + (found - configs.begin());
}

std::vector<Point> Domain::neighbours(Point point) const {
  const std::size_t region = region_of(point);
  const std::vector<Axis>& axes = regions_.at(region).axes;
  std::vector<Point> points;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    Config other = config(point);
    for (std::size_t value = 0; value < axes[axis].values.size(); ++value) {
      other.index[axis] = value;
      if (const auto found = find(region, other); found && *found != point) points.push_back(*found);
    }
  }
  return points;
}

}  // namespace tiletune::search

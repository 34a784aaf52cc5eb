#include "search/feature_model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/integers.hpp"

namespace tiletune::search {

FeatureModel::FeatureModel(const Domain& domain, std::size_t region) : domain_(domain), region_(region) {
  for (std::size_t i = 0; i < Features().size(); ++i) processes_.emplace_back(domain.regions()[region].axes);
}

std::vector<Features> FeatureModel::at(std::span<const Point> points, const std::map<Point, Features>& known) {
  constexpr std::size_t most_seen = 128;  // A process's cost is their cube.
  const Domain::Region& region = domain_.regions()[region_];
  const std::vector<std::pair<Point, Features>> own(known.lower_bound(region.first), known.lower_bound(region.end()));
  std::vector<Features> features(points.size());
  if (own.empty()) return features;

  const std::size_t stride = ceil_div(own.size(), most_seen);
  std::vector<Site> seen, wanted(points.size());
  for (std::size_t i = 0; i < own.size(); i += stride) seen.push_back({&domain_.config(own[i].first)});
  std::ranges::transform(points, wanted.begin(), [&](Point point) { return Site{&domain_.config(point)}; });
  const bool refits = 4 * own.size() > 5 * fitted_at_;
  if (refits) fitted_at_ = own.size();

  for (std::size_t feature = 0; feature < processes_.size(); ++feature) {
    std::vector<double> values;
    for (std::size_t i = 0; i < own.size(); i += stride) values.push_back(own[i].second[feature]);
    const double count = values.size(), mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
    for (double& value : values) value -= mean;
    const double spread = std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / count);
    if (spread < 1e-6) continue;
    for (double& value : values) value /= spread;
    if (refits) processes_[feature].fit(seen, values);
    const Forecast forecast = processes_[feature].forecast(seen, values, wanted);
    for (std::size_t i = 0; i < points.size(); ++i) {
      const auto exact = known.find(points[i]);
      features[i][feature] = exact != known.end() ? exact->second[feature] - mean : spread * forecast.means()[i];
    }
  }
  return features;
}

}  // namespace tiletune::search

// Features that only a compiler can tell, guessed for the points that have not been compiled.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "search/domain.hpp"
#include "search/gaussian_process.hpp"

namespace tiletune::search {

/// A Gaussian process for each feature, over one region. Features have no noise and no cap, and are known before a
/// trial is, so they take fewer points to learn than times do.
class FeatureModel {
 public:
  /// The domain must outlive it.
  FeatureModel(const Domain& domain, std::size_t region);

  /// For each of the `points`, its own features if they are `known`, and otherwise a guess; less the mean of those
  /// known.
  [[nodiscard]] std::vector<Features> at(std::span<const Point> points, const std::map<Point, Features>& known);

 private:
  const Domain& domain_;
  std::size_t region_;
  std::vector<GaussianProcess> processes_;
  std::size_t fitted_at_ = 1;  ///< The number of known points at the last fit.
};

}  // namespace tiletune::search

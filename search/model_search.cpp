// The default strategy. It works in log time: the guidance gives each point a handicap, and a Gaussian process for each
// region learns what the handicaps miss. With no guidance, it learns how time depends on the points' features too.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "search/feature_model.hpp"
#include "search/gaussian_process.hpp"
#include "search/race.hpp"
#include "search/strategy.hpp"

namespace tiletune::search {
namespace {

constexpr std::size_t random_pool = 1024;  // Points drawn from a region for each batch.
constexpr std::size_t carried_pool = 256;  // The most promising of the last batch's pool stay in the next.
constexpr std::size_t centres = 8;         // The neighbours of this many best trials and prospects join the pool.
constexpr std::size_t most_known = 256;    // Trials of a region that the process sees; its cost is their cube.

constexpr double untried_spread = 0.1;        // The guidance's error before there are results, in log time.
constexpr double least_guided_spread = 0.04;  // A few results that agree with the guidance do not make it exact.
constexpr double slope_doubt = 0.4;           // How much of a small handicap may be unfounded.

double expected_improvement(double gain, double deviation) {
  if (deviation < 1e-9) return std::max(gain, 0.0);
  const double z = gain / deviation;
  const double density = std::exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  return gain * std::erfc(-z / std::numbers::sqrt2) / 2 + deviation * density;
}

/// Log time = handicap + centre + spread * what the processes model.
struct Scale {
  double centre = 0;
  double spread = untried_spread;
  double best = 0;             ///< The least log time so far.
  std::vector<double> values;  ///< What the processes model, for each observation.
};

/// What the search keeps about one region.
struct Surrogate {
  GaussianProcess process;
  FeatureModel features;
  std::vector<Point> by_handicap{};  ///< Empty without guidance.
  std::vector<Point> prospects{};    ///< From the last batch, the most promising first.
  std::size_t fitted_at = 1;         ///< The number of trials at the last fit.
};

/// The points of one region that are scored for a batch.
struct Shortlist {
  std::vector<Point> points;
  std::vector<Site> sites;
  std::optional<Forecast> forecast;
  std::vector<double> log_times;
};

class ModelSearch final : public Strategy {
 public:
  ModelSearch(const Domain& domain, std::uint64_t seed, const Guidance& guidance)
      : Strategy(domain, seed), trial_cost_(guidance.trial_cost), guided_(guidance.expected_time) {
    handicaps_.resize(domain.size());
    if (guided_ && domain.size() > 0) {
      for (Point point = 0; point < domain.size(); ++point) handicaps_[point] = std::log(guidance.expected_time(point));
      const float least = std::ranges::min(handicaps_);
      for (float& handicap : handicaps_) handicap -= least;
    }
    for (const Domain::Region& region : domain.regions()) {
      surrogates_.push_back({GaussianProcess(region.axes), FeatureModel(domain, surrogates_.size()),
                             guided_ ? by_handicap(region) : std::vector<Point>{}});
    }
  }

 private:
  void propose(std::size_t count) override {
    if (!guided_ && (observations().empty() || observations().front().time == failed)) return;
    Scale scale = standardise();
    std::vector<Shortlist> lists(surrogates_.size());
    for (std::size_t region = 0; region < lists.size(); ++region) fill(lists[region], region, scale);

    // A trial that is under way counts as if it had given its expected result, which spreads a batch out.
    const auto assume_tried = [&](Point point) {
      Shortlist& list = lists[domain().region_of(point)];
      const std::size_t site = std::ranges::lower_bound(list.points, point) - list.points.begin();
      list.forecast->assume_tried(site);
      scale.best = std::min(scale.best, list.log_times[site]);
    };
    std::ranges::for_each(pending(), assume_tried);
    for (std::size_t region = 0; region < lists.size(); ++region) {
      surrogates_[region].prospects = prospects(lists[region], scale);
    }
    for (; count > 0; --count) {
      const std::optional<Point> point = most_promising(lists, scale);
      if (!point) return;
      take(*point);
      assume_tried(*point);
    }
  }

  [[nodiscard]] std::vector<Point> by_handicap(const Domain::Region& region) {
    std::vector<Point> points(region.configs.size());
    std::iota(points.begin(), points.end(), region.first);
    random().shuffle(points);  // A roofline has plateaus, and enumeration order would show only one corner of each.
    std::ranges::stable_sort(points, {}, [&](Point point) { return handicaps_[point]; });
    return points;
  }

  /// Slow results are capped, since how slow they are says nothing about where the fast ones lie. So are failures.
  [[nodiscard]] Scale standardise() const {
    std::vector<double> log_times, residuals;
    for (const auto& [point, time] : observations()) {
      if (time == failed) break;
      log_times.push_back(std::log(time));
      residuals.push_back(log_times.back() - handicaps_[point]);
    }
    Scale scale;
    if (log_times.empty()) {
      scale.values.assign(observations().size(), 1);
      return scale;
    }
    const double cap = median(log_times);
    const double typical = median(residuals);
    for (const auto& [point, time] : observations()) {
      // With guidance, only the bad surprises can show which of the expected favourites to leave.
      const double ceiling = std::max(cap - handicaps_[point], typical) + (guided_ ? untried_spread : 0);
      scale.values.push_back(std::min(std::log(time) - handicaps_[point], ceiling));
    }
    const double count = scale.values.size();
    scale.centre = std::accumulate(scale.values.begin(), scale.values.end(), 0.0) / count;
    for (double& value : scale.values) value -= scale.centre;
    const double squares = std::inner_product(scale.values.begin(), scale.values.end(), scale.values.begin(), 0.0);
    scale.spread = std::max(std::sqrt(squares / count), guided_ ? least_guided_spread : 1e-6);
    for (double& value : scale.values) value /= scale.spread;
    scale.best = log_times.front();
    return scale;
  }

  [[nodiscard]] std::vector<Site> sites_of(const std::vector<Point>& points, std::size_t region, const Scale& scale) {
    const std::vector<Features> guessed =
        guided_ ? std::vector<Features>() : surrogates_[region].features.at(points, features());
    std::vector<Site> sites(points.size());
    for (std::size_t i = 0; i < points.size(); ++i) {
      const Features of_guidance{slope_doubt * std::tanh(handicaps_[points[i]]) / scale.spread};
      sites[i] = {&domain().config(points[i]), guided_ ? of_guidance : guessed[i]};
    }
    return sites;
  }

  void fill(Shortlist& list, std::size_t region, const Scale& scale) {
    std::vector<std::size_t> trials;
    for (std::size_t i = 0; i < observations().size(); ++i) {
      if (domain().region_of(observations()[i].point) == region) trials.push_back(i);
    }
    // Of too many trials, the fastest and an even sample of the rest.
    std::vector<Point> tried;
    std::vector<double> values;
    const std::size_t stride = trials.size() <= most_known ? 1 : trials.size() / (most_known / 2);
    for (std::size_t i = 0; i < trials.size(); i += i < most_known / 2 ? 1 : stride) {
      tried.push_back(observations()[trials[i]].point);
      values.push_back(scale.values[trials[i]]);
    }

    const std::vector<Site> known = sites_of(tried, region, scale);
    Surrogate& surrogate = surrogates_[region];
    constexpr std::size_t always_refit = 64;
    if (trials.size() > surrogate.fitted_at * (trials.size() <= always_refit ? 1.0 : 1.4)) {
      surrogate.process.fit(known, values);
      surrogate.fitted_at = trials.size();
    }

    list.points = pool(region, trials);
    list.sites = sites_of(list.points, region, scale);
    list.forecast = surrogate.process.forecast(known, values, list.sites);
    for (std::size_t i = 0; i < list.points.size(); ++i) {
      list.log_times.push_back(handicaps_[list.points[i]] + scale.centre + scale.spread * list.forecast->means()[i]);
    }
  }

  /// Fresh points worth scoring, and those under way. Ascending.
  [[nodiscard]] std::vector<Point> pool(std::size_t region, const std::vector<std::size_t>& trials) {
    const Surrogate& surrogate = surrogates_[region];
    std::vector<Point> points = sample(region);
    const auto add = [&](const std::vector<Point>& more) { points.insert(points.end(), more.begin(), more.end()); };
    add(surrogate.prospects);
    for (std::size_t i = 0; i < centres; ++i) {
      if (i < trials.size()) add(domain().neighbours(observations()[trials[i]].point));
      if (i < surrogate.prospects.size()) add(domain().neighbours(surrogate.prospects[i]));
    }
    std::erase_if(points, [&](Point point) { return !is_fresh(point); });
    std::ranges::copy_if(pending(), std::back_inserter(points),
                         [&](Point point) { return domain().region_of(point) == region; });
    std::ranges::sort(points);
    points.erase(std::ranges::unique(points).begin(), points.end());
    return points;
  }

  [[nodiscard]] std::vector<Point> sample(std::size_t region) {
    const std::size_t size = domain().regions()[region].configs.size();
    std::vector<Point> points(std::min(size, random_pool));
    for (std::size_t i = 0; i < points.size(); ++i) {
      if (size <= random_pool) {
        points[i] = domain().regions()[region].first + i;
      } else if (guided_) {
        // Thickest among the expected favourites, but reaching every rank.
        points[i] = surrogates_[region].by_handicap[static_cast<std::size_t>(size * std::pow(random().uniform(), 3))];
      } else {
        points[i] = domain().regions()[region].first + random().below(size);
      }
    }
    return points;
  }

  [[nodiscard]] double promise(const Shortlist& list, std::size_t site, const Scale& scale) const {
    if (guided_ && list.log_times[site] > scale.best + std::log(hopeless_ratio)) return 0;
    const double deviation = scale.spread * std::sqrt(list.forecast->variances()[site]);
    return expected_improvement(scale.best - list.log_times[site], deviation);
  }

  [[nodiscard]] std::vector<Point> prospects(const Shortlist& list, const Scale& scale) const {
    std::vector<std::pair<double, Point>> ranked(list.points.size());
    for (std::size_t i = 0; i < ranked.size(); ++i) ranked[i] = {-promise(list, i, scale), list.points[i]};
    std::vector<Point> points(std::min(ranked.size(), carried_pool));
    std::ranges::partial_sort(ranked, ranked.begin() + points.size());
    for (std::size_t i = 0; i < points.size(); ++i) points[i] = ranked[i].second;
    return points;
  }

  /// The fresh point with the most expected improvement for its cost.
  [[nodiscard]] std::optional<Point> most_promising(const std::vector<Shortlist>& lists, const Scale& scale) const {
    std::optional<Point> best;
    double highest = -1;
    for (const Shortlist& list : lists) {
      for (std::size_t i = 0; i < list.points.size(); ++i) {
        if (!is_fresh(list.points[i])) continue;
        double score = promise(list, i, scale);
        // A cost only lowers the score, so most points need not be asked for theirs.
        if (score > highest && trial_cost_) score /= trial_cost_(list.points[i]);
        if (score <= highest) continue;
        highest = score;
        best = list.points[i];
      }
    }
    return best;
  }

  std::function<double(Point)> trial_cost_;
  bool guided_;
  std::vector<float> handicaps_;  ///< The log of each point's expected time over the least.
  std::vector<Surrogate> surrogates_;
};

}  // namespace

std::unique_ptr<Strategy> model_search(const Domain& domain, std::uint64_t seed, const Guidance& guidance) {
  return std::make_unique<ModelSearch>(domain, seed, guidance);
}

}  // namespace tiletune::search

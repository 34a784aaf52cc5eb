#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "search/domain.hpp"
#include "search/random.hpp"

namespace tiletune::search {

/// The time of a config that has none.
constexpr double failed = std::numeric_limits<double>::infinity();

/// Guidance is trusted to within this factor: what it expects to be slower still than the best is not worth a trial.
constexpr double hopeless_ratio = 3;

/// What is known before any trial. Either may be unset.
struct Guidance {
  std::function<double(Point)> expected_time{};  ///< Positive. Only its ratios matter.
  std::function<double(Point)> trial_cost{};     ///< At least 1: that of the cheapest kind of trial.
};

struct Observation {
  Point point = 0;
  double time = failed;
};

/// Chooses what to try next. The same seed and the same calls give the same proposals.
class Strategy {
 public:
  /// The domain must outlive the strategy.
  Strategy(const Domain& domain, std::uint64_t seed);
  Strategy(const Strategy&) = delete;
  Strategy& operator=(const Strategy&) = delete;
  virtual ~Strategy() = default;

  /// Up to `count` points that were never asked for or told: fewer only if no more are left.
  /// Earlier proposals need not have been told yet.
  std::vector<Point> ask(std::size_t count);

  /// A result, in any one unit, or `failed`. The point need not have been proposed, as when a search resumes.
  void tell(Point point, double time);

  /// What is known of a point before its trial, though not before its compile. Only unguided searches use it.
  void describe(Point point, const Features& features) { features_[point] = features; }

  /// A point to try before any of the strategy's own, such as the winner of a similar problem.
  void suggest(Point point) { suggestions_.push_back(point); }

 protected:
  /// Proposes by calling `take`, up to `count` times. Whatever it leaves is filled with random points.
  virtual void propose(std::size_t /*count*/) {}
  virtual void learn(const Observation& /*observation*/) {}

  [[nodiscard]] const Domain& domain() const { return domain_; }
  [[nodiscard]] Random& random() { return random_; }
  [[nodiscard]] bool is_fresh(Point point) const { return !seen_[point]; }
  [[nodiscard]] const std::vector<Point>& pending() const { return pending_; }
  [[nodiscard]] const std::map<Point, Features>& features() const { return features_; }
  /// Fastest first.
  [[nodiscard]] const std::vector<Observation>& observations() const { return observations_; }
  [[nodiscard]] std::vector<Point> fresh_neighbours(Point point) const;

  /// Adds a point to the batch. False if it is not fresh.
  bool take(Point point);

 private:
  void take_random(std::size_t count);

  const Domain& domain_;
  Random random_;
  std::vector<bool> seen_;
  std::vector<Point> pending_;
  std::vector<Observation> observations_;
  std::map<Point, Features> features_;
  std::deque<Point> suggestions_;
  std::vector<Point> shuffled_;  ///< Made on first need, and used up from the back.
};

/// The first is the default.
std::vector<std::string> strategy_names();

/// Throws bad_input, with a suggestion, unless `name` is among `strategy_names()`.
void check_strategy_name(std::string_view name);

std::unique_ptr<Strategy> make_strategy(std::string_view name, const Domain& domain, std::uint64_t seed,
                                        const Guidance& guidance = {});

/// A Gaussian process for each region, on top of the expected times, with the highest expected improvement next.
std::unique_ptr<Strategy> model_search(const Domain& domain, std::uint64_t seed, const Guidance& guidance);

}  // namespace tiletune::search

#include "search/strategy.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "search/strategies.hpp"
#include "support/error.hpp"
#include "support/names.hpp"

namespace tiletune::search {
namespace {

struct NamedStrategy {
  std::string_view name;
  std::unique_ptr<Strategy> (*make)(const Domain&, std::uint64_t, const Guidance&);
};

constexpr std::array<NamedStrategy, 6> named_strategies{{{"model", model_search},
                                                         {"exhaustive", exhaustive_search},
                                                         {"random", random_search},
                                                         {"local", local_search},
                                                         {"annealing", annealing_search},
                                                         {"genetic", genetic_search}}};

const NamedStrategy& strategy_named(std::string_view name) {
  const auto* const found = std::ranges::find(named_strategies, name, &NamedStrategy::name);
  if (found == named_strategies.end()) {
    throw bad_input("unknown strategy '" + std::string(name) + "'; " + suggestion(name, strategy_names()));
  }
  return *found;
}

}  // namespace

Strategy::Strategy(const Domain& domain, std::uint64_t seed) : domain_(domain), random_(seed), seen_(domain.size()) {}

std::vector<Point> Strategy::ask(std::size_t count) {
  const std::size_t earlier = pending_.size();
  count = std::min(count, domain_.size() - earlier - observations_.size());
  const auto lacking = [&] { return earlier + count - pending_.size(); };
  for (; lacking() > 0 && !suggestions_.empty(); suggestions_.pop_front()) take(suggestions_.front());
  if (lacking() > 0) propose(lacking());
  if (lacking() > 0) take_random(lacking());
  return {pending_.begin() + earlier, pending_.end()};
}

void Strategy::tell(Point point, double time) {
  if (std::erase(pending_, point) == 0 && seen_.at(point)) return;
  seen_[point] = true;
  const Observation observation{point, time};
  observations_.insert(std::ranges::upper_bound(observations_, time, {}, &Observation::time), observation);
  learn(observation);
}

std::vector<Point> Strategy::fresh_neighbours(Point point) const {
  std::vector<Point> points = domain_.neighbours(point);
  std::erase_if(points, [&](Point each) { return !is_fresh(each); });
  return points;
}

bool Strategy::take(Point point) {
  if (seen_.at(point)) return false;
  seen_[point] = true;
  pending_.push_back(point);
  return true;
}

void Strategy::take_random(std::size_t count) {
  if (shuffled_.empty()) {
    shuffled_.resize(domain_.size());
    std::iota(shuffled_.begin(), shuffled_.end(), 0);
    random_.shuffle(shuffled_);
  }
  for (; count > 0; shuffled_.pop_back()) count -= take(shuffled_.back()) ? 1 : 0;
}

std::vector<std::string> strategy_names() {
  std::vector<std::string> names(named_strategies.size());
  std::ranges::transform(named_strategies, names.begin(), &NamedStrategy::name);
  return names;
}

void check_strategy_name(std::string_view name) { strategy_named(name); }

std::unique_ptr<Strategy> make_strategy(std::string_view name, const Domain& domain, std::uint64_t seed,
                                        const Guidance& guidance) {
  return strategy_named(name).make(domain, seed, guidance);
}

}  // namespace tiletune::search

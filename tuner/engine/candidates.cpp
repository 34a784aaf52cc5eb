#include "tuner/engine/candidates.hpp"

#include <algorithm>
#include <cmath>
#include <future>
#include <limits>

namespace tiletune::engine {
namespace {

struct Listing {
  std::vector<search::Config> configs;
  std::vector<double> step_us;

  [[nodiscard]] double least_us() const {
    return step_us.empty() ? std::numeric_limits<double>::infinity() : std::ranges::min(step_us);
  }
};

Listing list_configs(const Family& family, std::size_t limit, search::Rules rules) {
  constexpr std::size_t per_thread = 16'384;
  Listing listing{family.space().configs(limit, 0, rules)};
  if (const auto config = family.default_config()) {
    const auto place = std::ranges::lower_bound(listing.configs, *config);
    if (place == listing.configs.end() || *place != *config) listing.configs.insert(place, *config);  // Of a sample.
  }
  listing.step_us.resize(listing.configs.size());
  std::vector<std::future<void>> parts;
  for (std::size_t first = 0; first < listing.configs.size(); first += per_thread) {
    parts.push_back(std::async(std::launch::async, [&, first] {
      const std::size_t end = std::min(first + per_thread, listing.configs.size());
      for (std::size_t i = first; i < end; ++i) listing.step_us[i] = expected_step_us(family, listing.configs[i]);
    }));
  }
  for (auto& part : parts) part.get();
  return listing;
}

std::vector<Listing> list_families(const std::vector<std::unique_ptr<Family>>& families, Candidates::Depth depth) {
  constexpr std::size_t glance = 1024, useful = 250'000, complete = 2'000'000;
  constexpr double far_behind = 5;
  std::vector<Listing> listings(families.size());
  // Lists anew, in parallel, the families whose best so far is within `most_us`.
  const auto list = [&](std::size_t limit, search::Rules rules, double most_us) {
    std::vector<std::future<void>> tasks;
    for (std::size_t i = 0; i < families.size(); ++i) {
      if (!families[i] || listings[i].least_us() > most_us) continue;
      tasks.push_back(
          std::async(std::launch::async, [&, i] { listings[i] = list_configs(*families[i], limit, rules); }));
    }
    for (auto& task : tasks) task.get();
  };
  double least_us = std::numeric_limits<double>::infinity();
  if (depth == Candidates::Depth::complete) {
    list(complete, search::Rules::required, least_us);
    return listings;
  }
  list(glance, search::Rules::all, least_us);
  for (const Listing& listing : listings) least_us = std::min(least_us, listing.least_us());
  list(useful, search::Rules::all, far_behind * least_us);
  return listings;
}

}  // namespace

Candidates::Candidates(const Problem& problem, const Target& target, Registry registry, Depth depth) {
  std::vector<std::unique_ptr<Family>> bound;
  for (const FamilyEntry& entry : registry) bound.push_back(entry.bind(problem, target));
  std::vector<Listing> listings = list_families(bound, depth);
  const auto steps = static_cast<double>(std::max<std::int64_t>(problem.signature.steps, 1));
  for (std::size_t i = 0; i < bound.size(); ++i) {
    auto& [configs, step_us] = listings[i];
    if (configs.empty()) continue;
    const std::optional<search::Config> unmodelled = bound[i]->default_config();
    has_model_ = has_model_ && !unmodelled;
    const search::Point favourite =
        domain_.size() + (unmodelled ? std::ranges::find(configs, *unmodelled) - configs.begin()
                                     : std::ranges::min_element(step_us) - step_us.begin());
    for (const double time_us : step_us) expected_us_.push_back(time_us * steps);
    domain_.add(bound[i]->space().axes(), std::move(configs));
    families_.push_back({registry[i], std::move(bound[i]), favourite});
  }
  if (families_.empty()) throw unserved(problem, target, registry);
}

std::optional<search::Point> Candidates::find(const db::Variant& variant) const {
  for (std::size_t region = 0; region < families_.size(); ++region) {
    if (families_[region].entry.name != variant.family) continue;
    if (const auto config = stored_config(families_[region].family->space(), variant.config))
      return domain_.find(region, *config);
  }
  return std::nullopt;
}

KernelChoice Candidates::kernel_choice(search::Point point) const {
  const BoundFamily& bound = families_[domain_.region_of(point)];
  return engine::kernel_choice(bound.entry, *bound.family, domain_.config(point));
}

Source Candidates::source(search::Point point) const {
  return families_[domain_.region_of(point)].family->source(domain_.config(point));
}

const std::string& Candidates::source_hash(search::Point point) {
  std::string& hash = source_hashes_[point];
  if (hash.empty()) hash = source(point).hash();
  return hash;
}

Proposer::Proposer(Candidates& candidates, const TuneOptions& options, std::span<const db::Variant> hints,
                   TrialCost trial_cost)
    : candidates_(candidates) {
  const auto expected_us = [&candidates](search::Point point) { return candidates.expected_us(point); };
  const search::Guidance guidance{.expected_time = candidates.has_model() ? std::function(expected_us) : nullptr,
                                  .trial_cost = [&candidates, cost = std::move(trial_cost)](search::Point point) {
                                    return cost(candidates.source_hash(point));
                                  }};
  strategy_ = search::make_strategy(options.strategy, candidates.domain(), options.seed, guidance);

  for (std::size_t region = 0; region < candidates.domain().regions().size(); ++region) {
    unsuggested_.push_back(candidates.favourite(region));
  }
  std::ranges::stable_sort(unsuggested_, std::greater{}, expected_us);
  least_expected_us_ = candidates.expected_us(unsuggested_.back());
  strategy_->suggest(unsuggested_.back());
  for (const db::Variant& hint : hints) {
    const auto point = candidates.find(hint);
    if (point && candidates.expected_us(*point) <= search::hopeless_ratio * least_expected_us_)
      strategy_->suggest(*point);
  }
}

std::vector<search::Point> Proposer::ask(std::size_t count) {
  suggest_families();
  return strategy_->ask(count);
}

void Proposer::tell(search::Point point, double time_us) {
  strategy_->tell(point, time_us);
  best_us_ = std::min(best_us_, time_us);
  ++told_;
}

void Proposer::describe(search::Point point, const compile::Compiled& binary, const Target& target) {
  if (candidates_.has_model() || !binary.ok()) return;
  model::Block block = candidates_.kernel_choice(point).estimate.demand.block;
  block.registers = binary.registers;
  block.shared_bytes += binary.static_shared_bytes();
  const double occupancy = std::max(model::occupancy(target, block).fraction, 1.0 / 32);
  strategy_->describe(point, {std::log2(1 + binary.spill_bytes / 16.0) / 5, -std::log2(occupancy) / 3});
}

void Proposer::suggest_families() {
  // After a few trials the measured best is the one to beat. If they all failed, any family is worth a look.
  constexpr std::size_t enough_trials = 6;
  const double to_beat_us = told_ < enough_trials ? least_expected_us_ : best_us_;
  while (!unsuggested_.empty() && candidates_.expected_us(unsuggested_.back()) <= search::hopeless_ratio * to_beat_us) {
    strategy_->suggest(unsuggested_.back());
    unsuggested_.pop_back();
  }
}

}  // namespace tiletune::engine

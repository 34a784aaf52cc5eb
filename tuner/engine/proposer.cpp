#include "tuner/engine/proposer.hpp"

#include <algorithm>

namespace tiletune::engine {

Proposer::Proposer(Survey& survey, const TuneOptions& options, std::span<const db::Variant> hints, TrialCost trial_cost)
    : survey_(survey) {
  const search::Guidance guidance{.expected_time = [&survey](search::Point point) { return survey.expected_us(point); },
                                  .trial_cost = [&survey, cost = std::move(trial_cost)](
                                                    search::Point point) { return cost(survey.source_hash(point)); }};
  strategy_ = search::make_strategy(options.strategy, survey.domain(), options.seed, guidance);

  for (std::size_t region = 0; region < survey.domain().regions().size(); ++region) {
    unscouted_.push_back(survey.favourite(region));
  }
  std::ranges::stable_sort(unscouted_, std::greater{}, guidance.expected_time);
  least_expected_us_ = survey.expected_us(unscouted_.back());
  strategy_->suggest(unscouted_.back());
  for (const db::Variant& hint : hints) {
    const auto point = survey.find(hint);
    if (point && survey.expected_us(*point) <= search::hopeless_ratio * least_expected_us_) strategy_->suggest(*point);
  }
}

std::vector<search::Point> Proposer::ask(std::size_t count) {
  scout();
  return strategy_->ask(count);
}

void Proposer::tell(search::Point point, double time_us) {
  strategy_->tell(point, time_us);
  best_us_ = std::min(best_us_, time_us);
  ++told_;
}

void Proposer::scout() {
  // After a few trials the measured best is the one to beat. If they all failed, any family is worth a look.
  constexpr std::size_t enough_trials = 6;
  const double to_beat_us = told_ < enough_trials ? least_expected_us_ : best_us_;
  while (!unscouted_.empty() && survey_.expected_us(unscouted_.back()) <= search::hopeless_ratio * to_beat_us) {
    strategy_->suggest(unscouted_.back());
    unscouted_.pop_back();
  }
}

}  // namespace tiletune::engine

#include "tuner/engine/crossovers.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <ranges>
#include <set>

#include "search/race.hpp"

namespace tiletune::engine {
namespace {

/// Rivals at each size, besides the model's: the fastest other binaries at the top, and nearby winners.
constexpr std::size_t most_runners_up = 2, most_neighbours = 1;

/// A rival must take less than this share of the winner's time, which keeps noise from adding binaries.
constexpr double winning_ratio = 0.98;
/// The kernel of the sizes just above stays if it is this near the best.
constexpr double staying_ratio = 1.01;

/// 0 to `count - 1`: the middle, then the quarters, then the eighths.
std::vector<std::size_t> coarse_to_fine(std::size_t count) {
  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [](std::size_t index) { return std::countr_zero(index + 1); });
  return order;
}

}  // namespace

Crossovers::Crossovers(EngineContext& context, const Problem& problem, TrialLog& log, std::vector<Probe> probes)
    : context_(context), problem_(problem), log_(log), sources_(sources_of(probes)) {
  for (Probe& probe : probes) {
    Heat& heat = heats_.emplace_back(Heat{{probe.size, probe.expected_us}});
    for (KernelChoice& kernel : probe.rivals) heat.rivals.push_back(enter(std::move(kernel)));
  }
}

db::Variant Crossovers::enter(KernelChoice kernel) {
  db::Variant variant = kernel.variant(context_.binaries.compiler());
  kernels_.emplace(variant, std::move(kernel));
  return variant;
}

std::optional<db::Variant> Crossovers::enter(const db::Variant& stored) {
  std::optional<KernelChoice> kernel = fitted_to_bucket(problem_, context_.target, context_.registry, stored);
  return kernel ? std::optional(enter(std::move(*kernel))) : std::nullopt;
}

void Crossovers::request_binaries() {
  for (const Source& source : sources_) context_.binaries.request(source);
  for (const auto& [variant, kernel] : kernels_) context_.binaries.request(kernel.source);
}

void Crossovers::add_measured_rivals(const db::Winner& winner) {
  const auto add = [&](const db::Variant& stored, Extent sizes) {
    const std::optional<db::Variant> rival = enter(stored);
    for (Heat& heat : heats_) {
      const bool is_there = rival && heat.probe.size >= sizes.min && heat.probe.size <= sizes.max;
      if (is_there && std::ranges::count(heat.rivals, *rival) == 0 &&
          !is_hopeless(*rival, heat.probe, problem_, context_.target, context_.registry))
        heat.rivals.push_back(*rival);
    }
    return rival.has_value();
  };
  const Extent all = *problem_.signature.range;
  std::set<std::string> binaries{winner.source_hash};
  for (const db::Trial& trial : log_.ranking()) {
    if (binaries.size() > most_runners_up) break;
    const auto kernel = context_.kernel_of(problem_, trial.variant);
    if (kernel && binaries.insert(kernel->source.hash()).second) add(trial.variant, all);
  }
  // The bucket's own earlier winner may be among them, and takes no place.
  std::size_t neighbours = 0;
  for (const db::Neighbour& neighbour :
       context_.database.nearest(record_of(problem_), record_of(context_.target), db::Reach::same_device, 4)) {
    if (neighbours < most_neighbours && neighbour.problem_key != problem_.key && add(neighbour.winner.variant, all))
      ++neighbours;
  }
  for (const std::optional<db::Winner>& earlier : {log_.incumbent(), log_.stale_winner()}) {
    if (!earlier) continue;
    for (const db::Span& span : earlier->spans) add(span.variant, {span.min_size, span.max_size});
  }
}

bool Crossovers::race_at(Heat& heat, const db::Variant& winner, RaceRunner& races) {
  std::vector<db::Variant> entered;
  std::vector<measure::Candidate> candidates;
  const auto admit = [&](const db::Variant& variant) {
    const KernelChoice& kernel = kernels_.at(variant);
    const compile::Compiled* const compiled = context_.binaries.find(kernel.source.hash());
    if (compiled == nullptr || !compiled->ok() || log_.has_failed(variant)) return;
    entered.push_back(variant);
    candidates.push_back({compiled->cubin, kernel.plan});
  };
  admit(winner);
  for (const db::Variant& rival : heat.rivals) {
    if (rival != winner) admit(rival);
  }
  const measure::Race race =
      races.race(candidates, {.rounds = 3, .sample_us = 400, .watched = false, .size = heat.probe.size});
  const measure::Timing& winners = race.timings.front();
  heat.results.emplace();
  for (std::size_t i = 0; i < entered.size(); ++i) {
    const measure::Timing& timing = race.timings[i];
    if (!timing.ok()) {
      log_.record(entered[i], {.status = timing.status, .detail = timing.detail});
    } else if (winners.ok()) {
      heat.results->emplace(entered[i],
                            Result{search::compare(timing.times_us, winners.times_us).ratio, timing.median_us()});
    }
  }
  return winners.ok();
}

std::vector<db::Span> Crossovers::spans() const {
  // From the top down, since a size that was not raced goes with the next above that was.
  std::vector<db::Span> spans;
  bool is_open = false;  // The last span reaches down to the size in hand.
  for (const auto& heat : heats_ | std::views::reverse) {
    if (!heat.results) continue;
    std::map<db::Variant, Result> ahead = *heat.results;
    std::erase_if(ahead,
                  [&](const auto& each) { return each.second.ratio >= winning_ratio || log_.has_failed(each.first); });
    const auto best = std::ranges::min_element(ahead, {}, [](const auto& each) { return each.second.ratio; });
    if (is_open) {
      const auto above = ahead.find(spans.back().variant);
      if (above != ahead.end() && above->second.ratio <= staying_ratio * best->second.ratio) continue;
      // A kernel takes no longer at a smaller size, so one that was not raced here may still be known to win.
      const auto is_slower = [&](const auto& each) { return each.second.time_us > spans.back().time_us; };
      if (!heat.results->contains(spans.back().variant) && std::ranges::all_of(*heat.results, is_slower)) continue;
      spans.back().min_size = heat.probe.size + 1;
    }
    is_open = best != ahead.end();
    if (is_open) {
      spans.push_back({problem_.signature.range->min, heat.probe.size, best->first,
                       kernels_.at(best->first).source.hash(), best->second.time_us});
    }
  }
  std::ranges::reverse(spans);
  return spans;
}

std::optional<std::vector<db::Span>> Crossovers::find(const db::Winner& winner, RaceRunner& races, double deadline_s,
                                                      const std::function<bool()>& should_stop) {
  if (!has_probes()) return std::vector<db::Span>();
  const auto is_stopped = [&] { return should_stop && should_stop(); };
  const db::Variant own = enter(winner.variant).value();
  add_measured_rivals(winner);
  request_binaries();
  for (Heat& heat : heats_) heat.results.reset();

  // Sizes whose rivals are compiled go first. Half of the time is kept for the races that are left.
  const double race_s = (deadline_s - log_.elapsed_s()) / 2 / static_cast<double>(heats_.size());
  const auto is_compiled = [&](const db::Variant& variant) {
    return context_.binaries.find(kernels_.at(variant).source.hash()) != nullptr;
  };
  const auto is_ready = [&](std::size_t index) { return std::ranges::all_of(heats_[index].rivals, is_compiled); };
  for (std::vector<std::size_t> left = coarse_to_fine(heats_.size()); !left.empty();) {
    context_.binaries.collect(std::chrono::milliseconds(std::ranges::any_of(left, is_ready) ? 0 : 20));
    const bool can_wait = log_.elapsed_s() + race_s * static_cast<double>(left.size()) < deadline_s && !is_stopped();
    const auto next = can_wait ? std::ranges::find_if(left, is_ready) : left.begin();
    if (next == left.end()) continue;
    if (!race_at(heats_[*next], own, races)) return std::nullopt;
    left.erase(next);
    if (log_.elapsed_s() >= deadline_s || is_stopped()) break;
  }
  return spans();
}

}  // namespace tiletune::engine

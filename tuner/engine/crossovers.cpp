#include "tuner/engine/crossovers.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <ranges>
#include <set>

#include "search/race.hpp"
#include "support/integers.hpp"

namespace tiletune::engine {
namespace {

/// Rivals at each size: the model's favourites there, on the shortlist and in the whole spaces, the fastest other
/// binaries at the top, and nearby winners.
constexpr std::size_t most_favourites = 2, most_runners_up = 2, most_neighbours = 1, most_searched = 8;

/// By the model: what a further binary or size must gain, and how far behind a kernel is not worth a race.
constexpr double worthwhile_ratio = 0.985, hopeless_ratio = 1.2;
/// Where sizes are this far apart, every other one is raced only if a new kernel is expected to win there.
constexpr std::int64_t least_optional_step = 32;

/// A rival must take less than this share of the winner's time, which keeps noise from adding binaries.
constexpr double winning_ratio = 0.985;
/// The kernel of the sizes just above stays if it is this near the best.
constexpr double staying_ratio = 1.01;

/// 0 to `count - 1`: the middle, then the quarters, then the eighths.
std::vector<std::size_t> coarse_to_fine(std::size_t count) {
  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [](std::size_t index) { return std::countr_zero(index + 1); });
  return order;
}

/// Tiles come in eights, and a size takes several.
std::int64_t probe_step(Extent bucket) {
  const auto top = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::max<std::int64_t>(bucket.max - 1, 1)));
  return std::max({top / 64, lesser(top / 32, 32), std::clamp<std::int64_t>(top / 4, 8, 16)});
}

}  // namespace

std::vector<std::int64_t> probe_sizes(Extent bucket) {
  const std::int64_t step = probe_step(bucket);
  std::vector<std::int64_t> sizes;
  for (std::int64_t size = step; size < bucket.max; size += step) {
    if (size >= bucket.min) sizes.push_back(size);
  }
  return sizes;
}

Crossovers::Crossovers(EngineContext& context, const Problem& problem, TrialLog& log)
    : context_(context), problem_(problem), log_(log), predictor_(problem, context.target, context.registry) {
  if (!problem.signature.range) return;
  const Extent bucket = *problem.signature.range;
  const std::int64_t step = probe_step(bucket);
  std::vector<db::Variant> above;  // The rivals that serve this size, unless it is raced itself.
  for (const std::int64_t size : probe_sizes(bucket) | std::views::reverse) {
    const Problem lower = at_size(size);
    Predictor there(lower, context.target, context.registry);
    const std::vector<Guess> shortlisted = there.shortlisted();
    const std::vector<Guess> searched = there.search_like(shortlisted, most_searched);
    Probe probe{size, searched.empty() ? std::numeric_limits<double>::infinity() : searched.front().time_us};
    const auto still_serves = [&](const db::Variant& variant) {
      const std::optional<Guess> guess = there.fitted(variant);
      return guess && guess->time_us * worthwhile_ratio <= probe.expected_us;
    };
    const bool is_optional = step >= least_optional_step && size / step % 2 == 1;
    if (is_optional && (above.empty() || std::ranges::any_of(above, still_serves))) continue;
    add_favourites(probe, there, shortlisted);
    add_favourites(probe, there, searched);
    above = probes_.emplace_back(std::move(probe)).rivals;
  }
  std::ranges::reverse(probes_);
}

Problem Crossovers::at_size(std::int64_t size) const {
  return problem_.kind().resized(problem_, {size - 1, size}).value();
}

void Crossovers::add_favourites(Probe& probe, const Predictor& there, std::vector<Guess> guesses) {
  const auto is_entered = [&](const Guess& guess) {
    const std::string hash = there.source(guess).hash();
    return std::ranges::any_of(kernels_, [&](const auto& each) { return each.second.source.hash() == hash; });
  };
  // A binary that is compiled anyway comes before one that is expected to be hardly faster.
  for (Guess& guess : guesses | std::views::take(most_searched))
    guess.time_us *= is_entered(guess) ? worthwhile_ratio : 1;
  std::ranges::sort(guesses);
  const std::size_t most_rivals = probe.rivals.size() + most_favourites;
  for (const Guess& guess : guesses) {
    if (probe.rivals.size() == most_rivals || guess.time_us > hopeless_ratio * probe.expected_us) break;
    const std::optional<db::Variant> rival = enter(there.variant(guess));
    if (rival && std::ranges::count(probe.rivals, *rival) == 0) probe.rivals.push_back(*rival);
  }
}

bool Crossovers::is_hopeless(const db::Variant& variant, const Probe& probe) const {
  const Problem lower = at_size(probe.size);
  const std::optional<Guess> guess = Predictor(lower, context_.target, context_.registry).fitted(variant);
  return guess && guess->time_us > hopeless_ratio * probe.expected_us;
}

std::optional<db::Variant> Crossovers::enter(const db::Variant& stored) {
  std::optional<KernelChoice> kernel = context_.kernel_of(problem_, stored);
  if (const auto guess = kernel ? std::nullopt : predictor_.fitted(stored)) kernel = predictor_.kernel(*guess);
  if (!kernel) return std::nullopt;
  db::Variant variant = kernel->variant(context_.binaries.compiler());
  kernels_.emplace(variant, std::move(*kernel));
  return variant;
}

void Crossovers::request_binaries() {
  for (const auto& [variant, kernel] : kernels_) context_.binaries.request(kernel.source);
}

void Crossovers::add_measured_rivals(const db::Winner& winner) {
  const auto add = [&](const db::Variant& stored, Extent sizes) {
    const std::optional<db::Variant> rival = enter(stored);
    for (Probe& probe : probes_) {
      const bool is_there = rival && probe.size >= sizes.min && probe.size <= sizes.max;
      if (is_there && std::ranges::count(probe.rivals, *rival) == 0 && !is_hopeless(*rival, probe))
        probe.rivals.push_back(*rival);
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

bool Crossovers::race_at(Probe& probe, const db::Variant& winner, RaceRunner& races) {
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
  for (const db::Variant& rival : probe.rivals) {
    if (rival != winner) admit(rival);
  }
  const measure::Race race =
      races.race(candidates, {.rounds = 3, .sample_us = 400, .watched = false, .size = probe.size});
  const measure::Timing& winners = race.timings.front();
  probe.results.emplace();
  for (std::size_t i = 0; i < entered.size(); ++i) {
    const measure::Timing& timing = race.timings[i];
    if (!timing.ok()) {
      log_.record(entered[i], {.status = timing.status, .detail = timing.detail});
    } else if (winners.ok()) {
      probe.results->emplace(entered[i],
                             Result{search::compare(timing.times_us, winners.times_us).ratio, timing.median_us()});
    }
  }
  return winners.ok();
}

std::vector<db::Span> Crossovers::spans() const {
  // From the top down, since a size that was not raced goes with the next above that was.
  std::vector<db::Span> spans;
  bool is_open = false;  // The last span reaches down to the size in hand.
  for (const auto& probe : probes_ | std::views::reverse) {
    if (!probe.results) continue;
    std::map<db::Variant, Result> ahead = *probe.results;
    std::erase_if(ahead,
                  [&](const auto& each) { return each.second.ratio >= winning_ratio || log_.has_failed(each.first); });
    const auto best = std::ranges::min_element(ahead, {}, [](const auto& each) { return each.second.ratio; });
    if (is_open) {
      const auto above = ahead.find(spans.back().variant);
      if (above != ahead.end() && above->second.ratio <= staying_ratio * best->second.ratio) continue;
      spans.back().min_size = probe.size + 1;
    }
    is_open = best != ahead.end();
    if (is_open) {
      spans.push_back({problem_.signature.range->min, probe.size, best->first, kernels_.at(best->first).source.hash(),
                       best->second.time_us});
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
  for (Probe& probe : probes_) probe.results.reset();

  // Sizes whose rivals are compiled go first. Half of the time is kept for the races that are left.
  const double race_s = (deadline_s - log_.elapsed_s()) / 2 / static_cast<double>(probes_.size());
  const auto is_compiled = [&](const db::Variant& variant) {
    return context_.binaries.find(kernels_.at(variant).source.hash()) != nullptr;
  };
  const auto is_ready = [&](std::size_t index) { return std::ranges::all_of(probes_[index].rivals, is_compiled); };
  for (std::vector<std::size_t> left = coarse_to_fine(probes_.size()); !left.empty();) {
    context_.binaries.collect(std::chrono::milliseconds(std::ranges::any_of(left, is_ready) ? 0 : 20));
    const bool can_wait = log_.elapsed_s() + race_s * static_cast<double>(left.size()) < deadline_s && !is_stopped();
    const auto next = can_wait ? std::ranges::find_if(left, is_ready) : left.begin();
    if (next == left.end()) continue;
    if (!race_at(probes_[*next], own, races)) return std::nullopt;
    left.erase(next);
    if (log_.elapsed_s() >= deadline_s || is_stopped()) break;
  }
  return spans();
}

}  // namespace tiletune::engine

// The loop that keeps the cores and the GPU busy at once: proposals wait in a queue for their binaries, and whichever
// has one is measured next.
#include "tuner/engine/tuning.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <set>

#include "search/patience.hpp"
#include "support/error.hpp"
#include "tuner/engine/candidates.hpp"
#include "tuner/engine/crossovers.hpp"
#include "tuner/engine/races.hpp"

namespace tiletune::engine {
namespace {

constexpr double unlimited = std::numeric_limits<double>::infinity();
constexpr std::size_t batch_size = 8;

/// The share of the budget that a search spends after its last gain. Effort is counted in nominal seconds on 16 cores,
/// and not read from the clock, so that a smaller machine searches as thoroughly, if the budget lets it.
constexpr double patience_share = 0.12;
constexpr double least_patience_s = 0.5;  // Any less would end with the first batches, before the model has learnt.
constexpr double compile_effort_s = 0.04;

double measuring_effort_s(double time_us) { return 0.012 + std::min(8e-6 * time_us, 0.04); }

constexpr double longest_baseline_choice_s = 1.5;

/// Past the deadline, a search that has no working candidate may still try this many.
constexpr std::size_t most_late_trials = 8;

/// The share of a bucket's time that is kept for finding its crossovers.
constexpr double crossovers_share = 0.3;

bool stops_early(const TuneOptions& options) { return !options.trials && options.strategy != "exhaustive"; }

/// As the user states it, before a range's buckets share it.
double budget_of(const Problem& problem, const TuneOptions& options) {
  return options.budget_s.value_or(stops_early(options) ? problem.kind().default_budget_s : unlimited);
}

std::vector<db::Variant> hints_for(const EngineContext& context, const Job& job, const TrialLog& log) {
  std::vector<db::Variant> hints = first_hints(context, job.problem);
  std::ranges::copy(job.hints, std::back_inserter(hints));
  std::ranges::copy(log.stale_favourites(), std::back_inserter(hints));
  return hints;
}

/// Races the finalists, and then the winner of a bucket at its other sizes. Nothing if no kernel passes both.
std::optional<db::Winner> decide(const std::function<std::optional<db::Winner>()>& race_at_top, Crossovers& crossovers,
                                 RaceRunner& races, double deadline_s, const TuneOptions& options) {
  while (std::optional<db::Winner> winner = race_at_top()) {
    if (auto spans = crossovers.find(*winner, races, deadline_s, options.should_stop)) {
      winner->spans = std::move(*spans);
      return winner;
    }
  }
  return std::nullopt;
}

Result conclude(TrialLog& log, const RaceRunner& races, db::Winner winner, bool complete) {
  // A winner from a shared GPU serves for now, and the next tuning races it again.
  winner.finished = complete && !races.contended();
  Result result{.winner = log.store_winner(std::move(winner)), .warnings = log.warnings()};
  std::ranges::copy(races.warnings(), std::back_inserter(result.warnings));
  return result;
}

/// A slower card or a throttled one slows the baseline too, and is no reason to search.
bool is_much_slower(const db::Winner& now, const db::Winner& before) {
  constexpr double ratio = 1.15;
  if (now.comparison && before.comparison && ratio * now.comparison->speedup() >= before.comparison->speedup())
    return false;
  return *now.time_us > ratio * *before.time_us;
}

class Tuning {
 public:
  Tuning(EngineContext& context, Lookahead& lookahead, TrialLog& log, const Job& job, const TuneOptions& options,
         const OnProgress& on_progress)
      : context_(context),
        lookahead_(lookahead),
        log_(log),
        problem_(job.problem),
        options_(options),
        on_progress_(on_progress),
        crossovers_(context, job.problem, log, lookahead.probes(job.problem, options)),
        budget_s_(budget_of(job.problem, options)),
        deadline_s_(budget_s_ * job.problem.budget_share),
        top_deadline_s_(deadline_s_ * (crossovers_.has_probes() ? 1 - crossovers_share : 1)),
        candidates_(lookahead.candidates(job.problem, options)),
        proposer_(*candidates_, options, hints_for(context, job, log), std::bind_front(&Tuning::cost_of, this)),
        patience_(stops_early(options) ? std::max(patience_share * budget_s_, least_patience_s) : unlimited),
        screen_(*context.worker, log) {}

  Result run(const Problem* upcoming) {
    for (const db::Trial& trial : log_.trials()) {
      if (const auto point = candidates_->find(trial.variant)) note(*point, trial.time_us.value_or(search::failed), 0);
    }
    queue_repeats();
    refill();
    const std::optional<db::Winner> incumbent = log_.incumbent();
    const bool settled = incumbent && incumbent->finished;
    if (queue_.empty() && settled) return {.winner = incumbent, .reused = true};

    crossovers_.request_binaries();
    if (upcoming != nullptr) lookahead_.start(*upcoming, options_);
    context_.worker->set_problem(problem_);         // After the first requests, so that they compile meanwhile.
    if (deadline_s_ < budget_s_) ready_baseline();  // Any later, it could overrun a bucket's short time.
    resume_screen();
    search();
    context_.binaries.withdraw();
    lookahead_.poll();
    // A search of one family says nothing of the others.
    return interrupted() ? suspend() : finish(options_.family.empty() || settled);
  }

 private:
  struct Proposal {
    search::Point point;
    double compile_effort_s;
  };

  [[nodiscard]] bool interrupted() const { return options_.should_stop && options_.should_stop(); }
  [[nodiscard]] bool has_best() const { return best_us_ != search::failed; }
  [[nodiscard]] const compile::Compiled* binary_of(const Proposal& proposal) const {
    return context_.binaries.find(candidates_->source_hash(proposal.point));
  }

  /// While cores are idle, a compile costs only its wait.
  [[nodiscard]] double cost_of(const std::string& source_hash) const {
    const Binaries& binaries = context_.binaries;
    if (binaries.known().contains(source_hash)) return 1;
    return binaries.compiling() < binaries.processes() ? idle_compile_cost : busy_compile_cost;
  }

  [[nodiscard]] bool out_of_time() const {
    if (!has_best()) return late_trials_ >= most_late_trials;
    return log_.elapsed_s() >= top_deadline_s_ - std::min(finals_reserve_s(best_us_), top_deadline_s_ / 4);
  }

  void search() {
    constexpr auto poll_interval = std::chrono::milliseconds(20);
    while (!interrupted() && !out_of_time()) {
      log_.save_now_and_then();
      context_.binaries.collect({});
      lookahead_.poll();
      refill();
      const auto ready = std::ranges::find_if(queue_, [&](const Proposal& each) { return binary_of(each) != nullptr; });
      if (ready != queue_.end()) {
        const Proposal proposal = *ready;
        queue_.erase(ready);
        try_out(proposal);
      } else if (worth_waiting()) {
        ready_baseline();
        context_.binaries.collect(poll_interval);
      } else {
        break;
      }
      report(false);
    }
  }

  /// The last few compiles of a search that has run its course are the slowest, and rarely the best.
  [[nodiscard]] bool worth_waiting() const {
    constexpr std::size_t stragglers = 3;
    if (queue_.empty()) return false;
    if (repeats_.contains(queue_.front().point)) return true;
    return queue_.size() > stragglers || all_proposed_ || !patience_.exhausted(effort_under_way_s());
  }

  [[nodiscard]] double effort_under_way_s() const {
    double effort_s = 0;
    for (const Proposal& proposal : queue_) effort_s += proposal.compile_effort_s + measuring_effort_s(best_us_);
    return effort_s;
  }

  [[nodiscard]] std::size_t binaries_awaited() const {
    std::set<std::string_view> hashes;
    for (const Proposal& proposal : queue_) hashes.insert(candidates_->source_hash(proposal.point));
    return hashes.size();
  }

  /// Asks as late as it can, since each result makes the next proposals better: only when the GPU would go idle, and
  /// for no more than the compilers can start on soon.
  void refill() {
    const std::size_t most_compiles = context_.binaries.processes() + batch_size / 2;
    const auto is_ready = [&](const Proposal& proposal) { return binary_of(proposal) != nullptr; };
    while (!all_proposed_ && std::ranges::none_of(queue_, is_ready) && binaries_awaited() < most_compiles) {
      const std::size_t begun = log_.trials().size() + queue_.size();
      const std::size_t count = std::min(batch_size, std::max(options_.trials.value_or(SIZE_MAX), begun) - begun);
      if (count == 0 || patience_.exhausted(effort_under_way_s())) return;
      const std::vector<search::Point> points = proposer_.ask(count);
      all_proposed_ = points.size() < count;
      for (const search::Point point : points) {
        if (!repeats_.contains(point)) enqueue(point);
      }
    }
  }

  /// They come first, since the search may well end before it proposes them again.
  void queue_repeats() {
    for (const auto& [variant, trial] : log_.inconclusive()) {
      if (log_.trials().size() + queue_.size() >= options_.trials.value_or(SIZE_MAX)) return;
      if (const auto point = candidates_->find(variant); point && repeats_.insert(*point).second) enqueue(*point);
    }
  }

  void enqueue(search::Point point) {
    const bool known = context_.binaries.known().contains(candidates_->source_hash(point));
    queue_.push_back({point, known ? 0 : compile_effort_s});
    context_.binaries.request(candidates_->source(point));
  }

  void try_out(const Proposal& proposal) {
    if (log_.elapsed_s() > budget_s_) ++late_trials_;
    const compile::Compiled& compiled = *binary_of(proposal);
    KernelChoice kernel = candidates_->kernel_choice(proposal.point);
    const db::Variant variant = kernel.variant(context_.binaries.compiler());
    double time_us = search::failed;
    proposer_.describe(proposal.point, compiled, context_.target);
    if (compiled.ok()) {
      time_us = screen_.time({variant, {compiled.cubin, std::move(kernel.plan)}});
    } else {
      log_.record({.variant = variant, .status = db::Status::compile_error, .message = compiled.reason()});
    }
    note(proposal.point, time_us, proposal.compile_effort_s);
  }

  void note(search::Point point, double time_us, double compiling_s) {
    proposer_.tell(point, time_us);
    patience_.note(time_us, compiling_s + measuring_effort_s(std::min(time_us, best_us_)));
    if (time_us < best_us_) {
      best_us_ = time_us;
      best_ = point;
    }
  }

  void resume_screen() {
    if (!has_best() || queue_.empty()) return;
    const KernelChoice best = candidates_->kernel_choice(best_);
    const compile::Compiled compiled = context_.binaries.build({&best, 1}).front();
    if (compiled.ok())
      screen_.resume({best.variant(context_.binaries.compiler()), {compiled.cubin, best.plan}}, best_us_);
  }

  /// Choosing the baseline takes a while, so it is done when the GPU first has nothing else to do.
  void ready_baseline() {
    if (baseline_ready_ || !options_.with_baseline || log_.elapsed_s() + longest_baseline_choice_s > budget_s_) return;
    context_.worker->race({}, {.rounds = 1, .baseline = true});
    baseline_ready_ = true;
  }

  void report(bool racing) const {
    if (!on_progress_) return;
    const double elapsed_s = log_.elapsed_s();
    const std::size_t most_trials = std::min(options_.trials.value_or(SIZE_MAX), candidates_->domain().size());
    const double fraction = std::max(elapsed_s / deadline_s_, static_cast<double>(log_.trials().size()) / most_trials);
    on_progress_({log_.trials().size(), log_.failures(), has_best() ? std::optional(best_us_) : std::nullopt, elapsed_s,
                  std::min(fraction, 1.0), racing});
  }

  /// Keeps the trials, and an unfinished winner so that the problem has a kernel meanwhile.
  Result suspend() {
    log_.drop_unsaved_faults();  // A batch system's signal also kills the worker, whatever it is running.
    std::optional<db::Winner> winner = log_.incumbent();
    const std::vector<db::Trial> ranking = log_.ranking();
    if (!winner && !ranking.empty()) {
      const db::Trial& best = ranking.front();
      if (const auto adapted = context_.kernel_of(problem_, best.variant)) {
        winner = log_.store_winner({best.variant, adapted->source.hash(), best.time_us, false});
      }
    }
    log_.save();
    return {.winner = winner, .interrupted = true, .warnings = log_.warnings()};
  }

  Result finish(bool complete) {
    report(true);
    if (has_best()) ready_baseline();
    RaceRunner races(*context_.worker);
    const auto race_at_top = [&] {
      return race_finalists(context_, problem_, log_, races, baseline_ready_, [&] {
        lookahead_.poll();
        return interrupted() || log_.elapsed_s() >= top_deadline_s_;
      });
    };
    const std::optional<db::Winner> winner = decide(race_at_top, crossovers_, races, deadline_s_, options_);
    if (!winner) {
      const auto& trials = log_.trials();
      const auto first = std::ranges::find_if(trials, [](const db::Trial& trial) { return !trial.time_us; });
      throw failure(
          fmt::format("none of {} candidates worked{}; tune again to try others, or with --force to start over",
                      trials.size(), first == trials.end() ? "" : " (" + describe_failure(*first) + ")"));
    }
    const bool is_cut_short = crossovers_.has_probes() && interrupted();
    Result result = conclude(log_, races, *winner, complete && !is_cut_short);
    result.interrupted = is_cut_short;
    return result;
  }

  EngineContext& context_;
  Lookahead& lookahead_;
  TrialLog& log_;
  const Problem& problem_;
  const TuneOptions& options_;
  const OnProgress& on_progress_;
  Crossovers crossovers_;
  double budget_s_;
  double deadline_s_;
  double top_deadline_s_;  ///< For the search and the finals, which are at a bucket's top.
  std::unique_ptr<Candidates> candidates_;
  Proposer proposer_;
  search::Patience patience_;
  Screen screen_;
  std::vector<Proposal> queue_;
  std::set<search::Point> repeats_;
  bool all_proposed_ = false;
  bool baseline_ready_ = false;
  std::size_t late_trials_ = 0;
  search::Point best_ = 0;
  double best_us_ = search::failed;
};

}  // namespace

std::optional<Result> race_stale_winner(EngineContext& context, TrialLog& log, const Problem& problem,
                                        const TuneOptions& options) {
  constexpr std::size_t most_rivals = 2;
  const db::Winner& stale = *log.stale_winner();
  std::vector<KernelChoice> kernels{context.kernel_of(problem, stale.variant).value()};
  std::vector<db::Variant> rivals;
  for (const db::Variant& variant : log.stale_favourites()) {
    const auto rival = context.kernel_of(problem, variant);
    if (!rival || rival->config == kernels.front().config || rivals.size() == most_rivals) continue;
    kernels.push_back(*rival);
    rivals.push_back(variant);
  }
  // They compile while the worker makes its data and chooses the baseline.
  for (const KernelChoice& kernel : kernels) context.binaries.request(kernel.source);
  Crossovers crossovers(context, problem, log, plan_probes(problem, context.target, context.registry));
  crossovers.request_binaries();
  context.worker->set_problem(problem);
  const double budget_s = budget_of(problem, options);
  const bool with_baseline = options.with_baseline && budget_s > longest_baseline_choice_s;
  if (with_baseline) context.worker->race({}, {.rounds = 1, .baseline = true});
  if (!context.binaries.build(kernels).front().ok()) return std::nullopt;

  RaceRunner races(*context.worker);
  // Nothing is searched, so a bucket has time to spare, and its clock starts once the binaries are there.
  const double deadline_s = std::min(budget_s, log.elapsed_s() + budget_s * problem.budget_share);
  const auto race_at_top = [&] {
    return race_finalists(
        context, problem, log, races, with_baseline, [&] { return log.elapsed_s() >= deadline_s; }, rivals);
  };
  const std::optional<db::Winner> winner = decide(race_at_top, crossovers, races, deadline_s, options);
  if (options.should_stop && options.should_stop()) return Result{.interrupted = true};
  if (!winner || log.has_failed(kernels.front().variant(context.binaries.compiler())) || is_much_slower(*winner, stale))
    return std::nullopt;
  return conclude(log, races, *winner, true);
}

Result tune_by_measuring(EngineContext& context, Lookahead& lookahead, TrialLog& log, const Job& job,
                         const TuneOptions& options, const OnProgress& on_progress, const Problem* upcoming) {
  // What was compiling in the background is now wanted first.
  context.binaries.withdraw();
  context.binaries.refresh();
  try {
    return Tuning(context, lookahead, log, job, options, on_progress).run(upcoming);
  } catch (...) {
    context.binaries.withdraw();
    log.save();
    throw;
  }
}

}  // namespace tiletune::engine

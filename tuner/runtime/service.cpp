#include "tuner/runtime/service.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>
#include <vector>

#include "support/error.hpp"
#include "support/names.hpp"
#include "tuner/compile/compile.hpp"
#include "tuner/engine/engine.hpp"
#include "tuner/engine/predictor.hpp"
#include "tuner/runtime/parallel.hpp"

namespace tiletune::runtime {
namespace {

TunerOptions validated(TunerOptions options) {
  if (!std::isfinite(options.budget_s) || options.budget_s <= 0) {
    throw bad_input(fmt::format("budget_s is {}; give a positive number of seconds", options.budget_s));
  }
  if (options.on_miss < MissPolicy::predict || options.on_miss > MissPolicy::background) {
    throw bad_input("on_miss is no policy; choose one of predict, tune, fail, background");
  }
  return options;
}

}  // namespace

MissPolicy policy_named(const std::string& name) {
  const char* const variable = std::getenv("TILETUNE_ON_MISS");
  const std::string wanted = !name.empty() ? name : variable != nullptr && *variable != '\0' ? variable : "predict";
  const std::vector<std::string> names{"predict", "tune", "fail", "background"};
  const auto found = std::ranges::find(names, wanted);
  if (found != names.end()) return static_cast<MissPolicy>(found - names.begin());
  throw bad_input(fmt::format("unknown miss policy '{}'{}; {}", excerpt(wanted),
                              name.empty() ? " in TILETUNE_ON_MISS" : "", suggestion(wanted, names)));
}

Service::Service(TunerOptions options)
    : options_(validated(std::move(options))),
      store_(options_),
      compiler_(compile::installed_version()),
      binaries_(store_) {}

bool Service::suffices(const Answer& answer, const Request& request) const {
  if (answer.has_own_winners) return true;
  if (request.wants_own_winner || answer.tunings != tunings_) return false;
  if (answer.selection.is_provisional())
    return answer.compiles == binaries_.finished_in_background() && !launch::is_capturing(request.stream);
  return request.policy != MissPolicy::tune || answer.selection.origin() == Origin::measured;
}

std::shared_ptr<const Service::Answer> Service::find_or_select(const Spec& spec, std::size_t hash, int device,
                                                               Request request) {
  // A graph replays what it captured for good, so it is worth a compile. A search would disturb the capture.
  const bool minds_capture = request.policy == MissPolicy::tune || request.policy == MissPolicy::background;
  if (minds_capture && launch::is_capturing(request.stream))
    request = {.policy = MissPolicy::predict, .stream = request.stream};
  const std::vector<Problem> problems = problems_of(spec);
  const KeyedMutex::Lock lock = mutexes_.lock(std::to_string(device) + problems.back().key);
  std::shared_ptr<const Answer> answer = answers_.find(hash, spec);
  if (answer && suffices(*answer, request)) return answer;
  if (!answer) {
    for (const std::string& warning : problems.back().warnings) store_.warn(warning);
  }

  answer = std::make_shared<const Answer>(select(problems, device, request));
  answers_.put(hash, spec, answer);
  return answer;
}

Service::Answer Service::select(std::span<const Problem> problems, int device, const Request& request) {
  // Read first, so that whatever ends from here on makes the answer out of date.
  const unsigned tunings = tunings_, compiles = binaries_.finished_in_background();
  const Target& target = target_of(device);
  std::vector<History> histories;
  histories.reserve(problems.size());
  for (const Problem& problem : problems) histories.push_back(store_.history(problem, target));
  if (request.policy == MissPolicy::tune) tune_missing(problems, device, request, histories);

  std::vector<Bucket> buckets;
  const auto build_one = [&](std::size_t i) { return build(problems[i], target, histories[i], request.policy); };
  for (std::vector<Bucket>& some : parallel_map(problems.size(), build_one))
    std::ranges::move(some, std::back_inserter(buckets));
  Selection selection(std::move(buckets));
  const bool has_own_winners =
      selection.origin() == Origin::measured && selection.signature().range == problems.back().signature.range;
  return {std::move(selection), has_own_winners, tunings, compiles};
}

void Service::tune_missing(std::span<const Problem> problems, int device, const Request& request,
                           std::span<History> histories) {
  const Target& target = target_of(device);
  const auto is_done = [&](const Problem& problem, const History& history) {
    const std::optional<db::Winner>& winner = history.winner;
    if (!measured_kernel(problem, target, winner, compiler_))
      return !request.wants_own_winner && is_tuned(problem, target, history, compiler_);
    return winner->finished && std::ranges::all_of(winner->spans, [&](const db::Span& span) {
             return measured_kernel(problem, target, engine::winner_of(span), compiler_).has_value();
           });
  };
  const engine::TuneOptions how{
      .budget_s = options_.budget_s, .with_baseline = false, .should_stop = options_.should_stop};
  std::optional<KeyedMutex::Lock> lock;
  std::shared_ptr<db::Database> database;
  std::optional<engine::Engine> engine;
  for (std::size_t i = 0; i < problems.size(); ++i) {
    if (is_done(problems[i], histories[i])) continue;
    if (!engine) {
      // One search a device at a time: each has a worker with a context and data of its own.
      lock.emplace(mutexes_, "tuning on " + std::to_string(device));
      database = store_.database_for_tuning();
      engine.emplace(*database, target, measure::start_worker({.device = device}));
    }
    const Problem* const upcoming = i + 1 < problems.size() ? &problems[i + 1] : nullptr;
    const engine::Result result = engine->tune({"", problems[i]}, how, {}, upcoming);
    if (result.winner) store_.note_winner(problems[i], target, *result.winner);
    ++tunings_;
    for (const std::string& warning : result.warnings) store_.warn(warning);
    if (result.interrupted) throw failure("tuning was stopped; ask again to resume it");
    histories[i] = {result.winner};
  }
  if (request.wants_own_winner) ++tunings_;  // Another process may have done the tuning, since earlier answers.
}

std::string Service::compiler_for(const Choice& choice) const {
  return choice.origin == Origin::measured ? choice.compiler : compiler_.value_or("");
}

std::shared_ptr<const Binaries::Loaded> Service::binary_of(const Choice& choice, const Problem& problem,
                                                           const Target& target) {
  const std::string compiler = compiler_for(choice);
  if (auto loaded = binaries_.find(choice.kernel.source, compiler)) return loaded;
  std::vector<Source> sources{choice.kernel.source};
  if (choice.origin != Origin::measured && !problem.signature.range) {
    // On cores that would idle, they cost no further wait. Under `background`, no later size is to wait at all.
    const auto [repertoire, sufficient] = engine::repertoire_of(problem, target);
    const std::size_t needed = options_.on_miss == MissPolicy::background ? sufficient : 0;
    const std::string hash = choice.kernel.source.hash();
    const bool is_member = std::ranges::find(repertoire, hash, &Source::hash) != repertoire.end();
    const std::size_t cores = is_member ? process::most_compilers() - 1 : 0;
    for (std::size_t i = 0; i < repertoire.size() && (i < needed || sources.size() < cores); ++i) {
      if (repertoire[i].hash() != hash && !binaries_.find(repertoire[i], compiler)) sources.push_back(repertoire[i]);
    }
  }
  return parallel_map(sources.size(), [&](std::size_t i) { return binaries_.get(sources[i], compiler); }).front();
}

std::vector<Bucket> Service::build(const Problem& problem, const Target& target, const History& history,
                                   MissPolicy policy) {
  const auto miss = [&] {
    store_.note_miss(problem, target);
    if (policy != MissPolicy::fail) return;
    const bool is_stale = (history.winner && history.winner->measured()) || history.enclosure;
    throw failure(problem.key + (is_stale ? " has only a stale" : " has no") + " measurement on the " + target.name +
                  "; tune it, or use another miss policy");
  };
  if (policy == MissPolicy::fail && !is_tuned(problem, target, history, compiler_)) miss();

  std::map<std::pair<std::string, std::string>, std::shared_ptr<const Binaries::Loaded>>
      built;  // By family and config.
  const Build compiles = [&](const Choice& each) {
    const auto& loaded = built[{each.kernel.family, each.kernel.config}] = binary_of(each, problem, target);
    return loaded->binary ? std::nullopt : std::optional(loaded->rejection);
  };
  const Impatience impatience{
      [&](const Choice& each) { return binaries_.find(each.kernel.source, compiler_for(each)) != nullptr; },
      [&](const Choice& best) { binaries_.request(best.kernel.source); }};
  Choice first =
      choose(problem, target, history, compiler_, compiles, policy == MissPolicy::background ? &impatience : nullptr);

  std::vector<Bucket> buckets;
  for (Choice& choice : with_crossovers(std::move(first), problem, target, history, compiler_, compiles)) {
    const auto& loaded = built.at({choice.kernel.family, choice.kernel.config});
    // Where NVRTC's version was unknown, only compiling shows that it is not the one that was measured.
    if (choice.origin == Origin::measured && loaded->compiler != choice.compiler) choice.origin = Origin::nearest;
    buckets.push_back({.kernel = {loaded->binary, std::move(choice.signature), std::move(choice.kernel.plan)},
                       .sizes = choice.sizes,
                       .origin = choice.origin,
                       .family = std::move(choice.kernel.family),
                       .config = std::move(choice.kernel.config),
                       .is_provisional = choice.is_provisional});
  }
  if (std::ranges::count(buckets, Origin::measured, &Bucket::origin) < std::ssize(buckets)) miss();
  return buckets;
}

const Target& Service::target_of(int device) {
  const std::scoped_lock lock(targets_mutex_);
  if (const auto found = targets_.find(device); found != targets_.end()) return found->second;
  // Asking the driver for the cluster capacity takes a compilation, which a tuned application should not wait for.
  const std::optional<Target> stored = store_.target(launch::target_without_clusters(device).key());
  return targets_.emplace(device, stored ? *stored : launch::target_of(device)).first->second;
}

}  // namespace tiletune::runtime

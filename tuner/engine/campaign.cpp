#include "tuner/engine/campaign.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <future>
#include <map>
#include <mutex>

#include "support/error.hpp"

namespace tiletune::engine {
namespace {

class Campaign {
 public:
  Campaign(std::span<Engine> engines, std::span<const Job> jobs, const TuneOptions& options, const Observer& observer)
      : engines_(engines), jobs_(jobs), options_(options), observer_(observer) {
    for (const Engine& engine : engines) ++queues_[engine.target().key()].engines;
  }

  void work(std::size_t engine) {
    Queue& queue = queues_.at(engines_[engine].target().key());
    for (auto job = take(queue); job; job = take(queue)) {
      // Only an engine that has the queue to itself knows which job will be its next.
      const bool knows_next = queue.engines == 1 && *job + 1 < jobs_.size();
      Outcome outcome = tune(*job, engine, knows_next ? &jobs_[*job + 1].problem : nullptr);
      const std::scoped_lock lock(mutex_);
      if (observer_.on_outcome) observer_.on_outcome(outcome);
      outcomes_.push_back(std::move(outcome));
    }
  }

  std::vector<Outcome> outcomes() && {
    std::ranges::sort(outcomes_, {}, [](const Outcome& outcome) { return std::pair(outcome.job, outcome.engine); });
    return std::move(outcomes_);
  }

 private:
  /// For the engines of one kind of device.
  struct Queue {
    std::size_t engines = 0;
    std::size_t next_job = 0;
  };

  std::optional<std::size_t> take(Queue& queue) {
    const std::scoped_lock lock(mutex_);
    if (queue.next_job == jobs_.size() || (options_.should_stop && options_.should_stop())) return std::nullopt;
    return queue.next_job++;
  }

  Outcome tune(std::size_t job, std::size_t engine, const Problem* upcoming) {
    const auto on_progress = [&](const Progress& progress) {
      const std::scoped_lock lock(mutex_);
      if (observer_.on_progress) observer_.on_progress(job, progress);
    };
    Outcome outcome = tune_one(engines_[engine], jobs_[job], options_, on_progress, upcoming);
    outcome.job = job;
    outcome.engine = engine;
    return outcome;
  }

  std::span<Engine> engines_;
  std::span<const Job> jobs_;
  const TuneOptions& options_;
  const Observer& observer_;
  std::mutex mutex_;
  std::map<std::string, Queue> queues_;
  std::vector<Outcome> outcomes_;
};

std::optional<std::size_t> whole_number(std::string_view text) {
  std::size_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() ? std::optional(value) : std::nullopt;
}

}  // namespace

Outcome tune_one(Engine& engine, const Job& job, const TuneOptions& options, const OnProgress& on_progress,
                 const Problem* upcoming) {
  try {
    return {.result = engine.tune(job, options, on_progress, upcoming)};
  } catch (const Error& error) {
    return {.error = error};
  } catch (const std::exception& error) {
    return {.error = failure(error.what())};
  }
}

std::vector<Outcome> tune_all(std::span<Engine> engines, std::span<const Job> jobs, const TuneOptions& options,
                              const Observer& observer) {
  Campaign campaign(engines, jobs, options, observer);
  std::vector<std::future<void>> others;
  for (std::size_t engine = 1; engine < engines.size(); ++engine) {
    others.push_back(std::async(std::launch::async, &Campaign::work, &campaign, engine));
  }
  if (!engines.empty()) campaign.work(0);
  for (auto& other : others) other.get();
  return std::move(campaign).outcomes();
}

std::vector<Job> shard(std::span<const Job> jobs, std::string_view which) {
  const std::size_t slash = std::min(which.find('/'), which.size());
  const auto index = whole_number(which.substr(0, slash));
  const auto count = whole_number(which.substr(std::min(slash + 1, which.size())));
  if (!index || !count || *index >= *count) {
    throw bad_input(fmt::format("'{}' is no shard; write I/N with I from 0 to N - 1, such as 0/4", which));
  }
  // Dealt like cards, since neighbours in a workload tend to take equally long.
  std::vector<Job> share;
  for (std::size_t job = 0; job < jobs.size(); ++job) {
    if (job % *count == *index) share.push_back(jobs[job]);
  }
  return share;
}

}  // namespace tiletune::engine

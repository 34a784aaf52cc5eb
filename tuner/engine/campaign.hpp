// Tuning a whole workload, on one device or several.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "tiletune/error.hpp"
#include "tuner/engine/engine.hpp"

namespace tiletune::engine {

/// What became of one job on one kind of device.
struct Outcome {
  std::size_t job = 0;  ///< Positions in the arguments of `tune_all`.
  std::size_t engine = 0;
  Result result{};
  std::optional<Error> error{};  ///< If set, there is no result.
};

/// Called one at a time, though from each engine's own thread. Either may be unset.
struct Observer {
  std::function<void(std::size_t job, const Progress&)> on_progress{};
  std::function<void(const Outcome&)> on_outcome{};
};

/// `Engine::tune`, with a failure as a value.
Outcome tune_one(Engine& engine, const Job& job, const TuneOptions& options, const OnProgress& on_progress = {},
                 const Problem* upcoming = nullptr);

/// Tunes every job once for each kind of device. Engines of one kind take jobs as they come free, and a job that fails
/// does not stop the rest. Outcomes are in the order of the jobs; after an interruption, those not begun have none.
std::vector<Outcome> tune_all(std::span<Engine> engines, std::span<const Job> jobs, const TuneOptions& options,
                              const Observer& observer = {});

/// The share of a job array's task, from the text "I/N" with I from 0 to N - 1. Throws bad_input.
std::vector<Job> shard(std::span<const Job> jobs, std::string_view which);

}  // namespace tiletune::engine

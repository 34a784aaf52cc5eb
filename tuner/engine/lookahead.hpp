#pragma once

#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tuner/engine/candidates.hpp"
#include "tuner/engine/probes.hpp"
#include "tuner/engine/trial_log.hpp"

namespace tiletune::engine {

/// Starts on the next problem while the GPU is busy with this one: lists its configs on a thread of its own, and gives
/// its likely first candidates, and a bucket's rivals, to the cores that would otherwise idle.
class Lookahead {
 public:
  explicit Lookahead(EngineContext& context) : context_(context) {}

  void start(const Problem& problem, const TuneOptions& options);
  /// Requests the candidates, once they are known.
  void poll();
  /// Those listed for this problem, or else a new list.
  std::unique_ptr<Candidates> candidates(const Problem& problem, const TuneOptions& options);
  /// Likewise.
  std::vector<Probe> probes(const Problem& problem, const TuneOptions& options);

 private:
  struct Preview {
    std::unique_ptr<Candidates> candidates;
    std::optional<std::vector<Probe>> probes;
    std::vector<Source> sources;
  };

  EngineContext& context_;
  std::string inputs_;  ///< What the candidates depend on.
  std::future<Preview> coming_;
  Preview preview_;
};

/// The winners of nearby shapes and of other devices, the nearest first.
std::vector<db::Variant> nearby_winners(const db::Database& database, const Problem& problem, const Target& target);

/// What a search tries early: those, and for a bucket, which has little time, the best shortlisted kernels.
std::vector<db::Variant> first_hints(const EngineContext& context, const Problem& problem);

}  // namespace tiletune::engine

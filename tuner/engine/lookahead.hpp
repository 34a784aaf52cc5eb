#pragma once

#include <future>
#include <memory>
#include <string>
#include <vector>

#include "tuner/engine/ledger.hpp"
#include "tuner/engine/survey.hpp"

namespace tiletune::engine {

/// Starts on the next problem while the GPU is busy with this one: surveys it on a thread of its own, and gives its
/// likely first candidates to the cores that would otherwise idle.
class Lookahead {
 public:
  explicit Lookahead(Workshop& workshop) : workshop_(workshop) {}

  void start(const Problem& problem, const TuneOptions& options);
  /// Requests the candidates, once they are known.
  void poll();
  /// The survey begun for this problem, or else a new one.
  std::unique_ptr<Survey> survey(const Problem& problem, const TuneOptions& options);

 private:
  struct Preview {
    std::unique_ptr<Survey> survey;
    std::vector<Source> sources;
  };

  Workshop& workshop_;
  std::string subject_;  ///< What the survey depends on.
  std::future<Preview> preview_;
  std::unique_ptr<Survey> survey_;
};

/// The winners of nearby shapes and of other devices, the nearest first.
std::vector<db::Variant> nearby_winners(const db::Database& database, const Problem& problem, const Target& target);

}  // namespace tiletune::engine

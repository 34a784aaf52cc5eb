// Where, inside a bucket, another kernel beats the one that won at its top. A kernel's time is a staircase over the
// sizes, which steps up wherever its tiles need another wave, so the winner changes back and forth.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "tuner/engine/probes.hpp"
#include "tuner/engine/races.hpp"

namespace tiletune::engine {

class Crossovers {
 public:
  /// The probes are those of `plan_probes`. The other arguments must outlive it.
  Crossovers(EngineContext& context, const Problem& problem, TrialLog& log, std::vector<Probe> probes);

  /// Whether the problem is a bucket with sizes to race at.
  [[nodiscard]] bool has_probes() const { return !heats_.empty(); }

  /// Starts to compile what `find` will need.
  void request_binaries();

  /// Races the winner against a few rivals at each size, from coarse to fine until the log's clock reaches
  /// `deadline_s`, or `should_stop`. Nothing if the winner fails, which is logged. The worker must be set to the
  /// problem.
  std::optional<std::vector<db::Span>> find(const db::Winner& winner, RaceRunner& races, double deadline_s,
                                            const std::function<bool()>& should_stop);

 private:
  struct Result {
    double ratio;  ///< Of the winner's time in the same rounds.
    double time_us;
  };

  /// The race at one probe.
  struct Heat {
    Probe probe;
    std::vector<db::Variant> rivals{};
    std::optional<std::map<db::Variant, Result>> results{};  ///< Unset until it is raced.
  };

  db::Variant enter(KernelChoice kernel);
  /// The variant in today's terms, if it fits the bucket.
  std::optional<db::Variant> enter(const db::Variant& stored);
  void add_measured_rivals(const db::Winner& winner);
  /// False if the winner fails.
  bool race_at(Heat& heat, const db::Variant& winner, RaceRunner& races);
  [[nodiscard]] std::vector<db::Span> spans() const;

  EngineContext& context_;
  const Problem& problem_;
  TrialLog& log_;
  std::vector<Source> sources_;  ///< Of the model's rivals, the most needed first.
  std::vector<Heat> heats_;
  std::map<db::Variant, KernelChoice> kernels_;
};

}  // namespace tiletune::engine

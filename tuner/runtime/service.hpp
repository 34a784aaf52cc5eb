#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "tiletune/tuner.hpp"
#include "tuner/runtime/binaries.hpp"
#include "tuner/runtime/cache.hpp"
#include "tuner/runtime/dispatch/selection.hpp"
#include "tuner/runtime/store.hpp"
#include "tuner/runtime/turns.hpp"

namespace tiletune::runtime {

/// What stands behind a `Tuner`. Thread-safe.
class Service {
 public:
  explicit Service(TunerOptions options);

  [[nodiscard]] MissPolicy policy() const { return options_.on_miss; }

  std::shared_ptr<const Selection> best(const Gemm& gemm, MissPolicy policy, Stream stream);
  std::shared_ptr<const Selection> best(const Stencil& stencil, MissPolicy policy, Stream stream);

 private:
  /// The device's number is in the hash, which keeps devices apart.
  template <class Kind>
  using Selections = Cache<Kind, const Selection>;
  static constexpr std::size_t selections_per_generation = 4096;

  template <class Kind>
  std::shared_ptr<const Selection> find_or_select(Selections<Kind>& cache, const Kind& spec, MissPolicy policy,
                                                  Stream stream);
  Selection select(const Spec& spec, std::span<const Problem> problems, int device, MissPolicy policy);
  void tune_missing(std::span<const Problem> problems, int device, std::span<History> histories);
  Bucket build(const Problem& problem, const Target& target, const History& history, MissPolicy policy);
  const Target& target_of(int device);

  TunerOptions options_;
  Store store_;
  std::optional<std::string> compiler_;  ///< The installed NVRTC's version, if it can be told without loading it.
  Binaries binaries_;
  Turns turns_;
  Selections<Gemm> gemms_{selections_per_generation};
  Selections<Stencil> stencils_{selections_per_generation};
  std::mutex targets_mutex_;
  std::map<int, Target> targets_;
};

}  // namespace tiletune::runtime

// Families and a worker that do as a test tells them, so that the engine can be tested with no GPU.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "problems/gemm/kind.hpp"
#include "tuner/engine/engine.hpp"

namespace tiletune::engine::scripted {

/// A config of a scripted family.
struct Kernel {
  bool spare = false;  ///< It is of the second family, which the model expects to be ten times slower.
  int tile = 0;        ///< 1 to 8
  int stages = 0;      ///< 1 to 4
  int split = 0;       ///< 1 or 2: the launches of its Plan. Both share a binary.

  auto operator<=>(const Kernel&) const = default;
};

/// Two families of 64 configs. They borrow the names of real ones, since a template hash needs an embedded file.
/// The model's favourite is tile=3 stages=2 split=1. If a problem's k is 13, that tile does not compile.
/// If it is 17, tiles over 5 are pruned. If it is 19, the model favours tile=8 up to m = 680.
/// `split` was once called `parts`. The shortlist is tile=2 stages=1.
Registry registry();
constexpr const char* main_family = "gemm/simt";
constexpr const char* spare_family = "stencil/direct";

/// A small GEMM.
Job job(std::int64_t m = 64, std::int64_t k = 64);

/// 100 us at `fastest_config`, and at least 5% more elsewhere.
double true_time_us(const Kernel& kernel);
constexpr const char* fastest_config = "tile=6 stages=3 split=1";

/// What the worker does, and what it was asked.
struct Script {
  std::function<measure::Measurement(const Kernel&)> result = [](const Kernel& kernel) {
    return measure::Measurement{.time_us = true_time_us(kernel)};
  };
  /// Of a race at a size below a bucket's top. Unset, it is `result`.
  std::function<measure::Measurement(const Kernel&, std::int64_t size)> result_at{};
  std::function<double()> slowdown = [] { return 1.0; };  ///< Asked once for each measurement and each round.
  std::function<void(const Problem&)> on_problem = [](const Problem&) {};
  std::function<void(measure::Race&, const measure::RaceOptions&)> on_race = [](auto&, const auto&) {};

  std::vector<Kernel> measured;
};

/// The script must outlive the engine.
Engine engine_with(db::Database& database, Script& script, const char* target = "h100");

/// Stores a stand-in for every binary, so that a test need not wait for NVRTC.
void store_binaries(db::Database& database);

}  // namespace tiletune::engine::scripted

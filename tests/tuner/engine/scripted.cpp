#include "tests/tuner/engine/scripted.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "support/archive.hpp"
#include "tests/search/spaces.hpp"

namespace tiletune::engine::scripted {
namespace {

class ScriptedFamily final : public Family {
 public:
  ScriptedFamily(bool spare, const Problem& problem)
      : spare_(spare),
        cursed_(problem.spec.as<Gemm>()->k == 13),
        fits_tile_8_(problem.spec.as<Gemm>()->k == 19 && problem.spec.as<Gemm>()->m.max <= 680) {
    space_.add(search::counting_axis("tile", 8));
    space_.add(search::counting_axis("stages", 4));
    space_.add(search::counting_axis("split", 2));
    space_.last_axis().former_names = {"parts"};
    if (problem.spec.as<Gemm>()->k == 17)
      space_.prune("tiles are small", [](const search::Config& config) { return config.index[0] < 5; });
  }

  [[nodiscard]] const search::Space& space() const override { return space_; }

  [[nodiscard]] Source source(const search::Config& config) const override {
    const Kernel kernel = kernel_of(config);
    return {fmt::format("extern \"C\" __global__ void run(int* x) {{ *x = {:d}{}{}; }}\n{}", !spare_, kernel.tile,
                        kernel.stages, cursed_ && kernel.tile == 3 ? "#error cursed\n" : ""),
            "sm_90"};
  }

  [[nodiscard]] Plan plan(const search::Config& config) const override {
    const Kernel kernel = kernel_of(config);
    return {.passes = {{.launches = std::vector<Launch>(kernel.split, {.entry = archive::encode(kernel)})}}};
  }

  [[nodiscard]] model::Estimate estimate(const search::Config& config) const override {
    const Kernel kernel = kernel_of(config);
    const double time_us = 100 + 4 * std::abs(kernel.tile - 3) + 3 * std::abs(kernel.stages - 2) + 2 * kernel.split;
    return {.time_us = time_us * (spare_ ? 10 : 1) * (fits_tile_8_ && kernel.tile == 8 ? 0.5 : 1)};
  }

  [[nodiscard]] std::optional<std::vector<std::string>> shortlist() const override {
    return spare_ ? std::vector<std::string>() : std::vector<std::string>{"tile=2 stages=1"};
  }

 private:
  [[nodiscard]] Kernel kernel_of(const search::Config& config) const {
    return {spare_, config.index[0] + 1, config.index[1] + 1, config.index[2] + 1};
  }

  bool spare_;
  bool cursed_;
  bool fits_tile_8_;
  search::Space space_;
};

template <bool spare>
std::unique_ptr<Family> bind_scripted(const Problem& problem, const Target& /*target*/) {
  return std::make_unique<ScriptedFamily>(spare, problem);
}

class ScriptedWorker final : public measure::Worker {
 public:
  ScriptedWorker(Script& script, Target target) : script_(script), target_(std::move(target)) {}

  [[nodiscard]] const Target& target() const override { return target_; }
  void set_problem(const Problem& problem) override { script_.on_problem(problem); }
  measure::Measurement check(const measure::Candidate& candidate) override {
    return script_.result(kernel_in(candidate));
  }

  measure::Measurement measure(const measure::Candidate& candidate, double /*cutoff_us*/) override {
    script_.measured.push_back(kernel_in(candidate));
    measure::Measurement measurement = check(candidate);
    measurement.time_us *= script_.slowdown();
    return measurement;
  }

  measure::Race race(std::span<const measure::Candidate> candidates, const measure::RaceOptions& options) override {
    std::vector<double> slowdowns(options.rounds);
    std::ranges::generate(slowdowns, std::ref(script_.slowdown));
    const auto timing_of = [&](const measure::Measurement& result) {
      measure::Timing timing{.status = result.status, .detail = result.detail};
      if (!result.ok()) return timing;
      for (const double slowdown : slowdowns) timing.times_us.push_back(result.time_us * slowdown);
      return timing;
    };
    measure::Race race;
    for (const measure::Candidate& candidate : candidates) {
      const bool is_sized = options.size && script_.result_at;
      race.timings.push_back(
          timing_of(is_sized ? script_.result_at(kernel_in(candidate), *options.size) : check(candidate)));
    }
    if (options.baseline) race.baseline = timing_of({.time_us = 150, .detail = "cuBLAS"});
    script_.on_race(race, options);
    return race;
  }

 private:
  static Kernel kernel_in(const measure::Candidate& candidate) {
    return archive::decode<Kernel>(candidate.plan.passes.front().launches.front().entry);
  }

  Script& script_;
  Target target_;
};

}  // namespace

Registry registry() {
  static const std::array<FamilyEntry, 2> entries{
      {{main_family, bind_scripted<false>}, {spare_family, bind_scripted<true>}}};
  return entries;
}

Job job(std::int64_t m, std::int64_t k) { return {"scripted", problems_of(Gemm{.m = m, .n = 64, .k = k}).front()}; }

double true_time_us(const Kernel& kernel) {
  const int steps_away = std::abs(kernel.tile - 6) + std::abs(kernel.stages - 3) + kernel.split - 1;
  return (100 + 5 * steps_away) * (kernel.spare ? 10 : 1);
}

Engine engine_with(db::Database& database, Script& script, const char* target) {
  return {database,
          preset(target),
          std::make_unique<ScriptedWorker>(script, preset(target)),
          {.pool = {.processes = 2}, .registry = registry()}};
}

void store_binaries(db::Database& database) {
  std::vector<db::Binary> binaries;
  for (const FamilyEntry& entry : registry()) {
    const auto family = entry.bind(job().problem, {});
    for (const search::Config& config : family->space().configs()) {
      binaries.push_back({family->source(config).hash(), compile::nvrtc_version(), "stand-in"});
    }
  }
  database.put_binaries(binaries);
}

}  // namespace tiletune::engine::scripted

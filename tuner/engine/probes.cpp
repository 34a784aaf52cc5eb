#include "tuner/engine/probes.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <ranges>
#include <set>

#include "support/integers.hpp"
#include "tuner/engine/predictor.hpp"

namespace tiletune::engine {
namespace {

/// At each size: so many from the whole spaces, out of the best few, and as many from the shortlist.
constexpr std::size_t most_favourites = 2, most_searched = 8;

/// By the model: what a further binary or probe must gain, and how far behind a kernel is not worth a race.
constexpr double worthwhile_ratio = 0.985, hopeless_ratio = 1.2;

/// Where sizes are this far apart, every other one is probed only if a new kernel is expected to win there.
constexpr std::int64_t least_optional_step = 32;

/// Tiles come in eights, and a size takes several.
std::int64_t probe_step(Extent bucket) {
  const auto top = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::max<std::int64_t>(bucket.max - 1, 1)));
  return std::max({top / 64, lesser(top / 32, 32), std::clamp<std::int64_t>(top / 4, 8, 16)});
}

Problem at_size(const Problem& bucket, std::int64_t size) {
  return bucket.kind().resized(bucket, {size - 1, size}).value();
}

/// Goes down through a bucket's sizes.
class ProbePlanner {
 public:
  ProbePlanner(const Problem& bucket, const Target& target, Registry registry)
      : bucket_(bucket), target_(target), registry_(registry) {}

  void consider(std::int64_t size, bool is_optional) {
    const Problem lower = at_size(bucket_, size);
    Predictor there(lower, target_, registry_);
    const std::vector<Guess> shortlisted = there.shortlisted();
    const std::vector<Guess> searched = there.search_like(shortlisted, most_searched);
    Probe probe{size, searched.empty() ? std::numeric_limits<double>::infinity() : searched.front().time_us};
    const auto still_serves = [&](const KernelChoice& rival) {
      const std::optional<Guess> guess = there.fitted({rival.family, rival.config});
      return guess && guess->time_us * worthwhile_ratio <= probe.expected_us;
    };
    if (is_optional &&
        (probes_.empty() || searched.empty() || std::ranges::any_of(probes_.back().rivals, still_serves)))
      return;
    add_favourites(probe, there, searched);
    add_favourites(probe, there, shortlisted);
    probes_.push_back(std::move(probe));
  }

  [[nodiscard]] std::vector<Probe> ascending() const { return {probes_.rbegin(), probes_.rend()}; }

 private:
  void add_favourites(Probe& probe, const Predictor& there, std::vector<Guess> guesses) {
    // A binary that is compiled anyway comes before one that is expected to be hardly faster.
    for (Guess& guess : guesses) {
      if (binaries_.contains(there.source(guess).hash())) guess.time_us *= worthwhile_ratio;
    }
    std::ranges::sort(guesses);
    const std::size_t most_rivals = probe.rivals.size() + most_favourites;
    for (const Guess& guess : guesses) {
      if (probe.rivals.size() == most_rivals || guess.time_us > hopeless_ratio * probe.expected_us) break;
      std::optional<KernelChoice> rival = fitted_to_bucket(bucket_, target_, registry_, there.variant(guess));
      if (!rival || std::ranges::count(probe.rivals, rival->config, &KernelChoice::config) > 0) continue;
      binaries_.insert(rival->source.hash());
      probe.rivals.push_back(std::move(*rival));
    }
  }

  const Problem& bucket_;
  const Target& target_;
  Registry registry_;
  std::vector<Probe> probes_;
  std::set<std::string> binaries_;
};

}  // namespace

std::vector<std::int64_t> probe_sizes(Extent bucket) {
  const std::int64_t step = probe_step(bucket);
  std::vector<std::int64_t> sizes;
  for (std::int64_t size = step; size < bucket.max; size += step) {
    if (size >= bucket.min) sizes.push_back(size);
  }
  return sizes;
}

std::vector<Probe> plan_probes(const Problem& problem, const Target& target, Registry registry) {
  if (!problem.signature.range) return {};
  const std::int64_t step = probe_step(*problem.signature.range);
  const std::vector<std::int64_t> sizes = probe_sizes(*problem.signature.range);
  ProbePlanner planner(problem, target, registry);
  for (const std::int64_t size : sizes | std::views::reverse)
    planner.consider(size, step >= least_optional_step && size / step % 2 == 1);
  return planner.ascending();
}

std::vector<Source> sources_of(const std::vector<Probe>& probes) {
  std::vector<Source> sources;
  for (std::size_t place = 0; place < 2 * most_favourites; ++place) {
    for (const Probe& probe : probes) {
      if (place < probe.rivals.size()) sources.push_back(probe.rivals[place].source);
    }
  }
  return sources;
}

std::optional<KernelChoice> fitted_to_bucket(const Problem& bucket, const Target& target, Registry registry,
                                             const db::Variant& variant) {
  if (std::optional<KernelChoice> kernel = adapt(bucket, target, variant, registry)) return kernel;
  Predictor predictor(bucket, target, registry);
  const std::optional<Guess> guess = predictor.fitted(variant);
  return guess ? std::optional(predictor.kernel(*guess)) : std::nullopt;
}

bool is_hopeless(const db::Variant& variant, const Probe& probe, const Problem& bucket, const Target& target,
                 Registry registry) {
  const Problem lower = at_size(bucket, probe.size);
  const std::optional<Guess> guess = Predictor(lower, target, registry).fitted(variant);
  return guess && guess->time_us > hopeless_ratio * probe.expected_us;
}

}  // namespace tiletune::engine

#include "tuner/cli/explain/explanation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "support/error.hpp"
#include "tuner/cli/output/trial_formats.hpp"
#include "tuner/engine/races.hpp"

namespace tiletune::cli {
namespace {

/// Each race holds the subject and this many changes, so that its rounds stay short and the card's state with them.
constexpr std::size_t changes_a_race = 8;

Subject best_known(const Problem& problem, const Target& target, const db::Database& database,
                   engine::Registry registry) {
  if (const std::optional<db::Winner> winner = database.winner(problem.key, target.key())) {
    if (std::optional<engine::KernelChoice> stored = engine::adapt(problem, target, winner->variant, registry)) {
      if (!winner->measured()) return {std::move(*stored), "predicted"};
      if (!stored->matches(*winner)) return {std::move(*stored), "nearest"};
      return {std::move(*stored), "measured", winner->time_us};
    }
  }
  return {engine::predict(problem, target, 1, registry).front(), "predicted"};
}

/// A kernel as the hardware meets it. Without a binary, the model's guess stands in for what the compiler decides.
struct Footprint {
  model::Demand demand;
  model::Occupancy occupancy;
  int spill_bytes = 0;
};

Footprint footprint_of(const Target& target, const model::Estimate& estimate, const compile::Compiled* compiled) {
  if (compiled == nullptr) return {estimate.demand, estimate.occupancy, 4 * estimate.spilled_registers};
  model::Block block = estimate.demand.block;
  block.shared_bytes += compiled->static_shared_bytes();
  // The compiler reports the binary's hungriest entry point, which may be a helper with smaller blocks.
  block.registers = std::min(compiled->registers, estimate.demand.register_limit);
  return {estimate.demand, model::occupancy(target, block), compiled->spill_bytes};
}

/// The few largest differences that the model knows of, or nothing.
std::string differences(const Footprint& from, const Footprint& to) {
  constexpr std::size_t most_phrases = 3;
  std::vector<std::string> phrases;
  const auto differs = [](double a, double b) { return std::max(a, b) > 1.1 * std::min(a, b); };
  const auto compare_ways = [&](const char* access, double model::Demand::* ways) {
    if (!differs(from.demand.*ways, to.demand.*ways)) return;
    phrases.push_back(to.demand.*ways <= 1 ? fmt::format("{} no longer conflict", access)
                                           : fmt::format("{} conflict {:.3g} ways", access, to.demand.*ways));
  };
  const auto compare_amount = [&](const char* noun, double model::Demand::* amount) {
    const double before = from.demand.*amount / from.demand.steps, after = to.demand.*amount / to.demand.steps;
    if (before > 0 && differs(before, after)) phrases.push_back(fmt::format("{:.2g} x the {}", after / before, noun));
  };

  if (differs(from.spill_bytes, to.spill_bytes)) phrases.push_back(fmt::format("spills {} bytes", to.spill_bytes));
  compare_ways("loads", &model::Demand::load_conflict_ways);
  compare_ways("stores", &model::Demand::store_conflict_ways);
  if (differs(from.demand.sector_use, to.demand.sector_use)) {
    phrases.push_back(fmt::format("uses {:.0f}% of each sector", 100 * to.demand.sector_use));
  }
  if (differs(from.occupancy.fraction, to.occupancy.fraction)) {
    phrases.push_back(fmt::format("occupancy {:.0f}%", 100 * to.occupancy.fraction));
  }
  compare_amount("DRAM traffic", &model::Demand::dram_bytes);
  compare_amount("L2 traffic", &model::Demand::l2_bytes);
  compare_amount("shared-memory cycles", &model::Demand::shared_cycles);
  compare_amount("instructions", &model::Demand::instructions);

  std::string text;
  for (std::size_t i = 0; i < std::min(most_phrases, phrases.size()); ++i) text += (i > 0 ? ", " : "") + phrases[i];
  return text;
}

/// The valid changes, each with what would run.
struct Neighbours {
  std::vector<Change*> changes;
  std::vector<engine::KernelChoice> kernels;
};

/// Fills in the tunables, with the reason for each change that is not valid.
Neighbours list_changes(const FamilyEntry& entry, const Family& family, Explanation& explanation) {
  const search::Space& space = family.space();
  const search::Config config = space.parse(explanation.subject.kernel.config);
  const auto pruned = space.violation(config);
  if (pruned)
    explanation.warnings.push_back(fmt::format("the search skips this config as slow; its rule is that {}", *pruned));
  // Every neighbour of a pruned config may be pruned too.
  const search::Rules rules = pruned ? search::Rules::required : search::Rules::all;
  Neighbours neighbours;
  explanation.tunables.reserve(space.axes().size());  // `neighbours` points into these.
  for (std::size_t position = 0; position < space.axes().size(); ++position) {
    const search::Axis& axis = space.axes()[position];
    Tunable& tunable =
        explanation.tunables.emplace_back(Tunable{axis.name, axis.labels[config.index[position]], axis.meaning});
    tunable.changes.reserve(axis.labels.size());
    search::Config changed = config;
    for (std::size_t value = 0; value < axis.labels.size(); ++value) {
      if (value == config.index[position]) continue;
      changed.index[position] = static_cast<std::uint16_t>(value);
      Change& change = tunable.changes.emplace_back(Change{axis.labels[value]});
      if (const auto violation = space.violation(changed, rules)) {
        change.reason = fmt::format("the rule is that {}", *violation);
      } else {
        neighbours.changes.push_back(&change);
        neighbours.kernels.push_back(engine::kernel_choice(entry, family, changed));
      }
    }
  }
  return neighbours;
}

void predict_changes(const Target& target, const model::Estimate& subject, const Neighbours& neighbours) {
  for (std::size_t i = 0; i < neighbours.changes.size(); ++i) {
    const model::Estimate& estimate = neighbours.kernels[i].estimate;
    if (!estimate.is_modelled) {
      neighbours.changes[i]->reason = "only a GPU can tell";
      continue;
    }
    neighbours.changes[i]->slowdown = estimate.time_us / subject.time_us;
    neighbours.changes[i]->reason =
        differences(footprint_of(target, subject, nullptr), footprint_of(target, estimate, nullptr));
  }
}

/// Returns the subject's time. It is the first of the candidates, and the changes are the rest.
double race_changes(engine::RaceRunner& races, std::span<const measure::Candidate> candidates,
                    std::span<Change* const> changes) {
  const measure::Race race = races.race(candidates, {});
  const measure::Timing& subject = race.timings.front();
  if (!subject.ok()) {
    throw failure(fmt::format("the config failed ({}: {}); choose another", label(subject.status), subject.detail));
  }
  for (std::size_t i = 0; i < changes.size(); ++i) {
    const measure::Timing& timing = race.timings[i + 1];
    if (timing.ok()) {
      changes[i]->slowdown = timing.median_us() / subject.median_us();
    } else {
      changes[i]->reason = fmt::format("{}: {}", label(timing.status), timing.detail);
    }
  }
  return subject.median_us();
}

void measure_changes(engine::Engine& engine, const Problem& problem, const compile::Compiled& compiled,
                     const Neighbours& neighbours, Explanation& explanation) {
  const engine::KernelChoice& subject = explanation.subject.kernel;
  const Footprint footprint = footprint_of(engine.target(), subject.estimate, &compiled);
  const std::vector<compile::Compiled> binaries = engine.build(neighbours.kernels);
  engine.worker()->set_problem(problem);
  engine::RaceRunner races(*engine.worker());
  std::size_t next = 0;
  do {
    std::vector<measure::Candidate> candidates{{compiled.cubin, subject.plan}};
    std::vector<Change*> changes;
    for (; next < binaries.size() && changes.size() < changes_a_race; ++next) {
      Change& change = *neighbours.changes[next];
      if (!binaries[next].ok()) {
        change.reason = "it does not compile: " + binaries[next].reason();
        continue;
      }
      const engine::KernelChoice& kernel = neighbours.kernels[next];
      change.reason = differences(footprint, footprint_of(engine.target(), kernel.estimate, &binaries[next]));
      candidates.push_back({binaries[next].cubin, kernel.plan});
      changes.push_back(&change);
    }
    const double time_us = race_changes(races, candidates, changes);
    if (!explanation.measured_us) explanation.measured_us = time_us;
  } while (next < binaries.size());
  std::ranges::copy(races.warnings(), std::back_inserter(explanation.warnings));
}

}  // namespace

Subject choose_subject(const Problem& problem, const Target& target, const db::Database& database,
                       const std::string& family, const std::string& settings, engine::Registry registry) {
  if (!family.empty()) registry = {&engine::family_named(family, registry), 1};
  Subject best = best_known(problem, target, database, registry);
  if (settings.empty()) return best;
  try {
    const std::unique_ptr<Family> bound = engine::family_named(best.kernel.family, registry).bind(problem, target);
    const search::Space& space = bound->space();
    const std::string config = space.text(space.parse(settings, space.parse(best.kernel.config)));
    return {engine::kernel_choice(problem, target, best.kernel.family, config, registry), "given"};
  } catch (const Error& error) {
    throw within("--config, over " + best.kernel.family + " " + best.kernel.config, error);
  }
}

Explanation explain(engine::Engine& engine, const Problem& problem, const Subject& subject, engine::Registry registry) {
  const engine::KernelChoice& kernel = subject.kernel;
  const compile::Compiled compiled = engine.build({&kernel, 1}).front();
  if (!compiled.ok() && !kernel.source.user_file.empty())
    throw bad_input("the config does not compile: " + compiled.reason());
  if (!compiled.ok()) throw failure(fmt::format("the config does not compile ({}); choose another", compiled.reason()));
  Explanation explanation{.subject = subject,
                          .registers = compiled.registers,
                          .spill_bytes = compiled.spill_bytes,
                          .shared_bytes = kernel.estimate.demand.block.shared_bytes + compiled.static_shared_bytes(),
                          .occupancy = footprint_of(engine.target(), kernel.estimate, &compiled).occupancy,
                          .predicted_us = kernel.estimate.time_us * static_cast<double>(problem.signature.steps)};

  const FamilyEntry& entry = engine::family_named(kernel.family, registry);
  const Neighbours neighbours = list_changes(entry, *entry.bind(problem, engine.target()), explanation);
  if (engine.worker() == nullptr) {
    predict_changes(engine.target(), kernel.estimate, neighbours);
  } else {
    measure_changes(engine, problem, compiled, neighbours, explanation);
  }
  return explanation;
}

std::vector<std::string> obstacles_of(const Problem& problem, const std::optional<Target>& target) {
  std::vector<std::string> lines;
  if (!problem.advice.empty()) lines.push_back(problem.advice);
  for (const FamilyEntry& entry : families()) {
    const std::unique_ptr<Family> family = target ? entry.bind(problem, *target) : nullptr;
    if (const auto reason = family ? family->space().obstacle() : std::nullopt)
      lines.push_back(fmt::format("{} is left out: it has no config in which {}", entry.name, *reason));
  }
  return lines;
}

RooflinePoint roofline_point(const Problem& problem, const Target& target, const model::Demand& demand,
                             double time_us) {
  const double flops_per_byte = problem.flops * demand.steps / std::max({demand.dram_bytes, problem.least_bytes, 1.0});
  const double call_flops = problem.flops * static_cast<double>(problem.signature.steps);
  const double peak_tflops = target.rates.peak_tflops(demand.unit);
  return {flops_per_byte, time_us > 0 ? call_flops / time_us * 1e-6 : 0, peak_tflops,
          std::min(peak_tflops, flops_per_byte * target.rates.dram_gb_s * 1e-3)};
}

const char* unit_name(Unit unit) {
  constexpr std::array names{"f32 units",         "f64 units",        "16-bit tensor cores",
                             "tf32 tensor cores", "f64 tensor cores", "8-bit tensor cores"};
  return names.at(static_cast<std::size_t>(unit));
}

}  // namespace tiletune::cli

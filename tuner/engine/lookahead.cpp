#include "tuner/engine/lookahead.hpp"

#include <algorithm>
#include <utility>

#include "tuner/engine/predictor.hpp"

namespace tiletune::engine {
namespace {

std::string inputs_of(const Problem& problem, const TuneOptions& options) {
  return problem.key + '\n' + options.family + '\n' + options.strategy;
}

std::unique_ptr<Candidates> list_candidates(const EngineContext& context, const Problem& problem,
                                            const TuneOptions& options) {
  const auto depth = options.strategy == "exhaustive" ? Candidates::Depth::complete : Candidates::Depth::useful;
  return std::make_unique<Candidates>(problem, context.target, families_matching(options.family, context.registry),
                                      depth);
}

}  // namespace

void Lookahead::start(const Problem& problem, const TuneOptions& options) {
  preview_ = {};
  inputs_ = inputs_of(problem, options);
  const std::size_t count = std::min(context_.binaries.processes(), options.trials.value_or(SIZE_MAX));
  auto look = [&context = std::as_const(context_), problem, options, count, known = context_.binaries.known()] {
    Preview preview;
    try {
      preview.candidates = list_candidates(context, problem, options);
      preview.probes = plan_probes(problem, context.target, context.registry);
      preview.sources = sources_of(*preview.probes);
      Proposer proposer(*preview.candidates, options, first_hints(context, problem),
                        [&](const std::string& hash) { return known.contains(hash) ? 1 : idle_compile_cost; });
      for (const search::Point point : proposer.ask(count))
        preview.sources.push_back(preview.candidates->source(point));
    } catch (const Error&) {
      return Preview{};  // The problem will fail in its own turn.
    }
    return preview;
  };
  coming_ = std::async(std::launch::async, std::move(look));
}

void Lookahead::poll() {
  if (!coming_.valid() || coming_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
  preview_ = coming_.get();
  for (const Source& source : preview_.sources) context_.binaries.request(source, Binaries::Priority::background);
}

std::unique_ptr<Candidates> Lookahead::candidates(const Problem& problem, const TuneOptions& options) {
  if (coming_.valid()) preview_ = coming_.get();
  if (preview_.candidates && inputs_ == inputs_of(problem, options)) return std::move(preview_.candidates);
  return list_candidates(context_, problem, options);
}

std::vector<Probe> Lookahead::probes(const Problem& problem, const TuneOptions& options) {
  if (coming_.valid()) preview_ = coming_.get();
  if (preview_.probes && inputs_ == inputs_of(problem, options)) return *std::exchange(preview_.probes, std::nullopt);
  return plan_probes(problem, context_.target, context_.registry);
}

std::vector<db::Variant> nearby_winners(const db::Database& database, const Problem& problem, const Target& target) {
  constexpr std::size_t count = 8;
  std::vector<db::Variant> variants;
  for (db::Neighbour& neighbour :
       database.nearest(record_of(problem), record_of(target), db::Reach::any_device, count)) {
    variants.push_back(std::move(neighbour.winner.variant));
  }
  return variants;
}

std::vector<db::Variant> first_hints(const EngineContext& context, const Problem& problem) {
  constexpr std::size_t most_shortlisted = 3;
  std::vector<db::Variant> variants;
  if (problem.signature.range) {
    Predictor predictor(problem, context.target, context.registry);
    for (const Guess& guess : predictor.shortlisted()) {
      if (variants.size() < most_shortlisted) variants.push_back(predictor.variant(guess));
    }
  }
  std::ranges::move(nearby_winners(context.database, problem, context.target), std::back_inserter(variants));
  return variants;
}

}  // namespace tiletune::engine

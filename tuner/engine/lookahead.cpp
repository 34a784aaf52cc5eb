#include "tuner/engine/lookahead.hpp"

#include <algorithm>
#include <utility>

#include "tuner/engine/proposer.hpp"

namespace tiletune::engine {
namespace {

std::string subject_of(const Problem& problem, const TuneOptions& options) {
  return problem.key + '\n' + options.family + '\n' + options.strategy;
}

std::unique_ptr<Survey> new_survey(const Workshop& workshop, const Problem& problem, const TuneOptions& options) {
  const auto depth = options.strategy == "exhaustive" ? Survey::Depth::complete : Survey::Depth::useful;
  return std::make_unique<Survey>(problem, workshop.target, families_matching(options.family, workshop.registry),
                                  depth);
}

}  // namespace

void Lookahead::start(const Problem& problem, const TuneOptions& options) {
  survey_.reset();
  subject_ = subject_of(problem, options);
  const std::size_t count = std::min(workshop_.binaries.processes(), options.trials.value_or(SIZE_MAX));
  auto look = [&workshop = std::as_const(workshop_), problem, options, count, known = workshop_.binaries.known()] {
    Preview preview;
    try {
      preview.survey = new_survey(workshop, problem, options);
      Proposer proposer(*preview.survey, options, nearby_winners(workshop.database, problem, workshop.target),
                        [&](const std::string& hash) { return known.contains(hash) ? 1 : idle_compile_cost; });
      for (const search::Point point : proposer.ask(count)) preview.sources.push_back(preview.survey->source(point));
    } catch (const Error&) {
      return Preview{};  // The problem will fail in its own turn.
    }
    return preview;
  };
  preview_ = std::async(std::launch::async, std::move(look));
}

void Lookahead::poll() {
  if (!preview_.valid() || preview_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
  Preview preview = preview_.get();
  survey_ = std::move(preview.survey);
  for (const Source& source : preview.sources) workshop_.binaries.request(source, Binaries::Priority::background);
}

std::unique_ptr<Survey> Lookahead::survey(const Problem& problem, const TuneOptions& options) {
  if (preview_.valid()) survey_ = preview_.get().survey;
  if (survey_ && subject_ == subject_of(problem, options)) return std::move(survey_);
  return new_survey(workshop_, problem, options);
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

}  // namespace tiletune::engine

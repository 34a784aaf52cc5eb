#include "tuner/runtime/choice.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "support/error.hpp"
#include "tuner/engine/predictor.hpp"

namespace tiletune::runtime {
namespace {

constexpr std::size_t predictions_tried = 8;

/// The model's own favourite is flattered by the model's errors, and a winner has something that the model misses. So a
/// neighbour's estimate is cut, by less the farther away it won.
struct Credit {
  double near_share, far_share;
  double slack_us;  ///< The shortest kernels are the hardest to estimate, and so little is not worth a compile.

  [[nodiscard]] double expected_us(double estimate_us, double distance) const {
    constexpr double far_doublings = 3;
    return estimate_us * std::lerp(near_share, far_share, std::min(distance / far_doublings, 1.0)) - slack_us;
  }
};

/// On their own problems, nearly all winners are estimated at under 1.09 times the best of a shortlist, and under 1.3
/// times the best of a whole space.
constexpr Credit over_shortlist{0.92, 0.98, 0.3}, over_search{0.7, 0.85, 0};

/// A neighbour this near, in doublings, is likely to be of the right family.
constexpr double same_family_distance = 2;

/// `tune` without a GPU has seen that it compiles and does not spill, and has stored its binary.
constexpr double stored_prediction_share = 0.9;

struct Ranked {
  double expected_us;
  engine::Guess guess;
  Origin origin;
  double distance = 0;
};

/// The winner, or the span of it, that serves a size of its bucket.
db::Winner winner_at(const db::Winner& winner, std::int64_t size) {
  for (const db::Span& span : winner.spans) {
    if (size >= span.min_size && size <= span.max_size) return engine::winner_of(span);
  }
  return winner;
}

std::optional<Choice> measured_choice(const Problem& problem, const Target& target,
                                      const std::optional<db::Winner>& winner,
                                      const std::optional<std::string>& compiler) {
  std::optional<engine::KernelChoice> kernel = measured_kernel(problem, target, winner, compiler);
  if (!kernel) return std::nullopt;
  return Choice{std::move(*kernel), Origin::measured, winner->variant.compiler, problem.signature,
                problem.signature.range};
}

class Chooser {
 public:
  Chooser(const Problem& problem, const Target& target, const History& history, const Build& build)
      : problem_(problem), target_(target), history_(history), build_(build), predictor_(problem, target) {}

  Choice choose(const std::optional<std::string>& compiler, const Impatience* impatience) {
    if (accept(measured_choice(problem_, target_, history_.winner, compiler))) return std::move(choice_);
    if (history_.enclosure && accept_enclosed(*history_.enclosure, compiler)) return std::move(choice_);
    if (impatience != nullptr && accept_at_hand(*impatience)) return std::move(choice_);
    if (first_unmeasured([&](Choice each) { return accept(std::move(each)); })) return std::move(choice_);

    const std::vector<engine::KernelChoice> predictions = engine::predict(problem_, target_, predictions_tried);
    for (const engine::KernelChoice& kernel : predictions) {
      if (accept(unmeasured(kernel, Origin::predicted))) return std::move(choice_);
    }
    if (!predictions.front().estimate.is_modelled) throw bad_input("the default config is not usable: " + last_reason_);
    throw failure("none of the model's best kernels for " + problem_.key + " is usable (" + last_reason_ +
                  "); tune this problem");
  }

 private:
  [[nodiscard]] Choice unmeasured(engine::KernelChoice kernel, Origin origin) const {
    return {std::move(kernel), origin, "", problem_.signature, problem_.signature.range};
  }

  bool accept_enclosed(const Enclosure& enclosure, const std::optional<std::string>& compiler) {
    const auto accept_of = [&](const db::Winner& winner) {
      std::optional<Choice> choice = measured_choice(enclosure.place.bucket, target_, winner, compiler);
      if (!choice) return false;
      choice->signature.range = enclosure.place.size;
      choice->sizes.reset();
      return accept(std::move(choice));
    };
    return accept_of(winner_at(enclosure.winner, enclosure.place.size)) || accept_of(enclosure.winner);
  }

  bool accept_at_hand(const Impatience& impatience) {
    std::optional<Choice> best;
    const auto accept_if_at_hand = [&](Choice each) {
      if (has_failed(each)) return false;
      each.is_provisional = best.has_value();
      if (impatience.is_at_hand(each)) return accept(std::move(each));
      if (!best) best = std::move(each);
      return false;
    };
    const auto accept_pruned = [&](const engine::Guess& guess) {
      return accept_if_at_hand(unmeasured(predictor_.kernel(guess), Origin::predicted));
    };
    if (!first_unmeasured(accept_if_at_hand) &&
        !std::ranges::any_of(predictor_.shortlisted(search::Rules::required), accept_pruned)) {
      return false;
    }
    if (best) impatience.on_passed_over(*best);
    return true;
  }

  /// Offers the kernels that have no current measurement, best first, until one is taken.
  bool first_unmeasured(const std::function<bool(Choice)>& take) {
    if (const std::optional<db::Winner>& winner = history_.winner; winner && winner->measured()) {
      std::optional<engine::KernelChoice> stale = engine::adapt(problem_, target_, winner->variant);
      if (const auto guess = stale ? std::nullopt : predictor_.fitted(winner->variant))
        stale = predictor_.kernel(*guess);
      if (stale && take(unmeasured(std::move(*stale), Origin::nearest))) return true;
    }
    if (!ranking_) ranking_ = rank();
    return std::ranges::any_of(
        *ranking_, [&](const Ranked& each) { return take(unmeasured(predictor_.kernel(each.guess), each.origin)); });
  }

  std::vector<Ranked> rank() {
    std::vector<Ranked> ranking;
    const bool must_search = predictor_.must_search();
    const auto borrow = [&](const db::Variant& variant, double distance) {
      if (distance > same_family_distance && predictor_.is_outclassed(variant.family)) return;
      const Credit& credit = must_search ? over_search : over_shortlist;
      if (const auto guess = predictor_.fitted(variant))
        ranking.push_back({credit.expected_us(guess->time_us, distance), *guess, Origin::nearest, distance});
    };
    if (const auto& enclosure = history_.enclosure)
      borrow(winner_at(enclosure->winner, enclosure->place.size).variant, 0);
    for (const db::Neighbour& neighbour : history_.neighbours) borrow(neighbour.winner.variant, neighbour.distance);
    const auto best = std::ranges::min_element(ranking, {}, &Ranked::expected_us);
    // A search takes tens of milliseconds, so it is spared if the model finds nothing better around a near winner.
    const bool is_settled = must_search && best != ranking.end() && best->distance <= same_family_distance &&
                            predictor_.improved(best->guess).time_us >= best->expected_us;

    const std::optional<db::Winner>& stored = history_.winner;
    if (stored && !stored->measured() && engine::has_current_template(stored->variant)) {
      if (const auto guess = predictor_.fitted(stored->variant))
        ranking.push_back({stored_prediction_share * guess->time_us, *guess, Origin::predicted});
    }
    for (const engine::Guess& guess : is_settled ? std::vector<engine::Guess>() : predictor_.own_choices())
      ranking.push_back({guess.time_us, guess, Origin::predicted});
    std::ranges::stable_sort(ranking, {}, &Ranked::expected_us);
    return ranking;
  }

  [[nodiscard]] bool has_failed(const Choice& choice) const {
    return std::ranges::any_of(history_.failures, [&](const db::Variant& failed) {
      return failed.config == choice.kernel.config && failed == choice.kernel.variant(failed.compiler);
    });
  }

  bool accept(std::optional<Choice> choice) {
    if (!choice) return false;
    choice_ = std::move(*choice);
    const std::optional<std::string> reason = has_failed(choice_) ? "it failed an earlier trial" : build_(choice_);
    if (reason) last_reason_ = *reason;
    return !reason;
  }

  const Problem& problem_;
  const Target& target_;
  const History& history_;
  const Build& build_;
  engine::Predictor predictor_;
  std::optional<std::vector<Ranked>> ranking_;
  Choice choice_;
  std::string last_reason_ = "there are none";
};

}  // namespace

std::optional<engine::KernelChoice> measured_kernel(const Problem& problem, const Target& target,
                                                    const std::optional<db::Winner>& winner,
                                                    const std::optional<std::string>& compiler) {
  if (!winner || !winner->measured()) return std::nullopt;
  std::optional<engine::KernelChoice> kernel = engine::adapt(problem, target, winner->variant);
  const bool is_current = kernel && kernel->matches(*winner) && (!compiler || *compiler == winner->variant.compiler);
  if (!is_current) return std::nullopt;
  return kernel;
}

bool is_tuned(const Problem& problem, const Target& target, const History& history,
              const std::optional<std::string>& compiler) {
  const std::optional<Enclosure>& enclosure = history.enclosure;
  return measured_kernel(problem, target, history.winner, compiler) ||
         (enclosure && measured_kernel(enclosure->place.bucket, target, enclosure->winner, compiler));
}

Choice choose(const Problem& problem, const Target& target, const History& history,
              const std::optional<std::string>& compiler, const Build& build, const Impatience* impatience) {
  return Chooser(problem, target, history, build).choose(compiler, impatience);
}

std::vector<Choice> with_crossovers(Choice choice, const Problem& problem, const Target& target, const History& history,
                                    const std::optional<std::string>& compiler, const Build& build) {
  std::vector<Choice> choices;
  const bool has_spans = choice.origin == Origin::measured && choice.sizes;
  for (const db::Span& span : has_spans ? std::span(history.winner->spans) : std::span<const db::Span>()) {
    // `choice.sizes` are those that are still to be served.
    if (span.min_size < choice.sizes->min || span.max_size >= choice.sizes->max) continue;
    std::optional<Choice> other = measured_choice(problem, target, engine::winner_of(span), compiler);
    if (!other || build(*other)) continue;
    if (span.min_size > choice.sizes->min) choices.emplace_back(choice).sizes->max = span.min_size - 1;
    other->sizes = {span.min_size, span.max_size};
    choices.push_back(std::move(*other));
    choice.sizes->min = span.max_size + 1;
  }
  choices.push_back(std::move(choice));
  return choices;
}

}  // namespace tiletune::runtime

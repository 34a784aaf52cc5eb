// What the cost model expects of configs on one problem. Nothing here needs NVRTC or a GPU.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "tuner/engine/kernel_choice.hpp"

namespace tiletune::engine {

/// A valid config and its expected time for a step. It is far cheaper to make than a KernelChoice.
struct Guess {
  double time_us;
  std::size_t family;  ///< Its position in the registry.
  search::Config config;

  auto operator<=>(const Guess&) const = default;
};

/// The families, each bound to the problem on first need. Its arguments must outlive it.
class Predictor {
 public:
  Predictor(const Problem& problem, const Target& target, Registry registry = families());

  /// Up to `count` of the best in all the spaces, best first, each with a binary of its own. Large spaces are sampled
  /// and then descended, which takes tens of milliseconds.
  std::vector<Guess> search(std::size_t count);

  /// The same, in only the families whose `shortlisted` guesses are near the best of those.
  std::vector<Guess> search_like(std::span<const Guess> shortlisted, std::size_t count);

  /// The families' shortlisted binaries, each with its best launch, best first. That takes tens of microseconds. Under
  /// `Rules::required` a binary that is pruned here counts too.
  std::vector<Guess> shortlisted(search::Rules rules = search::Rules::all);

  /// `shortlisted`, and what a search finds in the families that it does not speak for. Best first.
  std::vector<Guess> own_choices();

  /// Whether no family that serves the problem has a shortlist, so that `own_choices` is all a search.
  bool must_search();

  /// Whether the family's empty shortlist says that others do better here.
  bool is_outclassed(std::string_view name);

  /// The best that is reached from `guess` by moving one tunable at a time.
  Guess improved(const Guess& guess);

  /// A config stored for another problem. Tunables that need no new binary, such as how k is split, may give way.
  std::optional<Guess> fitted(const db::Variant& variant);

  /// Only its family and config.
  [[nodiscard]] db::Variant variant(const Guess& guess) const;
  [[nodiscard]] Source source(const Guess& guess) const;
  [[nodiscard]] KernelChoice kernel(const Guess& guess) const;

 private:
  /// Null if it does not serve the problem, or the position is past the last.
  const Family* family(std::size_t position);
  /// Nothing if the family has none, or does not serve the problem.
  const std::optional<std::vector<std::string>>& shortlist(std::size_t position);
  [[nodiscard]] std::size_t position_of(std::string_view name) const;
  std::optional<Guess> best_launch(std::size_t position, const search::Config& config, search::Rules rules);
  void add_shortlisted(std::size_t position, search::Rules rules, std::vector<Guess>& guesses);
  [[nodiscard]] std::vector<Guess> best_binaries(std::vector<Guess> guesses, std::size_t count) const;

  const Problem& problem_;
  const Target& target_;
  Registry registry_;
  std::vector<std::optional<std::unique_ptr<Family>>> bound_;
  std::map<std::size_t, std::optional<std::vector<std::string>>> shortlists_;
};

/// What the model chooses as the size that varies between a program's calls runs from 1 to 8192.
struct Repertoire {
  std::vector<Source> sources;  ///< Empty if the problem has no such size.
  std::size_t sufficient = 0;   ///< So many at the front can run every size between them, if not well.
};
Repertoire repertoire_of(const Problem& problem, const Target& target);

}  // namespace tiletune::engine

// What a search can try, and what it tries next.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "search/domain.hpp"
#include "search/strategy.hpp"
#include "tuner/compile/compile.hpp"
#include "tuner/engine/engine.hpp"
#include "tuner/engine/kernel_choice.hpp"

namespace tiletune::engine {

/// Every family's valid configs for one problem, with the time that the cost model expects of each.
class Candidates {
 public:
  enum class Depth {
    useful,    ///< Of a family that is far behind, or of a vast space, only a sample.
    complete,  ///< Every config, pruned ones too.
  };

  /// Throws if there is no config at all.
  Candidates(const Problem& problem, const Target& target, Registry registry, Depth depth);

  /// A region for each family that has configs.
  [[nodiscard]] const search::Domain& domain() const { return domain_; }
  /// If not, every point is expected to take the same time, and a favourite is a default config.
  [[nodiscard]] bool has_model() const { return has_model_; }
  /// Of a typical call.
  [[nodiscard]] double expected_us(search::Point point) const { return expected_us_[point]; }
  /// The point of a region that is expected to be fastest.
  [[nodiscard]] search::Point favourite(std::size_t region) const { return families_[region].favourite; }

  /// Whatever its template or compiler.
  [[nodiscard]] std::optional<search::Point> find(const db::Variant& variant) const;
  [[nodiscard]] KernelChoice kernel_choice(search::Point point) const;
  [[nodiscard]] Source source(search::Point point) const;
  const std::string& source_hash(search::Point point);

 private:
  struct BoundFamily {
    FamilyEntry entry;
    std::unique_ptr<Family> family;
    search::Point favourite;
  };

  search::Domain domain_;
  std::vector<BoundFamily> families_;
  std::vector<double> expected_us_;
  bool has_model_ = true;
  std::unordered_map<search::Point, std::string> source_hashes_;
};

/// A trial that needs a compile, over one that does not, when some cores are idle and when none is.
constexpr double idle_compile_cost = 2, busy_compile_cost = 6;

/// A strategy over a problem's candidates, given all that the tuner knows: the cost model, hints, and which binaries
/// exist.
class Proposer {
 public:
  using TrialCost = std::function<double(const std::string& source_hash)>;

  /// `hints` did well elsewhere, the most relevant first. The candidates must outlive the proposer.
  Proposer(Candidates& candidates, const TuneOptions& options, std::span<const db::Variant> hints,
           TrialCost trial_cost);

  std::vector<search::Point> ask(std::size_t count);
  void tell(search::Point point, double time_us);
  /// Where there is no cost model, the strategy learns from a binary's spills and occupancy.
  void describe(search::Point point, const compile::Compiled& binary, const Target& target);

 private:
  /// Suggests the favourite of each family that has become worth a look.
  void suggest_families();

  Candidates& candidates_;
  std::unique_ptr<search::Strategy> strategy_;
  std::vector<search::Point> unsuggested_;  ///< Favourites, the fastest last.
  double least_expected_us_;
  double best_us_ = search::failed;
  std::size_t told_ = 0;
};

}  // namespace tiletune::engine

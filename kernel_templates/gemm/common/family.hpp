// What a GEMM family is made of, and the tunables that most of them have.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "kernel_templates/gemm/common/formula.hpp"
#include "kernel_templates/gemm/common/planner.hpp"
#include "kernel_templates/gemm/families.hpp"
#include "kernel_templates/template.hpp"

namespace tiletune::gemm {

/// The answer to a question about one config.
template <class Answer, class Geometry>
using Query = Answer (*)(const Planner&, const Geometry&);

template <class Geometry>
struct Recipe {
  std::string name;
  TypeUnits types;
  InputNeeds needs{};
  void (*declare)(Space<Geometry>&, const Planner&);  ///< The Planner outlives the space, which has `traits` fixed.
  Query<Tiling, Geometry> tiling;
  Query<Launch, Geometry> launch;  ///< Of the main kernel, for `Planner::plan`.
  Query<model::Estimate, Geometry> estimate;
  std::string (*prelude)(const Geometry&) = [](const Geometry&) { return std::string(); };
  std::vector<std::string> (*shortlist)(const Planner&) = nullptr;  ///< See `Family::shortlist`.
  bool takes_packed_weights = false;
};

template <class Geometry>
class GemmFamily final : public Template<Geometry> {
 public:
  GemmFamily(const Product& product, const Target& target, const Recipe<Geometry>& recipe)
      : Template<Geometry>("gemm/" + recipe.name, target),
        recipe_(recipe),
        planner_(recipe.name, product, target, recipe.needs, recipe.types) {
    this->declare_later([this] {
      Space<Geometry> space;
      space.fix("traits", &Geometry::traits, planner_.traits());
      recipe_.declare(space, planner_);
      return space;
    });
  }

  [[nodiscard]] std::optional<std::vector<std::string>> shortlist() const override {
    return recipe_.shortlist == nullptr ? std::nullopt : std::optional(recipe_.shortlist(planner_));
  }

 private:
  [[nodiscard]] Plan plan_for(const Geometry& g) const override {
    return planner_.plan(recipe_.launch(planner_, g), recipe_.tiling(planner_, g));
  }
  [[nodiscard]] model::Estimate estimate_for(const Geometry& g) const override { return recipe_.estimate(planner_, g); }
  [[nodiscard]] std::string prelude(const Geometry& g) const override {
    return "#define TILETUNE_ENTRY " + recipe_.launch(planner_, g).entry + "\n" + recipe_.prelude(g) +
           formula_source(planner_.product());
  }

  Recipe<Geometry> recipe_;
  Planner planner_;
};

/// Null unless the recipe accepts the inputs' types.
template <class Geometry>
std::unique_ptr<Family> make_family(const Product& p, const Target& target, const Recipe<Geometry>& recipe) {
  if (!recipe.types.contains(p.type) || (p.b.is_packed && !recipe.takes_packed_weights)) return nullptr;
  return std::make_unique<GemmFamily<Geometry>>(p, target, recipe);
}

/// The `sizes`, ascending, from the largest that is at most `least` up to the first that covers `extent`.
inline std::vector<int> sizes_for(std::int64_t extent, std::vector<int> sizes, std::int64_t least = 0) {
  const auto covering = std::ranges::lower_bound(sizes, extent);
  if (covering != sizes.end()) sizes.erase(covering + 1, sizes.end());
  while (sizes.size() > 1 && sizes[1] <= least) sizes.erase(sizes.begin());
  return sizes;
}

/// Each of the `configs`, with `rest` after it.
inline std::vector<std::string> each_with(std::vector<std::string> configs, const std::string& rest) {
  for (std::string& config : configs) config += ' ' + rest;
  return configs;
}

/// The `values` start with 0, and `tiling` takes account of them.
template <class Geometry>
void add_split_k(Space<Geometry>& s, const Planner& planner, std::vector<int> values, Query<Tiling, Geometry> tiling) {
  if (planner.product().is_grouped()) values.resize(1);
  s.launch_tunable("split_k_per_sm", &Geometry::split_k_per_sm, values,
                   "split k until there are up to this many blocks per SM; 0 never splits")
      .formerly("split_to");
  s.prune("split-k makes more blocks than the next smaller value does", [&planner, values, tiling](Geometry g) {
    if (g.split_k_per_sm == 0) return true;
    const std::int64_t splits = tiling(planner, g).splits;
    g.split_k_per_sm = *(std::ranges::find(values, g.split_k_per_sm) - 1);
    return splits > tiling(planner, g).splits;
  });
  s.require("the grid and the workspace are within their limits",
            [&planner, tiling](const Geometry& g) { return planner.is_within_limits(tiling(planner, g)); });
}

/// An early launch hides the gap between kernels, but may spread the next one's blocks unevenly.
template <class Geometry>
void add_early_launch(Space<Geometry>& s, const Target& target) {
  s.launch_tunable("early_launch", &Geometry::early_launch,
                   target.has(Feature::dependent_launch) ? std::vector{true, false} : std::vector{false},
                   "trigger the dependent launch at once, so that the next kernel sets up while this one runs");
}

}  // namespace tiletune::gemm

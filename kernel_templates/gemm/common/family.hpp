#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "kernel_templates/gemm/common/planner.hpp"
#include "kernel_templates/template.hpp"

namespace tiletune::gemm {

/// The `sizes`, ascending, from the largest that is at most `least` up to the first that covers `extent`.
inline std::vector<int> sizes_for(std::int64_t extent, std::vector<int> sizes, std::int64_t least = 0) {
  const auto covering = std::ranges::lower_bound(sizes, extent);
  if (covering != sizes.end()) sizes.erase(covering + 1, sizes.end());
  while (sizes.size() > 1 && sizes[1] <= least) sizes.erase(sizes.begin());
  return sizes;
}

/// A GEMM family. Its geometry has a `form`, which the common device code finds as `gemm::form`.
template <class Geometry>
class GemmTemplate : public Template<Geometry> {
 protected:
  GemmTemplate(const std::string& name, const Product& product, const Target& target, Needs needs = {})
      : Template<Geometry>("gemm/" + name, target), name_(name), planner_(product, target, needs) {
    this->fix("form", &Geometry::form, planner_.form());
  }

  [[nodiscard]] const Planner& planner() const { return planner_; }
  [[nodiscard]] const Product& product() const { return planner_.product(); }
  [[nodiscard]] const Form& form() const { return planner_.form(); }

  [[nodiscard]] virtual Tiling tiling(const Geometry& g) const = 0;

  [[nodiscard]] std::string prelude(const Geometry& /*g*/) const override {
    return "namespace tiletune::gemm {\nconstexpr Form form = " + name_ + "::geometry.form;\n}\n";
  }

  /// Declares `split_to`, of which `tiling` takes account. Its values start with 0.
  void split_tunable(const std::vector<int>& values) {
    this->launch_tunable("split_to", &Geometry::split_to, values,
                         "blocks for each SM that cutting k into parts aims at; 0 leaves k whole");
    this->require("splitting k makes more blocks than the next smaller choice", [this, values](Geometry g) {
      if (g.split_to == 0) return true;
      const std::int64_t splits = tiling(g).splits;
      g.split_to = *(std::ranges::find(values, g.split_to) - 1);
      return splits > tiling(g).splits;
    });
    this->require("the grid and the workspace are within their limits",
                  [this](const Geometry& g) { return planner_.is_within_limits(tiling(g)); });
  }

  /// Declares `early_launch`, which hides the gap between kernels but may spread the next one's blocks unevenly.
  void early_launch_tunable() {
    const bool supported = this->target().architecture >= 90;
    this->launch_tunable("early_launch", &Geometry::early_launch,
                         supported ? std::vector{true, false} : std::vector{false},
                         "whether the next kernel may take its place on the SMs while this one runs");
  }

  /// Blocks that allow an early launch follow one another half as fast.
  static double block_start_us(const Geometry& g) { return g.early_launch ? 1.2e-3 : 0.65e-3; }

 private:
  std::string name_;
  Planner planner_;
};

}  // namespace tiletune::gemm

#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <utility>

#include "kernel_templates/family.hpp"
#include "kernel_templates/space.hpp"

namespace tiletune {

/// The base of a family whose configs are values of a `Geometry`. Its kernel.cuh is compiled with the config as
/// `constexpr Geometry geometry`, in the namespace named like the folder.
template <class Geometry>
class Template : public Family {
 public:
  [[nodiscard]] const search::Space& space() const final { return declared().axes(); }
  [[nodiscard]] Plan plan(const search::Config& config) const final {
    Plan plan = plan_for(declared().geometry(config));
    if (target_.has(Feature::dependent_launch)) return plan;
    // Without the feature, a kernel's wait for the one before it compiles to nothing.
    for (Launch& launch : plan.setup) launch.overlaps_previous = false;
    for (Pass& pass : plan.passes) {
      for (Launch& launch : pass.launches) launch.overlaps_previous = false;
    }
    return plan;
  }
  [[nodiscard]] model::Estimate estimate(const search::Config& config) const final {
    return estimate_for(declared().geometry(config));
  }

  [[nodiscard]] Source source(const search::Config& config) const final {
    std::string scope = folder_;
    scope.replace(scope.find('/'), 1, "::");
    return {"#include \"kernel_templates/" + folder_ + "/geometry.hpp\"\nnamespace tiletune::" + scope +
                " {\nconstexpr Geometry geometry = [] {\n  Geometry g{};\n" + declared().assignments(config) +
                "  return g;\n}();\n}\n" + prelude(declared().geometry(config)) + "#include \"kernel_templates/" +
                folder_ + "/kernel.cuh\"\n",
            architecture_name(target_)};
  }

 protected:
  Template(std::string folder, Target target) : folder_(std::move(folder)), target_(std::move(target)) {}

  /// For the constructor, once the members that the constraints refer to exist.
  void declare(Space<Geometry> space) { space_ = std::move(space); }
  /// The same, put off until the space is needed. A family with an empty shortlist is often asked for nothing else.
  void declare_later(std::function<Space<Geometry>()> make) { make_space_ = std::move(make); }

  [[nodiscard]] virtual Plan plan_for(const Geometry& g) const = 0;
  [[nodiscard]] virtual model::Estimate estimate_for(const Geometry& g) const = 0;
  /// Generated code to put between the geometry and the kernel.
  [[nodiscard]] virtual std::string prelude(const Geometry& /*g*/) const { return {}; }

  [[nodiscard]] const Target& target() const { return target_; }

 private:
  const Space<Geometry>& declared() const {
    if (make_space_) std::call_once(made_, [this] { space_ = make_space_(); });
    return space_;
  }

  std::string folder_;
  Target target_;
  std::function<Space<Geometry>()> make_space_;
  mutable std::once_flag made_;
  mutable Space<Geometry> space_;
};

}  // namespace tiletune

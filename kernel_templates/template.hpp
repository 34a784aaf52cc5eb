#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "kernel_templates/family.hpp"
#include "support/names.hpp"

namespace tiletune {

/// A family whose configs are values of a `Geometry`, the struct that its folder's geometry.hpp declares for host and
/// device alike. Each tunable is declared once, which gives the axis, its text, and the constant that kernel.cuh is
/// compiled with: `constexpr Geometry geometry`, in the namespace named like the folder.
template <class Geometry>
class Template : public Family {
 public:
  [[nodiscard]] const search::Space& space() const final { return space_; }
  [[nodiscard]] Plan plan(const search::Config& config) const final { return plan_for(geometry_of(config)); }
  [[nodiscard]] model::Estimate estimate(const search::Config& config) const final {
    return estimate_for(geometry_of(config));
  }

  [[nodiscard]] Source source(const search::Config& config) const final {
    std::string scope = folder_;
    scope.replace(scope.find('/'), 1, "::");
    std::string text = "#include \"kernel_templates/" + folder_ + "/geometry.hpp\"\nnamespace tiletune::" + scope +
                       " {\nconstexpr Geometry geometry = [] {\n  Geometry g{};\n" + fixed_text_;
    for (std::size_t axis = 0; axis < members_.size(); ++axis) text += members_[axis].text[config.index[axis]];
    text += "  return g;\n}();\n}\n" + prelude(geometry_of(config));
    return {text + "#include \"kernel_templates/" + folder_ + "/kernel.cuh\"\n", architecture_name(target_)};
  }

 protected:
  Template(std::string folder, Target target) : folder_(std::move(folder)), target_(std::move(target)) {}

  [[nodiscard]] virtual Plan plan_for(const Geometry& g) const = 0;
  [[nodiscard]] virtual model::Estimate estimate_for(const Geometry& g) const = 0;
  /// Generated code to put between the geometry and the kernel.
  [[nodiscard]] virtual std::string prelude(const Geometry& /*g*/) const { return {}; }

  [[nodiscard]] const Target& target() const { return target_; }
  /// The members set by `fix` so far.
  [[nodiscard]] const Geometry& fixed() const { return fixed_; }

  /// Sets a member that the problem or the target decides. `name` is the member's own, here and below.
  /// A member that is no integer, bool or enum needs an overload `std::string initializer(const T&)`.
  template <class T>
  void fix(const std::string& name, T Geometry::* member, const std::type_identity_t<T>& value) {
    fixed_.*member = value;
    fixed_text_ += assignment(name, value);
  }

  /// Declares an axis that changes the code. An enum needs an overload `label(T)` that gives the enumerator's name.
  template <class T>
  void tunable(const std::string& name, T Geometry::* member, const std::vector<std::type_identity_t<T>>& values,
               const std::string& meaning) {
    add_axis({.name = name, .meaning = meaning}, member, values);
    std::ranges::transform(values, members_.back().text.begin(), [&](T value) { return assignment(name, value); });
  }

  /// Declares an axis that changes only the Plan, so all its values share a binary. The kernel must not read it.
  template <class T>
  void launch_tunable(const std::string& name, T Geometry::* member, const std::vector<std::type_identity_t<T>>& values,
                      const std::string& meaning) {
    add_axis({.name = name, .meaning = meaning, .adjustable = true}, member, values);
  }

  /// `holds` may read only the members declared before it.
  void require(std::string reason, std::function<bool(const Geometry&)> holds) {
    space_.require(std::move(reason), [this, count = members_.size(), holds = std::move(holds)](const auto& config) {
      return holds(geometry_of(config, count));
    });
  }

 private:
  struct Member {
    std::function<void(Geometry&, std::size_t)> set;
    std::vector<std::string> text;  ///< For each value, its line of source.
  };

  template <class T>
  void add_axis(search::Axis axis, T Geometry::* member, const std::vector<T>& values) {
    for (const T value : values) {
      axis.values.push_back(static_cast<int>(value));
      if constexpr (std::is_enum_v<T>) {
        axis.labels.emplace_back(label(value));
      } else {
        axis.labels.push_back(std::to_string(value));
      }
    }
    space_.add(std::move(axis));
    members_.push_back({[member, values](Geometry& g, std::size_t index) { g.*member = values[index]; },
                        std::vector<std::string>(values.size())});
  }

  template <class T>
  static std::string assignment(const std::string& name, const T& value) {
    if constexpr (std::is_enum_v<T>) {
      return "  g." + name + " = decltype(g." + name + ")::" + label(value) + ";\n";
    } else if constexpr (std::is_integral_v<T>) {
      return "  g." + name + " = " + std::to_string(value) + ";\n";
    } else {
      return "  g." + name + " = " + initializer(value) + ";\n";
    }
  }

  [[nodiscard]] Geometry geometry_of(const search::Config& config, std::size_t count = search::Config::max_axes) const {
    Geometry g = fixed_;
    for (std::size_t axis = 0; axis < std::min(count, members_.size()); ++axis)
      members_[axis].set(g, config.index[axis]);
    return g;
  }

  std::string folder_;
  Target target_;
  Geometry fixed_{};
  std::string fixed_text_;
  std::vector<Member> members_;
  search::Space space_;
};

}  // namespace tiletune

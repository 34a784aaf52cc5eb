#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "search/space.hpp"
#include "support/names.hpp"

namespace tiletune {

/// What more may be said of the tunable that was just declared.
template <class T>
class TunableOptions {
 public:
  explicit TunableOptions(search::Axis& axis) : axis_(&axis) {}

  /// Its value in a config that does not name it: the nearest that this problem offers. Unless said, the first.
  TunableOptions by_default(T value) const {  // NOLINT(modernize-use-nodiscard): the result is only for chaining
    const auto distance = [&](double each) { return std::abs(each - static_cast<int>(value)); };
    axis_->default_index = std::ranges::min_element(axis_->values, {}, distance) - axis_->values.begin();
    return *this;
  }

  /// A name that it had in a release.
  TunableOptions formerly(std::string name) const {  // NOLINT(modernize-use-nodiscard)
    axis_->former_names.push_back(std::move(name));
    return *this;
  }

  /// A value that it had in a release, which stands for its default.
  TunableOptions in_place_of(T value) const {  // NOLINT(modernize-use-nodiscard)
    axis_->former_labels.emplace_back(label(value));
    return *this;
  }

 private:
  search::Axis* axis_;
};

/// A space whose configs are values of a `Geometry`, the struct that a family's geometry.hpp declares for host and
/// device alike. Each member is declared once, under its own name, which gives the axis, its text and its source.
template <class Geometry>
class Space {
 public:
  template <class T>
  using Values = std::vector<std::type_identity_t<T>>;
  using Predicate = std::function<bool(const Geometry&)>;

  /// Sets a member that the problem or the target decides.
  /// One that is no integer, bool or enum needs an overload `std::string initializer(const T&)`.
  template <class T>
  void fix(const std::string& name, T Geometry::* member, const std::type_identity_t<T>& value) {
    members_->fixed.*member = value;
    fixed_sources_.push_back([name, member](const Geometry& g) { return assignment(name, g.*member); });
  }

  /// Declares an axis that changes the code. An enum needs an overload `label(T)` that gives the enumerator's name.
  template <class T>
  TunableOptions<T> tunable(const std::string& name, T Geometry::* member, const Values<T>& values,
                            const std::string& help) {
    tunable_sources_.push_back([name, member](const Geometry& g) { return assignment(name, g.*member); });
    return add({.name = name, .meaning = help}, member, values);
  }

  /// Declares an axis that changes only the Plan, so all its values share a binary. The kernel must not read it.
  template <class T>
  TunableOptions<T> launch_tunable(const std::string& name, T Geometry::* member, const Values<T>& values,
                                   const std::string& help) {
    return add({.name = name, .meaning = help, .adjustable = true}, member, values);
  }

  /// What it takes to compile, launch and be right. `holds` may read only the members declared before it, and may count
  /// on the earlier requirements, but not on any `prune`.
  void require(std::string reason, Predicate holds) { axes_.require(std::move(reason), on_configs(std::move(holds))); }

  /// What is believed of a fast config. One that breaks it is left out of a search, but may still be run.
  void prune(std::string reason, Predicate holds) { axes_.prune(std::move(reason), on_configs(std::move(holds))); }

  [[nodiscard]] const search::Space& axes() const { return axes_; }
  [[nodiscard]] Geometry geometry(const search::Config& config) const {
    return members_->at(config, axes_.axes().size());
  }

  /// Statements that give a `Geometry g` the members that are compiled in.
  [[nodiscard]] std::string assignments(const search::Config& config) const {
    const Geometry g = geometry(config);
    std::string text;
    for (const auto& source : fixed_sources_) text += source(g);
    for (const auto& source : tunable_sources_) text += source(g);
    return text;
  }

 private:
  /// Every constraint sets all the members before it, so this costs no call.
  struct Setter {
    std::ptrdiff_t offset;
    bool is_bool;  ///< Otherwise it is an int, or an enum of that size.
    std::vector<int> values;

    void set(Geometry& g, std::size_t index) const {
      char* const member = reinterpret_cast<char*>(&g) + offset;
      if (is_bool) {
        *member = static_cast<char>(values[index]);
      } else {
        std::memcpy(member, &values[index], sizeof(int));
      }
    }
  };

  struct Members {
    Geometry fixed{};
    std::vector<Setter> setters;  ///< By axis.

    [[nodiscard]] Geometry at(const search::Config& config, std::size_t axes) const {
      Geometry g = fixed;
      for (std::size_t axis = 0; axis < axes; ++axis) setters[axis].set(g, config.index[axis]);
      return g;
    }
  };

  template <class T>
  TunableOptions<T> add(search::Axis axis, T Geometry::* member, const std::vector<T>& values) {
    axis.values.reserve(values.size());
    axis.labels.reserve(values.size());
    for (const T value : values) {
      axis.values.push_back(static_cast<int>(value));
      if constexpr (std::is_enum_v<T>) {
        axis.labels.emplace_back(label(value));
      } else {
        axis.labels.push_back(std::to_string(value));
      }
    }
    static_assert(std::is_same_v<T, bool> || sizeof(T) == sizeof(int));
    Geometry& fixed = members_->fixed;
    members_->setters.push_back({reinterpret_cast<char*>(&(fixed.*member)) - reinterpret_cast<char*>(&fixed),
                                 std::is_same_v<T, bool>,
                                 {axis.values.begin(), axis.values.end()}});
    axes_.add(std::move(axis));
    return TunableOptions<T>(axes_.last_axis());
  }

  [[nodiscard]] search::Space::Predicate on_configs(Predicate holds) const {
    return [members = members_.get(), axes = axes_.axes().size(),
            holds = std::move(holds)](const search::Config& config) { return holds(members->at(config, axes)); };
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

  std::unique_ptr<Members> members_ = std::make_unique<Members>();  ///< Constraints point to it, so it never moves.
  /// Each gives a member's statement. Most spaces are only estimated, and never need one.
  std::vector<std::function<std::string(const Geometry&)>> fixed_sources_, tunable_sources_;
  search::Space axes_;
};

}  // namespace tiletune

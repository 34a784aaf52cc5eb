#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <vector>

#include "search/space.hpp"

namespace tiletune::search {

/// A config of a Domain. Each space's configs have consecutive numbers.
using Point = std::size_t;

/// Numbers from about 0 to 1 that a point's time may depend on linearly.
using Features = std::array<double, 2>;

/// The configs that one search chooses among, from one space or several.
class Domain {
 public:
  /// One space's share.
  struct Region {
    std::vector<Axis> axes;
    std::vector<Config> configs;  ///< Ascending.
    Point first = 0;

    [[nodiscard]] Point end() const { return first + configs.size(); }
  };

  /// Adds a region. `configs` are valid, distinct and ascending, as `Space::configs` gives them.
  void add(std::vector<Axis> axes, std::vector<Config> configs);

  [[nodiscard]] const std::vector<Region>& regions() const { return regions_; }
  [[nodiscard]] std::size_t size() const { return regions_.empty() ? 0 : regions_.back().end(); }
  [[nodiscard]] std::size_t region_of(Point point) const;
  [[nodiscard]] const Config& config(Point point) const;
  [[nodiscard]] std::optional<Point> find(std::size_t region, const Config& config) const;

  /// The points that differ from `point` in one axis.
  [[nodiscard]] std::vector<Point> neighbours(Point point) const;

 private:
  std::vector<Region> regions_;
};

}  // namespace tiletune::search

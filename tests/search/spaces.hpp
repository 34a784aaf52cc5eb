#pragma once

#include <string>

#include "search/space.hpp"

namespace tiletune::search {

/// With the values 1 to `count`.
inline Axis counting_axis(std::string name, int count) {
  Axis axis{.name = std::move(name)};
  for (int value = 1; value <= count; ++value) {
    axis.values.push_back(value);
    axis.labels.push_back(std::to_string(value));
  }
  return axis;
}

/// With the axes a, b, c and so on.
inline Space cube(int axes, int values) {
  Space space;
  for (int axis = 0; axis < axes; ++axis) space.add(counting_axis(std::string(1, 'a' + axis), values));
  return space;
}

}  // namespace tiletune::search

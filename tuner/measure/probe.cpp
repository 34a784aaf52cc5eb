#include "tuner/measure/probe.hpp"

#include <algorithm>

namespace tiletune::measure {
namespace {

/// The first point at or above `cycles`.
Probe::Curve::const_iterator first_reaching(const Probe::Curve& curve, double cycles) {
  return std::ranges::find_if(curve, [&](const Probe::Point& point) { return point.cycles >= cycles; });
}

std::int64_t last_below(const Probe::Curve& curve, double cycles) {
  const auto reaching = first_reaching(curve, cycles);
  return reaching == curve.begin() ? 0 : std::prev(reaching)->x;
}

}  // namespace

std::int64_t first_capacity(const Probe::Curve& by_size) { return last_below(by_size, 1.5 * by_size.at(0).cycles); }

double second_plateau_cycles(const Probe::Curve& by_size) {
  const auto beyond = std::ranges::lower_bound(by_size, 4 * first_capacity(by_size), {}, &Probe::Point::x);
  return (beyond == by_size.end() ? by_size.back() : *beyond).cycles;
}

Caches caches_of(const Probe& probe) {
  const Probe::Curve& by_size = probe.global_by_size;
  const double l1_cycles = by_size.at(0).cycles, l2_cycles = second_plateau_cycles(by_size);
  const auto on_the_way_to_l2 = [&](double share) { return l1_cycles + share * (l2_cycles - l1_cycles); };
  Caches caches{.l1_bytes = first_capacity(by_size),
                .l2_bytes = last_below(by_size, l2_cycles + 0.75 * (by_size.back().cycles - l2_cycles)),
                .constant_bytes = first_capacity(probe.constant_by_size)};

  // At a stride of half a sector every other load hits, and from a whole sector on none does.
  if (const auto all_miss = first_reaching(probe.missing_by_stride, on_the_way_to_l2(0.75));
      all_miss != probe.missing_by_stride.end())
    caches.sector_bytes = all_miss->x;
  // Strides up to a line reserve every line of the span. Longer ones skip some, and then the rest fit.
  for (const auto& [stride, cycles] : probe.overflowing_by_stride) {
    if (cycles < on_the_way_to_l2(0.25)) break;
    caches.line_bytes = stride;
  }
  if (const auto evicting = first_reaching(probe.fitting_by_stride, on_the_way_to_l2(0.25));
      evicting != probe.fitting_by_stride.end())
    caches.conflict_stride_bytes = evicting->x;
  return caches;
}

}  // namespace tiletune::measure

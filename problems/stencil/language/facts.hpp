// What an update reads and writes, for host and device alike. NVRTC has no standard headers, so this includes none.
// Every grid has three axes here, slowest first: a shape [ny, nx] is [1, ny, nx], and an offset [y, x] is {0, y, x}.
#pragma once

#include "tiletune/enums.hpp"

namespace tiletune::stencil {

constexpr int axes = 3;
/// The number of a fourth axis, which lies outside those three. Nothing is read along it.
constexpr int batch_axis = axes;
constexpr int max_batch = 65535;
constexpr int max_radius = 8;  ///< Of an offset as it is written.
constexpr int max_reach = 16;  ///< Of a read, once the offsets of the locals that hold it are added.
constexpr int max_fields = 32;
constexpr int max_params = 128;
constexpr int max_series = 16, max_reductions = 16, max_point_sets = 8;
constexpr int max_points = 1 << 20;  ///< Of one set, in one call.
constexpr int max_injections = 32;   ///< Distinct sets and offsets that one stage injects.

/// Which values of a field are meant.
enum class Moment {
  now,   ///< `u`: as the step began.
  next,  ///< `u.next`: as an earlier stage wrote them.
  prev,  ///< `u.prev`: one step earlier.
};

enum class Role {
  input,    ///< Only read: one buffer.
  output,   ///< Written, and read only as `.next`, if at all: one buffer.
  updated,  ///< Read and written: two buffers.
};

/// Whether the cells beyond a border are those inside it, in reverse.
constexpr bool reflects(Boundary rule) {
  return rule == Boundary::reflect || rule == Boundary::mirror || rule == Boundary::odd_reflect ||
         rule == Boundary::odd_mirror;
}
/// Whether the first of those is the edge cell itself.
constexpr bool repeats_edge(Boundary rule) { return rule == Boundary::reflect || rule == Boundary::odd_reflect; }
constexpr bool is_odd(Boundary rule) { return rule == Boundary::odd_reflect || rule == Boundary::odd_mirror; }

/// One end of an axis.
struct Side {
  Boundary rule = Boundary::fixed;
  double value = 0;  ///< Under `constant`, rounded to the stencil's type; otherwise 0.

  constexpr bool operator==(const Side&) const = default;
};

/// Both ends of an axis. Unless they have the same rule, and that is not odd, no read is reflected twice.
struct Sides {
  Side low, high;

  /// The end that an offset of this sign points to.
  [[nodiscard]] constexpr Side toward(int offset) const { return offset < 0 ? low : high; }
  [[nodiscard]] constexpr bool any(Boundary rule) const { return low.rule == rule || high.rule == rule; }
  [[nodiscard]] constexpr bool both(Boundary rule) const { return low.rule == rule && high.rule == rule; }
  [[nodiscard]] constexpr bool periodic() const { return low.rule == Boundary::periodic; }
  [[nodiscard]] constexpr bool reflecting() const { return reflects(low.rule) || reflects(high.rule); }
  constexpr bool operator==(const Sides&) const = default;
};

struct Offset {
  int along[axes] = {};

  constexpr int operator[](int axis) const { return along[axis]; }
  constexpr bool operator==(const Offset&) const = default;
};

/// How far a set of offsets extends from the centre on each side. Never negative.
struct Reach {
  int before[axes] = {};
  int after[axes] = {};

  constexpr void include(const Offset& offset) {
    for (int axis = 0; axis < axes; ++axis) {
      if (-offset[axis] > before[axis]) before[axis] = -offset[axis];
      if (offset[axis] > after[axis]) after[axis] = offset[axis];
    }
  }

  [[nodiscard]] constexpr int radius(int axis) const { return before[axis] > after[axis] ? before[axis] : after[axis]; }
  constexpr bool operator==(const Reach&) const = default;
};

/// One value that a stage takes from a field's memory. `.prev` is not among these.
struct Read {
  int stage = 0;
  int field = 0;
  Moment moment = Moment::now;
  Offset offset{};

  constexpr bool operator==(const Read&) const = default;
};

struct FieldFacts {
  Role role = Role::input;
  int stage = -1;               ///< The one that writes it.
  bool keeps_previous = false;  ///< `.prev` is read, by no stage later than `stage`.
  Reach read{};                 ///< Of every read of this field, `.next` included.
  /// Of every read, of any field, that this field's new value depends on. Where that leaves the grid along a `fixed`
  /// axis, an updated field keeps its value and an output gets the boundary value.
  Reach needs{};
  Type type = Type::f32;                            ///< As it is stored.
  bool along[axes + 1] = {true, true, true, true};  ///< The axes that it is stored along, and `batch_axis`.
  Sides sides[axes] = {};                           ///< What reads of it meet: its own boundary, or else the stencil's.

  [[nodiscard]] constexpr bool has_all_axes() const { return along[0] && along[1] && along[2] && along[batch_axis]; }
  /// How often one step must read or write each of its cells.
  [[nodiscard]] constexpr int values_moved() const { return 1 + (role == Role::updated) + keeps_previous; }
};

struct PlainDivision {
  template <class Real>
  constexpr Real operator()(Real a, Real b) const {
    return a / b;
  }
};

enum class Reduce { sum, min, max };

/// `name.sum = ...`, `.min` or `.max`.
struct ReductionFacts {
  Reduce reduce = Reduce::sum;
  int stage = 0;
  Reach needs{};  ///< A cell is left out if this leaves the grid at a `fixed` side.
};

/// A set of points: sources that the update injects, or else receivers that it samples.
struct PointsFacts {
  bool is_source = false;
  int stage = -1;  ///< The one that samples it.
  Reach needs{};   ///< A receiver samples NaN if this leaves the grid at a `fixed` side.
};

}  // namespace tiletune::stencil

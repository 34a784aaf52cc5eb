// Sources and receivers. Each call first indexes its points (index_points.cuh). A thread then looks up the next
// plane on which its columns have any, so that on the planes before that it pays only comparisons.
#pragma once

#include "kernel_templates/stencil/common/cell.cuh"

namespace tiletune::stencil {

template <int set>
constexpr PointsFacts points_at = Update::points[set];
template <int injection>
constexpr Injection injection_at = injections[injection];

constexpr int segment_cells = PointIndexLayout::segment_cells, marked_planes = PointIndexLayout::marked_planes;

/// A point, and where it lies in its segment. Links compare as their points do, and 0 ends a list.
struct Link {
  u32 bits;

  static Link to(u32 point, u32 place) { return {(point + 1) * segment_cells + place}; }
  [[nodiscard]] u32 point() const { return bits / segment_cells - 1; }
  [[nodiscard]] int place() const { return bits % segment_cells; }
};

/// The parts of a `PointIndexLayout`.
struct PointIndex {
  const Arguments& args;
  int set;

  [[nodiscard]] i64 column(i64 batch, Index y, Index x) const {
    const Index segments = ceil_div(extent_of<x_axis>(args), segment_cells);
    return (batch * extent_of<y_axis>(args) + y) * segments + x / segment_cells;
  }
  [[nodiscard]] PlaneMarks& marks(i64 column, Index z) const {
    return args.points[set].marks[column * ceil_div(extent_of<z_axis>(args), marked_planes) + z / marked_planes];
  }
  [[nodiscard]] u32& head(i64 column, Index z) const {
    return args.points[set].heads[column * extent_of<z_axis>(args) + z];
  }
  [[nodiscard]] u32& after(Link link) const { return args.points[set].links[link.point()]; }

  /// How many planes from `z` on have no point in a column. It stops at `most`, and where the axis wraps.
  [[nodiscard]] Index empty_planes(i64 column, Index z, Index most) const {
    const Index start = wrapped<z_axis>(z, extent_of<z_axis>(args));
    const Index end = lesser(start + most, extent_of<z_axis>(args));
    const Index from = greater(start, Index(0));
    if (from < end) {
      // A whole block waits for this, so the loop is kept short.
      const PlaneMarks* word = &marks(column, from);
      Index first_of_word = from & -marked_planes;
      PlaneMarks ahead = *word & ~PlaneMarks{0} << (from - first_of_word);
#pragma unroll 1
      for (; ahead == 0 && first_of_word + marked_planes < end; first_of_word += marked_planes) ahead = *++word;
      if (ahead != 0) return lesser(most, first_of_word + __ffsll(ahead) - 1 - start);
    }
    return is_periodic<z_axis> ? end - start : most;
  }
};

/// Cells of a box that lie in one segment.
struct SegmentRun {
  i64 column;
  int place, count;  ///< In the segment.
  int slot;          ///< Of the first, in the box.
};

/// Calls `body(SegmentRun)` for the cells of a box that lie in the grid, or wrap into it. The rows of an `Aligned` box
/// are each within one segment, or else outside the grid.
template <int Rows, int Cells, bool Aligned, class Body>
__forceinline__ void for_each_run(const Arguments& args, const PointIndex& index, Index first_y, Index first_x,
                                  Body&& body) {
  const Index ny = extent_of<y_axis>(args), nx = extent_of<x_axis>(args);
#pragma unroll(Aligned ? Rows : 1)
  for (int row = 0; row < Rows; ++row) {
    const Index y = wrapped<y_axis>(first_y + row, ny);
#pragma unroll 1
    for (int i = 0, count = 0; i < Cells; i += Aligned ? Cells : count) {
      const Index x = wrapped<x_axis>(first_x + i, nx);
      count = 1;
      if (!within(y, ny) || !within(x, nx)) continue;
      const int place = x % segment_cells;
      count = Aligned ? Cells : int(lesser(Index(lesser(Cells - i, segment_cells - place)), nx - x));
      body(SegmentRun{index.column(batch_of_block(), y, x), place, count, row * Cells + i});
    }
  }
}

/// Calls `body(point, slot)` for each point of a set in a box. Those on one cell come in the caller's order.
template <int Rows, int Cells, bool Aligned, class Body>
__forceinline__ void for_each_point(const Arguments& args, int set, Position first, Body&& body) {
  const Index z = wrapped<z_axis>(first.z, extent_of<z_axis>(args));
  if (!within(z, extent_of<z_axis>(args))) return;
  const PointIndex index{args, set};
  for_each_run<Rows, Cells, Aligned>(args, index, first.y, first.x, [&](const SegmentRun& run) {
#pragma unroll 1
    for (Link link{index.head(run.column, z)}; link.bits != 0; link = {index.after(link)}) {
      if (u32(link.place() - run.place) < u32(run.count)) body(link.point(), run.slot + link.place() - run.place);
    }
  });
}

/// Planes outside which some columns have no point. `include_from(z)` calls `include` for each of them.
class PlaneFilter {
 public:
  /// If plane `z` is past the next that may have one, finds the next among `planes` from there on.
  __forceinline__ void move_to(Index z, Index planes, const auto& include_from) {
    if (__builtin_expect(z <= next_, true)) return;
    next_ = z + planes;
    include_from(z);
  }

  /// Finds the first and the last among `planes` from `z` on.
  __forceinline__ void enclose(Index z, Index planes, const auto& include_from) {
    const Index end = z + planes;
    Index first = end;
#pragma unroll 1
    for (; z < end; z = next_ + 1) {
      next_ = end;
      include_from(z);
      if (next_ == end) break;
      first = lesser(first, next_);
      last_ = next_;
    }
    next_ = first;
  }

  /// Takes in the points that a box meets when it looks `dz` planes ahead.
  template <int Rows, int Cells, bool Aligned>
  __forceinline__ void include(const Arguments& args, int set, int dz, Position first) {
    const PointIndex index{args, set};
    for_each_run<Rows, Cells, Aligned>(args, index, first.y, first.x, [&](const SegmentRun& run) {
      next_ = first.z + index.empty_planes(run.column, first.z + dz, next_ - first.z);
    });
  }

  [[nodiscard]] bool passes(Index z) const { return __builtin_expect((z >= next_) & (z <= last_), false); }

 private:
  static constexpr Index farthest = ~(Index(1) << (8 * sizeof(Index) - 1));
  Index next_ = -farthest, last_ = farthest;
};

/// Whether `stage` is one of a launch's. One that fuses has `all_stages`.
constexpr int all_stages = -1;
constexpr bool is_among(int stage, int launched) { return stage >= 0 && (launched == all_stages || stage == launched); }

/// The points in the columns of a thread. If they are `Aligned`, so is each box that it asks about.
template <bool Aligned>
class PointFinder {
 public:
  /// Prepares for `Rows` x `Cells` columns, on the planes from `first.z` on. A thread that streams calls this with its
  /// earliest plane as it goes; only once it has passed a point, or `planes` planes, does that read the index.
  template <int launched, int Rows, int Cells>
  __forceinline__ void look_ahead(const Arguments& args, Position first, Index planes) {
    for_each_filter<launched, Rows, Cells>(args, first, [&](PlaneFilter& filter, const auto& include_from) {
      filter.move_to(first.z, planes, include_from);
    });
  }

  /// The same once and for all, which takes no registers from a loop. Planes between two points then cost a lookup.
  template <int launched, int Rows, int Cells>
  __forceinline__ void look_through(const Arguments& args, Position first, Index planes) {
    for_each_filter<launched, Rows, Cells>(args, first, [&](PlaneFilter& filter, const auto& include_from) {
      filter.enclose(first.z, planes, include_from);
    });
  }

  /// Fills in what a stage injects into the box that begins at `first`.
  template <int stage, int Rows, int Cells>
  __forceinline__ void inject(const Arguments& args, const StepValues& step, Position first,
                              BoxValues<Rows, Cells>& box) const {
    static_for<injection_count>([&](auto i) {
      constexpr Injection from = injection_at<i.value>;
      constexpr int dz = from.offset[z_axis], dy = from.offset[y_axis], dx = from.offset[x_axis];
      if constexpr (from.stage == stage) {
        if (!sources_.passes(first.z)) return;
        const Real* values = values_of(args, from.set, step);
        const Position shifted{first.z + dz, first.y + dy, first.x + dx};
        for_each_point<Rows, Cells, Aligned && dx == 0>(args, from.set, shifted, [&](u32 point, int found) {
          const Real value = values[point];
#pragma unroll
          for (int slot = 0; slot < Rows * Cells; ++slot) {
            Real& sum = box.injected[i][slot];
            sum = slot == found ? sum + value : sum;
          }
        });
      }
    });
  }

  /// Stores a stage's samples on those cells of the box that this thread `owns(row, column)`, which all lie in the
  /// grid.
  template <int stage, int Rows, int Cells, class Owns>
  __forceinline__ void sample(const Arguments& args, const StepValues& step, Position first,
                              const BoxValues<Rows, Cells>& box, Owns&& owns) const {
    static_for<Update::set_count>([&](auto set) {
      if constexpr (points_at<set.value>.stage == stage) {
        if (!receivers_.passes(first.z)) return;
        for_each_point<Rows, Cells, Aligned>(args, set, first, [&](u32 point, int found) {
          Real value = 0;
#pragma unroll
          for (int slot = 0; slot < Rows * Cells; ++slot) value = slot == found ? box.sampled[set][slot] : value;
          if (owns(found / Cells, found % Cells)) values_of(args, set, step)[point] = value;
        });
      }
    });
  }

 private:
  template <int launched, int Rows, int Cells>
  __forceinline__ void for_each_filter(const Arguments& args, Position first, const auto& body) {
    if constexpr (Update::set_count == 0) return;
    body(sources_, [&](Index z) {
      static_for<injection_count>([&](auto i) {
        constexpr Injection from = injection_at<i.value>;
        constexpr int dz = from.offset[z_axis], dy = from.offset[y_axis], dx = from.offset[x_axis];
        if constexpr (is_among(from.stage, launched))
          sources_.include<Rows, Cells, Aligned && dx == 0>(args, from.set, dz, {z, first.y + dy, first.x + dx});
      });
    });
    body(receivers_, [&](Index z) {
      static_for<Update::set_count>([&](auto set) {
        if constexpr (is_among(points_at<set.value>.stage, launched))
          receivers_.include<Rows, Cells, Aligned>(args, set, 0, {z, first.y, first.x});
      });
    });
  }

  static Real* values_of(const Arguments& args, int set, const StepValues& step) {
    return static_cast<Real*>(args.points[set].values) + step.row(args) * args.points[set].stride;
  }

  PlaneFilter sources_, receivers_;
};

}  // namespace tiletune::stencil

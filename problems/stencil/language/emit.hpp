#pragma once

#include <span>

#include "problems/stencil/grid.hpp"

namespace tiletune::stencil {

/// The update as C++ for a kernel to include. It holds no size, so all shapes share it. In `tiletune::stencil`:
///
///     struct Update {
///       using Real = float;
///       using Whole = int;  // holds all that `Real` counts exactly
///       static constexpr Type type;
///       static constexpr int rank, field_count, param_count, stage_count, read_count;
///       static constexpr int series_count, set_count, reduction_count;
///       static constexpr Sides sides[axes];
///       static constexpr Real boundary_value;
///       static constexpr FieldFacts fields[field_count];
///       static constexpr Read reads[read_count + 1];  // the last is padding, since there may be none
///       static constexpr PointsFacts points[set_count + 1];
///       static constexpr ReductionFacts reductions[reduction_count + 1];
///       static constexpr Reach reach[stage_count];
///       template <int stage, class Cell, class Divide> static void apply(Cell& cell, Divide&& divide = {});
///     };
///
/// `apply` does a stage's arithmetic for one cell, and leaves memory and boundaries to these members of `Cell`. It
/// calls each at most once, and instantiates only those that the stage uses.
///
///     template <int field, Moment moment, int dz, int dy, int dx> Real read();  // of `prev`, before any write
///     template <int index> Real param();  // at `param_count`, the number of the step
///     template <int index> Real series();
///     template <int axis> Real extent();
///     template <int axis, int distance> Index coordinate();
///     Index batch_coordinate();
///     Whole step_number();
///     template <int set, int dz, int dy, int dx> Real inject();
///     template <int field> Real write(Real value);  // returns what the cell then holds, after the `fixed` rule
///     template <int set> Real sample(Real value);
///     template <int reduction> Real reduce(Real value);
std::string emit(const Grid& grid);

/// The calls of `divide` in all stages: one for each division by other than a power of two.
int count_divisions(const Program& program);

/// C++ that initialises one of these.
std::string initializer(const Reach& reach);
std::string initializer(std::span<const Sides, axes> sides);

}  // namespace tiletune::stencil

// A stencil as a kernel sees it: the source that describes it, and the launches that run on it.
#pragma once

#include <algorithm>
#include <limits>

#include "kernel_templates/plan/plan.hpp"
#include "kernel_templates/plan/target.hpp"
#include "kernel_templates/space.hpp"
#include "kernel_templates/stencil/common/device_grid.hpp"

namespace tiletune::stencil {

/// Searches for points that a kernel can hold, and still compile in a few seconds.
constexpr int most_lookups = 24;

/// A grid, with the arrays that its stages read, in order of stage, field and moment.
struct KernelStencil {
  DeviceGrid grid;
  std::vector<InputArray> arrays;
  int view_count;  ///< In the argument: one for each field, and a second if stores have other strides than loads.
  int divisions;   ///< In f32, by other than powers of two, for one cell.
  double repeats;  ///< See repeats.hpp.

  explicit KernelStencil(DeviceGrid from);

  [[nodiscard]] const Program& program() const { return grid.program; }
  [[nodiscard]] int array_count() const { return static_cast<int>(arrays.size()); }
  [[nodiscard]] int element_bytes() const { return size_of(program().type); }
  /// 32-bit registers that a value takes.
  [[nodiscard]] int words() const { return element_bytes() / 4; }
  [[nodiscard]] bool unit_stride() const { return grid.strides[x_axis] == 1 || grid.shape[x_axis] == 1; }
  /// The most cells that one aligned access can move, such that every row is a whole number of accesses.
  [[nodiscard]] int widest_vector() const;
  /// Whether every field is stored along x, and in the type of the arithmetic.
  [[nodiscard]] bool has_plain_fields() const;
  /// A field's bytes, as a share of those of a plain one that is stored along every axis.
  [[nodiscard]] double share_of(int field) const;
  [[nodiscard]] Unit unit() const { return program().type == Type::f64 ? Unit::f64 : Unit::f32; }
  /// Instructions for the arithmetic of one cell, with division and the like written out.
  [[nodiscard]] double arithmetic_instructions() const;
  /// Of those, what the compiler saves in each of a thread's `cells` adjacent cells, if the code of so many `planes`
  /// of them is written out together.
  [[nodiscard]] double saved_instructions(int cells, int planes) const;
  /// What the branches of its divisions add, as a warp waits at each.
  [[nodiscard]] double division_stalls(bool branchless) const;
  /// The places at which a thread looks for points, in a step. Each is written out, but seldom runs.
  [[nodiscard]] int lookup_count() const;
  /// The blocks of a launch that has one for each tile of each part of the batch.
  [[nodiscard]] double block_count(const Header& header) const;

  /// The series, and then the params that are device scalars: their positions among the operands.
  [[nodiscard]] std::vector<int> uniforms() const;
  /// A param's position among those, or -1.
  [[nodiscard]] int uniform_of(int param) const;

  /// `Update`, and the constants that common/grid.cuh builds on.
  [[nodiscard]] std::string prelude() const;

  // The rest is in launches.cpp.

  /// A launch with a block for each of the header's tiles.
  [[nodiscard]] Launch launch(std::string entry, Header header, int threads, int shared_bytes) const;

  /// The same with empty views, for `add_buffer` and `add_strides` to fill. Arrays in the workspace are packed.
  [[nodiscard]] Launch launch_without_fields(std::string entry, Header header, int threads, int shared_bytes) const;
  void add_buffer(Launch& launch, int view, int buffer, slot::Pointer pointer) const;
  void add_strides(Launch& launch, int view, int operand) const;

  /// Gives a launch the textures through which it loads the arrays of a stage.
  void add_textures(Launch& launch, int stage, int vector) const;

  /// Lets a launch reduce its last step, if its pass is the call's last.
  void add_partials(Launch& launch) const;

  /// The bytes at the start of the workspace that points and reductions take.
  [[nodiscard]] std::int64_t scratch_bytes(const std::vector<Pass>& passes) const;

  /// A Plan of these passes, which indexes its points first and finishes its reductions last.
  [[nodiscard]] Plan plan_of(std::vector<Pass> passes) const;

  /// What those launches add to each step of a typical call, whose last has so many blocks.
  [[nodiscard]] double framing_us(const Target& target, double blocks) const;
};

/// The grid of a stencil that is of one of these types, or else null.
inline const Grid* grid_if(const Problem& problem, std::initializer_list<Type> types) {
  const auto grid = problem.as<Grid>();
  return grid && std::ranges::count(types, grid->program.type) > 0 ? &*grid : nullptr;
}

/// For a family that writes the update out: it leaves a long one to `stencil/table`.
template <class G>
void prune_long_update(Space<G>& s, const KernelStencil& stencil) {
  s.prune("the update is short enough to write out",
          [is_long = stencil.program().is_long()](const G& /*g*/) { return !is_long; });
}

/// See division.cuh.
template <class G>
void add_branchless_division(Space<G>& s, const KernelStencil& stencil) {
  if (stencil.divisions == 0) return s.fix("branchless_division", &G::branchless_division, false);
  s.tunable("branchless_division", &G::branchless_division, {false, true},
            "divide all of a thread's cells without a branch, and again if any is near the ends of f32's range");
}

/// Tiles of `pitch` cells, side by side.
inline AxisTiling tiled_by(std::int64_t extent, std::int64_t pitch) { return {extent, pitch, ceil_div(extent, pitch)}; }

inline double tile_count(const Header& header) {
  return static_cast<double>(header.tilings[z_axis].tiles) * header.tilings[y_axis].tiles *
         header.tilings[x_axis].tiles;
}

/// Whether a launch can have a block for each tile.
inline bool fits_a_launch(const Header& header) { return tile_count(header) <= std::numeric_limits<int>::max(); }

}  // namespace tiletune::stencil

// What the host tells every stencil kernel. NVRTC has no standard headers, so this includes none.
#pragma once

#include "kernel_templates/device/arguments.hpp"
#include "problems/stencil/language/facts.hpp"

namespace tiletune::stencil {

/// The axes by name. A kernel that streams does so along z.
constexpr int z_axis = 0, y_axis = 1, x_axis = 2;

/// Where a kernel finds the update's params.
enum class Params {
  constant,  ///< In its argument, which lies in constant memory.
  shared,    ///< Copied from there to shared memory by each block.
  global,    ///< Copied to the workspace once a call, and read through the read-only cache.
};

constexpr const char* label(Params place) {
  constexpr const char* names[] = {"constant", "shared", "global"};
  return names[static_cast<int>(place)];
}

/// One array that a stage reads, and which of its cells.
struct InputArray {
  int stage = 0;
  int field = 0;
  Moment moment = Moment::now;
  bool spare = false;  ///< It lies in the field's second buffer.
  Reach reach{};
  int oldest = max_reach, newest = -max_reach;  ///< The least and greatest offset along z that is read.
  /// The offsets along z at which it is read off its own column. If there are none, the first exceeds the last.
  int first_wide = max_reach, last_wide = -max_reach;
  bool corners = false;  ///< Some read is off centre in both y and x.

  [[nodiscard]] constexpr bool wide() const { return first_wide <= last_wide; }
  [[nodiscard]] constexpr int span(int axis) const { return reach.before[axis] + reach.after[axis]; }
};

/// What a stage takes from a set of sources, at an offset from each cell.
struct Injection {
  int stage = 0;
  int set = 0;
  Offset offset{};

  constexpr bool operator==(const Injection&) const = default;
};

/// The memory of one field.
struct FieldView {
  void* buffers[2];  ///< Current and spare.
  i64 strides[axes];
  TextureView vector_textures[2], element_textures[2];
};

/// How an axis is divided among blocks.
struct AxisTiling {
  i64 extent = 1;
  i64 pitch = 1;  ///< Between the origins of neighbouring tiles.
  i64 tiles = 1;
  i64 margin = 0;  ///< Cells at the start of a tile that only serve as halo.
  i64 shift = 0;   ///< Cells by which the origins lie before the multiples of the pitch.
};

/// The part of the argument whose size is the same for every update. It has no padding, so equal plans have equal
/// bytes.
struct Header {
  AxisTiling tilings[axes];
  i64 column_planes = 0;  ///< For the fused family: see `stream_share`.
  void* workspace = nullptr;
  int stage = 0;
  int depth = 1;   ///< Steps that this launch advances.
  i64 folded = 0;  ///< The launch's grid has one axis, since the tiles exceed the limits of the other two.
};

/// Where a launch stands in its call.
struct CallView {
  i64 steps_before = 0;        ///< That the call's earlier launches have taken.
  i64 batch = 1;               ///< The extent of `batch_axis`.
  double* partials = nullptr;  ///< Each block's share of each reduction. Null unless this launch ends the call.
  i64 partial_count = 0;       ///< The blocks of that launch, for the one that adds up their shares.
};

/// A bit for each plane, the first lowest.
using PlaneMarks = unsigned long long;

/// The memory of one set of points.
struct PointsView {
  const i64* cells;
  void* values;
  i64 count, steps;
  i64 stride;  ///< Between the values of one step and the next.
  // In the workspace: see `PointIndexLayout`.
  PlaneMarks* marks;
  u32 *heads, *links;
};

/// Each array has one element more than is needed, since none may be empty.
template <class Real, int Views, int Params, int Uniforms, int Sets, int Reductions>
struct ArgumentsOf {
  Header header;
  FieldView views[Views];
  Real params[Params + 1];  ///< The last is the number of the launch's first step, if the update reads that.
  CallView call;
  i64 batch_strides[Views];
  const Real* uniforms[Uniforms + 1];  ///< The series, and then the params that are device scalars.
  PointsView points[Sets + 1];
  Real* results[Reductions + 1];
};

/// How kernels find the points on their cells. Rows are cut into segments, and the segments at one y and x form a
/// column.
///
///     marks    for each segment  a bit     whether it has points; a column starts a new word
///     heads    for each segment  u32       the link to its first point; a column's lie side by side
///     links    for each point    u32       the link to the next point of its segment, in the caller's order
struct PointIndexLayout {
  static constexpr int segment_cells = 64, marked_planes = 8 * sizeof(PlaneMarks);
  i64 columns, planes;

  [[nodiscard]] constexpr i64 heads_offset() const { return columns * round_up(planes, marked_planes) / 8; }
  /// All before it starts as zeros.
  [[nodiscard]] constexpr i64 links_offset() const { return round_up(heads_offset() + columns * planes * 4, 256); }
  [[nodiscard]] constexpr i64 bytes() const { return links_offset() + i64{max_points} * 4; }
};

/// Shared memory through which the warps of a block add up a reduction.
constexpr int reduction_shared_bytes = 32 * sizeof(double);

}  // namespace tiletune::stencil

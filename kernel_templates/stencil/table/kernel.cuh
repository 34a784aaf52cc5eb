// One step a launch, for updates that are too long to write out: every thread walks the same tables, so no warp
// diverges and the code stays short. A weighted sum goes a row at a time, from a window of cells in registers.
#pragma once

#include "kernel_templates/stencil/common/boundary.cuh"
#include "kernel_templates/stencil/common/fields.cuh"
#include "kernel_templates/stencil/common/totals.cuh"
#include "kernel_templates/stencil/table/geometry.hpp"

namespace tiletune::stencil::table {

constexpr int vector = geometry.vector;
using Cells = Vector<Real, vector>;

/// How far any stage reads along x. No tap is beyond `max_radius`.
constexpr Reach reach = [] {
  Reach all;
  for (const Reach& stage : Update::reach) {
    all.include({{0, 0, -stage.before[x_axis]}});
    all.include({{0, 0, stage.after[x_axis]}});
  }
  return all;
}();
constexpr int west = lesser(reach.before[x_axis], max_radius), east = lesser(reach.after[x_axis], max_radius);

/// Calls `body(Constant<kind>{})` with the first field that is stored and extended as `field` is.
template <class Body>
__forceinline__ void with_kind_of(int field, Body&& body) {
  static_for<Update::field_count>([&](auto kind) {
    constexpr u32 alike = fields_alike[kind.value];
    if constexpr (alike != 0) {
      if (has_one_kind || (alike >> field & 1) != 0) body(kind);
    }
  });
}

/// One row of a field that is like `kind`. Only cells that the update reads are asked for, so a halo is never
/// overstepped.
template <int kind>
class FieldRow {
 public:
  FieldRow(const Arguments& args, Position cell, Place place)
      : view_(args.views[place.field]), length_(extent_of<x_axis>(args)) {
    const Index z = cell.z + place.dz, y = cell.y + place.dy, nz = extent_of<z_axis>(args),
                ny = extent_of<y_axis>(args);
    cells_ = cells_of<kind>(args, place.field, place.spare) +
             row_offset(view_, source<z_axis>(z, nz), source<y_axis>(y, ny));
    beyond_ = {{outside(z, nz), outside(y, ny)}};
  }

  Real at(Index x) const {
    Beyond beyond = beyond_;
    beyond.along[x_axis] = outside(x, length_);
    return extended<kind>(cells_at<kind, 1>(cells_ + column_offset<kind>(view_, source<x_axis>(x, length_)))[0],
                          beyond);
  }

  /// The aligned vector at `x`, of which only the cells from `first` to `last` are needed.
  Cells vector_from(Index x, Index first, Index last) const {
    Cells cells = {};
    if (within(x, length_)) {
      cells = cells_at<kind, vector>(cells_ + column_offset<kind>(view_, x));
#pragma unroll
      for (int i = 0; i < vector; ++i) cells[i] = extended<kind>(cells[i], beyond_);
    } else if constexpr (!sides_of<x_axis>.both(Boundary::fixed)) {
#pragma unroll
      for (int i = 0; i < vector; ++i) cells[i] = at(greater(first, lesser(x + i, last)));
    }
    return cells;
  }

 private:
  template <int axis>
  static Index source(Index i, Index extent) {
    return source_of<kind, axis, max_reach, max_reach>(i, extent);
  }

  const FieldView& view_;
  Index length_;
  const Stored<kind>* cells_;
  Beyond beyond_;
};

inline Cells coordinates(const Arguments& args, Position cell, const Leaf& leaf) {
  if (leaf.index == batch_axis) return filled<vector>(Real(batch_of_block()));
  if (leaf.index == z_axis) return filled<vector>(Real(coordinate_at<z_axis>(args, cell.z + leaf.place.dz)));
  if (leaf.index == y_axis) return filled<vector>(Real(coordinate_at<y_axis>(args, cell.y + leaf.place.dy)));
  Cells cells;
#pragma unroll
  for (int i = 0; i < vector; ++i) cells[i] = Real(coordinate_at<x_axis>(args, cell.x + leaf.place.dx + i));
  return cells;
}

/// What a thread keeps throughout its stage, besides its slots.
struct Surroundings {
  const Arguments& args;
  Position cell;
  StepValues step{args, 0};
  BoxValues<1, vector> box{};
};

inline Cells fetch(const Surroundings& around, const Leaf& leaf) {
  const Arguments& args = around.args;
  Cells cells = {};
  if (leaf.kind == Leaf::read) {
    with_kind_of(leaf.place.field, [&](auto kind) {
      const FieldRow<kind.value> row(args, around.cell, leaf.place);
#pragma unroll
      for (int i = 0; i < vector; ++i) cells[i] = row.at(around.cell.x + leaf.place.dx + i);
    });
  } else if (has_axes && leaf.kind == Leaf::extent) {
    static_for<axes + 1>([&](auto axis) {
      if (leaf.index == axis) cells = filled<vector>(extent_without_ghosts<axis.value>(args));
    });
  } else if (has_axes && leaf.kind == Leaf::coordinate) {
    cells = coordinates(args, around.cell, leaf);
  } else if (uniform_count > 0 && leaf.kind == Leaf::uniform) {
    cells = filled<vector>(around.step.uniforms[leaf.index]);
  } else if (injection_count > 0 && leaf.kind == Leaf::injection) {
#pragma unroll
    for (int i = 0; i < vector; ++i) cells[i] = around.box.injected[leaf.index][i];
  } else {
    cells = filled<vector>(leaf.kind == Leaf::param ? args.params[leaf.index] : numbers[leaf.index]);
  }
  return cells;
}

__forceinline__ void add_taps(Cells& sums, const Arguments& args, Position cell, const Row& row) {
  constexpr int left = round_up(west, vector), vectors = left / vector + 1 + ceil_div(east, vector);
  const int first = row.first.dx, last = row.last_dx + vector - 1;
  Cells window[vectors] = {};
  with_kind_of(row.first.field, [&](auto kind) {
    const FieldRow<kind.value> cells(args, cell, row.first);
#pragma unroll
    for (int v = 0; v < vectors; ++v) {
      const int dx = v * vector - left;
      if (dx + vector > first && dx <= last) window[v] = cells.vector_from(cell.x + dx, cell.x + first, cell.x + last);
    }
  });
  const Real* weights = numbers + row.weights;
#pragma unroll
  for (int dx = -west; dx <= east; ++dx) {
    if ((row.taps >> (max_radius + dx) & 1) == 0) continue;
    const Real weight = *weights++;
#pragma unroll
    for (int i = 0; i < vector; ++i) {
      sums[i] = fma(weight, window[(left + dx + i) / vector][(left + dx + i) % vector], sums[i]);
    }
  }
}

/// Leaves in `cells` what memory then holds.
template <int field>
inline void store(Cells& cells, const Arguments& args, Position cell) {
  const FieldView& view = args.views[field];
  const i64 offset = row_offset(view, cell.z, cell.y) + column_offset<field>(view, cell.x);
  const bool frozen_row = is_frozen<z_axis, field>(cell.z, extent_of<z_axis>(args)) |
                          is_frozen<y_axis, field>(cell.y, extent_of<y_axis>(args));
#pragma unroll
  for (int i = 0; i < vector; ++i) {
    if (!frozen_row && !is_frozen<x_axis, field>(cell.x + i, extent_of<x_axis>(args))) continue;
    cells[i] = field_at<field>.role == Role::output ? boundary_value
                                                    : Real(widen(cells_of<field>(args, field, 0)[offset + i]));
  }
  const auto stored = narrowed<field>(cells);
  vector_at<vector>(destination<field>(args) + offset) = stored;
  cells = widened(stored);
}

__forceinline__ void run_instructions(Surroundings& around) {
  const Arguments& args = around.args;
  const Position cell = around.cell;
  Cells slots[slot_count];
  const auto value_of = [&](int operand) { return operand >= 0 ? slots[operand] : fetch(around, leaves[~operand]); };
  const int end = stage_starts[args.header.stage + 1];
#pragma unroll 1
  for (int next = stage_starts[args.header.stage]; next < end; ++next) {
    const Instruction instruction = instructions[next];
    Cells a = value_of(instruction.a);
    if (instruction.action == sum) {
#pragma unroll 1
      for (int row = instruction.b; row < instruction.c; ++row) add_taps(a, args, cell, Row(rows[row]));
    } else if (instruction.action == write) {
      static_for<Update::field_count>([&](auto field) {
        if constexpr (field_at<field.value>.stage >= 0) {
          if (instruction.b == field) store<field.value>(a, args, cell);
        }
      });
    } else if (Update::set_count > 0 && instruction.action == sample) {
#pragma unroll
      for (int i = 0; i < vector; ++i) around.box.sampled[instruction.b][i] = a[i];
    } else if (Update::reduction_count > 0 && instruction.action == reduce) {
#pragma unroll
      for (int i = 0; i < vector; ++i) around.box.reduced[instruction.b][i] = a[i];
    } else if (instruction.action != copy) {
      const Cells b = instruction.b == instruction.a ? a : value_of(instruction.b);
      const Cells c = instruction.c == instruction.a ? a : value_of(instruction.c);
      with_operation(instruction.action - arithmetic, [&](auto operation) {
#pragma unroll
        for (int i = 0; i < vector; ++i) a[i] = operation(a[i], b[i], c[i]);
      });
    }
    slots[instruction.slot] = a;
  }
}

/// Calls `body(Constant<stage>{})` for the stage of this launch.
template <class Body>
__forceinline__ void with_stage(const Arguments& args, Body&& body) {
  static_for<Update::stage_count>([&](auto stage) {
    if (args.header.stage == stage) body(stage);
  });
}

__forceinline__ void run_stage(const Arguments& args, Position cell, Totals& totals) {
  Surroundings around{args, cell};
  PointFinder<true> points;
  with_stage(args, [&](auto stage) {
    points.look_ahead<stage.value, 1, vector>(args, cell, 1);
    points.inject<stage.value>(args, around.step, cell, around.box);
  });
  run_instructions(around);
  with_stage(args, [&](auto stage) {
    const auto owns = [](int /*row*/, int /*column*/) { return true; };
    points.sample<stage.value>(args, around.step, cell, around.box, owns);
    if (reduces(args)) totals.add<stage.value>(args, cell, around.box, owns);
  });
}

extern "C" __global__ void __launch_bounds__(geometry.threads())
    tiletune_stencil_table(const __grid_constant__ Arguments args) {
  sync_with_previous_kernel();
  const Position tile = tile_of_block(args.header);
  const Position cell{tile.z, tile.y * geometry.threads_y + int(threadIdx.x / geometry.threads_x),
                      (tile.x * geometry.threads_x + int(threadIdx.x % geometry.threads_x)) * vector};
  Totals totals;
  if (cell.y < extent_of<y_axis>(args) && cell.x < extent_of<x_axis>(args)) run_stage(args, cell, totals);
  with_stage(args, [&](auto stage) { totals.publish<stage.value>(args); });
}

}  // namespace tiletune::stencil::table

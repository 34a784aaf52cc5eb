#include "kernel_templates/stencil/common/kernel_stencil.hpp"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "kernel_templates/model/fitted.hpp"
#include "kernel_templates/stencil/common/repeats.hpp"
#include "problems/stencil/language/emit.hpp"

namespace tiletune::stencil {
namespace {

TILETUNE_FITTED(fitted, "stencil/common", branch_instructions = 17, branchless_instructions = 5.2, saved_in_a_plane = 0.36, saved_across_planes = 0.5);

void include_read(InputArray& array, const Offset& offset) {
  const int dz = offset[z_axis];
  array.reach.include(offset);
  array.oldest = std::min(array.oldest, dz);
  array.newest = std::max(array.newest, dz);
  if (offset[y_axis] == 0 && offset[x_axis] == 0) return;
  array.first_wide = std::min(array.first_wide, dz);
  array.last_wide = std::max(array.last_wide, dz);
  array.corners |= offset[y_axis] != 0 && offset[x_axis] != 0;
}

std::vector<InputArray> input_arrays(const Grid& grid) {
  const auto& fields = grid.program.fields;
  std::map<std::tuple<int, int, Moment>, InputArray> arrays;
  const auto add = [&](int stage, int field, Moment moment, const Offset& offset) {
    const bool spare = moment != Moment::now && fields[field].role == Role::updated;
    include_read(arrays.try_emplace({stage, field, moment}, InputArray{stage, field, moment, spare}).first->second,
                 offset);
  };
  for (int stage = 0; stage < std::ssize(grid.program.stages); ++stage) {
    for (const Read& read : grid.program.stages[stage].reads) add(stage, read.field, read.moment, read.offset);
    for (const Node& node : grid.program.stages[stage].code) {
      const bool of_field = node.index < std::ssize(fields);  // and not of a partial result
      if (is_read(node, Moment::prev) && of_field) add(stage, node.index, Moment::prev, {});
      if (node.op != Op::write || !of_field || fields[node.index].role != Role::updated) continue;
      for (int axis = 0; axis < axes; ++axis) {  // a fixed border keeps its values
        if (grid.sides[axis].any(Boundary::fixed) && fields[node.index].needs.radius(axis) > 0)
          add(stage, node.index, Moment::now, {});
      }
    }
  }
  const auto ordered = std::views::values(arrays);
  return {ordered.begin(), ordered.end()};
}

std::string array_initializer(const InputArray& array) {
  return fmt::format(
      "    {{.stage = {}, .field = {}, .moment = Moment::{}, .spare = {}, .reach = {}, .oldest = {}, "
      ".newest = {}, .first_wide = {}, .last_wide = {}, .corners = {}}},\n",
      array.stage, array.field, label(array.moment), array.spare, initializer(array.reach), array.oldest, array.newest,
      array.first_wide, array.last_wide, array.corners);
}

std::string injection_initializer(const Injection& injection) {
  return fmt::format("    {{.stage = {}, .set = {}, .offset = {{{{{}}}}}}},\n", injection.stage, injection.set,
                     fmt::join(injection.offset.along, ", "));
}

/// Whether all constant sides hold the same bits.
bool has_one_constant(const Program& program) {
  std::set<u64> values;
  for (const NamedField& field : program.fields) {
    for (const Sides& sides : field.sides) {
      for (const Side& side : {sides.low, sides.high}) {
        if (side.rule == Boundary::constant) values.insert(std::bit_cast<u64>(side.value));
      }
    }
  }
  return values.size() <= 1;
}

/// The constants that say how the grid lies in memory.
std::string layout_text(const KernelStencil& stencil) {
  const DeviceGrid& grid = stencil.grid;
  std::array axes_in_order{z_axis, y_axis, x_axis};
  std::ranges::stable_sort(axes_in_order, {}, [&](int axis) { return grid.stencil_axis[axis]; });
  // A reflection's period is twice the extent, and a tile may overhang.
  const bool narrow = std::ranges::max(grid.shape) < std::numeric_limits<int>::max() / 4;
  return fmt::format(
      "using Index = {};\nconstexpr bool unit_stride = {}, has_batch = {}, has_one_constant = {};\n"
      "constexpr int stencil_axis[] = {{{}}}, axes_in_order[] = {{{}}};\nconstexpr Reach ghost_reach = {};\n",
      narrow ? "int" : "i64", stencil.unit_stride(), grid.stencil_axis[batch_axis] >= 0, has_one_constant(grid.program),
      fmt::join(grid.stencil_axis, ", "), fmt::join(axes_in_order, ", "), initializer(grid.ghost_reach));
}

}  // namespace

KernelStencil::KernelStencil(DeviceGrid from)
    : grid(std::move(from)),
      arrays(input_arrays(grid)),
      view_count(static_cast<int>(grid.program.fields.size())),
      divisions(grid.program.type == Type::f32 ? count_divisions(grid.program) : 0),
      repeats(repeated_share(grid.program)) {}

int KernelStencil::widest_vector() const {
  if (!unit_stride()) return 1;
  int cells = grid.row_alignment_bytes / element_bytes();
  for (const NamedField& field : program().fields) cells = std::min(cells, 16 / size_of(field.type));
  return power_of_two_in(grid.shape[x_axis], cells);
}

bool KernelStencil::has_plain_fields() const {
  return std::ranges::all_of(
      program().fields, [&](const NamedField& field) { return field.type == program().type && field.along[x_axis]; });
}

double KernelStencil::share_of(int field) const {
  const NamedField& facts = program().fields[field];
  double share = 1.0 * size_of(facts.type) / element_bytes();
  for (int axis = 0; axis <= batch_axis; ++axis) {
    if (!facts.along[axis]) share /= static_cast<double>(axis == batch_axis ? grid.batch : grid.shape[axis]);
  }
  return share;
}

int KernelStencil::lookup_count() const {
  return static_cast<int>(std::ssize(grid.injections) +
                          std::ranges::count(program().points, false, &NamedPoints::is_source));
}

double KernelStencil::block_count(const Header& header) const {
  return tile_count(header) * static_cast<double>(grid.batch);
}

std::vector<int> KernelStencil::uniforms() const {
  std::vector<int> operands = grid.operands.series;
  std::ranges::copy_if(grid.operands.params, std::back_inserter(operands), [](int operand) { return operand >= 0; });
  return operands;
}

int KernelStencil::uniform_of(int param) const {
  if (param == std::ssize(program().params) || grid.operands.params[param] < 0) return -1;
  const std::vector<int> operands = uniforms();
  return static_cast<int>(std::ranges::find(operands, grid.operands.params[param]) - operands.begin());
}

std::string KernelStencil::prelude() const {
  std::string array_rows, injection_rows, param_uniforms, more_kernels;
  for (const InputArray& array : arrays) array_rows += array_initializer(array);
  for (const Injection& injection : grid.injections) injection_rows += injection_initializer(injection);
  for (int param = 0; param <= std::ssize(program().params); ++param)
    param_uniforms += fmt::format("{}, ", uniform_of(param));
  if (!program().points.empty()) more_kernels += "#include \"kernel_templates/stencil/common/index_points.cuh\"\n";
  if (!program().reductions.empty()) more_kernels += "#include \"kernel_templates/stencil/common/finish_totals.cuh\"\n";
  return emit(grid) +
         fmt::format(
             "#include \"kernel_templates/stencil/common/arguments.hpp\"\nnamespace tiletune::stencil {{\n{}"
             "constexpr int view_count = {}, array_count = {}, injection_count = {}, uniform_count = {};\n"
             "constexpr InputArray arrays[array_count + 1] = {{\n{}}};\n"
             "constexpr Injection injections[injection_count + 1] = {{\n{}}};\n"
             "constexpr int param_uniforms[] = {{{}}};\n}}\n{}",
             layout_text(*this), view_count, arrays.size(), grid.injections.size(), uniforms().size(), array_rows,
             injection_rows, param_uniforms, more_kernels);
}

double KernelStencil::saved_instructions(int cells, int planes) const {
  const double share = fitted.saved_in_a_plane * (1 - 1.0 / cells) + fitted.saved_across_planes * (1 - 1.0 / planes);
  return arithmetic_instructions() * repeats * std::min(share, 1.0);
}

double KernelStencil::division_stalls(bool branchless) const {
  return divisions * (branchless ? fitted.branchless_instructions : fitted.branch_instructions);
}

double KernelStencil::arithmetic_instructions() const {
  const double division = unit() == Unit::f64 ? 16 : 9, transcendental = unit() == Unit::f64 ? 45 : 22;
  const auto& operations = program().operations;
  return operations.instructions() + (division - 1) * operations.of(Cost::division) +
         (transcendental - 1) * operations.of(Cost::transcendental);
}

}  // namespace tiletune::stencil

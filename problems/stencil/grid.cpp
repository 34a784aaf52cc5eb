#include "problems/stencil/grid.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "problems/stencil/boundaries.hpp"
#include "problems/stencil/fusion.hpp"
#include "problems/stencil/language/parse.hpp"
#include "problems/stencil/language/references.hpp"
#include "problems/stencil/language/storage.hpp"
#include "problems/stencil/language/warnings.hpp"
#include "problems/stencil/layout.hpp"
#include "problems/stencil/operands.hpp"
#include "problems/stencil/weights.hpp"
#include "support/error.hpp"
#include "support/names.hpp"

namespace tiletune::stencil {
namespace {

constexpr std::int64_t max_typical_steps = 1'000'000'000;

template <class Value>
std::vector<std::string> keys_in(const std::map<std::string, Value>& table) {
  std::vector<std::string> names;
  names.reserve(table.size());
  for (const auto& [name, value] : table) names.push_back(name);
  return names;
}

template <class Named>
std::vector<std::string> names_in(const std::vector<Named>& all) {
  std::vector<std::string> names(all.size());
  std::ranges::transform(all, names.begin(), &Named::name);
  return names;
}

void require_known(const char* key, const std::vector<std::string>& stated, const char* noun,
                   const std::vector<std::string>& known) {
  for (const std::string& name : stated) {
    if (std::ranges::count(known, name) > 0) continue;
    throw bad_input(
        fmt::format("{} names '{}', which is no {}; {}", key, excerpt(name), noun,
                    known.empty() ? fmt::format("make it a {}, or leave it out", noun) : suggestion(name, known)));
  }
}

void sort_and_merge(auto& items) {
  std::ranges::sort(items);
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

void complete_field(const std::string& name, FieldOptions& field, int rank) {
  if (field.type && !is_storable(*field.type)) {
    throw bad_input(fmt::format("fields gives '{}' the type {}; use u8, f16, bf16, f32 or f64", excerpt(name),
                                tiletune::label(*field.type)));
  }
  if (!field.axes) return;
  sort_and_merge(*field.axes);
  for (const int axis : *field.axes) {
    if (axis >= 0 && axis < rank) continue;
    throw bad_input(fmt::format("fields gives '{}' the axis {}; count axes from 0, the slowest, up to {}",
                                excerpt(name), axis, rank - 1));
  }
  if (std::ssize(*field.axes) == rank) field.axes.reset();
}

/// The stencil with its defaults filled in, and all that does not depend on its update checked.
Stencil completed(Stencil stencil) {
  if (stencil.type != Type::f32 && stencil.type != Type::f64) {
    throw bad_input(
        fmt::format("a stencil cannot have the type {}; use f32 or f64, and give a field its own in 'fields'",
                    tiletune::label(stencil.type)));
  }
  check_shape(stencil.shape);
  set_boundary(stencil, boundary_of(stencil));
  check_placement(stencil);
  if (stencil.strides.empty()) stencil.strides = default_strides(stencil);
  if (stencil.steps < 1 || stencil.steps > max_typical_steps) {
    throw bad_input(
        fmt::format("steps is {}; give the steps of a typical call, from 1 to {}", stencil.steps, max_typical_steps));
  }
  for (auto& [name, field] : stencil.fields) complete_field(name, field, static_cast<int>(stencil.shape.size()));
  for (auto& [name, count] : stencil.points) {
    if (count < 0 || count > max_points) {
      throw bad_input(fmt::format("points gives '{}' the count {}; give that of a typical call, up to {}",
                                  excerpt(name), count, max_points));
    }
    count = std::max<std::int64_t>(count, 1);  // Kernels are checked on a typical call.
  }
  sort_and_merge(stencil.device_params);
  require_known("device_params", stencil.device_params, "param", keys_in(stencil.params));
  return stencil;
}

/// Of four axes, the one of greatest stride that nothing reads along.
int batch_axis_of(const Stencil& stencil, const std::string& update) {
  const std::array<bool, axes + 1> is_read_along = axes_read_along(update);
  int chosen = -1;
  for (int axis = 0; axis <= axes; ++axis) {
    if (is_read_along[axis] || stencil.shape[axis] > max_batch) continue;
    if (chosen < 0 || stencil.strides[axis] > stencil.strides[chosen]) chosen = axis;
  }
  if (chosen >= 0) return chosen;
  throw bad_input(
      fmt::format("shape has 4 axes, but each that the update does not read along has over {} cells; split it "
                  "into several calls, or merge two such axes",
                  max_batch));
}

/// All of the grid that does not depend on what the update computes.
Grid bare_grid(const Stencil& stencil, const std::string& update) {
  const int rank = static_cast<int>(stencil.shape.size()), batch = rank > axes ? batch_axis_of(stencil, update) : -1;
  const std::vector<Sides> sides = sides_of(stencil);
  Grid grid{.shape = {1, 1, 1}, .steps = stencil.steps, .ghosts = stencil.ghosts};
  for (int own = rank - 1, axis = axes - 1; own >= 0; --own) {
    if (own == batch) continue;
    grid.stencil_axis[axis] = own;
    grid.shape[axis] = stencil.shape[own];
    grid.strides[axis] = stencil.strides[own];
    grid.sides[axis] = sides[own];
    --axis;
  }
  if (batch >= 0) {
    grid.stencil_axis[batch_axis] = batch;
    grid.batch = stencil.shape[batch];
    grid.batch_stride = stencil.strides[batch];
  }
  const int row_axis = row_axis_of(stencil, batch);
  grid.row_axis = static_cast<int>(std::ranges::find(grid.stencil_axis, row_axis) - grid.stencil_axis.begin());
  grid.row_alignment_bytes = row_alignment_bytes_of(stencil, row_axis);
  // Past ghost cells, a pointer into an aligned allocation is no better aligned than any other row.
  grid.alignment_bytes = grid.ghosts > 0 ? grid.row_alignment_bytes : std::min(stencil.alignment, widest_access_bytes);
  return grid;
}

FieldFacts stated_facts(const Stencil& stencil, const std::string& name, const Grid& grid) {
  const FieldOptions& options = stencil.fields.at(name);
  const std::vector<Sides> sides = sides_of(stencil, name);
  FieldFacts facts{.type = options.type.value_or(stencil.type)};
  for (int axis = 0; axis <= batch_axis; ++axis) {
    const int own = grid.stencil_axis[axis];
    if (own < 0) continue;
    facts.along[axis] = !options.axes || std::ranges::count(*options.axes, own) > 0;
    if (axis != batch_axis) facts.sides[axis] = sides[own];
  }
  return facts;
}

bool uses_boundary_value(const Stencil& stencil, const Program& program) {
  std::vector<Sides> all = sides_of(stencil);
  const bool has_border = std::ranges::any_of(all, [](const Sides& sides) { return sides.any(Boundary::fixed); });
  if (has_border && std::ranges::count(program.fields, Role::output, &NamedField::role) > 0) return true;
  for (const auto& [name, options] : stencil.fields)
    std::ranges::copy(sides_of(stencil, name), std::back_inserter(all));
  return std::ranges::any_of(all, [&](const Sides& sides) {
    return holds_boundary_value(sides.low, stencil) || holds_boundary_value(sides.high, stencil);
  });
}

Grid grid_of(const Stencil& stencil) {
  const std::string update = update_of(stencil);
  Grid grid = bare_grid(stencil, update);
  Setting setting{.type = stencil.type,
                  .stencil_axis = grid.stencil_axis,
                  .params = keys_in(stencil.params),
                  .sides = grid.sides,
                  .ghosts = grid.ghosts,
                  .shape = {grid.shape[0], grid.shape[1], grid.shape[2], grid.batch},
                  .steps = grid.steps};
  for (const auto& [name, options] : stencil.fields) setting.fields.emplace(name, stated_facts(stencil, name, grid));
  grid.program = parse(update, setting);
  require_known("fields", keys_in(stencil.fields), "field of the update", names_in(grid.program.fields));
  require_known("points", keys_in(stencil.points), "set that the update injects or samples",
                names_in(grid.program.points));
  grid.operands = operand_positions(stencil, grid.program);
  if (uses_boundary_value(stencil, grid.program)) grid.boundary_value = rounded(stencil.boundary_value, stencil.type);
  return grid;
}

/// Such as " damp.axes=[0] solid.type=u8". What a field has in common with the stencil is left out.
std::string fields_text(const Stencil& stencil) {
  std::string text;
  for (const auto& [name, field] : stencil.fields) {
    if (field.type && field.type != stencil.type)
      text += fmt::format(" {}.type={}", name, tiletune::label(*field.type));
    if (field.axes) text += fmt::format(" {}.axes=[{}]", name, fmt::join(*field.axes, ","));
    const std::string boundary = boundary_text(sides_of(stencil, name), stencil);
    if (boundary != boundary_text(sides_of(stencil), stencil)) text += fmt::format(" {}.boundary={}", name, boundary);
  }
  return text;
}

/// All of the key but the type and the layout.
std::string rule_text(const Stencil& stencil, const Grid& grid) {
  std::string text = "boundary=" + boundary_text(sides_of(stencil), stencil);
  if (std::bit_cast<std::uint64_t>(grid.boundary_value) != 0) {
    text += " boundary_value=" + number_text(grid.boundary_value, stencil.type);
  }
  if (!grid.program.params.empty()) text += fmt::format(" params={}", fmt::join(grid.program.params, ","));
  text += settings_text(stencil, KeyRole::meaning,
                        {"type", "boundary", "sides", "boundary_value", "params", "update", "weights", "fields"});
  return text + fields_text(stencil) + " update: " + grid.program.text;
}

std::string layout_text(Stencil stencil, const Grid& grid) {
  if (stencil.strides == default_strides(stencil)) stencil.strides.clear();
  stencil.alignment = grid.alignment_bytes;
  std::string points;
  for (const auto& [name, count] : stencil.points) points += fmt::format(" {}.points={}", name, count);
  return fmt::format("shape={} steps={}{}{}{}", joined(stencil.shape, "x"), stencil.steps, points,
                     settings_text(stencil, KeyRole::size, {"shape", "steps", "points"}),
                     settings_text(stencil, KeyRole::placement));
}

/// Of one step: each field's own cells, once for each time that they are read or written.
double least_bytes_of(const Grid& grid) {
  double bytes = 0;
  for (const NamedField& field : grid.program.fields) {
    double cells = field.along[batch_axis] ? static_cast<double>(grid.batch) : 1;
    for (int axis = 0; axis < axes; ++axis) cells *= field.along[axis] ? static_cast<double>(grid.shape[axis]) : 1;
    bytes += cells * field.values_moved() * size_of(field.type);
  }
  return bytes;
}

Problem problem_of_complete(Stencil stencil) {
  const auto grid = std::make_shared<const Grid>(grid_of(stencil));
  for (const NamedPoints& points : grid->program.points) stencil.points.emplace(points.name, 1);

  const std::string rule = rule_text(stencil, *grid);
  const char* type = tiletune::label(stencil.type);
  Extents sizes = stencil.shape;
  sizes.push_back(stencil.steps);
  const auto cells = static_cast<double>(grid->cells() * grid->batch);
  const std::string key = fmt::format("stencil {} {} {}", type, layout_text(stencil, *grid), rule);
  return {.spec = stencil,
          .key = key,
          .neighbourhood = fmt::format("stencil {} {}d {}", type, stencil.shape.size(), rule),
          .sizes = std::move(sizes),
          .summary = fmt::format("{} {}, {} step{}", type, joined(stencil.shape, "x"), stencil.steps,
                                 stencil.steps == 1 ? "" : "s"),
          .description = describe(*grid),
          .advice = advice_on_fusion(*grid),
          .signature = signature_of(stencil, *grid),
          .flops = cells * grid->program.operations.flops(),
          .least_bytes = least_bytes_of(*grid),
          .work = cells * static_cast<double>(stencil.steps) * 1e-9,
          .parsed_bytes = key.size() * grid->program.stages.size(),  // Each stage may hold all of the update.
          .warnings = warnings_of(*grid),
          .details = grid};
}

}  // namespace

Problem problem_of(const Stencil& stencil) { return problem_of_complete(completed(stencil)); }

}  // namespace tiletune::stencil

// How a stencil's launches get their arguments, and the launches that points and reductions add to a call.
#include "kernel_templates/model/estimate.hpp"
#include "kernel_templates/stencil/common/kernel_stencil.hpp"

namespace tiletune::stencil {
namespace {

constexpr std::int64_t most_blocks_y_or_z = 65535;
constexpr int workspace_alignment = 256;

std::size_t view_offset(std::size_t view) { return sizeof(Header) + view * sizeof(FieldView); }

/// Where the members of `ArgumentsOf` begin, all at multiples of 8 bytes.
struct ArgumentOffsets {
  std::size_t params, call, batch_strides, uniforms, points, results, end;

  explicit ArgumentOffsets(const KernelStencil& stencil)
      : params(view_offset(stencil.view_count)),
        call(round_up(params + (stencil.program().params.size() + 1) * stencil.element_bytes(), alignof(CallView))),
        batch_strides(call + sizeof(CallView)),
        uniforms(batch_strides + stencil.view_count * sizeof(i64)),
        points(uniforms + (stencil.uniforms().size() + 1) * sizeof(void*)),
        results(points + (stencil.program().points.size() + 1) * sizeof(PointsView)),
        end(results + (stencil.program().reductions.size() + 1) * sizeof(void*)) {}
};

void put(Launch& launch, std::size_t offset, i64 value) { std::memcpy(&launch.argument[offset], &value, sizeof value); }

PointIndexLayout index_layout(const DeviceGrid& grid) {
  const auto [nz, ny, nx] = grid.shape;
  return {.columns = grid.batch * ny * ceil_div(nx, PointIndexLayout::segment_cells), .planes = nz};
}

/// Where the index of a set of points begins. The partial results follow the last.
std::int64_t index_offset(const DeviceGrid& grid, std::size_t set) {
  return static_cast<std::int64_t>(set) * index_layout(grid).bytes();
}

std::int64_t blocks_of(const Launch& launch) { return std::int64_t{launch.grid.x} * launch.grid.y * launch.grid.z; }

void add_scalars(Launch& launch, const KernelStencil& stencil, const ArgumentOffsets& offsets) {
  const Program& program = stencil.program();
  const auto param_count = static_cast<int>(program.params.size());
  const auto param_at = [&](std::size_t param) { return offsets.params + param * stencil.element_bytes(); };
  for (int param = 0; param < param_count; ++param) {
    if (stencil.grid.operands.params[param] < 0)
      launch.slots.push_back({param_at(param), slot::Scalar{param, program.type}});
  }
  if (program.reads_step) launch.slots.push_back({param_at(param_count), slot::Step{program.type}});
  if (!program.series.empty() || !program.points.empty())
    launch.slots.push_back({offsets.call + offsetof(CallView, steps_before), slot::Step{Type::i64}});
  const std::vector<int> uniforms = stencil.uniforms();
  for (std::size_t i = 0; i < uniforms.size(); ++i)
    launch.slots.push_back({offsets.uniforms + i * sizeof(void*), slot::Pointer{uniforms[i]}});
}

void add_points(Launch& launch, const DeviceGrid& grid, const ArgumentOffsets& offsets) {
  const PointIndexLayout layout = index_layout(grid);
  for (std::size_t set = 0; set < grid.operands.points.size(); ++set) {
    const auto [cells, values] = grid.operands.points[set];
    const std::size_t view = offsets.points + set * sizeof(PointsView);
    const auto in_index = [&](std::int64_t offset) {
      return slot::Pointer{.offset_bytes = index_offset(grid, set) + offset};
    };
    launch.slots.insert(launch.slots.end(), {{view + offsetof(PointsView, cells), slot::Pointer{cells}},
                                             {view + offsetof(PointsView, values), slot::Pointer{values}},
                                             {view + offsetof(PointsView, count), slot::Length{cells, 0}},
                                             {view + offsetof(PointsView, steps), slot::Length{values, 0}},
                                             {view + offsetof(PointsView, stride), slot::Stride{values, 0}},
                                             {view + offsetof(PointsView, marks), in_index(0)},
                                             {view + offsetof(PointsView, heads), in_index(layout.heads_offset())},
                                             {view + offsetof(PointsView, links), in_index(layout.links_offset())}});
  }
}

/// A launch of so many blocks, that knows the grid's extents and all but its fields.
Launch helper_launch(const KernelStencil& stencil, const char* entry, std::int64_t blocks, int threads) {
  Header header;
  for (int axis = 0; axis < axes; ++axis) header.tilings[axis].extent = stencil.grid.shape[axis];
  Launch launch = stencil.launch_without_fields(entry, header, threads, 0);
  launch.grid = {static_cast<std::uint32_t>(blocks)};
  return launch;
}

std::vector<Launch> launches_to_index_points(const KernelStencil& stencil) {
  constexpr int threads = 256, most_blocks = 1024, indexing_blocks = 128, bytes_a_thread = 64;
  const std::int64_t clearing_blocks = ceil_div(index_layout(stencil.grid).links_offset(), threads * bytes_a_thread);
  std::vector launches{
      helper_launch(stencil, "tiletune_stencil_clear_points", lesser(clearing_blocks, most_blocks), threads),
      helper_launch(stencil, "tiletune_stencil_index_points", indexing_blocks, threads)};
  for (Launch& launch : launches) launch.overlaps_previous = false;
  return launches;
}

Launch launch_to_finish_totals(const KernelStencil& stencil, std::int64_t partial_count) {
  const std::vector<int>& results = stencil.grid.operands.reductions;
  const auto threads = static_cast<int>(lesser(round_up(ceil_div(partial_count, 4), 32), 1024));
  Launch launch = helper_launch(stencil, "tiletune_stencil_finish_totals", std::ssize(results), threads);
  const ArgumentOffsets offsets(stencil);
  stencil.add_partials(launch);
  put(launch, offsets.call + offsetof(CallView, partial_count), partial_count);
  for (std::size_t i = 0; i < results.size(); ++i)
    launch.slots.push_back({offsets.results + i * sizeof(void*), slot::Pointer{results[i]}});
  launch.last_pass_only = true;
  return launch;
}

}  // namespace

Launch KernelStencil::launch(std::string entry, Header header, int threads, int shared_bytes) const {
  Launch result = launch_without_fields(std::move(entry), header, threads, shared_bytes);
  for (int field = 0; field < std::ssize(program().fields); ++field) {
    add_buffer(result, field, 0, {field});
    if (program().fields[field].role == Role::updated) add_buffer(result, field, 1, {field, true});
    add_strides(result, field, field);
  }
  add_partials(result);
  // A stage that only reduces is needed only in the call's last step.
  const auto in_stage = [&](const auto& facts) { return facts.stage == header.stage; };
  result.last_pass_only =
      std::ranges::none_of(program().fields, in_stage) && std::ranges::none_of(program().points, in_stage);
  return result;
}

Launch KernelStencil::launch_without_fields(std::string entry, Header header, int threads, int shared_bytes) const {
  const auto tiles = [&](int axis) { return static_cast<std::uint32_t>(header.tilings[axis].tiles); };
  header.folded = grid.stencil_axis[batch_axis] >= 0 ||
                  std::max(header.tilings[z_axis].tiles, header.tilings[y_axis].tiles) > most_blocks_y_or_z;
  Launch result{.entry = std::move(entry), .shared_bytes = shared_bytes, .overlaps_previous = true};
  if (!program().reductions.empty()) result.shared_bytes = std::max(shared_bytes, reduction_shared_bytes);
  result.grid = header.folded
                    ? Dim3{tiles(x_axis) * tiles(y_axis) * tiles(z_axis), static_cast<std::uint32_t>(grid.batch)}
                    : Dim3{tiles(x_axis), tiles(y_axis), tiles(z_axis)};
  result.block.x = threads;
  result.set_argument(header);

  const ArgumentOffsets offsets(*this);
  result.argument.resize(offsets.end);
  put(result, offsets.call + offsetof(CallView, batch), grid.batch);
  add_scalars(result, *this, offsets);
  add_points(result, grid, offsets);
  return result;
}

void KernelStencil::add_buffer(Launch& launch, int view, int buffer, slot::Pointer pointer) const {
  pointer.from_halo = grid.ghosts > 0 && pointer.operand != slot::Pointer::workspace;
  launch.slots.push_back({view_offset(view) + offsetof(FieldView, buffers) + buffer * sizeof(void*), pointer});
}

void KernelStencil::add_strides(Launch& launch, int view, int operand) const {
  const auto [nz, ny, nx] = grid.shape;
  const std::array packed{ny * nx, nx, i64{1}, nz * ny * nx};
  for (int axis = 0; axis <= batch_axis; ++axis) {
    if (grid.stencil_axis[axis] < 0) continue;  // Its extent is 1, so any stride will do.
    const std::size_t offset = axis == batch_axis
                                   ? ArgumentOffsets(*this).batch_strides + view * sizeof(i64)
                                   : view_offset(view) + offsetof(FieldView, strides) + axis * sizeof(i64);
    if (operand == slot::Pointer::workspace) {
      put(launch, offset, packed[axis]);
    } else {
      launch.slots.push_back({offset, slot::Stride{operand, grid.stencil_axis[axis]}});
    }
  }
}

void KernelStencil::add_textures(Launch& launch, int stage, int vector) const {
  for (const InputArray& array : arrays) {
    if (array.stage != stage || array.moment == Moment::prev) continue;
    const auto add = [&](std::size_t member, int cells) {
      launch.slots.push_back({view_offset(array.field) + member + (array.spare ? sizeof(TextureView) : 0),
                              slot::Texture{{array.field, array.spare}, cells * element_bytes()}});
    };
    if (vector > 1) add(offsetof(FieldView, vector_textures), vector);
    add(offsetof(FieldView, element_textures), 1);
  }
}

void KernelStencil::add_partials(Launch& launch) const {
  if (program().reductions.empty()) return;
  launch.slots.push_back(
      {ArgumentOffsets(*this).call + offsetof(CallView, partials),
       slot::Pointer{.offset_bytes = index_offset(grid, program().points.size()), .last_pass_only = true}});
}

std::int64_t KernelStencil::scratch_bytes(const std::vector<Pass>& passes) const {
  std::int64_t blocks = 0;
  for (const Pass& pass : passes) blocks = std::max(blocks, blocks_of(pass.launches.back()));
  const std::int64_t partial_bytes = blocks * std::ssize(program().reductions) * std::int64_t{sizeof(double)};
  return index_offset(grid, program().points.size()) + round_up(partial_bytes, workspace_alignment);
}

Plan KernelStencil::plan_of(std::vector<Pass> passes) const {
  Plan plan{.workspace_bytes = scratch_bytes(passes)};
  plan.passes = std::move(passes);
  if (!program().points.empty()) plan.setup = launches_to_index_points(*this);
  if (program().reductions.empty()) return plan;
  for (Pass& pass : plan.passes)
    pass.launches.push_back(launch_to_finish_totals(*this, blocks_of(pass.launches.back())));
  return plan;
}

double KernelStencil::framing_us(const Target& target, double blocks) const {
  const double indexing_us = program().points.empty() ? 0 : 2 * model::launch_us(target, false);
  // One block adds up the partial results, and each of its threads has 8 loads in flight for about a microsecond.
  const double finishing_us = program().reductions.empty() ? 0 : model::launch_us(target, true) + blocks / (1024 * 8);
  return (indexing_us + finishing_us) / static_cast<double>(grid.steps);
}

}  // namespace tiletune::stencil

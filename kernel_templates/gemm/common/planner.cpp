#include "kernel_templates/gemm/common/planner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <numeric>

#include "kernel_templates/gemm/common/formula.hpp"
#include "problems/gemm/check.hpp"
#include "support/names.hpp"

namespace tiletune::gemm {
namespace {

TILETUNE_FITTED(planner_fitted, "gemm/common", round_trip_us = 0.7, partial_passes = 3.2, block_start_us = 0.65e-3,
                early_block_start_us = 1.2e-3, division_instructions = 4, transcendental_instructions = 10,
                usable_l2_share = 0.4);  // L2 is built in two halves that each keep a copy of what their SMs read

constexpr std::int64_t workspace_allowance_bytes = std::int64_t{64} << 20;
constexpr int workspace_alignment_bytes = 256;

static_assert(most_arrays == max_epilogue_arrays + max_epilogue_scales && most_params == max_epilogue_params);

/// The bytes that all batches of a matrix hold, not counting gaps.
std::int64_t stored_bytes(const Matrix& matrix, int element_bytes) {
  return matrix.copies * matrix.lines * matrix.length * (matrix.is_packed ? 1 : element_bytes);
}

MatrixBatch matrices_at(const Matrix& matrix) { return {nullptr, matrix.ld, matrix.batch_stride}; }

/// A block of all of an axis is one too large to end.
ScaleTraits scale_traits(const Matrix& input, std::int64_t start) {
  if (!input.scales) return {};
  const auto extent = [](std::int64_t size) { return static_cast<int>(size == 0 ? max_dimension + 1024 : size); };
  const Scales& scales = *input.scales;
  return {
      .type = scales.operand.type,
      .across = extent(scales.across),
      .along_k = extent(scales.along_k),
      .shared_rows = static_cast<int>(std::gcd<std::int64_t>(extent(scales.across), scales.across == 0 ? 0 : start)),
      .has_zeros = scales.has_zeros};
}

BlockScales block_scales(const Matrix& input) {
  if (!input.scales) return {};
  return {nullptr, nullptr, input.scales->operand.axes[0].stride, input.scales->across_stride(),
          input.scales->k_stride()};
}

void add_scale_slots(std::vector<Slot>& slots, std::size_t offset, const Matrix& input) {
  if (input.scales) slots.push_back({offset + offsetof(BlockScales, data), slot::Pointer{input.scales_operand}});
  if (input.zeros_operand >= 0)
    slots.push_back({offset + offsetof(BlockScales, zeros), slot::Pointer{input.zeros_operand}});
}

RepackJob repack_job(const Matrix& from, const InputView& to, Repack mode) {
  if (mode == Repack::none) return {};
  const bool transposes = mode == Repack::transpose;
  const auto along = static_cast<u32>(ceil_div(from.length, repack_length(transposes)));
  const auto down = static_cast<u32>(ceil_div(from.lines, repack_lines(transposes)));
  const auto blocks = static_cast<u32>(from.copies * along * down);
  return {matrices_at(from), matrices_at(to.matrix), from.lines, from.length, to.term_stride, along, down, blocks};
}

void add_repack_slots(std::vector<Slot>& slots, std::size_t job, const Matrix& from, const InputView& to) {
  slots.push_back({job + offsetof(RepackJob, from), slot::Pointer{from.operand}});
  slots.push_back({job + offsetof(RepackJob, to), to.base});
  if (from.lines_ranged) slots.push_back({job + offsetof(RepackJob, lines), slot::Size{}});
  if (from.length_ranged) slots.push_back({job + offsetof(RepackJob, length), slot::Size{}});
}

}  // namespace

Planner::Planner(const std::string& family, const Product& product, Target target, InputNeeds needs,
                 const TypeUnits& units)
    : entry_(fmt::format("tiletune_gemm_{}_{}", family, label(product.type))),
      product_(product),
      target_(std::move(target)) {
  traits_ = {.input = product.type,
             .output = product.out_type,
             .output_vector = access_of(product, 0).vector,
             .gated = product.gated,
             .grouped = product.is_grouped(),
             .promotes = is_fp8(product.type) && product.math != Math::fast};
  a_ = arrange(product.a, start_of_a(product), needs, needs.k_major_a, traits_.a);
  b_ = arrange(product.b, start_of_b(product), needs, needs.k_major_b, traits_.b);
  traits_.a.type = product.a.type;
  traits_.b.type = product.b.type;
  traits_.a.scales = scale_traits(product.a, 0);
  traits_.b.scales = scale_traits(product.b, product.gated == Gated::halves ? product.n / 2 : 0);
  unit_ = units.at(traits_.multiplicand());
  count_epilogue();
}

void Planner::count_epilogue() {
  const Epilogue& epilogue = *product_.epilogue;
  for (std::size_t index = 0; index < epilogue.arrays.size(); ++index) {
    const EpilogueArray& array = epilogue.arrays[index];
    if (array.subscript != Subscript::m_n) continue;
    array_bytes_ += stored_bytes(product_.arrays[index], size_of(array.type));
    matrices_read_ += array.is_output ? 0 : 1;
    bytes_written_per_sum_ += array.is_output ? 1.0 * size_of(array.type) / traits_.parts() : 0;
  }
  using expression::Cost;
  expression::OperationCounts counts;
  counts.include(epilogue.code);
  instructions_per_sum_ = (counts.instructions() + planner_fitted.division_instructions * counts.of(Cost::division) +
                           planner_fitted.transcendental_instructions * counts.of(Cost::transcendental)) /
                          traits_.parts();
}

InputView Planner::arrange(const Matrix& matrix, std::int64_t start, InputNeeds needs, bool k_major,
                           InputTraits& input) {
  const int source_bytes = size_of(product_.type);
  input = {matrix.k_major, power_of_two_in(start, whole_vector(matrix, source_bytes)), Repack::none};
  if (needs.aligned_lines && matrix.alignment_bytes < 16) input.repack = Repack::align;
  const bool starts_unaligned = needs.aligned_lines && start * source_bytes % 16 != 0;
  if ((k_major || starts_unaligned) && !matrix.k_major) input.repack = Repack::transpose;
  if (needs.split_terms) input.repack = Repack::split;
  if (input.repack == Repack::none) return {matrix, {matrix.operand}};

  Matrix copy = matrix;
  if (input.repack == Repack::transpose) {
    std::swap(copy.lines, copy.length);
    std::swap(copy.lines_ranged, copy.length_ranged);
    copy.k_major = true;
  }
  const int element_bytes = needs.split_terms ? size_of(Type::bf16) : source_bytes,
            terms = needs.split_terms ? split_terms : 1;
  // Whole cache lines load faster, and are worth their padding unless the lines are short.
  const int pitch_bytes = copy.length * element_bytes >= 512 ? 128 : 16;
  copy.ld = round_up(copy.length, pitch_bytes / element_bytes);
  copy.alignment_bytes = 16;
  const std::int64_t term_stride = copy.lines * copy.ld;
  copy.batch_stride = matrix.batch_stride == 0 ? 0 : terms * term_stride;
  input = {copy.k_major, 16 / element_bytes, input.repack};

  const InputView view{copy, {.offset_bytes = repacked_bytes_}, term_stride};
  repacked_bytes_ += round_up(matrix.copies * terms * term_stride * element_bytes, workspace_alignment_bytes);
  repack_source_bytes_ += stored_bytes(matrix, source_bytes);
  return view;
}

Tiling Planner::tiling(int tile_m, int tile_n, int tile_k, std::int64_t most_work) const {
  Tiling t{
      tile_m, tile_n, tile_k, product_.tile_rows(tile_m), ceil_div(product_.n, tile_n), ceil_div(product_.k, tile_k)};
  const std::int64_t tiles = t.rows * t.columns * product_.batch;
  const std::int64_t wanted = tiles == 0 || product_.is_grouped() ? 1 : std::max<std::int64_t>(1, most_work / tiles);
  t.steps_in_split = ceil_div(t.steps, wanted);
  t.splits = t.steps == 0 ? 1 : ceil_div(t.steps, t.steps_in_split);
  t.work = t.most_work = tiles * t.splits;
  if (product_.is_grouped())
    t.most_work = std::min(product_.m, product_.m / tile_m + std::ssize(product_.group_ends)) * t.columns;
  return t;
}

MatrixBatch Planner::partial_sums() const {
  const std::int64_t ld = round_up(product_.n, traits_.parts() * 16 / traits_.accumulator_bytes());
  return {nullptr, ld, product_.m * ld};
}

std::int64_t Planner::partial_bytes(const Tiling& tiling) const {
  return tiling.splits > 1 ? tiling.splits * product_.batch * partial_sums().batch_stride * traits_.accumulator_bytes()
                           : 0;
}

bool Planner::is_within_limits(const Tiling& tiling) const {
  const Product& p = product_;
  const std::int64_t operand_bytes = stored_bytes(p.a, size_of(p.type)) + stored_bytes(p.b, size_of(p.type)) +
                                     stored_bytes(p.d(), size_of(p.out_type));
  const std::int64_t limit = operand_bytes * (traits_.is_split() ? 2 : 1) + workspace_allowance_bytes;
  return tiling.most_work <= most_blocks && repacked_bytes_ + partial_bytes(tiling) <= limit;
}

Arguments Planner::arguments(const Tiling& tiling, int raster_group, bool early_launch) const {
  Arguments arguments{.m = product_.m,
                      .n = product_.n,
                      .k = product_.k,
                      .batch = product_.batch,
                      .a = matrices_at(a_.matrix),
                      .b = matrices_at(b_.matrix),
                      .partial = partial_sums(),
                      .split_stride = product_.batch * partial_sums().batch_stride,
                      .splits = static_cast<int>(tiling.splits),
                      .steps_in_split = static_cast<int>(tiling.steps_in_split),
                      .raster_group = static_cast<int>(std::clamp<std::int64_t>(
                          product_.is_grouped() ? tiling.most_work : tiling.rows, 1, raster_group)),
                      .early_launch = early_launch,
                      .experts = static_cast<int>(product_.group_ends.size())};
  std::ranges::transform(product_.arrays, std::begin(arguments.arrays), matrices_at);
  arguments.a_scales = block_scales(product_.a);
  arguments.b_scales = block_scales(product_.b);
  return arguments;
}

std::vector<Slot> Planner::slots(const Tiling& tiling) const {
  std::vector<Slot> slots = {{offsetof(Arguments, a), a_.base}, {offsetof(Arguments, b), b_.base}};
  for (std::size_t index = 0; index < product_.arrays.size(); ++index)
    slots.push_back(
        {offsetof(Arguments, arrays) + index * sizeof(MatrixBatch), slot::Pointer{product_.arrays[index].operand}});
  for (int index = 0; index < std::ssize(product_.epilogue->params); ++index)
    slots.push_back({offsetof(Arguments, params) + index * sizeof(Param), slot::Scalar{index, traits_.accumulator()}});
  if (product_.is_grouped()) slots.push_back({offsetof(Arguments, offsets), slot::Pointer{product_.offsets_operand}});
  add_scale_slots(slots, offsetof(Arguments, a_scales), product_.a);
  add_scale_slots(slots, offsetof(Arguments, b_scales), product_.b);
  if (product_.m_ranged) slots.push_back({offsetof(Arguments, m), slot::Size{}});
  if (product_.n_ranged) slots.push_back({offsetof(Arguments, n), slot::Size{}});
  if (tiling.splits > 1)
    slots.push_back({offsetof(Arguments, partial), slot::Pointer{.offset_bytes = repacked_bytes_}});
  return slots;
}

Launch Planner::repack_launch() const {
  const RepackArguments arguments{repack_job(product_.a, a_, traits_.a.repack),
                                  repack_job(product_.b, b_, traits_.b.repack)};
  Launch launch{
      .entry = "tiletune_gemm_repack", .grid = {arguments.a.blocks + arguments.b.blocks}, .block = {helper_threads}};
  if (traits_.a.repack == Repack::transpose || traits_.b.repack == Repack::transpose) {
    launch.shared_bytes = repack_lines(true) * transpose_pitch * size_of(product_.type);
  }
  launch.set_argument(arguments);
  if (traits_.a.repack != Repack::none) add_repack_slots(launch.slots, offsetof(RepackArguments, a), product_.a, a_);
  if (traits_.b.repack != Repack::none) add_repack_slots(launch.slots, offsetof(RepackArguments, b), product_.b, b_);
  return launch;
}

Launch Planner::reduce_launch(const Tiling& tiling) const {
  const std::int64_t vectors = partial_bytes(tiling) / tiling.splits / (16 * traits_.parts());
  // Share the splits among threads until the GPU is busy, but leave each thread a few.
  const std::int64_t busy_threads = std::int64_t{target_.sm_count} * 512;
  const auto sharers = static_cast<u32>(std::bit_floor(
      static_cast<u64>(std::clamp<std::int64_t>(std::min(busy_threads / vectors, tiling.splits / 2), 1, 32))));
  const u32 across = helper_threads / sharers;
  Launch launch{.entry = "tiletune_gemm_split_k_reduce",
                .grid = {static_cast<u32>(ceil_div(vectors, across))},
                .block = {across, sharers},
                .shared_bytes = helper_threads * 16 * traits_.parts(),
                .slots = slots(tiling)};
  launch.set_argument(arguments(tiling, 1, true));
  return launch;
}

Launch Planner::main_launch(int tile_m, int tile_n, std::int64_t blocks, u32 threads, int shared_bytes) const {
  return {.entry = fmt::format("{}_{}x{}", entry_, tile_m, tile_n),
          .grid = {static_cast<u32>(blocks)},
          .block = {threads},
          .shared_bytes = shared_bytes,
          .overlaps_previous = true};
}

Plan Planner::plan(Launch main, const Tiling& tiling) const {
  std::ranges::copy(slots(tiling), std::back_inserter(main.slots));
  const bool takes_shared_memory = 2 * main.shared_bytes >= target_.shared_bytes_per_sm;
  Pass pass;
  if (repacks()) pass.launches.push_back(repack_launch());
  pass.launches.push_back(std::move(main));
  if (tiling.splits > 1) pass.launches.push_back(reduce_launch(tiling));
  for (Launch& launch : pass.launches) {
    const bool is_main = launch.entry.starts_with(entry_);
    launch.overlaps_previous = target_.has(Feature::dependent_launch) && (!is_main || launch.overlaps_previous);
    launch.keeps_shared_memory = launch.overlaps_previous && takes_shared_memory && !is_main;
  }
  return {.passes = {pass}, .workspace_bytes = repacked_bytes_ + partial_bytes(tiling)};
}

model::Demand Planner::demand(const Tiling& tiling, int raster_group, int resident) const {
  const Product& p = product_;
  const int element_bytes = traits_.element_bytes() * traits_.terms();
  const double a_bytes = stored_bytes(p.a, element_bytes), b_bytes = stored_bytes(p.b, element_bytes) * p.share_of_b();
  const double d_bytes = array_bytes_;

  // Tiles that run together share their loads in L2. A raster group's A, or all of B, may even stay there
  // between waves.
  const double layers = std::max<double>(1, p.batch) * std::max(1.0, p.share_of_b() * p.group_ends.size());
  const double rows = std::max(1.0, tiling.rows * p.batch / layers), columns = std::max<double>(1, tiling.columns);
  const double height = std::min(rows, std::max<double>(raster_group, resident / columns));
  const double width = std::clamp(resident / height, 1.0, columns);
  const double room_bytes = planner_fitted.usable_l2_share * target_.l2_bytes * layers;
  const double a_reads = a_bytes * height / rows < room_bytes / 2 ? 1 : columns / width;
  const double b_reads = b_bytes < room_bytes ? 1 : rows / height;

  const double b_share = 1.0 * facts_of(p.b.type).bits / facts_of(p.a.type).bits;
  const double loaded_elements = 1.0 * p.batch * p.k * (p.m * tiling.columns + b_share * p.n * tiling.rows);
  return {.blocks = tiling.work,
          .unit = unit_,
          .flops = 2.0 * tiling.work * tiling.tile_m * tiling.tile_n * tiling.steps_in_split * tiling.tile_k,
          .l2_bytes = loaded_elements * element_bytes + d_bytes,
          .dram_bytes = a_bytes * a_reads + b_bytes * b_reads + d_bytes,
          .extra_us = overhead_us(tiling)};
}

double Planner::overhead_us(const Tiling& tiling) const {
  const double launch = model::launch_us(target_, true), round_trip_us = planner_fitted.round_trip_us;
  const double dram_bytes_per_us = target_.rates.dram_gb_s * 1e3, l2_bytes_per_us = target_.rates.l2_gb_s * 1e3;
  double time_us = launch;
  if (repacks()) time_us += launch + round_trip_us + (repack_source_bytes_ + repacked_bytes_) / dram_bytes_per_us;
  if (tiling.splits > 1)
    time_us += launch + round_trip_us + planner_fitted.partial_passes * partial_bytes(tiling) / l2_bytes_per_us;
  return time_us;
}

std::int64_t start_of_a(const Product& product) { return product.is_grouped() && !product.a.k_major ? 1 : 0; }

std::int64_t start_of_b(const Product& product) {
  return product.gated == Gated::halves && !product.b.k_major ? product.n / 2 : 0;
}

double instructions_per_pair(const Traits& traits) {
  const bool is_bf16 = traits.input == Type::bf16;
  const double whole = traits.b.type == Type::u8 && is_bf16 ? 4.5 : is_bf16 ? 2.75 : 2.25;
  return (facts_of(traits.b.type).is_whole() ? whole : 4.5) + (traits.b.scales.exist() ? 1 : 0);
}

double block_start_us(bool early_launch) {
  return early_launch ? planner_fitted.early_block_start_us : planner_fitted.block_start_us;
}

std::string initializer(const Traits& traits) {
  constexpr std::array repacks{"none", "align", "transpose", "split"};
  const auto input = [&](const InputTraits& of) {
    const ScaleTraits& scales = of.scales;
    return fmt::format(
        "{{.k_major = {}, .vector = {}, .repack = Repack::{}, .type = Type::{},\n"
        "      .scales = {{.type = Type::{}, .across = {}, .along_k = {}, .shared_rows = {}, .has_zeros = {}}}}}",
        of.k_major, of.vector, repacks.at(static_cast<int>(of.repack)), label(of.type), label(scales.type),
        scales.across, scales.along_k, scales.shared_rows, scales.has_zeros);
  };
  return fmt::format(
      "{{.input = Type::{}, .output = Type::{},\n    .a = {},\n    .b = {},\n"
      "    .output_vector = {}, .gated = Gated::{}, .grouped = {}, .promotes = {}}}",
      label(traits.input), label(traits.output), input(traits.a), input(traits.b), traits.output_vector,
      label(traits.gated), traits.grouped, traits.promotes);
}

}  // namespace tiletune::gemm

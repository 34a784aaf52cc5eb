#include "kernel_templates/gemm/common/planner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <limits>

#include "kernel_templates/model/estimate.hpp"
#include "support/names.hpp"

namespace tiletune::gemm {
namespace {

static_assert(static_cast<int>(Element::f64) == static_cast<int>(Type::f64));
static_assert(static_cast<int>(Nonlinearity::silu) == static_cast<int>(Activation::silu));

constexpr std::int64_t workspace_allowance_bytes = std::int64_t{64} << 20;
constexpr int workspace_alignment_bytes = 256;

std::int64_t copies_of(const Matrix& matrix, std::int64_t batch) { return matrix.batch_stride == 0 ? 1 : batch; }

/// The widest vector that never straddles the end of a line.
int whole_vector(const Matrix& matrix, int element_bytes) {
  return matrix.length_ranged ? 1 : power_of_two_in(matrix.length, matrix.alignment_bytes / element_bytes);
}

Matrices matrices_at(const Matrix& matrix) { return {nullptr, matrix.ld, matrix.batch_stride}; }

RepackJob repack_job(const Matrix& from, const Feed& to, Repack mode, std::int64_t batch) {
  if (mode == Repack::none) return {};
  const bool transposes = mode == Repack::transpose;
  const auto along = static_cast<u32>(ceil_div(from.length, repack_length(transposes)));
  const auto down = static_cast<u32>(ceil_div(from.lines, repack_lines(transposes)));
  return {matrices_at(from),
          matrices_at(to.matrix),
          from.lines,
          from.length,
          to.term_stride,
          along,
          down,
          static_cast<u32>(copies_of(from, batch) * along * down)};
}

void add_repack_slots(std::vector<Slot>& slots, std::size_t job, const Matrix& from, const Feed& to) {
  slots.push_back({job + offsetof(RepackJob, from), slot::Pointer{from.operand}});
  slots.push_back({job + offsetof(RepackJob, to), to.base});
  if (from.lines_ranged) slots.push_back({job + offsetof(RepackJob, lines), slot::Size{}});
  if (from.length_ranged) slots.push_back({job + offsetof(RepackJob, length), slot::Size{}});
}

}  // namespace

Planner::Planner(const Product& product, Target target, Needs needs) : product_(product), target_(std::move(target)) {
  const int output_bytes = size_of(product.out_type);
  form_ = {.input = static_cast<Element>(product.type),
           .output = static_cast<Element>(product.out_type),
           .output_vector = whole_vector(product.d, output_bytes),
           .add_c = product.add_c,
           .bias = !product.bias        ? Bias::none
                   : product.transposed ? Bias::per_row
                                        : Bias::per_column,
           .activation = static_cast<Nonlinearity>(product.activation)};
  if (product.add_c) form_.output_vector = std::min(form_.output_vector, whole_vector(product.c, output_bytes));
  a_ = arrange(product.a, needs, needs.k_major_a, form_.a);
  b_ = arrange(product.b, needs, needs.k_major_b, form_.b);
}

Feed Planner::arrange(const Matrix& matrix, Needs needs, bool k_major, Side& side) {
  const int source_bytes = size_of(product_.type);
  side = {matrix.k_major, whole_vector(matrix, source_bytes), Repack::none};
  if (needs.aligned_lines && matrix.alignment_bytes < 16) side.repack = Repack::align;
  if (k_major && !matrix.k_major) side.repack = Repack::transpose;
  if (needs.split_terms) side.repack = Repack::split;
  if (side.repack == Repack::none) return {matrix, {matrix.operand}};

  Matrix copy = matrix;
  if (side.repack == Repack::transpose) {
    std::swap(copy.lines, copy.length);
    std::swap(copy.lines_ranged, copy.length_ranged);
    copy.k_major = true;
  }
  const int element_bytes = needs.split_terms ? 2 : source_bytes, terms = needs.split_terms ? split_terms : 1;
  // Whole cache lines load faster, and are worth their padding unless the lines are short.
  const int line_bytes = copy.length * element_bytes >= 512 ? 128 : 16;
  copy.ld = round_up(copy.length, line_bytes / element_bytes);
  copy.alignment_bytes = 16;
  const std::int64_t term_stride = copy.lines * copy.ld;
  copy.batch_stride = matrix.batch_stride == 0 ? 0 : terms * term_stride;
  side = {copy.k_major, 16 / element_bytes, side.repack};

  const Feed feed{copy, {.offset_bytes = repacked_bytes_}, term_stride};
  repacked_bytes_ +=
      round_up(copies_of(matrix, product_.batch) * terms * term_stride * element_bytes, workspace_alignment_bytes);
  repack_source_bytes_ += stored_bytes(matrix, product_.batch, source_bytes);
  return feed;
}

Tiling Planner::tiling(int tile_m, int tile_n, int tile_k, std::int64_t most_work) const {
  Tiling t{
      tile_m, tile_n, tile_k, ceil_div(product_.m, tile_m), ceil_div(product_.n, tile_n), ceil_div(product_.k, tile_k)};
  const std::int64_t tiles = t.rows * t.columns * product_.batch;
  const std::int64_t wanted = tiles == 0 ? 1 : std::max<std::int64_t>(1, most_work / tiles);
  t.steps_in_split = ceil_div(t.steps, wanted);
  t.splits = t.steps == 0 ? 1 : ceil_div(t.steps, t.steps_in_split);
  t.work = tiles * t.splits;
  return t;
}

Matrices Planner::partial_sums() const {
  const std::int64_t ld = round_up(product_.n, 16 / form_.sum_bytes());
  return {nullptr, ld, product_.m * ld};
}

std::int64_t Planner::partial_bytes(const Tiling& tiling) const {
  return tiling.splits > 1 ? tiling.splits * product_.batch * partial_sums().batch_stride * form_.sum_bytes() : 0;
}

bool Planner::is_within_limits(const Tiling& tiling) const {
  const Product& p = product_;
  const std::int64_t operand_bytes = stored_bytes(p.a, p.batch, size_of(p.type)) +
                                     stored_bytes(p.b, p.batch, size_of(p.type)) +
                                     stored_bytes(p.d, p.batch, size_of(p.out_type));
  const std::int64_t limit = operand_bytes * (form_.is_split() ? 2 : 1) + workspace_allowance_bytes;
  return tiling.work <= std::numeric_limits<int>::max() && repacked_bytes_ + partial_bytes(tiling) <= limit;
}

Arguments Planner::arguments(const Tiling& tiling, int band, bool early_launch) const {
  return {.m = product_.m,
          .n = product_.n,
          .k = product_.k,
          .batch = product_.batch,
          .a = matrices_at(a_.matrix),
          .b = matrices_at(b_.matrix),
          .c = matrices_at(product_.c),
          .d = matrices_at(product_.d),
          .partial = partial_sums(),
          .split_stride = product_.batch * partial_sums().batch_stride,
          .splits = static_cast<int>(tiling.splits),
          .steps_in_split = static_cast<int>(tiling.steps_in_split),
          .band = static_cast<int>(std::clamp<std::int64_t>(tiling.rows, 1, band)),
          .early_launch = early_launch};
}

std::vector<Slot> Planner::slots(const Tiling& tiling) const {
  const Type sum_type = product_.type == Type::f64 ? Type::f64 : Type::f32;
  std::vector<Slot> slots = {{offsetof(Arguments, a), a_.base},
                             {offsetof(Arguments, b), b_.base},
                             {offsetof(Arguments, d), slot::Pointer{operand_d}},
                             {offsetof(Arguments, alpha), slot::Scalar{scalar_alpha, sum_type}},
                             {offsetof(Arguments, beta), slot::Scalar{scalar_beta, sum_type}}};
  if (product_.add_c) slots.push_back({offsetof(Arguments, c), slot::Pointer{operand_c}});
  if (product_.bias) slots.push_back({offsetof(Arguments, bias), slot::Pointer{operand_bias}});
  if (product_.m_ranged) slots.push_back({offsetof(Arguments, m), slot::Size{}});
  if (product_.n_ranged) slots.push_back({offsetof(Arguments, n), slot::Size{}});
  if (tiling.splits > 1)
    slots.push_back({offsetof(Arguments, partial), slot::Pointer{.offset_bytes = repacked_bytes_}});
  return slots;
}

Launch Planner::repack_launch() const {
  const RepackArguments arguments{repack_job(product_.a, a_, form_.a.repack, product_.batch),
                                  repack_job(product_.b, b_, form_.b.repack, product_.batch)};
  Launch launch{.entry = "repack", .grid = {arguments.a.blocks + arguments.b.blocks}, .block = {pass_threads}};
  if (form_.a.repack == Repack::transpose || form_.b.repack == Repack::transpose) {
    launch.shared_bytes = repack_lines(true) * transpose_pitch * size_of(product_.type);
  }
  launch.set_argument(arguments);
  if (form_.a.repack != Repack::none) add_repack_slots(launch.slots, offsetof(RepackArguments, a), product_.a, a_);
  if (form_.b.repack != Repack::none) add_repack_slots(launch.slots, offsetof(RepackArguments, b), product_.b, b_);
  return launch;
}

Launch Planner::reduce_launch(const Tiling& tiling) const {
  const std::int64_t vectors = partial_bytes(tiling) / tiling.splits / 16;
  // Share the splits among threads until the GPU is busy, but leave each thread a few.
  const std::int64_t busy_threads = std::int64_t{target_.sm_count} * 512;
  const auto sharers = static_cast<u32>(std::bit_floor(
      static_cast<u64>(std::clamp<std::int64_t>(std::min(busy_threads / vectors, tiling.splits / 2), 1, 32))));
  const u32 across = pass_threads / sharers;
  Launch launch{.entry = "reduce",
                .grid = {static_cast<u32>(ceil_div(vectors, across))},
                .block = {across, sharers},
                .shared_bytes = pass_threads * 16,
                .slots = slots(tiling)};
  launch.set_argument(arguments(tiling, 1, true));
  return launch;
}

Plan Planner::plan(Launch main, const Tiling& tiling) const {
  main.entry = "multiply";
  std::ranges::copy(slots(tiling), std::back_inserter(main.slots));
  const bool takes_shared_memory = 2 * main.shared_bytes >= target_.shared_bytes_per_sm;
  Pass pass;
  if (repacked_bytes_ > 0) pass.launches.push_back(repack_launch());
  pass.launches.push_back(std::move(main));
  if (tiling.splits > 1) pass.launches.push_back(reduce_launch(tiling));
  for (Launch& launch : pass.launches) {
    launch.overlaps_previous = target_.architecture >= 90;
    launch.keeps_shared_memory = launch.overlaps_previous && takes_shared_memory && launch.entry != "multiply";
  }
  return {.passes = {pass}, .workspace_bytes = repacked_bytes_ + partial_bytes(tiling)};
}

double Planner::overhead_us(const Tiling& tiling) const {
  const double launch = model::launch_us(target_, true), round_trip_us = 0.7;
  const double dram_bytes_per_us = target_.rates.dram_gb_s * 1e3, l2_bytes_per_us = target_.rates.l2_gb_s * 1e3;
  double time_us = launch;
  if (repacked_bytes_ > 0)
    time_us += launch + round_trip_us + (repack_source_bytes_ + repacked_bytes_) / dram_bytes_per_us;
  if (tiling.splits > 1) time_us += launch + round_trip_us + 2.5 * partial_bytes(tiling) / l2_bytes_per_us;
  return time_us;
}

std::int64_t stored_bytes(const Matrix& matrix, std::int64_t batch, int element_bytes) {
  return copies_of(matrix, batch) * matrix.lines * matrix.length * element_bytes;
}

std::string initializer(const Form& form) {
  const auto side = [](const Side& s) {
    constexpr const char* repacks[] = {"none", "align", "transpose", "split"};
    return fmt::format("{{.k_major = {}, .vector = {}, .repack = Repack::{}}}", s.k_major, s.vector,
                       repacks[static_cast<int>(s.repack)]);
  };
  constexpr const char* biases[] = {"none", "per_column", "per_row"};
  return fmt::format(
      "{{.input = Element::{}, .output = Element::{},\n    .a = {},\n    .b = {},\n"
      "    .output_vector = {}, .add_c = {}, .bias = Bias::{}, .activation = Nonlinearity::{}}}",
      label(static_cast<Type>(form.input)), label(static_cast<Type>(form.output)), side(form.a), side(form.b),
      form.output_vector, form.add_c, biases[static_cast<int>(form.bias)],
      label(static_cast<Activation>(form.activation)));
}

}  // namespace tiletune::gemm

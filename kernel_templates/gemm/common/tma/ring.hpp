// The host side of ring.cuh, for a geometry with `stage()`, `shared_bytes()` and `threads()`.
#pragma once

#include <cstddef>

#include "kernel_templates/device/wgmma.hpp"
#include "kernel_templates/gemm/common/family.hpp"
#include "kernel_templates/gemm/common/tma/geometry.hpp"

namespace tiletune::gemm {

TILETUNE_FITTED(ring_fitted, "gemm/common/tma", first_load_us = 0.7,
                converting_start = 75, converting_cost = 1.25,  // see `converting_slots`
                converting_row_cost = 0.78, lone_converting_cost = 0.89,
                turn_cycles = 130, promoting_cycles = 3,  // between two turns at promoted sums, and for each sum
                row_cycles = 2, missing_row_cycles = 5.5,  // of an SM's TMA, in a tile that reaches past its input
                stage_latencies = 4.1,    // of DRAM, while a stage is released, requested, queued and signalled
                useful_stages = 9,      // a step also has a least time, which is what caps the depth
                missing_row_cost = 1.7);  // TMA fills a row beyond a narrow input more slowly than it loads a real one

constexpr int long_prefetch = 16;

/// Whether wgmma may do this product's arithmetic.
inline bool suits_wgmma(const Product& product, const Target& target) {
  // Split terms lie as their input does, and TMA starts a box only at a multiple of 16 bytes.
  if (product.math == Math::split && (start_of_a(product) % 8 != 0 || start_of_b(product) % 8 != 0)) return false;
  return target.has(Feature::wgmma) && product.has_terms() &&
         (product.type != Type::f32 || product.math != Math::exact);
}

/// What it takes for wgmma to read both inputs from shared memory.
inline InputNeeds wgmma_needs(const Product& product) {
  const bool k_major = product.math == Math::tf32 || size_of(product.type) == 1;
  return {
      .aligned_lines = true, .k_major_a = k_major, .k_major_b = k_major, .split_terms = product.math == Math::split};
}

inline TypeUnits wgmma_types() {
  return {{Type::f16, Unit::tensor_16}, {Type::bf16, Unit::tensor_16}, {Type::f32, Unit::tensor_tf32},
          {Type::e4m3, Unit::tensor_8}, {Type::e5m2, Unit::tensor_8},  {Type::i8, Unit::tensor_8}};
}

std::string wgmma_prelude(const auto& g) {
  const Traits& traits = g.traits;
  const StageLayout stage = g.stage();
  const auto operand = [&](const InputTraits& input) {
    return WgmmaOperand{traits.element_bytes() == 1 ? input.type : traits.multiplicand(), input.k_major};
  };
  const WgmmaOperand left = operand(stage.swapped ? traits.b : traits.a),
                     right = operand(stage.swapped ? traits.a : traits.b);
  return wgmma_source(left, right, stage.right.rows,
                      traits.is_weight_only() || (left.type == Type::f32 && !left.k_major));
}

/// 0, 1, 2 or 4: blocks whose shared memory fits on an SM.
int blocks_sharing_sm(const Target& gpu, const auto& g) {
  const int blocks =
      gpu.shared_bytes_per_sm / (g.shared_bytes() + gpu.shared_bytes_per_sm - gpu.shared_bytes_per_block);
  return blocks >= 4 ? 4 : std::min(blocks, 2);
}

/// A deeper ring is never slower, unless it lets fewer blocks share an SM. A block goes through `stages_used` in all.
template <class Geometry>
void add_stages(Space<Geometry>& s, const Planner& planner, Query<std::int64_t, Geometry> stages_used) {
  const std::vector<int> depths = {3, 4, 5, 6, 7, 8, 10, 12, 16};
  s.launch_tunable("stages", &Geometry::stages, depths, "pipeline stages: tiles of A and B in shared memory")
      .by_default(4);
  s.require("the stages fit in shared memory", [&](const Geometry& g) {
    return g.shared_bytes() + planner.group_table_bytes() <= planner.target().shared_bytes_per_block;
  });
  s.prune("the stages are the most of use that fill an SM, a half or a quarter", [=, &planner](Geometry g) {
    const auto depth = std::ranges::find(depths, g.stages);
    const std::int64_t used = stages_used(planner, g);
    if (depth != depths.begin() && *(depth - 1) >= used) return false;
    if (depth + 1 == depths.end() || g.stages >= used) return true;
    const int sharing = blocks_sharing_sm(planner.target(), g);
    g.stages = *(depth + 1);
    if (g.shared_bytes() + planner.group_table_bytes() > planner.target().shared_bytes_per_block) return true;
    return blocks_sharing_sm(planner.target(), g) < sharing;
  });
}

template <class Geometry>
void require_whole_runs(Space<Geometry>& s) {
  s.require("a box of B holds only gates or only ups",
            [](const Geometry& g) { return g.stage().b().has_whole_runs(); });
}

/// With groups, the previous kernel may still be deciding which tiles there are.
template <class Geometry>
void add_prefetch(Space<Geometry>& s, const Planner& planner) {
  s.launch_tunable("prefetch", &Geometry::prefetch,
                   planner.product().is_grouped() ? std::vector{0} : std::vector{0, 2, long_prefetch},
                   "steps of k to prefetch into L2 while the previous kernel still runs");
}

/// Three axes: along a line, down the lines, and through the layers.
inline slot::TensorMap tensor_map(const Matrix& matrix, slot::Pointer base, Type type, int box_lines,
                                  std::int64_t layers, std::int64_t layer_stride) {
  const int bytes = size_of(type);
  return {.base = base,
          .type = type,
          .axes = {{matrix.length, bytes, swizzle_bytes / bytes, matrix.length_ranged},
                   {matrix.lines, matrix.ld * bytes, box_lines, matrix.lines_ranged},
                   {layers, layer_stride * bytes, 1}},
          .swizzle_bytes = swizzle_bytes};
}

/// A box is a chunk of each of its strips.
inline slot::TensorMap packed_map(const Matrix& weights, const TmaTile& tile) {
  return {.base = {weights.operand},
          .type = Type::u32,
          .axes = {{weights.length / 4, 4, tile.line_bytes() / 4},
                   {weights.lines, weights.ld, tile.box_lines()},
                   {weights.copies, weights.batch_stride, 1}}};
}

/// Tiles may overlap only if no input can be D itself. Groups, gates, packed weights and shared scales tie a tile to
/// its place. An epilogue takes up to 8 columns at once, and a box starts at a multiple of 16 bytes.
inline TileAlignment tile_alignment(const Planner& planner) {
  const Traits& traits = planner.traits();
  if (planner.matrices_read() > 0) return {};
  const bool ties_rows = traits.grouped || traits.a.scales.across > 1;
  const bool ties_columns = traits.gated != Gated::none || traits.is_weight_only() || traits.b.scales.across > 1;
  return {ties_rows ? 0 : traits.a.k_major ? 1 : 8, ties_columns ? 0 : std::max(8, traits.output_vector)};
}

Launch ring_launch(const Planner& planner, const auto& g, std::int64_t blocks, u32 cluster, RingArguments args) {
  const Traits& traits = g.traits;
  const auto map_of = [&](const InputView& input, const TmaTile& tile) {
    if (input.matrix.is_packed) return packed_map(input.matrix, tile);
    const std::int64_t layers = input.matrix.copies * traits.terms();
    slot::TensorMap map = tensor_map(input.matrix, input.base, traits.multiplicand(), tile.box_lines(), layers,
                                     traits.is_split() ? input.term_stride : input.matrix.batch_stride);
    map.round_to_tf32 = traits.multiplicand() == Type::f32;
    return map;
  };
  const TmaTile a = g.stage().a(), b = g.stage().b();
  Launch launch =
      planner.main_launch(a.rows, b.rows, blocks, g.threads(), g.shared_bytes() + planner.group_table_bytes());
  args.gemm.group_table_offset = g.shared_bytes();
  args.alignment = tile_alignment(planner);
  launch.cluster = {cluster};
  launch.slots = {{offsetof(RingArguments, a), map_of(planner.a(), a)},
                  {offsetof(RingArguments, b), map_of(planner.b(), b)}};
  launch.set_argument(args);
  return launch;
}

/// Whether each of an input's lines starts where a cache line does.
inline bool is_cache_aligned(const Traits& traits, const InputView& input) {
  return input.matrix.lines == 1 || input.matrix.ld * traits.element_bytes() % 128 == 0;
}

/// If a last tile cannot move back, its rows beyond an input hold up that block alone, and can double its time.
void add_last_tiles(model::Demand& demand, const Planner& planner, const StageLayout& stage, double fills) {
  const Product& p = planner.product();
  double cycles = 0, whole_share = 1;
  const auto add = [&](const TmaTile& tile, std::int64_t extent, int in_cluster, bool has_last_tile) {
    const std::int64_t covered = round_up(extent, tile.rows * in_cluster),
                       fetched = tile.bytes() / swizzle_bytes / tile.multicast;
    const std::int64_t missing = has_last_tile && extent > tile.rows ? std::min(covered - extent, fetched) : 0;
    cycles += ring_fitted.row_cycles * (fetched - missing) + ring_fitted.missing_row_cycles * missing;
    if (missing > 0) whole_share *= 1 - 1.0 * tile.rows * in_cluster / covered;
  };
  add(stage.a(), p.m, stage.b().multicast, !p.is_grouped() && tile_alignment(planner).rows == 0);
  add(stage.b(), p.n, stage.a().multicast, !p.b.is_packed && tile_alignment(planner).columns == 0);
  demand.slow_share = 1 - whole_share;
  demand.slow_block_us =
      cycles * fills / std::max<std::int64_t>(1, demand.blocks) / planner.target().rates.clock_ghz / 1e3;
}

/// Adds what it costs to fill the ring for `steps` steps.
void add_ring(model::Demand& demand, const Planner& planner, const auto& g, double steps) {
  // What a tile costs beyond its own lines, in lines. One that straddles two cache lines takes two requests.
  const auto wasted = [&](const InputView& input, const TmaTile& tile, std::int64_t extent) {
    const std::int64_t missing = std::max<std::int64_t>(0, tile.rows - round_up(extent, 8));
    const bool aligned =
        is_cache_aligned(g.traits, input) && (tile.k_major || tile.rows >= extent || tile.rows % tile.depth == 0);
    return ring_fitted.missing_row_cost * missing + (aligned ? 0 : tile.boxes() * tile.box_lines());
  };
  const StageLayout stage = g.stage();
  const Product& p = planner.product();
  const double fills = steps * stage.terms,
               in_flight = std::min<double>(g.stages - stage.terms, ring_fitted.useful_stages);
  demand.shared_cycles += fills * stage.bytes() / 2 / 128;
  demand.bytes_in_flight = in_flight * demand.l2_bytes / std::max(1.0, fills) / ring_fitted.stage_latencies;
  demand.warps_to_fill = 4;
  add_last_tiles(demand, planner, stage, fills);
  demand.l2_bytes +=
      fills * (wasted(planner.a(), stage.a(), p.m) + wasted(planner.b(), stage.b(), p.n)) * swizzle_bytes;
}

/// While a warpgroup adds to its totals, only the others on its tile keep the tensor cores busy.
inline double promoting_efficiency(const StageLayout& stage, int warpgroups) {
  const int slabs = stage.left.rows / slab_rows / warpgroups, in_slab = stage.right.rows / 2;
  const int sums = steps_promoted_together(slabs, in_slab) * slabs_promoted_together(slabs, in_slab) * in_slab;
  const double multiplying = 4.0 * sums, adding = ring_fitted.turn_cycles + ring_fitted.promoting_cycles * sums;
  return std::min(1.0, warpgroups * multiplying / (multiplying + adding));
}

/// Issue slots that a warp takes for a chunk of weights, with those that it loses while it waits at a wgmma.
inline double converting_slots(const Traits& traits, const StageLayout& stage, int warpgroups) {
  const auto& fitted = ring_fitted;
  const double converting = fitted.converting_start + 16 * instructions_per_pair(traits) * fitted.converting_cost;
  return converting * (1 + fitted.lone_converting_cost / warpgroups) + fitted.converting_row_cost * stage.right.rows;
}

/// And to multiply them, with so many `warpgroups` on a tile. Each one's wgmma reads a slab and all of the right tile
/// from shared memory.
inline void add_wgmma(model::Demand& demand, const Traits& traits, const StageLayout& stage, int warpgroups,
                      double steps) {
  const int products = stage.terms * (stage.terms + 1) / 2, slabs = stage.left.rows / slab_rows;
  demand.flops *= products;
  demand.shared_cycles += steps * products * (stage.left.bytes() / 128.0 + slabs * stage.right.rows);
  const double warp_steps = steps * slabs * 4;
  if (traits.is_weight_only()) demand.instructions += warp_steps * converting_slots(traits, stage, warpgroups);
  if (traits.promotes) demand.unit_efficiency = promoting_efficiency(stage, warpgroups);
}

}  // namespace tiletune::gemm

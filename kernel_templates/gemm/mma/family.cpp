#include "kernel_templates/gemm/common/multistage/family.hpp"

#include "kernel_templates/gemm/mma/geometry.hpp"

namespace tiletune::gemm::mma {
namespace {

// Hopper reaches its peak only with wgmma, or with the f64 shapes that are new to it.
TILETUNE_FITTED(fitted, "gemm/mma", hopper_efficiency = 0.66, hopper_m8n8k4_efficiency = 0.5,
                burst_efficiency = 0.91,  // assumed: the tensor cores idle while all warps start a stage's copies
                predicate_instructions = 1, scale_instructions = 3,
                prologue_instructions = 200, store_instructions = 10);

void add_stage_layout(Space<Geometry>& s, const Planner& planner) {
  const auto by_matrix = [bytes = planner.traits().element_bytes()](const InputTraits& input) {
    return loads_by_matrix({.element_bytes = bytes, .k_major = input.k_major});
  };
  // The swizzle suits `load_matrices` alone.
  const bool can_swizzle = by_matrix(planner.traits().a) && by_matrix(planner.traits().b);
  add_multistage(s, planner, can_swizzle ? std::vector{0, 16, 32} : std::vector{16, 32}, 16);
  s.prune("ldmatrix meets no bank conflicts",
          [=](const Geometry& g) { return !can_swizzle || g.swizzle || g.padding == 16; });

  s.tunable("copy_parts", &Geometry::copy_parts, {1, 2, 4},
            "start a stage's copies in this many parts, between the tensor-core instructions");
  s.require("only asynchronous copies come in parts, at most one for each instruction's depth", [](const Geometry& g) {
    return g.copy_parts == 1 || (g.pipeline().path == Load::async && g.copy_parts <= g.slices());
  });
  s.prune("the last part has time to land",
          [](const Geometry& g) { return g.stages > 2 || 2 * g.copy_parts <= g.slices(); });
  s.prune("parts go with the swizzle, where there is one",
          [=](const Geometry& g) { return g.copy_parts == 1 || g.swizzle == can_swizzle; });
  s.prune("parts are for large warp tiles and many steps", [&](const Geometry& g) {
    return g.copy_parts == 1 ||
           (g.warp_m * g.warp_n >= 1024 && multistage_tiling(planner, g).steps_in_split >= 2 * g.stages);
  });
}

void add_store_and_order(Space<Geometry>& s, const Planner& planner) {
  const Traits& traits = planner.traits();
  const bool can_widen = traits.accumulator() == Type::f32 && traits.output_vector > 2;
  s.tunable("staged_store", &Geometry::staged_store, can_widen ? std::vector{false, true} : std::vector{false},
            "pass the accumulators through shared memory, so that a lane stores 16 bytes at once");
  s.require("the accumulators' strips fit over the stages", [](const Geometry& g) {
    return !g.staged_store || g.threads() / 32 * g.strip_elements() * 4 <= g.pipeline().shared_bytes();
  });
  s.prune("a staged store is for wide warp tiles, without split-k",
          [](const Geometry& g) { return !g.staged_store || (g.warp_n >= 32 && g.split_k_per_sm == 0); });
  s.launch_tunable("raster_group", &Geometry::raster_group, {4, 8, 16},
                   "rows of tiles that are taken together, so that they share B in L2")
      .by_default(default_raster_group);
  s.prune("the raster group matters only for several waves of the largest warp tiles", [&](const Geometry& g) {
    if (g.raster_group == default_raster_group) return true;
    const Tiling t = multistage_tiling(planner, g);
    return g.warp_m * g.warp_n == 64 * 64 && t.rows > std::min(g.raster_group, default_raster_group) && t.columns > 1 &&
           t.rows * t.columns > planner.target().sm_count;
  });
}

void declare(Space<Geometry>& s, const Planner& planner) {
  using enum Instruction;
  const int bytes = planner.traits().element_bytes();
  const bool wide = planner.target().has(Feature::wide_f64_mma);
  const std::map<Unit, std::vector<Instruction>> shapes = {
      {Unit::tensor_8, {m16n8k32}},
      {Unit::tensor_16, {m16n8k16}},
      {Unit::tensor_tf32, {m16n8k8}},
      {Unit::tensor_f64, wide ? std::vector{m8n8k4, m16n8k4, m16n8k8} : std::vector{m8n8k4}}};
  add_block_tile(s, planner, {16, 32, 64, 128, 256});
  s.tunable("tile_k", &Geometry::tile_k, sizes_for(planner.product().k, {64 / bytes, 128 / bytes, 256 / bytes}),
            "values of k in a stage");
  s.require("sums of fp8 are promoted after each stage, and at least every 128 of k",
            [](const Geometry& g) { return !g.traits.promotes || g.tile_k <= promotion_depth; });
  s.tunable("warp_m", &Geometry::warp_m, {16, 32, 64}, "rows of D in a warp's tile").by_default(32);
  s.tunable("warp_n", &Geometry::warp_n, {16, 32, 64}, "columns of D in a warp's tile").by_default(32);
  s.require("one to eight warps tile the block",
            [](const Geometry& g) { return g.warp_m <= g.tile_m && g.warp_n <= g.tile_n && g.threads() <= 256; });
  s.prune("large warp tiles come in at least four warps",
          [](const Geometry& g) { return g.warp_m * g.warp_n <= 1024 || g.threads() >= 128; });
  s.tunable("instruction", &Geometry::instruction, shapes.at(planner.unit()), "the shape of the mma.sync instruction");
  s.require("a stage holds at least two instructions' depth", [](const Geometry& g) { return g.slices() >= 2; });
  add_stage_layout(s, planner);
  add_store_and_order(s, planner);
}

/// Large tiles of a 16-bit or 8-bit product with a deep k. Those that overflow a GPU's shared memory drop out.
std::vector<std::string> swizzled_shortlist(const Planner& planner) {
  const bool staged = planner.traits().output_vector > 2;
  const std::string rest = std::string("warp_m=64 padding=0 swizzle=1") + (staged ? " staged_store=1" : "");
  if (planner.traits().promotes) {  // The totals take half of the registers.
    return each_with({"tile_m=128 tile_n=128 tile_k=128 stages=3 copy_parts=4",
                      "tile_m=64 tile_n=128 tile_k=128 stages=2 copy_parts=2"},
                     "warp_n=32 " + rest);
  }
  const auto with_line = [&](int bytes) {
    return " tile_k=" + std::to_string(bytes / planner.traits().element_bytes());
  };
  return each_with({"tile_m=128 tile_n=128 stages=4 copy_parts=2" + with_line(64),
                    "tile_m=128 tile_n=256 stages=4 copy_parts=2" + with_line(64),
                    "tile_m=128 tile_n=256 stages=3 copy_parts=4" + with_line(128)},
                   "warp_n=64 " + rest);
}

std::vector<std::string> shortlist(const Planner& planner) {
  const Product& p = planner.product();
  const bool is_f64 = planner.unit() == Unit::tensor_f64;
  const bool is_small = std::max(p.m, p.n) <= 64 || p.k < 64 || (is_f64 && std::min(p.m, p.n) <= 32);
  const bool spares_transposing = planner.unit() == Unit::tensor_tf32 && !p.a.k_major && !p.b.k_major;
  if (planner.target().has(Feature::wgmma) && !is_small && !spares_transposing) return {};

  const int bytes = planner.traits().element_bytes();
  const auto with_pipeline = [&](const std::string& tile, int line_bytes, int stages) {
    const int tile_k = planner.traits().promotes ? std::min(line_bytes, promotion_depth) : line_bytes / bytes;
    return tile + ' ' + pipeline_text(planner, 64 / bytes, tile_k, stages);
  };
  // There is one for each way in which the sides may be short, and then larger ones.
  std::vector<std::string> configs =
      each_with({with_pipeline("tile_m=16 tile_n=16 warp_m=16 warp_n=16", 256, 4),
                 with_pipeline("tile_m=16 tile_n=32 warp_m=16 warp_n=16", 128, 4),
                 with_pipeline("tile_m=32 tile_n=16 warp_m=16 warp_n=16", 128, 4),
                 with_pipeline("tile_m=32 tile_n=32 warp_m=16 warp_n=16", 256, 2),
                 with_pipeline("tile_m=16 tile_n=64 warp_m=16 warp_n=16", 128, 4),
                 with_pipeline("tile_m=64 tile_n=16 warp_m=16 warp_n=16", 128, 4),
                 with_pipeline("tile_m=32 tile_n=64 warp_m=16 warp_n=32", 128, 4),
                 with_pipeline("tile_m=64 tile_n=32 warp_m=32 warp_n=16", 128, 4),
                 with_pipeline("tile_m=64 tile_n=64 warp_m=32 warp_n=32", 128, 2),
                 with_pipeline("tile_m=64 tile_n=128 warp_m=32 warp_n=32", 128, 3),
                 with_pipeline("tile_m=128 tile_n=128 warp_m=64 warp_n=64", 128, 2),
                 with_pipeline("tile_m=128 tile_n=256 warp_m=64 warp_n=64", 128, 3),
                 with_pipeline("tile_m=128 tile_n=256 warp_m=64 warp_n=64", 64, 3)},
                !is_f64                                       ? "padding=16"
                : planner.target().has(Feature::wide_f64_mma) ? "padding=32 instruction=m16n8k4"
                                                              : "padding=32");
  if (bytes <= 2 && p.k >= 256) std::ranges::copy(swizzled_shortlist(planner), std::back_inserter(configs));
  return configs;
}

Launch launch(const Planner& planner, const Geometry& g) { return multistage_launch(planner, g, g.raster_group); }

/// Adds what it costs `warps` warps to store their tiles.
void add_store(model::Demand& demand, const Geometry& g, double warps) {
  const int in_lane = g.warp_m * g.warp_n / 32, width = g.staged_vector();
  if (!g.staged_store || g.split_k_per_sm > 0) {
    const double stores = warps * in_lane / std::min(2, g.traits.output_vector), rows_in_store = 8;
    demand.instructions += stores * fitted.store_instructions;
    demand.shared_cycles += stores * rows_in_store;
    return;
  }
  const int lanes_in_row = g.warp_n / width;
  const auto written = [&](int lane) { return 4 * g.strip_offset(lane / 4, lane % 4 * 2); };
  const auto read = [&](int lane) { return 4 * g.strip_offset(lane / lanes_in_row, lane % lanes_in_row * width); };
  const double stores = warps * in_lane / std::min(width, g.traits.output_vector), pairs = warps * in_lane / 2;
  add_shared_loads(demand, pairs / 2, model::warp_addresses(read), 16);
  demand.instructions += pairs + stores * fitted.store_instructions;
  demand.shared_cycles += pairs * model::shared_cycles(model::warp_addresses(written), 8) + stores * 32 / lanes_in_row;
}

model::Estimate estimate(const Planner& planner, const Geometry& g) {
  const Tiling t = multistage_tiling(planner, g);
  model::Demand demand = multistage_demand(planner, g, t, g.raster_group);
  if (planner.target().has(Feature::wgmma)) {
    if (demand.unit != Unit::tensor_f64) demand.unit_efficiency = fitted.hopper_efficiency;
    if (g.instruction == Instruction::m8n8k4) demand.unit_efficiency = fitted.hopper_m8n8k4_efficiency;
  }
  if (g.copy_parts == 1 && demand.unit != Unit::tensor_f64) demand.unit_efficiency *= fitted.burst_efficiency;
  // The loads of `count` blocks of 16 rows by one slice.
  const auto add_fragments = [&](const SharedTile& tile, double count) {
    const auto addresses = model::warp_addresses([&](int lane) {
      const TileCoord coord = coord_of_lane(tile, true, lane);
      return tile.offset(coord.row, coord.k) * tile.element_bytes;
    });
    const double loads = loads_by_matrix(tile) ? count : count * g.mma_k() / 2;
    add_shared_loads(demand, loads, addresses, loads_by_matrix(tile) ? 16 : tile.element_bytes);
    if (demand.unit == Unit::tensor_tf32) demand.instructions += count * 4 * 3;  // to round them
  };
  const double warps = t.work * g.threads() / 32.0, slices = warps * t.steps_in_split * g.slices();
  add_fragments(g.pipeline().a.tile, slices * g.warp_m / 16);
  add_fragments(g.pipeline().b.tile, slices * g.warp_n / 16);

  demand.instructions += slices * g.warp_m * g.warp_n / 128 + warps * fitted.prologue_instructions;
  if (g.traits.promotes) {
    const int scales = g.row_scales() + g.column_scales(), products = g.row_scales() * g.column_scales();
    demand.instructions +=
        warps * t.steps_in_split * (g.warp_m * g.warp_n / 32.0 + products + fitted.scale_instructions * scales);
  }
  if (g.copy_parts > 1) {
    const int copies = g.pipeline().a.copies() + g.pipeline().b.copies();
    demand.instructions += warps * t.steps_in_split * copies * fitted.predicate_instructions;
  }
  add_store(demand, g, warps);
  return model::predict(planner.target(), demand);
}

}  // namespace
}  // namespace tiletune::gemm::mma

std::unique_ptr<tiletune::Family> tiletune::gemm::bind_mma(const Problem& problem, const Target& target) {
  using namespace mma;
  const auto p = problem.as<Product>();
  if (!p || !p->has_terms() || !target.has(Feature::mma_sync)) return nullptr;
  TypeUnits types = {{Type::f16, Unit::tensor_16},
                     {Type::bf16, Unit::tensor_16},
                     {Type::i8, Unit::tensor_8},
                     {Type::f64, Unit::tensor_f64}};
  if (target.has(Feature::fp8_mma)) types[Type::e4m3] = types[Type::e5m2] = Unit::tensor_8;
  if (p->math == Math::tf32) types[Type::f32] = Unit::tensor_tf32;
  // Asynchronous copies want aligned lines, and ldmatrix cannot turn bytes.
  const bool is_8_bit = size_of(p->type) == 1;
  const InputNeeds needs{.aligned_lines = size_of(p->type) < 4, .k_major_a = is_8_bit, .k_major_b = is_8_bit};
  return make_family<Geometry>(*p, target,
                               {.name = "mma",
                                .types = types,
                                .needs = needs,
                                .declare = declare,
                                .tiling = multistage_tiling,
                                .launch = launch,
                                .estimate = estimate,
                                .shortlist = shortlist});
}

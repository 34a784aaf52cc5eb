#include "kernel_templates/gemm/common/multistage/family.hpp"

#include <cstddef>

#include "kernel_templates/gemm/common/refusal.hpp"
#include "kernel_templates/gemm/simt/geometry.hpp"

namespace tiletune::gemm::simt {
namespace {

TILETUNE_FITTED(fitted, "gemm/simt", prologue_instructions = 200, store_instructions = 8, register_bank_factor = 1.1);

void add_thread_tile(Space<Geometry>& s) {
  s.tunable("thread_m", &Geometry::thread_m, {1, 2, 4, 8, 16}, "rows of D in a thread's registers").by_default(4);
  s.tunable("thread_n", &Geometry::thread_n, {2, 4, 8, 16}, "columns of D in a thread's registers").by_default(4);
  s.require("a block has one to eight warps",
            [](const Geometry& g) { return g.threads() >= 32 && g.threads() <= 256; });
  s.prune("a thread's tile is nearly square, which needs the fewest loads",
          [](const Geometry& g) { return g.thread_m <= 2 * g.thread_n && g.thread_n <= 2 * g.thread_m; });
  s.prune("a thread has at least 16 accumulators, or a 64th of the tile",
          [](const Geometry& g) { return g.accumulators() >= 16 || g.threads() <= 64; });
  s.prune("large thread tiles come in at least four warps",
          [](const Geometry& g) { return g.accumulators() <= 32 || g.threads() >= 128; });
  s.prune("the unrolled step fits the instruction cache",
          [](const Geometry& g) { return g.accumulators() * g.tile_k <= 2048; });
  s.tunable("lanes_m", &Geometry::lanes_m, {2, 4, 8, 16}, "lanes of a warp that lie along m").by_default(4);
  s.require("warps tile the block", [](const Geometry& g) { return g.warp_m() <= g.tile_m && g.warp_n() <= g.tile_n; });
  s.prune("a warp is as square as the tile allows", [](const Geometry& g) {
    return (g.lanes_m > 2 || g.warp_m() == g.tile_m) && (g.lanes_n() > 2 || g.warp_n() == g.tile_n);
  });
}

void add_loads(Space<Geometry>& s, const Planner& planner) {
  const Product& p = planner.product();
  const Traits& traits = planner.traits();
  const auto fits_texture = [&](const Matrix& matrix) {
    const std::int64_t span = (matrix.copies - 1) * matrix.batch_stride + matrix.lines * matrix.ld;
    return matrix.lines * matrix.length * p.batch > 0 && span <= max_texels;
  };
  std::vector<Load> paths = {Load::plain, Load::read_only, Load::bypass_l1};
  if (fits_texture(p.a) && fits_texture(p.b)) paths.push_back(Load::texture);
  if (planner.target().has(Feature::async_copy)) paths.push_back(Load::async);
  s.tunable("load_path", &Geometry::load_path, paths, "the route from global to shared memory");

  const int widest = std::max(traits.a.vector, traits.b.vector) * traits.element_bytes();
  const std::vector<int> widths =
      widest > traits.element_bytes() ? std::vector{widest / 2, widest} : std::vector{widest};
  s.tunable("vector_bytes", &Geometry::vector_bytes, widths, "the widest load from global memory").by_default(widest);
  s.tunable("transpose", &Geometry::transpose,
            traits.a.k_major || traits.b.k_major ? std::vector{false, true} : std::vector{false},
            "transpose a k-major input on its way into shared memory");
  s.require("an asynchronous copy moves at least 4 bytes", [](const Geometry& g) {
    return g.load_path != Load::async || std::min(g.pipeline().a.vector_bytes(), g.pipeline().b.vector_bytes()) >= 4;
  });
  s.prune("some load is as wide as `vector_bytes`", [widest](const Geometry& g) {
    const Pipeline pipeline = g.pipeline();
    return g.vector_bytes == widest || std::max(pipeline.a.vector_bytes(), pipeline.b.vector_bytes()) == g.vector_bytes;
  });
}

void declare(Space<Geometry>& s, const Planner& planner) {
  add_block_tile(s, planner, {8, 16, 32, 64, 128, 256});
  s.tunable("tile_k", &Geometry::tile_k, sizes_for(planner.product().k, {8, 16, 32}), "values of k in a stage");
  add_thread_tile(s);
  add_loads(s, planner);
  add_multistage(s, planner, {0, 16});
}

std::vector<std::string> shortlist(const Planner& planner) {
  const Product& p = planner.product();
  const Target& gpu = planner.target();
  const Traits& traits = planner.traits();
  const bool has_tensor_cores = (size_of(p.type) == 2 || p.math == Math::tf32) && gpu.has(Feature::mma_sync);
  if (has_tensor_cores && p.has_terms() && p.k >= 64) return {};

  // Small tiles wait for memory, so they load well ahead. There is one for each way in which the sides may be short.
  const bool is_async =
      gpu.has(Feature::async_copy) && std::min(traits.a.vector, traits.b.vector) * traits.element_bytes() >= 4;
  std::vector<std::string> configs = each_with(
      {"tile_m=8 tile_n=32 thread_m=4 thread_n=2 lanes_m=2", "tile_m=32 tile_n=8 thread_m=4 thread_n=2 lanes_m=8",
       "tile_m=8 tile_n=64 thread_m=4 thread_n=2 lanes_m=2", "tile_m=64 tile_n=8 thread_m=4 thread_n=2 lanes_m=8",
       "tile_m=16 tile_n=16 thread_m=2 thread_n=2", "tile_m=16 tile_n=32", "tile_m=32 tile_n=16 lanes_m=8",
       "tile_m=16 tile_n=64", "tile_m=64 tile_n=16 lanes_m=8", "tile_m=32 tile_n=32", "tile_m=32 tile_n=64",
       "tile_m=64 tile_n=32", "tile_m=64 tile_n=64 thread_m=8"},
      pipeline_text(planner, 8, p.type == Type::f64 ? 16 : 32, is_async ? 3 : 2) + " padding=16" +
          (is_async ? " load_path=async" : ""));
  // Large ones were fastest, as measured, with plain loads that transpose.
  const std::string large =
      pipeline_text(planner, 8, 16, 2) + " padding=16" + (traits.a.k_major || traits.b.k_major ? " transpose=1" : "");
  for (const char* tile :
       {"tile_m=64 tile_n=128 thread_m=8 thread_n=8 ", "tile_m=128 tile_n=128 thread_m=8 thread_n=8 ",
        "tile_m=128 tile_n=256 thread_m=8 thread_n=16 "}) {
    configs.push_back(tile + large);
  }
  return configs;
}

Launch launch(const Planner& planner, const Geometry& g) {
  Launch launch = multistage_launch(planner, g);
  launch.argument.resize(sizeof(Arguments));
  if (g.load_path == Load::texture) {
    launch.slots = {{offsetof(Arguments, a_texture), slot::Texture{planner.a().base, g.pipeline().a.vector_bytes()}},
                    {offsetof(Arguments, b_texture), slot::Texture{planner.b().base, g.pipeline().b.vector_bytes()}}};
  }
  return launch;
}

model::Estimate estimate(const Planner& planner, const Geometry& g) {
  const Tiling t = multistage_tiling(planner, g);
  model::Demand demand = multistage_demand(planner, g, t);
  const double warps = t.work * g.threads() / 32.0, slices = warps * t.steps_in_split * g.tile_k,
               acc = g.accumulators();
  const auto add_fragment = [&](const Fragment& fragment, int (Geometry::*position)(int) const) {
    const SharedTile& tile = fragment.tile;
    const auto address = [&](int lane) {
      return tile.offset(fragment.row((g.*position)(lane), 0), 0) * tile.element_bytes;
    };
    const double loads = slices * fragment.count / (fragment.group() * fragment.depth());
    add_shared_loads(demand, loads, model::warp_addresses(address), fragment.load_bytes());
    if (tile.swizzle) demand.instructions += loads / 2;
    if (g.traits.input != g.traits.accumulator()) demand.instructions += slices * fragment.count;  // to widen them
  };
  add_fragment(g.a_fragment(), &Geometry::lane_m);
  add_fragment(g.b_fragment(), &Geometry::lane_n);

  const double stores = acc / std::min(g.b_fragment().group(), g.traits.output_vector);
  demand.instructions +=
      slices * acc + warps * (fitted.prologue_instructions + acc + stores * fitted.store_instructions);
  // Operands that come several k at a time leave a large tile no registers to spare, and FMAs then wait for banks.
  if (acc >= 128 && g.a_fragment().depth() * g.b_fragment().depth() > 1)
    demand.instructions *= fitted.register_bank_factor;
  demand.shared_cycles += warps * stores * g.lanes_m;
  demand.warps_to_fill = acc >= 64 ? 8 : 16;
  return model::predict(planner.target(), demand);
}

}  // namespace
}  // namespace tiletune::gemm::simt

std::unique_ptr<tiletune::Family> tiletune::gemm::bind_simt(const Problem& problem, const Target& target) {
  using namespace simt;
  const auto p = problem.as<Product>();
  if (!p) return nullptr;
  require_tensor_cores_for(*p, target);  // This family is the last resort, so it says why there is none.
  const TypeUnits types = {
      {Type::f16, Unit::f32}, {Type::bf16, Unit::f32}, {Type::f32, Unit::f32}, {Type::f64, Unit::f64}};
  return make_family<Geometry>(*p, target,
                               {.name = "simt",
                                .types = types,
                                .declare = declare,
                                .tiling = multistage_tiling,
                                .launch = launch,
                                .estimate = estimate,
                                .shortlist = shortlist});
}

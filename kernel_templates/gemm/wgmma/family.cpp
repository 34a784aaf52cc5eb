#include "kernel_templates/gemm/common/tma/persistent.hpp"
#include "kernel_templates/gemm/wgmma/geometry.hpp"

namespace tiletune::gemm::wgmma {
namespace {

TILETUNE_FITTED(fitted, "gemm/wgmma", store_start_us = 0.15, tma_bytes_per_cycle = 53, warp_bytes_per_cycle = 50,
                stores_per_cycle = 5, exposed_store = 0.54, ping_pong_store_us = 0.1, swap_us = 0.05,
                swap_with_c_us = 0.5,     // the warps wait for one another, and read C singly
                trade_us = 1.1, traded_bytes_per_cycle = 30,  // between blocks that split k
                lone_efficiency = 0.96);  // a lone warpgroup has no other to fill the gaps between its steps

/// One tf32 input can pass through registers and so be spared its transposition: the larger, if it is used in place.
InputNeeds needs_of(const Product& product) {
  InputNeeds needs = wgmma_needs(product);
  if (product.math != Math::tf32) return needs;
  const auto spared_rows = [](const Matrix& input) {
    return !input.k_major && input.alignment_bytes == 16 && input.length >= slab_rows ? input.length : 0;
  };
  const std::int64_t of_a = spared_rows(product.a), of_b = spared_rows(product.b);
  if (of_a > 0 && of_a >= of_b) needs.k_major_a = false;
  if (of_b > of_a) needs.k_major_b = false;
  return needs;
}

/// Whether the epilogue gives more than one row-major output of B's width, which is all that `SlabWriter` stores.
bool has_other_outputs(const Product& p) {
  return p.gated != Gated::none || p.epilogue->outputs() > 1 || p.d().runs_down;
}

/// The C of `add_c` may go unread.
bool is_always_read(const EpilogueArray& array) {
  return array.subscript == Subscript::m_n && !array.is_output && array.unread_if_zero < 0;
}

/// `SlabWriter` also reads a matrix two elements at a time.
bool prefers_staging(const Product& p) {
  return has_other_outputs(p) || std::ranges::any_of(p.epilogue->arrays, is_always_read);
}

/// See `Geometry`.
struct TmaArrays {
  int inputs = 0, outputs = 0;
};

TmaArrays tma_arrays(const Product& p) {
  if (p.gated == Gated::interleaved) return {};
  TmaArrays arrays;
  int room = most_tma_arrays - p.epilogue->outputs();
  for (int index = 0; index < std::ssize(p.arrays); ++index) {
    const EpilogueArray& array = p.epilogue->arrays[index];
    const ArrayAccess access = access_of(p, index);
    const bool is_movable = access.form == ArrayForm::row_major && size_of(array.type) == 2 && access.vector == 8;
    if (array.is_output && (!is_movable || room < 0)) return {};
    if (array.is_output) arrays.outputs |= 1 << index;
    if (is_movable && is_always_read(array) && !array.has_parts && room > 0) {
      arrays.inputs |= 1 << index;
      --room;
    }
  }
  return arrays.inputs != 0 || has_other_outputs(p) ? arrays : TmaArrays{};
}

void add_stores(Space<Geometry>& s, const Planner& planner) {
  const Product& p = planner.product();
  const TmaArrays by_tma = tma_arrays(p);
  s.fix("tma_inputs", &Geometry::tma_inputs, by_tma.inputs);
  s.fix("tma_outputs", &Geometry::tma_outputs, by_tma.outputs);
  const bool must_stage = has_other_outputs(p) && by_tma.outputs == 0;
  // TMA clips a line to whole multiples of 16 bytes only, so it must end on one.
  const bool addressable = planner.traits().output_vector * planner.traits().output_bytes() == 16 && !must_stage;
  s.tunable("tma_store", &Geometry::tma_store, addressable ? std::vector{true, false} : std::vector{false},
            "store D by TMA, and not from the warps; in whole strips, it moves an epilogue's other matrices too")
      .by_default(!prefers_staging(p));
  s.require("TMA stores rows of 128 bytes",
            [](const Geometry& g) { return !g.tma_store || g.tile_n >= g.strip_columns(); });
  if (must_stage || (planner.matrices_read() == 0 && !has_other_outputs(p)))
    return s.fix("staged_epilogue", &Geometry::staged_epilogue, must_stage);
  s.tunable("staged_epilogue", &Geometry::staged_epilogue, {false, true},
            "pass the sums through shared memory first, so that the warps move every matrix at full width")
      .by_default(prefers_staging(p));
  s.require("a staged epilogue stores from the warps",
            [](const Geometry& g) { return !g.staged_epilogue || !g.tma_store; });
  s.require("gates and further outputs are staged, or leave by TMA from an unswapped tile of whole strips",
            [&p](const Geometry& g) { return !has_other_outputs(p) || g.staged_epilogue || g.has_tma_epilogue(); });
}

/// Of blocks that split k.
void limit_pairs(Space<Geometry>& s, const Planner& planner) {
  s.require("k is split in a cluster or by split_k_per_sm, not both",
            [](const Geometry& g) { return g.cluster_k == 1 || g.split_k_per_sm == 0; });
  s.require("half of a tile's sums fit in the stages", [](const Geometry& g) {
    return g.cluster_k == 1 || g.tile_m * g.tile_n / 2 * g.traits.accumulator_bytes() <= g.stages * g.stage().bytes();
  });
  s.require("the blocks fit in a grid", [&](const Geometry& g) {
    return g.cluster_k == 1 || persistent_tiling(planner, g).work * cluster_size(g) <= most_blocks;
  });
  s.prune("a cluster splits a long k, for few waves, and has at most four blocks", [&](const Geometry& g) {
    if (g.cluster_k == 1) return true;
    return cluster_size(g) <= 4 && persistent_tiling(planner, g).steps >= 8 * waves(planner, g) &&
           waves(planner, g) <= 3;
  });
}

std::vector<int> tile_sides(const Traits& traits, std::int64_t extent, std::vector<int> sides = {}) {
  for (int side = 16; side <= 256; side += 16) {
    // Split and promoted sums take twice the registers, which leaves a side beyond 192 only to the 64-row operand.
    if (side <= 192 || side % slab_rows == 0 || (traits.terms() == 1 && !traits.promotes)) sides.push_back(side);
  }
  std::ranges::sort(sides);
  return sizes_for(round_up(extent, slab_rows), std::move(sides));
}

/// A model's m is any number, so plain 16-bit products also have the heights that end in the middle of a strip.
std::vector<int> tile_heights(const Traits& traits, std::int64_t m) {
  if (traits.element_bytes() != 2 || traits.is_split() || traits.is_weight_only() || traits.grouped)
    return tile_sides(traits, m);
  return tile_sides(traits, m, {72, 88, 104, 120, 136, 152});
}

void declare(Space<Geometry>& s, const Planner& planner) {
  const Product& p = planner.product();
  const Traits& traits = planner.traits();
  const bool tf32 = traits.multiplicand() == Type::f32;
  s.tunable("swap_ab", &Geometry::swap_ab, traits.is_weight_only() ? std::vector{true} : std::vector{false, true},
            "compute D transposed, so that B is wgmma's 64-row operand")
      .by_default(tf32 && !traits.b.k_major)
      .formerly("swap");
  s.require("in tf32, only the 64-row operand can be other than k-major",
            [=](const Geometry& g) { return !tf32 || g.stage().right.k_major; });
  s.tunable("tile_m", &Geometry::tile_m, tile_heights(traits, p.m), "rows of D in a tile").by_default(128);
  // However narrow B is, its gates and its ups may each need a slab.
  const std::int64_t columns =
      p.gated == Gated::halves ? std::max<std::int64_t>(p.n, std::int64_t{2} * slab_rows) : p.n;
  s.tunable("tile_n", &Geometry::tile_n, tile_sides(traits, columns),
            "columns of D in a tile; uneven sizes can fill the last wave")
      .by_default(128);
  s.require("tile_m is a multiple of 64, or tile_n if swap_ab is 1",
            [](const Geometry& g) { return g.left_rows() % slab_rows == 0; });
  s.prune("the other operand is no wider than D",
          [&](const Geometry& g) { return g.right_rows() <= round_up(g.swap_ab ? p.m : p.n, 16); });
  s.prune("swapping spares a transposition, or gives a new shape or a wider instruction", [](const Geometry& g) {
    return !g.swap_ab || g.left_in_registers() || g.traits.is_weight_only() || g.tile_m % slab_rows != 0 ||
           g.tile_m > g.tile_n;
  });
  s.tunable("consumers", &Geometry::consumers, {Consumers::single, Consumers::cooperative, Consumers::ping_pong},
            "the warpgroups that multiply: one, several on each tile, or two on alternate tiles")
      .by_default(std::min(p.m, p.n) > slab_rows ? Consumers::cooperative : Consumers::single);
  s.require("a warpgroup has 64 or 128 rows", [](const Geometry& g) { return g.slabs() == 1 || g.slabs() == 2; });
  s.require("a warpgroup with a slab of gates has their ups too", [](const Geometry& g) {
    return !g.swap_ab || g.order().run == 0 ||
           (g.slabs() == 2 && g.left_rows() % (2 * slab_rows * g.warpgroups_on_tile()) == 0);
  });
  s.require("the accumulators fit in registers",
            [](const Geometry& g) { return g.values() <= (g.warpgroups() == 3 ? 96 : 192); });
  s.prune("a large tile has two warpgroups",
          [](const Geometry& g) { return g.warpgroups() > 1 || g.accumulators() <= 128; });
  s.tunable("cluster_k", &Geometry::cluster_k, p.is_grouped() ? std::vector{1} : std::vector{1, 2},
            "blocks of a cluster that split k, and reduce through shared memory");
  s.require("blocks that split k have two cooperative warpgroups, and a step each", [&](const Geometry& g) {
    return g.cluster_k == 1 || (g.warpgroups_on_tile() == 2 && p.k > g.stage().depth());
  });
  add_clusters(s, planner);
  s.require("tile_m is a multiple of 16 if cluster_n is 2",
            [](const Geometry& g) { return g.tile_m % (8 * g.cluster_n) == 0; });
  add_stores(s, planner);
  add_persistent(s, planner);
  limit_pairs(s, planner);
  s.require("TMA moves an epilogue's matrices only if split_k_per_sm is 0",
            [](const Geometry& g) { return !g.has_tma_epilogue() || g.split_k_per_sm == 0; });
  s.prune("split-k has no use for a TMA store",
          [](const Geometry& g) { return g.split_k_per_sm == 0 || !g.tma_store; });
  s.prune("ping-pong has two tiles for a block",
          [&](const Geometry& g) { return g.consumers != Consumers::ping_pong || waves(planner, g) > 1; });
  s.prune("loads go on while split terms hold three stages", [&](const Geometry& g) {
    return !traits.is_split() || g.stages >= std::min<std::int64_t>(2 * split_terms, persistent_stages(planner, g));
  });
}

/// Chosen so that, in the model, the best of them is within a few percent of the whole space's best over language
/// models' layers at any m. Unlike heights fill the last wave at unlike sizes, and only one that does not store by TMA
/// can split k.
std::vector<std::string> shortlisted_tiles(const Planner& planner) {
  const Traits& traits = planner.traits();
  if (traits.is_weight_only()) {
    return each_with(
        {"tile_m=16 tile_n=128 consumers=single", "tile_m=16 tile_n=256 consumers=cooperative",
         "tile_m=32 tile_n=128 consumers=cooperative tma_store=0",
         "tile_m=64 tile_n=128 consumers=cooperative tma_store=0", "tile_m=64 tile_n=256 consumers=cooperative",
         "tile_m=128 tile_n=128 consumers=cooperative tma_store=0", "tile_m=128 tile_n=256 consumers=cooperative",
         "tile_m=256 tile_n=128 consumers=cooperative cluster_n=2"},
        "swap_ab=1");
  }
  if (traits.promotes) {
    return {"swap_ab=1 tile_m=16 tile_n=128 consumers=single tma_store=0",
            "swap_ab=1 tile_m=32 tile_n=128 consumers=ping_pong",
            "tile_m=64 tile_n=64 consumers=single tma_store=0",
            "tile_m=64 tile_n=128 consumers=single tma_store=0",
            "tile_m=128 tile_n=128 consumers=cooperative",
            "tile_m=128 tile_n=192 consumers=cooperative",
            "tile_m=256 tile_n=128 consumers=cooperative cluster_n=2"};
  }
  if (traits.is_split()) {
    return {"swap_ab=1 tile_m=16 tile_n=64 consumers=single tma_store=0",
            "tile_m=64 tile_n=16 consumers=single tma_store=0",
            "tile_m=64 tile_n=64 consumers=single tma_store=0",
            "tile_m=64 tile_n=128 consumers=single tma_store=0",
            "tile_m=128 tile_n=128 consumers=cooperative",
            "swap_ab=1 tile_m=112 tile_n=128 consumers=cooperative tma_store=0",
            "swap_ab=1 tile_m=80 tile_n=128 consumers=cooperative tma_store=0"};
  }
  // In tf32, an input that is not k-major must be the 64-row operand, which then takes registers too.
  if (traits.multiplicand() == Type::f32 && !traits.b.k_major) {
    return each_with({"tile_m=16 tile_n=64 consumers=single tma_store=0", "tile_m=48 tile_n=64 consumers=single",
                      "tile_m=112 tile_n=64 consumers=single tma_store=0", "tile_m=80 tile_n=128 consumers=cooperative",
                      "tile_m=144 tile_n=128 consumers=cooperative cluster_n=2",
                      "tile_m=192 tile_n=128 consumers=cooperative cluster_n=2 tma_store=0",
                      "tile_m=256 tile_n=128 consumers=cooperative cluster_n=2",
                      "tile_m=256 tile_n=64 consumers=ping_pong cluster_m=2"},
                     "swap_ab=1");
  }
  // Many short tiles follow one another when there are groups, and a swapped tile of gates and ups needs two slabs.
  if (traits.grouped || traits.gated == Gated::halves) {
    return {"swap_ab=1 tile_m=16 tile_n=128 consumers=single",
            "swap_ab=1 tile_m=32 tile_n=128 consumers=ping_pong",
            "tile_m=64 tile_n=128 consumers=single",
            "tile_m=64 tile_n=256 consumers=ping_pong",
            "swap_ab=1 tile_m=96 tile_n=128 consumers=ping_pong",
            "tile_m=128 tile_n=128 consumers=cooperative",
            "tile_m=128 tile_n=256 consumers=cooperative",
            "tile_m=128 tile_n=128 consumers=ping_pong cluster_n=2",
            "tile_m=128 tile_n=192 consumers=ping_pong cluster_n=2"};
  }
  std::vector<std::string> tiles{"tile_m=128 tile_n=96 consumers=cooperative tma_store=0",
                                 "tile_m=128 tile_n=256 consumers=cooperative",
                                 "swap_ab=1 tile_m=112 tile_n=128 consumers=cooperative tma_store=0",
                                 "swap_ab=1 tile_m=144 tile_n=128 consumers=cooperative tma_store=0",
                                 "tile_m=128 tile_n=160 consumers=cooperative tma_store=0",
                                 "tile_m=128 tile_n=192 consumers=cooperative tma_store=0",
                                 "swap_ab=1 tile_m=160 tile_n=256 consumers=cooperative tma_store=0",
                                 "swap_ab=1 tile_m=176 tile_n=256 consumers=cooperative",
                                 "tile_m=128 tile_n=176 consumers=ping_pong"};
  // Weighing a tile takes time from a program's call, and a small one cannot win once the large ones fill a wave.
  const Product& p = planner.product();
  if (std::min(p.m, p.n) > 256 && p.m * p.n >= std::int64_t{128} * 128 * planner.target().sm_count) return tiles;
  tiles.insert(tiles.end(),
               {"swap_ab=1 tile_m=16 tile_n=64 consumers=single tma_store=0",
                "tile_m=64 tile_n=16 consumers=single tma_store=0", "tile_m=64 tile_n=64 consumers=single",
                "tile_m=64 tile_n=128 consumers=single tma_store=0", "swap_ab=1 tile_m=96 tile_n=64 consumers=single"});
  return tiles;
}

/// By default an epilogue of several matrices is staged, since that suits every tile. TMA is faster where it can serve.
std::vector<std::string> shortlist(const Planner& planner) {
  std::vector<std::string> configs = shortlisted_tiles(planner);
  if (tma_arrays(planner.product()).outputs == 0 || planner.traits().is_weight_only()) return configs;
  const std::vector<std::string> large = planner.traits().promotes
                                             ? std::vector<std::string>{"tile_m=128 tile_n=128 consumers=cooperative"}
                                             : std::vector<std::string>{"tile_m=128 tile_n=128 consumers=cooperative",
                                                                        "tile_m=128 tile_n=256 consumers=cooperative"};
  for (const std::string& tile : large) {
    std::erase(configs, tile);
    configs.push_back(tile + " tma_store=1 staged_epilogue=0");
  }
  return configs;
}

Launch launch(const Planner& planner, const Geometry& g) {
  const Product& p = planner.product();
  Launch launch = persistent_launch(planner, g);
  const int by_tma = g.has_tma_epilogue() ? g.tma_inputs | g.tma_outputs : g.tma_store ? 1 : 0;
  for (int index = 0; index < std::ssize(p.arrays); ++index) {
    if ((by_tma >> index & 1) == 0) continue;
    const Matrix& matrix = p.arrays[index];
    launch.slots.push_back({offsetof(RingArguments, arrays) + place_among(by_tma, index) * sizeof(TensorMap),
                            tensor_map(matrix, {matrix.operand}, p.epilogue->arrays[index].type, strip_rows,
                                       matrix.copies, matrix.batch_stride)});
  }
  return launch;
}

model::Estimate estimate(const Planner& planner, const Geometry& g) {
  const Traits& traits = g.traits;
  const double cycles_per_us = planner.target().rates.clock_ghz * 1e3;
  const double sums = g.tile_m * g.tile_n;
  const double tile_bytes =
      sums * (g.split_k_per_sm > 0 ? traits.accumulator_bytes() : planner.bytes_written_per_sum());
  const double by_warps =
      std::min(fitted.warp_bytes_per_cycle, fitted.stores_per_cycle * traits.output_vector * traits.output_bytes());
  const bool reads_singly = planner.matrices_read() > 0 && !g.staged_epilogue && !g.has_tma_epilogue();
  const double swap_us = !g.swap_ab ? 0 : reads_singly ? fitted.swap_with_c_us : fitted.swap_us;
  // An SM issues 128 instructions a cycle, and moves as many bytes to or from shared memory.
  const double own_cycles =
      sums * std::max(planner.instructions_per_sum(), g.staged_epilogue ? 2.0 * traits.accumulator_bytes() : 0) / 128;
  // Read in pairs, a matrix takes a cycle of L1 for each row of a quad.
  const double read_cycles =
      reads_singly && prefers_staging(planner.product()) ? sums * planner.matrices_read() / 8 : 0;
  const double store_cycles = read_cycles + tile_bytes / (g.tma_store ? fitted.tma_bytes_per_cycle : by_warps);
  const double store_us =
      fitted.store_start_us + swap_us + std::max(store_cycles, g.split_k_per_sm > 0 ? 0 : own_cycles) / cycles_per_us;
  return persistent_estimate(planner, g, g.values() + 40, [&](model::Demand& demand, double steps) {
    add_wgmma(demand, g.traits, g.stage(), g.warpgroups_on_tile(), steps);
    const bool hides_stores = g.consumers == Consumers::ping_pong;
    demand.block_latency_us = hides_stores ? fitted.ping_pong_store_us : store_us * fitted.exposed_store;
    demand.extra_us += store_us - demand.block_latency_us;
    if (g.cluster_k > 1) {  // Each tile has blocks of its own, so nothing hides their start or their end.
      const double trade_us =
          fitted.trade_us + sums / 2 * traits.accumulator_bytes() / fitted.traded_bytes_per_cycle / cycles_per_us;
      demand.block_latency_us = ring_fitted.first_load_us + trade_us + store_us * fitted.exposed_store;
      demand.extra_us -= ring_fitted.first_load_us + store_us * (1 - fitted.exposed_store);
    }
    if (g.consumers == Consumers::single) demand.unit_efficiency *= fitted.lone_efficiency;
  });
}

}  // namespace
}  // namespace tiletune::gemm::wgmma

std::unique_ptr<tiletune::Family> tiletune::gemm::bind_wgmma(const Problem& problem, const Target& target) {
  using namespace wgmma;
  const auto p = problem.as<Product>();
  if (!p || !suits_wgmma(*p, target)) return nullptr;
  return make_family<Geometry>(*p, target,
                               {"wgmma", wgmma_types(), needs_of(*p), declare, persistent_tiling, launch, estimate,
                                wgmma_prelude, shortlist, true});
}

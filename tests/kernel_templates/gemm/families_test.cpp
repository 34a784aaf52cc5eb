#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "kernel_templates/family.hpp"
#include "search/random.hpp"
#include "tests/kernel_templates/family_checks.hpp"
#include "tests/kernel_templates/gemm/cases.hpp"
#include "tests/sampling/configs.hpp"
#include "tuner/compile/compile.hpp"

namespace tiletune::gemm {
namespace {

const std::vector<std::pair<Type, Math>> every_arithmetic = {{Type::f16, Math::exact}, {Type::bf16, Math::exact},
                                                             {Type::f32, Math::exact}, {Type::f32, Math::tf32},
                                                             {Type::f32, Math::split}, {Type::f64, Math::exact}};

using test::bound;

TEST(GemmFamilies, EveryProblemHasAKernelOnEveryTarget) {
  for (const char* target : {"t4", "a100", "rtx5090"}) {
    for (const auto& [type, math] : every_arithmetic) {
      std::vector<Spec> specs = awkward_and_large_gemms(type, math);
      specs.emplace_back(Gemm{.m = 0, .n = 5, .k = 5, .type = type, .math = math});
      specs.emplace_back(Gemm{.m = 5, .n = 5, .k = 5, .type = type, .math = math, .batch = 0});
      specs.emplace_back(Gemm{.m = 100'000, .n = 100'000, .k = 100'000, .type = type, .math = math});
      for (const Spec& spec : specs) {
        const auto family = bound("gemm/simt", spec, preset(target));
        const std::vector<search::Config> configs = family->space().configs();
        ASSERT_FALSE(configs.empty()) << to_json_text(spec) << " on " << target;
        EXPECT_TRUE(std::isfinite(family->estimate(configs.back()).time_us)) << to_json_text(spec);
        EXPECT_EQ(family->plan(configs.front()).workspace_bytes, 0);
      }
    }
  }
}

TEST(GemmFamilies, ExactF32NeverReachesTheTensorCores) {
  for (const char* name : {"gemm/mma", "gemm/wgmma", "gemm/skinny"}) {
    EXPECT_EQ(bound(name, Gemm{.m = 64, .n = 64, .k = 64}, preset("h100")), nullptr);
    EXPECT_NE(bound(name, Gemm{.m = 64, .n = 64, .k = 64, .math = Math::tf32}, preset("h100")), nullptr);
  }
}

TEST(GemmFamilies, SizesAreNotCompiledIn) {
  const auto narrow = bound("gemm/wgmma", Gemm{.m = 4096, .n = 4096, .k = 4096, .type = Type::f16}, preset("h100"));
  const auto wide = bound("gemm/wgmma", Gemm{.m = 5000, .n = 8192, .k = 1000, .type = Type::f16}, preset("h100"));
  const search::Config config = narrow->space().configs().back();
  EXPECT_EQ(narrow->source(config).hash(), wide->source(wide->space().parse(narrow->space().text(config))).hash());
}

TEST(GemmFamilies, ALastTileIsSlowOnlyIfItCannotMoveBack) {
  const auto estimate_us = [](std::int64_t m, bool add_c) {
    const Gemm gemm{.m = m, .n = 4096, .k = 4096, .type = Type::bf16, .layout = Layout::rcr, .add_c = add_c};
    const auto family = bound("gemm/wgmma", gemm, preset("h100"));
    return family->estimate(family->space().parse("tile_m=128 tile_n=128 consumers=cooperative stages=5")).time_us;
  };
  EXPECT_GT(estimate_us(259, true), 1.2 * estimate_us(384, true));
  EXPECT_LE(estimate_us(259, false), estimate_us(384, false));
}

TEST(GemmFamilies, ALongSingleWaveDoesNotLetTheNextKernelStartEarly) {
  const auto starts_early = [](std::int64_t m, std::int64_t k) {
    const Gemm gemm{.m = m, .n = 1024, .k = k, .type = Type::bf16, .layout = Layout::rcr};
    const auto family = bound("gemm/wgmma", gemm, preset("h100"));
    const search::Space& space = family->space();
    const auto config = space.adjusted(space.parse("tile_m=64 tile_n=64 consumers=single"));
    return space.text(config.value()).find("early_launch=1") != std::string::npos;
  };
  EXPECT_FALSE(starts_early(512, 4096));
  EXPECT_TRUE(starts_early(512, 512));
  EXPECT_TRUE(starts_early(256, 4096));
  EXPECT_TRUE(starts_early(1024, 4096));
}

TEST(GemmFamilies, ALongSingleWaveOfSkinnyBlocksHasItsSmsToItself) {
  const auto is_searched = [](std::int64_t n, std::int64_t k, const std::string& settings) {
    const auto family = bound("gemm/skinny", Gemm{.m = 8, .n = n, .k = k, .type = Type::bf16, .layout = Layout::rcr});
    const search::Space& space = family->space();
    return !space.violation(space.parse("tile_wide=64 tile_narrow=8 early_launch=1 " + settings), search::Rules::all);
  };
  EXPECT_TRUE(is_searched(4096, 14336, "cluster_k=2 stages=16"));
  EXPECT_FALSE(is_searched(4096, 14336, "cluster_k=2 stages=12"));
  EXPECT_TRUE(is_searched(4096, 4096, "cluster_k=2 stages=12"));
  EXPECT_TRUE(is_searched(16384, 14336, "cluster_k=1 stages=12"));
}

TEST(GemmFamilies, WgmmaTransposesAtMostTheSmallerTf32Input) {
  constexpr std::int64_t m = 256, n = 512, k = 1024;
  for (const auto& [layout, repacked] : {std::pair<Layout, std::int64_t>{Layout::rcr, 0},
                                         {Layout::rrr, 0},
                                         {Layout::ccr, 0},
                                         {Layout::crr, m * k},
                                         {Layout::crc, m * k}}) {
    const Gemm gemm{.m = m, .n = n, .k = k, .layout = layout, .math = Math::tf32};
    const auto family = bound("gemm/wgmma", gemm, preset("h100"));
    const search::Config config = family->space().configs().at(0);
    EXPECT_EQ(family->plan(config).workspace_bytes, 4 * repacked) << to_json_text(gemm);
    if (repacked > 0) continue;
    const compile::Compiled binary = compile::compile(family->source(config));
    EXPECT_TRUE(binary.ok()) << to_json_text(gemm) << "\n" << binary.log;
  }
}

TEST(GemmFamilies, TunablesParseUnderTheirReleasedNames) {
  const auto expect_same = [](const char* name, Type type, const char* released, const char* current) {
    const auto family = bound(name, Gemm{.m = 512, .n = 512, .k = 512, .type = type});
    EXPECT_EQ(family->space().parse(released), family->space().parse(current));
    EXPECT_NE(family->space().parse(released), family->space().parse(""));
  };
  expect_same("gemm/wgmma", Type::f16, "swap=1 split_to=1 band=8", "swap_ab=1 split_k_per_sm=1 raster_group=8");
  expect_same("gemm/skinny", Type::f16, "cluster_splits=4", "cluster_k=4");
  expect_same("gemm/dmma", Type::f64, "slice_k=8", "mma_k=8");
}

TEST(GemmFamilies, ReleasedValuesParse) {
  const auto small = bound("gemm/small", Gemm{.m = 8, .n = 8, .k = 8, .batch = 20'000});
  const search::Config async = small->space().parse("load_path=async");
  EXPECT_EQ(small->space().parse("load_path=read_only", async), small->space().parse("load_path=plain"));
  EXPECT_NO_THROW(
      (void)bound("gemm/mma", Gemm{.m = 64, .n = 64, .k = 64, .type = Type::f16})->space().parse("swizzle=0"));
}

TEST(GemmFamilies, OnlyCoherentLoadsFollowADependentLaunch) {
  const auto family = bound("gemm/simt", Gemm{.m = 512, .n = 512, .k = 512});
  for (const auto& [path, overlaps] : std::map<std::string, bool>{
           {"plain", true}, {"bypass_l1", true}, {"async", true}, {"read_only", false}, {"texture", false}}) {
    const Plan plan = family->plan(family->space().parse("load_path=" + path));
    EXPECT_EQ(plan.passes.at(0).launches.at(0).overlaps_previous, overlaps) << path;
  }
}

TEST(GemmFamilies, EachLaunchNamesItsKernelForAProfiler) {
  const auto family = bound("gemm/wgmma", Gemm{.m = 128, .n = 256, .k = 4099, .type = Type::bf16});
  const search::Config config = family->space().parse("tile_n=256 consumers=cooperative split_k_per_sm=1");
  const compile::Compiled binary = compile::compile(family->source(config));
  const Plan plan = family->plan(config);
  std::vector<std::string> entries;
  for (const Launch& launch : plan.passes.at(0).launches) {
    entries.push_back(launch.entry);
    EXPECT_NE(binary.cubin.find(".text." + launch.entry + '\0'), std::string::npos) << launch.entry << binary.log;
  }
  EXPECT_EQ(entries, (std::vector<std::string>{"tiletune_gemm_repack", "tiletune_gemm_wgmma_bf16_128x256",
                                               "tiletune_gemm_split_k_reduce"}));
}

TEST(GemmFamilies, ATypeWithoutADeviceTypeDoesNotCompile) {
  const auto compiles = [](const std::string& type) {
    const std::string use = "namespace tiletune { __global__ void fill(type_of<" + type + ">* to) { *to = {}; } }\n";
    return compile::compile({"#include \"kernel_templates/device/types.cuh\"\n" + use, "sm_80"}).ok();
  };
  EXPECT_TRUE(compiles("Type::f64"));
  EXPECT_FALSE(compiles("Type{99}"));
}

TEST(GemmFamilies, QuantisedProductsOfAnySizeHaveAKernel) {
  for (const Spec& spec : quantised_gemms()) {
    for (const auto& [m, n, k] : {std::array{1, 32, 1}, {3, 64, 4000}, {3000, 32, 100}}) {
      Gemm gemm = *spec.as<Gemm>();
      gemm.m = m;
      gemm.n = n;
      gemm.k = k;
      gemm.scale_a_strides.clear();
      EXPECT_FALSE(bound("gemm/wgmma", gemm)->space().configs().empty()) << to_json_text(gemm);
    }
  }
}

TEST(GemmFamilies, WgmmaCompilesQuantisedProducts) {
  const std::vector<Spec> specs = quantised_gemms();
  for (const std::size_t number : {1, 2, 3, 6, 11, 10, 14, 15}) {
    const auto family = bound(number % 2 == 0 ? "gemm/wgmma" : "gemm/skinny", specs.at(number));
    EXPECT_FALSE(test::cubin_of(family->source(family->space().configs().at(0))).empty());
  }
}

class GemmFamily : public testing::TestWithParam<const char*> {};

TEST_P(GemmFamily, EveryTunableChangesTheCodeOrThePlan) {
  const Type type = GetParam() == std::string_view("gemm/dmma") ? Type::f64 : Type::bf16;
  test::expect_every_tunable_to_matter(GetParam(), awkward_and_large_gemms(type));
}

TEST_P(GemmFamily, TheDefaultsCanRun) {
  int served = 0;
  for (const auto& [type, math] : every_arithmetic) {
    for (const std::int64_t side : {64, 1024}) {
      const Gemm gemm{.m = side, .n = side, .k = side, .type = type, .math = math};
      const auto family = bound(GetParam(), gemm);
      if (!family) continue;
      ++served;
      const search::Config defaults = family->space().parse("");
      EXPECT_EQ(family->space().violation(defaults, search::Rules::required), std::nullopt) << to_json_text(gemm);
    }
  }
  EXPECT_GT(served, 0);
}

TEST(GemmFamilies, PrunedConfigsCompileAndCanBeLaunched) {
  for (const auto& [name, type] : {std::pair{"gemm/wgmma", Type::bf16},
                                   {"gemm/dmma", Type::f64},
                                   {"gemm/skinny", Type::f16},
                                   {"gemm/mma", Type::f16}}) {
    const auto family = bound(name, Gemm{.m = 200, .n = 392, .k = 200, .type = type});
    const std::vector<search::Config> configs = test::pruned_configs(family->space(), 1);
    EXPECT_GE(configs.size(), 3U) << name;
    for (const search::Config& config : configs) {
      SCOPED_TRACE(name + (" " + family->space().text(config)));
      const Launch launch = family->plan(config).passes.at(0).launches.at(0);
      EXPECT_LE(launch.shared_bytes, preset("h100").shared_bytes_per_block);
      EXPECT_EQ(launch.grid.x % launch.cluster.x, 0U);
      EXPECT_TRUE(std::isfinite(family->estimate(config).time_us));
      const compile::Compiled binary = compile::compile(family->source(config));
      EXPECT_TRUE(binary.ok()) << binary.log;
    }
  }
}

TEST_P(GemmFamily, CompilesForEveryArchitectureThatItClaims) {
  search::Random random(2);
  std::set<int> compiled;
  for (const int architecture : test::architectures) {
    const Target target = test::target_with(architecture);
    // Hopper takes every arithmetic, and the others take turns.
    for (std::size_t i = 0; i < every_arithmetic.size(); ++i) {
      const auto [type, math] = every_arithmetic[(i + architecture) % every_arithmetic.size()];
      const std::vector<Spec> specs = awkward_gemms(type, math);
      const auto family = bound(GetParam(), specs[5 + random.below(2)], target);
      if (!family || (architecture != 90 && compiled.contains(architecture))) continue;
      const std::vector<search::Config> configs = family->space().configs();
      const search::Config config = configs.at(random.below(configs.size()));
      EXPECT_FALSE(test::cubin_of(family->source(config)).empty());
      compiled.insert(architecture);
    }
  }
  const std::set<int> all(test::architectures.begin(), test::architectures.end()), from_80(++all.begin(), all.end());
  const std::map<std::string_view, std::set<int>> claims = {{"gemm/simt", all},    {"gemm/small", all},
                                                            {"gemm/mma", from_80}, {"gemm/skinny", {90}},
                                                            {"gemm/wgmma", {90}},  {"gemm/dmma", {90}}};
  EXPECT_EQ(compiled, claims.at(GetParam()));
}

TEST_P(GemmFamily, CompilesEpiloguesGatesAndGroups) {
  const std::vector<Spec> specs = fused_gemms(GetParam() == std::string_view("gemm/dmma") ? Type::f64 : Type::bf16);
  int compiled = 0;
  for (const std::size_t number : {1, 7, 11}) {
    const auto family = bound(GetParam(), specs.at(number));
    if (!family) continue;
    EXPECT_FALSE(test::cubin_of(family->source(family->space().configs().at(0))).empty());
    ++compiled;
  }
  EXPECT_GT(compiled, 0);
}

INSTANTIATE_TEST_SUITE_P(, GemmFamily,
                         testing::Values("gemm/simt", "gemm/mma", "gemm/wgmma", "gemm/dmma", "gemm/skinny",
                                         "gemm/small"),
                         [](const auto& parameter) { return std::string(parameter.param + 5); });

}  // namespace
}  // namespace tiletune::gemm

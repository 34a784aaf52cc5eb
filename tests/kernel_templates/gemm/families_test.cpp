#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "kernel_templates/family.hpp"
#include "search/random.hpp"
#include "tests/kernel_templates/family_checks.hpp"
#include "tests/kernel_templates/gemm/cases.hpp"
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

class GemmFamily : public testing::TestWithParam<const char*> {};

TEST_P(GemmFamily, EveryTunableChangesTheCodeOrThePlan) {
  const Type type = GetParam() == std::string_view("gemm/dmma") ? Type::f64 : Type::bf16;
  test::expect_every_tunable_to_matter(GetParam(), awkward_and_large_gemms(type), 20);
}

TEST_P(GemmFamily, CompilesForEveryArchitectureThatItClaims) {
  search::Random random(2);
  std::set<int> compiled;
  for (const int architecture : {75, 80, 86, 89, 90, 100, 120, 121}) {
    Target target = preset(architecture == 90 ? "h100" : "t4");
    target.architecture = architecture;
    // Hopper takes every arithmetic, and the others take turns.
    for (std::size_t i = 0; i < every_arithmetic.size(); ++i) {
      const auto [type, math] = every_arithmetic[(i + architecture) % every_arithmetic.size()];
      const std::vector<Spec> specs = awkward_gemms(type, math);
      const auto family = bound(GetParam(), specs[5 + random.below(2)], target);
      if (!family || (architecture != 90 && compiled.contains(architecture))) continue;
      const std::vector<search::Config> configs = family->space().configs();
      const search::Config config = configs.at(random.below(configs.size()));
      const compile::Compiled binary = compile::compile(family->source(config));
      EXPECT_TRUE(binary.ok()) << "sm_" << architecture << " " << family->space().text(config) << "\n" << binary.log;
      compiled.insert(architecture);
    }
  }
  EXPECT_TRUE(compiled.contains(90));
}

INSTANTIATE_TEST_SUITE_P(, GemmFamily,
                         testing::Values("gemm/simt", "gemm/mma", "gemm/wgmma", "gemm/dmma", "gemm/skinny",
                                         "gemm/small"),
                         [](const auto& parameter) { return std::string(parameter.param + 5); });

}  // namespace
}  // namespace tiletune::gemm

#include <cstdlib>

#include "support/names.hpp"
#include "tests/gpu/family_check.hpp"
#include "tests/kernel_templates/family_checks.hpp"
#include "tests/kernel_templates/gemm/cases.hpp"
#include "tests/sampling/configs.hpp"

namespace tiletune::gemm {
namespace {

struct Arithmetic {
  const char* family;
  Type type;
  Math math = Math::exact;
};

class GemmOnGpu : public testing::TestWithParam<Arithmetic> {};

TEST_P(GemmOnGpu, MatchesTheReference) {
  TILETUNE_NEEDS_GPU();
  const auto [family, type, math] = GetParam();
  const bool sanitizing = std::getenv("TILETUNE_TEST_SANITIZER") != nullptr;  // which makes large products crawl
  const std::string name = std::string("gemm/") + family;
  const Gemm plain{.m = 64, .n = 64, .k = 64, .type = type, .math = math};
  if (!gpu::target_has_everything() && !test::bound(name, plain, gpu::test_target()))
    GTEST_SKIP() << name << " does not serve this GPU";
  EXPECT_TRUE(sanitizing ? gpu::check_family(name, awkward_gemms(type, math), static_cast<int>(type))
                         : gpu::check_whole_family(name, awkward_and_large_gemms(type, math), static_cast<int>(type)));
}

class FusedGemmOnGpu : public testing::TestWithParam<Arithmetic> {};

TEST_P(FusedGemmOnGpu, MatchesTheReference) {
  TILETUNE_NEEDS_GPU();
  const auto [family, type, math] = GetParam();
  const std::string name = std::string("gemm/") + family;
  if (!test::bound(name, Gemm{.m = 64, .n = 64, .k = 64, .type = type, .math = math}, gpu::test_target()))
    GTEST_SKIP() << name << " does not serve this GPU";
  std::vector<Spec> specs = fused_gemms(type, math);
  for (Gemm gemm : std::vector<Gemm>{{.m = 2000, .n = 5000, .epilogue = "p.out = acc; d.out = gelu(p.out) + r[m,n]"},
                                     {.m = 1100, .n = 9008, .activation = Activation::swiglu},
                                     {.m = 9000, .n = 1536, .bias = true, .experts = 128}}) {
    gemm.k = 200;
    gemm.type = type;
    gemm.layout = Layout::rcr;
    gemm.math = math;
    specs.emplace_back(gemm);
  }
  EXPECT_TRUE(gpu::check_family(name, specs, static_cast<int>(type)));
}

TEST(QuantisedGemmOnGpu, MatchesTheReference) {
  TILETUNE_NEEDS_GPU();
  const Target& target = gpu::test_target();
  if (!target.has(Feature::mma_sync)) GTEST_SKIP() << "quantised products need sm_80";
  std::vector<Spec> specs = quantised_gemms();
  for (const std::size_t number : {0, 2, 5, 6, 8, 14}) {
    Gemm large = *specs[number].as<Gemm>();
    large.m = number == 8 ? 16 : 1100;
    large.n = 2112;
    large.k = 8192;
    specs.emplace_back(large);
  }
  for (const char* family : {"gemm/wgmma", "gemm/skinny"}) EXPECT_TRUE(gpu::check_family(family, specs, 1));
  for (const char* family : {"gemm/weight_only", "gemm/mma"}) EXPECT_TRUE(gpu::check_family(family, specs, 1, 1));
}

class PrunedGemmOnGpu : public testing::TestWithParam<Arithmetic> {};

TEST_P(PrunedGemmOnGpu, MatchesTheReference) {
  TILETUNE_NEEDS_GPU();
  const auto [family, type, math] = GetParam();
  const std::string name = std::string("gemm/") + family;
  for (const std::int64_t k : {72, 1096}) {
    const Gemm gemm{.m = k == 72 ? 40 : 328, .n = 392, .k = k, .type = type, .layout = Layout::rcr, .math = math};
    const auto bound = test::bound(name, gemm, gpu::test_target());
    if (!bound) GTEST_SKIP() << name << " does not serve this GPU";
    std::vector<std::string> texts;
    for (const search::Config& config : test::pruned_configs(bound->space(), 1))
      texts.push_back(bound->space().text(config));
    EXPECT_TRUE(gpu::check_configs(name, gemm, texts));
  }
}

std::string name_of(const testing::TestParamInfo<Arithmetic>& parameter) {
  return std::string(parameter.param.family) + "_" + label(parameter.param.type) + "_" + label(parameter.param.math);
}

INSTANTIATE_TEST_SUITE_P(, FusedGemmOnGpu,
                         testing::Values(Arithmetic{"wgmma", Type::bf16}, Arithmetic{"wgmma", Type::f32, Math::tf32},
                                         Arithmetic{"skinny", Type::f16}, Arithmetic{"dmma", Type::f64},
                                         Arithmetic{"mma", Type::bf16}, Arithmetic{"simt", Type::f32},
                                         Arithmetic{"small", Type::f16}),
                         name_of);

INSTANTIATE_TEST_SUITE_P(, PrunedGemmOnGpu,
                         testing::Values(Arithmetic{"wgmma", Type::bf16}, Arithmetic{"wgmma", Type::f32, Math::split},
                                         Arithmetic{"skinny", Type::bf16}, Arithmetic{"dmma", Type::f64},
                                         Arithmetic{"mma", Type::f16}),
                         name_of);

INSTANTIATE_TEST_SUITE_P(, GemmOnGpu,
                         testing::Values(Arithmetic{"wgmma", Type::bf16}, Arithmetic{"wgmma", Type::f16},
                                         Arithmetic{"wgmma", Type::f32, Math::tf32},
                                         Arithmetic{"wgmma", Type::f32, Math::split}, Arithmetic{"skinny", Type::bf16},
                                         Arithmetic{"skinny", Type::f32, Math::tf32}, Arithmetic{"dmma", Type::f64},
                                         Arithmetic{"mma", Type::bf16}, Arithmetic{"mma", Type::f16},
                                         Arithmetic{"mma", Type::f32, Math::tf32}, Arithmetic{"mma", Type::f64},
                                         Arithmetic{"simt", Type::f16}, Arithmetic{"simt", Type::f32},
                                         Arithmetic{"simt", Type::f64}, Arithmetic{"small", Type::bf16},
                                         Arithmetic{"small", Type::f32}, Arithmetic{"small", Type::f64}),
                         name_of);

}  // namespace
}  // namespace tiletune::gemm

// Epilogues, gates and groups, in every family.
#include "tests/emulator/check.hpp"
#include "tests/kernel_templates/gemm/cases.hpp"

namespace tiletune::emulator {
namespace {

/// One random config on each case that the family serves. Returns how many ran. Another --gtest_random_seed gives
/// other configs.
int check_fused(std::string_view family, Type type, Math math = Math::exact, std::size_t stride = 1) {
  const std::vector<Spec> specs = gemm::fused_gemms(type, math);
  const std::size_t seed = GTEST_FLAG_GET(random_seed);
  int checked = 0;
  for (std::size_t i = seed % stride; i < specs.size(); i += stride) {
    const Subject subject(family, specs[i]);
    for (const search::Config& config : subject.random_configs(1, 100 * seed + i)) {
      EXPECT_TRUE(subject.check(config, i));
      ++checked;
      // When k is split, the reducing kernel applies the epilogue. The same binary can do without.
      if (subject.space().text(config).find("split_k_per_sm=0") == std::string::npos && family != "gemm/small") {
        EXPECT_TRUE(subject.check(subject.space().parse("split_k_per_sm=0", config), i));
      }
    }
  }
  return checked;
}

TEST(EmulatedFusion, Simt) { EXPECT_EQ(check_fused("gemm/simt", Type::f32), 15); }
TEST(EmulatedFusion, Small) { EXPECT_EQ(check_fused("gemm/small", Type::f16), 3); }
TEST(EmulatedFusion, Mma) { EXPECT_EQ(check_fused("gemm/mma", Type::bf16), 15); }
TEST(EmulatedFusion, Wgmma) { EXPECT_EQ(check_fused("gemm/wgmma", Type::bf16), 15); }
TEST(EmulatedFusion, Skinny) { EXPECT_EQ(check_fused("gemm/skinny", Type::f16), 9); }
TEST(EmulatedFusion, Dmma) { EXPECT_GE(check_fused("gemm/dmma", Type::f64, Math::exact, 2), 7); }
TEST(EmulatedFusion, WgmmaInTf32) { EXPECT_GE(check_fused("gemm/wgmma", Type::f32, Math::tf32, 2), 7); }
TEST(EmulatedFusion, WgmmaFromSplitTerms) { EXPECT_GE(check_fused("gemm/wgmma", Type::f32, Math::split, 3), 3); }

TEST(EmulatedFusion, WgmmaPairsGatesInEveryShapeOfTile) {
  const Gemm halves{
      .m = 140, .n = 528, .k = 72, .type = Type::bf16, .layout = Layout::rcr, .activation = Activation::swiglu};
  for (const char* config : {"tile_m=128 tile_n=256 consumers=cooperative cluster_m=2 cluster_n=2",
                             "tile_m=128 tile_n=144 consumers=ping_pong",
                             "swap_ab=1 tile_m=80 tile_n=256 consumers=cooperative cluster_m=2"})
    EXPECT_TRUE(Subject("gemm/wgmma", halves).check(config));

  const Gemm in_registers{.m = 50,
                          .n = 136,
                          .k = 1040,
                          .math = Math::tf32,
                          .bias = true,
                          .activation = Activation::geglu,
                          .gated = Gated::interleaved};
  EXPECT_TRUE(Subject("gemm/wgmma", in_registers).check("swap_ab=1 tile_m=48 tile_n=128 consumers=single"));
}

TEST(EmulatedFusion, WgmmaStoresGroupsByTmaUpToTheirLastWholeStrip) {
  const Subject subject("gemm/wgmma",
                        Gemm{.m = 400, .n = 520, .k = 8, .type = Type::f16, .layout = Layout::rcr, .experts = 5});
  EXPECT_TRUE(subject.check("tile_m=128 tile_n=256 consumers=cooperative tma_store=1 cluster_n=2"));
}

TEST(EmulatedFusion, WgmmaMovesMatricesByTma) {
  for (const auto& [gemm, config] : gemm::tma_epilogues())
    EXPECT_TRUE(Subject("gemm/wgmma", gemm).check(config + " tma_store=1 staged_epilogue=0 stages=3"));
}

TEST(EmulatedFusion, WgmmaTakesGroupAfterGroup) {
  const Subject subject(
      "gemm/wgmma",
      Gemm{.m = 2000, .n = 72, .k = 8, .type = Type::bf16, .layout = Layout::rcr, .bias = true, .experts = 300});
  EXPECT_TRUE(subject.check("swap_ab=1 tile_m=32 tile_n=128 consumers=ping_pong tma_store=1"));
}

}  // namespace
}  // namespace tiletune::emulator

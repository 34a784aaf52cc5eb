#include "tests/emulator/check.hpp"
#include "tests/kernel_templates/gemm/cases.hpp"

namespace tiletune::emulator {
namespace {

/// One random config on each case that the family serves. Returns how many ran. Another --gtest_random_seed gives
/// other configs.
int check_quantised(std::string_view family, std::string_view target = "h100") {
  const std::vector<Spec> specs = gemm::quantised_gemms();
  int checked = 0;
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const Subject subject(family, specs[i], target);
    for (const search::Config& config : subject.random_configs(1, std::size_t{100} * GTEST_FLAG_GET(random_seed) + i)) {
      EXPECT_TRUE(subject.check(config, i));
      // The same binary, over all of k.
      const bool has_cluster_k = family == "gemm/skinny" || family == "gemm/weight_only";
      const char* whole = has_cluster_k ? "split_k_per_sm=0 cluster_k=1" : "split_k_per_sm=0";
      if (const search::Config other = subject.space().parse(whole, config); other != config) {
        EXPECT_TRUE(subject.check(other, i));
      }
      ++checked;
    }
  }
  return checked;
}

TEST(EmulatedQuantised, Wgmma) { EXPECT_EQ(check_quantised("gemm/wgmma"), 16); }
TEST(EmulatedQuantised, Skinny) { EXPECT_EQ(check_quantised("gemm/skinny"), 12); }
TEST(EmulatedQuantised, Mma) { EXPECT_EQ(check_quantised("gemm/mma", "l40s"), 8); }
TEST(EmulatedQuantised, WeightOnly) { EXPECT_EQ(check_quantised("gemm/weight_only"), 8); }

TEST(EmulatedQuantised, WeightOnlySplitsKAmongTeamsBlocksAndLaunches) {
  // Each team goes round its ring and loads scales again, and the last step has half a chunk.
  const Gemm gemm{.m = 11,
                  .n = 100,
                  .k = 2700,
                  .type = Type::bf16,
                  .layout = Layout::rcr,
                  .bias = true,
                  .b_type = Type::u4,
                  .scale_b = ScaleBlock{64, 1},
                  .zero_b = true};
  const Subject subject("gemm/weight_only", gemm);
  const std::string binary = "tile_m=16 warp_n=48 warps_n=2 warps_k=2 tile_k=128 stages=4 ";
  EXPECT_TRUE(subject.check(binary + "cluster_k=2 prefetch=16"));
  EXPECT_TRUE(subject.check(binary + "cluster_k=8 split_k_per_sm=1 prefetch=4"));
  EXPECT_TRUE(Subject("gemm/weight_only", gemm, "a100").check("tile_m=8 warp_n=16 warps_n=1 warps_k=4 tile_k=256"));
}

TEST(EmulatedQuantised, PromotesBySlabsOrByPairsOfStepsOverSeveralLoadsOfScales) {
  const Gemm gemm{.m = 250,
                  .n = 136,
                  .k = 880,
                  .type = Type::e4m3,
                  .layout = Layout::rcr,
                  .out_type = Type::bf16,
                  .scale_a = ScaleBlock{1, 128},
                  .scale_b = ScaleBlock{128, 128}};
  const Subject subject("gemm/wgmma", gemm);
  EXPECT_TRUE(subject.check("tile_m=256 tile_n=128 consumers=cooperative stages=3"));
  EXPECT_TRUE(subject.check("tile_m=256 tile_n=128 consumers=cooperative stages=3 tma_store=0 split_k_per_sm=1"));
  EXPECT_TRUE(subject.check("swap_ab=1 tile_m=32 tile_n=64 consumers=ping_pong stages=3"));
  EXPECT_TRUE(subject.check("tile_m=128 tile_n=64 consumers=cooperative cluster_k=2 stages=3"));
}

TEST(EmulatedQuantised, MmaPromotesWithScalesThatAWarpShares) {
  // The ups start in the middle of a block of B's scales.
  const Gemm gemm{.m = 100,
                  .n = 320,
                  .k = 400,
                  .type = Type::e4m3,
                  .layout = Layout::rcr,
                  .out_type = Type::bf16,
                  .activation = Activation::swiglu,
                  .b_type = Type::e5m2,
                  .scale_a = ScaleBlock{32, 256},
                  .scale_b = ScaleBlock{128, 128}};
  EXPECT_TRUE(
      Subject("gemm/mma", gemm, "l40s")
          .check("tile_m=64 tile_n=128 tile_k=128 warp_m=32 warp_n=32 stages=3 padding=0 swizzle=1 copy_parts=4 "
                 "staged_store=1"));
}

TEST(EmulatedQuantised, OtherFamiliesLeaveThemAlone) {
  for (const char* family : {"gemm/simt", "gemm/small", "gemm/dmma"}) EXPECT_EQ(check_quantised(family), 0);
}

}  // namespace
}  // namespace tiletune::emulator

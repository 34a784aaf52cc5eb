// The tensor-core families. A kernel takes seconds to compile, so each case here covers several things at once.
#include "tests/emulator/check.hpp"
#include "tests/kernel_templates/gemm/cases.hpp"

namespace tiletune::emulator {
namespace {

using enum Layout;

testing::AssertionResult check(std::string_view family, const Gemm& gemm, std::string_view config,
                               std::string_view target = "h100") {
  const Subject subject(family, gemm, target);
  if (!subject.is_served()) return testing::AssertionFailure() << family << " does not serve the problem";
  return subject.check(config);
}

Gemm in(Type type, Gemm gemm, Math math = Math::exact) {
  gemm.type = type;
  gemm.math = math;
  return gemm;
}

TEST(EmulatedMma, SixteenBitTypes) {
  EXPECT_TRUE(check("gemm/mma", in(Type::bf16, {.m = 72, .n = 40, .k = 200, .layout = rcr}),
                    "tile_m=64 tile_n=32 tile_k=64 warp_m=32 warp_n=16 stages=3 padding=32", "a100"));
  EXPECT_TRUE(check("gemm/mma", in(Type::f16, {.m = 40, .n = 24, .k = 520, .layout = crr, .bias = true}),
                    "tile_m=32 tile_n=32 tile_k=32 warp_m=16 warp_n=32 padding=16 split_k_per_sm=1"));
}

TEST(EmulatedMma, Tf32AndF64) {
  EXPECT_TRUE(check("gemm/mma", in(Type::f32, {.m = 20, .n = 24, .k = 1100, .layout = rrr}, Math::tf32),
                    "tile_m=32 tile_n=32 warp_m=16 warp_n=16"));
  EXPECT_TRUE(check("gemm/mma", in(Type::f64, {.m = 35, .n = 19, .k = 37, .layout = ccr, .add_c = true}),
                    "tile_m=32 tile_n=32 warp_m=16 warp_n=16 instruction=m8n8k4", "a100"));
}

TEST(EmulatedWgmma, CooperativeClustersStoreByTma) {
  EXPECT_TRUE(check("gemm/wgmma", in(Type::bf16, {.m = 136, .n = 88, .k = 264, .layout = rcr}),
                    "tile_m=128 tile_n=80 consumers=cooperative cluster_m=2 cluster_n=2 tma_store=1 stages=3"));
}

TEST(EmulatedWgmma, ClustersSplitK) {
  EXPECT_TRUE(check("gemm/wgmma", in(Type::bf16, {.m = {129, 264}, .n = 88, .k = 520, .layout = rcr, .bias = true}),
                    "tile_m=128 tile_n=80 consumers=cooperative cluster_k=2 cluster_m=2 tma_store=1 stages=3"));
  EXPECT_TRUE(check("gemm/wgmma", in(Type::f16, {.m = 20, .n = 528, .k = 72, .activation = Activation::swiglu}),
                    "swap_ab=1 tile_m=16 tile_n=256 consumers=cooperative cluster_k=2 cluster_n=2"));
}

TEST(EmulatedWgmma, LastTilesMoveBackIntoD) {
  for (const Layout layout : {rcr, crr}) {
    EXPECT_TRUE(check("gemm/wgmma", in(Type::bf16, {.m = 131, .n = 104, .k = 72, .layout = layout, .bias = true}),
                      "tile_m=64 tile_n=96 consumers=single cluster_m=2 cluster_n=2 tma_store=1"));
  }
  EXPECT_TRUE(check("gemm/wgmma", in(Type::f16, {.m = {33, 50}, .n = 77, .k = 1100, .layout = rcr}),
                    "swap_ab=1 tile_m=16 tile_n=64 consumers=single tma_store=0 split_k_per_sm=1"));
}

TEST(EmulatedWgmma, TilesEndInTheMiddleOfAStrip) {
  for (const auto& [gemm, config] : gemm::half_strips()) EXPECT_TRUE(check("gemm/wgmma", gemm, config));
}

TEST(EmulatedWgmma, ReadsLinesAlongMAndN) {
  EXPECT_TRUE(check("gemm/wgmma", in(Type::f16, {.m = 72, .n = 136, .k = 72, .layout = crr, .add_c = true}),
                    "tile_m=64 tile_n=96 consumers=single cluster_m=2 tma_store=0"));
}

TEST(EmulatedWgmma, SwappedPingPongTakesTileAfterTile) {
  EXPECT_TRUE(check("gemm/wgmma", in(Type::bf16, {.m = 3, .n = 8, .k = 72, .layout = rrr, .batch = 400, .bias = true}),
                    "swap_ab=1 tile_m=16 tile_n=64 consumers=ping_pong tma_store=1 stages=3"));
}

TEST(EmulatedWgmma, Tf32FromRegistersWithAndWithoutSplitK) {
  EXPECT_TRUE(check("gemm/wgmma", in(Type::f32, {.m = 12, .n = 68, .k = 1100, .layout = rrr}, Math::tf32),
                    "swap_ab=1 tile_m=16 tile_n=128 consumers=single tma_store=1"));
  EXPECT_TRUE(check("gemm/wgmma", in(Type::f32, {.m = 68, .n = 12, .k = 1100, .layout = ccr}, Math::tf32),
                    "tile_m=64 tile_n=16 consumers=single tma_store=0 split_k_per_sm=1"));
}

TEST(EmulatedWgmma, F32FromSplitTerms) {
  EXPECT_TRUE(check("gemm/wgmma", in(Type::f32, {.m = 67, .n = 36, .k = 93, .layout = rcr}, Math::split),
                    "tile_m=64 tile_n=32 consumers=single tma_store=1"));
}

TEST(EmulatedSkinny, ClustersSplitK) {
  EXPECT_TRUE(check("gemm/skinny", in(Type::f16, {.m = 5, .n = 136, .k = 456, .layout = rrr, .bias = true}),
                    "tile_wide=128 tile_narrow=8 cluster_k=3"));
  EXPECT_TRUE(check("gemm/skinny", in(Type::f32, {.m = 70, .n = 12, .k = 1100, .layout = rcr}, Math::tf32),
                    "tile_wide=64 tile_narrow=16 cluster_k=2 split_k_per_sm=1 prefetch=2"));
}

TEST(EmulatedDmma, BothDepthsAndLayouts) {
  EXPECT_TRUE(check("gemm/dmma", in(Type::f64, {.m = 70, .n = 66, .k = 90, .layout = rcr}),
                    "tile_m=32 tile_n=64 warps_m=2 mma_k=4 cluster_n=2 stages=3"));
  EXPECT_TRUE(check("gemm/dmma", in(Type::f64, {.m = 35, .n = 19, .k = 300, .layout = crc, .add_c = true}),
                    "tile_m=64 tile_n=32 warps_m=4 mma_k=8 split_k_per_sm=1"));
}

TEST(EmulatedTensorCores, RandomConfigsMatchEigenOnAwkwardGemms) {
  const std::pair<const char*, Type> families[] = {
      {"gemm/mma", Type::f16}, {"gemm/wgmma", Type::bf16}, {"gemm/skinny", Type::bf16}, {"gemm/dmma", Type::f64}};
  int checked = 0;
  for (std::size_t first = 0; const auto& [family, type] : families) {
    const std::vector<Spec> specs = gemm::awkward_gemms(type);
    for (std::size_t i = first++ % 3; i < specs.size(); i += 3) {
      const Subject subject(family, specs[i]);
      for (const search::Config& config : subject.random_configs(1, i)) {
        EXPECT_TRUE(subject.check(config, i));
        ++checked;
      }
    }
  }
  EXPECT_GE(checked, 12);
}

}  // namespace
}  // namespace tiletune::emulator

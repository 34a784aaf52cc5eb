// GEMMs at the edges of what indices and f32 can hold.
#include "tests/gpu/family_check.hpp"
#include "tests/kernel_templates/gemm/cases.hpp"

namespace tiletune::gemm {
namespace {

TEST(GemmEdges, OperandsPast2To32ElementsAreRight) {
  TILETUNE_NEEDS_GPU();
  // Only the gaps are huge, which keeps the arithmetic quick. The second case goes through the repacking.
  const std::int64_t ld = (std::int64_t{1} << 25) + 64;
  const std::vector<Spec> specs = {
      Gemm{.m = 136, .n = 64, .k = 64, .type = Type::bf16, .layout = Layout::rcr, .lda = ld, .ldd = ld},
      Gemm{
          .m = 40, .n = 40, .k = 40, .type = Type::bf16, .batch = 3, .stride_b = 64 * ld + 1, .stride_d = 64 * ld + 1}};
  for (const char* family : {"gemm/simt", "gemm/mma", "gemm/wgmma", "gemm/skinny", "gemm/small"}) {
    EXPECT_TRUE(gpu::check_family(family, specs, 1, 0));
  }
}

TEST(GemmEdges, TmaMovesAnEpiloguesMatrices) {
  TILETUNE_NEEDS_GPU();
  for (auto [gemm, config] : gemm::tma_epilogues()) {
    const std::string whole = config + " tma_store=1 staged_epilogue=0 stages=3";
    EXPECT_TRUE(gpu::check_configs("gemm/wgmma", gemm, {whole}));
    gemm.n = 9 * gemm.n.max;
    gemm.fields.clear();
    EXPECT_TRUE(gpu::check_configs("gemm/wgmma", gemm, {whole}));
  }
}

TEST(GemmEdges, TilesEndInTheMiddleOfAStrip) {
  TILETUNE_NEEDS_GPU();
  for (const auto& [gemm, config] : gemm::half_strips()) EXPECT_TRUE(gpu::check_configs("gemm/wgmma", gemm, {config}));
}

TEST(GemmEdges, SplitTermsPairUpWhicheverInputIsOnTheLeft) {
  TILETUNE_NEEDS_GPU();
  const std::string rest = " tile_m=128 tile_n=64 consumers=single cluster_m=1 cluster_n=1 tma_store=1 stages=6";
  EXPECT_TRUE(gpu::check_configs("gemm/wgmma", Gemm{.m = 256, .n = 256, .k = 128, .math = Math::split},
                                 {"swap_ab=0" + rest, "swap_ab=1" + rest}));
}

}  // namespace
}  // namespace tiletune::gemm

#include <gtest/gtest.h>

#include "support/error.hpp"
#include "tests/kernel_templates/family_checks.hpp"
#include "tests/kernel_templates/gemm/cases.hpp"

namespace tiletune::gemm {
namespace {

Gemm int4_gemm(std::int64_t m, std::int64_t n, std::int64_t k) {
  return {.m = m,
          .n = n,
          .k = k,
          .type = Type::bf16,
          .layout = Layout::rcr,
          .b_type = Type::u4,
          .scale_b = ScaleBlock{128, 1}};
}

/// Empty if every family binds or declines.
std::string refusal_of(const Gemm& gemm, const char* target) {
  try {
    for (const FamilyEntry& entry : families()) (void)test::bound(entry.name, gemm, preset(target));
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(QuantisedGemm, ACardWithoutTheTypeNamesTheRemedy) {
  const Gemm fp8{.m = 64, .n = 64, .k = 64, .type = Type::e4m3, .out_type = Type::bf16};
  const Gemm int8{.m = 64, .n = 64, .k = 64, .type = Type::i8, .out_type = Type::bf16};
  EXPECT_NE(refusal_of(fp8, "a100").find("b_type e4m3"), std::string::npos);
  EXPECT_NE(refusal_of(int8, "t4").find("dequantise"), std::string::npos);
  EXPECT_NE(refusal_of(int4_gemm(1, 64, 64), "t4").find("sm_80"), std::string::npos);
  EXPECT_EQ(refusal_of(int8, "a100") + refusal_of(fp8, "l4") + refusal_of(fp8, "h100") + refusal_of(fp8, "b200"), "");
}

TEST(QuantisedGemm, AnySizeHasAKernelWithoutWgmma) {
  for (const Spec& spec : quantised_gemms()) {
    for (const auto& [m, n, k] : {std::array{1, 32, 1}, {3, 64, 40'000}, {3000, 32, 100}}) {
      Gemm gemm = *spec.as<Gemm>();
      gemm.m = m;
      gemm.n = n;
      gemm.k = k;
      gemm.scale_a_strides.clear();
      const auto family = test::bound(size_of(gemm.type) == 1 ? "gemm/mma" : "gemm/weight_only", gemm, preset("l4"));
      EXPECT_FALSE(family->space().configs(1).empty()) << to_json_text(gemm);
    }
  }
}

TEST(QuantisedGemm, MmaSyncCompilesForEveryArchitectureThatHasIt) {
  const std::vector<Spec> specs = quantised_gemms();
  const std::vector<std::pair<int, std::size_t>> cases = {{80, 6}, {80, 9},  {86, 10}, {89, 1},   {89, 5},
                                                          {90, 8}, {100, 3}, {90, 14}, {120, 15}, {121, 4}};
  for (const auto& [architecture, number] : cases) {
    Target target = preset(architecture < 90 ? "l4" : "rtx5090");
    target.architecture = architecture;
    const auto family = test::bound(number < 8 ? "gemm/mma" : "gemm/weight_only", specs.at(number), target);
    EXPECT_FALSE(test::cubin_of(family->source(family->space().configs(1).at(0))).empty()) << architecture;
  }
}

TEST(QuantisedGemm, EveryTunableOfWeightOnlyChangesTheCodeOrThePlan) {
  const std::vector<Spec> specs = {int4_gemm(1, 512, 8192), int4_gemm(16, 4096, 8192), int4_gemm(100, 200, 8192)};
  test::expect_every_tunable_to_matter("gemm/weight_only", specs);
}

TEST(QuantisedGemm, TheShortlistOfWeightOnlyIsNearItsBestByTheModel) {
  for (const auto& [target, gemm] : {std::pair{"h100", int4_gemm(1, 6144, 4096)},
                                     {"h100", int4_gemm(16, 4096, 14336)},
                                     {"l40s", int4_gemm(5, 28672, 4096)},
                                     {"a100", int4_gemm(2000, 4096, 4096)}}) {
    const auto family = test::bound("gemm/weight_only", gemm, preset(target));
    const auto least_us = [&](const std::vector<search::Config>& configs) {
      double least = 1e9;
      for (const search::Config& config : configs) least = std::min(least, family->estimate(config).time_us);
      return least;
    };
    double shortlisted_us = 1e9;
    for (const std::string& text : family->shortlist().value_or(std::vector<std::string>{})) {
      if (const auto config = family->space().try_parse(text))
        shortlisted_us = std::min(shortlisted_us, least_us(family->space().adjustments(*config)));
    }
    EXPECT_LT(shortlisted_us, 1.1 * least_us(family->space().configs())) << to_json_text(gemm);
  }
}

}  // namespace
}  // namespace tiletune::gemm

#include "tuner/runtime/choice.hpp"

#include <set>

#include "search/random.hpp"
#include "tests/tuner/runtime/fixture.hpp"
#include "tuner/engine/predictor.hpp"

namespace tiletune::runtime {
namespace {

using testing::HasSubstr;

const Build always_builds = [](const Choice&) { return std::optional<std::string>(); };

Problem layer_at(std::int64_t m, std::int64_t n = 4096, std::int64_t k = 4096) {
  return problems_of(Gemm{.m = m, .n = n, .k = k, .type = Type::bf16, .layout = Layout::rcr}).front();
}

Choice chosen(const Problem& problem, const History& history = {}) {
  return choose(problem, preset("h100"), history, std::nullopt, always_builds);
}

History with_neighbour(const db::Variant& variant, double distance) {
  return {.neighbours = {{.winner = {variant}, .distance = distance}}};
}

TEST(Choose, PassesOverConfigsThatDoNotFitFailedOrDoNotCompile) {
  const Problem problem = layer_at(1024);
  const Target target = preset("h100");
  engine::Predictor predictor(problem, target);
  const std::vector<engine::Guess> best = predictor.own_choices();
  History history = with_neighbour({"gemm/wgmma", "no_such=1"}, 0);
  history.failures = {predictor.kernel(best[0]).variant("")};
  const Choice choice = choose(problem, target, history, std::nullopt, [&](const Choice& each) {
    return each.kernel.config == predictor.variant(best[1]).config ? std::optional<std::string>("no") : std::nullopt;
  });
  EXPECT_EQ(choice.origin, Origin::predicted);
  EXPECT_EQ(choice.kernel.config, predictor.variant(best[2]).config);
  EXPECT_THAT(error_of([&] { choose(problem, target, {}, std::nullopt, [](const Choice&) { return "it broke"; }); }),
              HasSubstr("it broke"));
}

TEST(Choose, TakesANeighbourOnlyWhereItIsExpectedToBeFast) {
  const db::Variant decoding{"gemm/wgmma", "swap_ab=1 tile_m=16 tile_n=128 consumers=cooperative stages=10"};
  EXPECT_EQ(chosen(layer_at(12, 6144), with_neighbour(decoding, 0.4)).origin, Origin::nearest);
  for (const double distance : {0.0, 4.0}) {
    const Choice choice = chosen(layer_at(256, 6144), with_neighbour(decoding, distance));
    EXPECT_EQ(choice.origin, Origin::predicted);
    EXPECT_EQ(choice.kernel.config, chosen(layer_at(256, 6144)).kernel.config);
  }
}

TEST(Choose, WeighsAnOutclassedFamilyOnlyForANearNeighbour) {
  const auto is_offered = [](double distance) {
    const Problem problem = layer_at(1024);
    const History history = with_neighbour({"gemm/mma", "tile_m=128 tile_n=128 warp_m=64 warp_n=64"}, distance);
    const Build not_wgmma = [](const Choice& each) {
      return each.kernel.family == "gemm/wgmma" ? std::optional<std::string>("no") : std::nullopt;
    };
    try {
      return choose(problem, preset("h100"), history, std::nullopt, not_wgmma).origin == Origin::nearest;
    } catch (const Error&) {
      return false;
    }
  };
  EXPECT_TRUE(is_offered(1));
  EXPECT_FALSE(is_offered(5));
}

TEST(Choose, PrefersAFasterNeighbourToANearerOne) {
  const db::Variant fast = chosen(layer_at(4096)).kernel.variant("");
  History history = with_neighbour({"gemm/wgmma", "tile_m=64 tile_n=64 consumers=single"}, 0.1);
  history.neighbours.push_back({.winner = {fast}, .distance = 6});
  const Choice choice = chosen(layer_at(4096), history);
  EXPECT_EQ(choice.origin, Origin::nearest);
  EXPECT_EQ(choice.kernel.config, fast.config);
}

TEST(Choose, OverrulesASlowNeighbourOfAKindThatHasNoShortlist) {
  const Stencil smoothing{.shape = {1 << 24}, .steps = 64, .update = "u.next = (u[-1] + u[1]) / 2"};
  const Problem problem = problems_of(smoothing).front();
  const db::Variant fast = chosen(problem).kernel.variant("");
  EXPECT_EQ(chosen(problem, with_neighbour(fast, 0.1)).origin, Origin::nearest);
  EXPECT_EQ(chosen(problem, with_neighbour(fast, 3)).origin, Origin::nearest);
  EXPECT_EQ(chosen(problem, with_neighbour({"stencil/direct", ""}, 3)).origin, Origin::predicted);
}

TEST(Shortlist, ServesALanguageModelAtAnyLengthFromAFewBinariesThatOneMissForesees) {
  std::set<std::string> foreseen, used;
  for (const Source& source : engine::repertoire_of(layer_at(16, 6144), preset("h100")).sources)
    foreseen.insert(source.hash());
  search::Random random(1);
  for (const auto& [n, k] : {std::pair{6144, 4096}, {4096, 4096}, {28672, 4096}, {4096, 14336}}) {
    for (int i = 0; i < 30; ++i) {
      const auto m = static_cast<std::int64_t>(1 + random.below(i % 2 == 0 ? 8192 : 256));
      used.insert(chosen(layer_at(m, n, k)).kernel.source.hash());
    }
  }
  EXPECT_THAT(used, testing::IsSubsetOf(foreseen));
  EXPECT_LE(foreseen.size(), 16U);
}

TEST(Shortlist, IsExpectedToBeNearlyAsFastAsTheWholeSpace) {
  const std::vector<FamilyEntry> wgmma = engine::families_matching("gemm/wgmma");
  for (const std::int64_t m : {1, 40, 200, 384, 1100, 2900, 7000}) {
    const Problem problem = layer_at(m);
    const double best_us = engine::predict(problem, preset("h100"), 1, wgmma).front().estimate.time_us;
    EXPECT_LT(chosen(problem).kernel.estimate.time_us, 1.15 * best_us) << m;
  }
}

TEST(Shortlist, HasAKernelForEveryTypeLayoutAndShapeOfLayer) {
  const std::vector<std::pair<Type, Math>> types{{Type::f16, Math::exact},
                                                 {Type::f32, Math::exact},
                                                 {Type::f32, Math::tf32},
                                                 {Type::f32, Math::split},
                                                 {Type::f64, Math::exact}};
  for (const char* name : {"t4", "a100", "h100", "rtx5090"}) {
    const Target target = preset(name);
    for (const auto& [type, math] : types) {
      for (const Layout layout : {Layout::rcr, Layout::rrr, Layout::ccc}) {
        for (const std::int64_t m : {1, 12, 24, 50, 3001}) {
          const Problem problem =
              problems_of(Gemm{.m = m, .n = 2048, .k = 1024, .type = type, .layout = layout, .math = math}).front();
          EXPECT_FALSE(engine::Predictor(problem, target).shortlisted().empty()) << name << ' ' << problem.key;
        }
      }
    }
  }
}

}  // namespace
}  // namespace tiletune::runtime

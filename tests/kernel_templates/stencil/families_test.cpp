#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "kernel_templates/family.hpp"
#include "kernel_templates/stencil/common/repeats.hpp"
#include "kernel_templates/stencil/fused/scatter.hpp"
#include "search/random.hpp"
#include "tests/kernel_templates/family_checks.hpp"
#include "tests/kernel_templates/stencil/samples.hpp"
#include "tuner/compile/compile.hpp"

namespace tiletune::stencil {
namespace {

using test::bound;
using testing::HasSubstr;

/// The model's choice, and its time for a step.
std::pair<double, search::Config> favourite(const Family& family) {
  std::pair<double, search::Config> best{HUGE_VAL, {}};
  for (const search::Config& config : family.space().configs())
    best = std::min(best, {family.estimate(config).time_us, config});
  return best;
}

TEST(StencilFamilies, DirectServesEveryShortUpdate) {
  Stencil strided = samples::box({7, 9}, Type::f64, 1, {});
  strided.strides = {2, 14};
  std::vector<Stencil> stencils = samples::unfusable();
  stencils.insert(stencils.end(), {strided, samples::box({1, 1, 1}, Type::f64, 1, {Boundary::mirror}, 7),
                                   samples::box({std::int64_t{1} << 35}, Type::f32, 1, {})});
  for (const Stencil& stencil : stencils) {
    const auto family = bound("stencil/direct", stencil, preset("t4"));
    const auto [time_us, config] = favourite(*family);
    ASSERT_TRUE(std::isfinite(time_us)) << to_json_text(stencil).substr(0, 200);
    EXPECT_EQ(family->plan(config).workspace_bytes, 0);
  }
}

TEST(StencilFamilies, ALongUpdateIsLeftToTheTable) {
  for (const Stencil& stencil : samples::long_updates()) {
    const Problem problem = problem_of(stencil);
    for (const FamilyEntry& entry : families()) {
      const auto family = entry.bind(problem, preset("h100"));
      EXPECT_EQ(family && !family->space().configs(1).empty(), entry.name == "stencil/table") << entry.name;
    }
  }
}

TEST(StencilFamilies, StepsAreFusedOnlyWhereTheResultIsTheSame) {
  for (const Stencil& stencil : samples::unfusable()) {
    EXPECT_EQ(bound("stencil/fused", stencil), nullptr);
    EXPECT_EQ(bound("stencil/resident", stencil), nullptr);
  }
  for (const Stencil& stencil : samples::fusable()) {
    const auto family = bound(stencil.shape.size() == 1 ? "stencil/resident" : "stencil/fused", stencil);
    ASSERT_NE(family, nullptr);
    const Plan plan = family->plan(favourite(*family).second);
    EXPECT_EQ(plan.passes.front().depth, 1);
    EXPECT_GT(plan.passes.back().depth, 1);
    const std::int64_t copy_bytes = round_up(problem_of(stencil).as<Grid>()->cells() * size_of(stencil.type), 256);
    EXPECT_EQ(plan.workspace_bytes, stencil.update == samples::waves_2d ? 4 * copy_bytes : 0);
  }
}

TEST(StencilFamilies, WhatCannotFuseSaysWhy) {
  using enum Boundary;
  const auto advice = [](std::int64_t cells, std::int64_t steps, Boundary boundary, const std::string& update) {
    const Stencil stencil{.shape = {cells}, .steps = steps, .boundary = {boundary}, .update = update};
    std::string text = problem_of(stencil).advice;
    EXPECT_EQ(bound("stencil/resident", stencil) != nullptr, text.empty()) << update;
    return text;
  };
  EXPECT_EQ(advice(3, 2, mirror, "u.next = u[2]"), "");
  EXPECT_THAT(advice(2, 2, mirror, "u.next = u[2]"), HasSubstr("give it more than 2 cells"));
  EXPECT_THAT(advice(99, 1, halo, "u.next = u[1]"), HasSubstr("the halo of axis 0 would go stale; give it 'ghosts'"));
  EXPECT_THAT(advice(99, 1, fixed, "u.next = u[1]"), HasSubstr("steps is 1"));
  EXPECT_EQ(advice(99, 4, fixed, "u.next = u[1] - u.prev"), "");
  EXPECT_THAT(advice(99, 3, fixed, "u.next = u[1] - u.prev"), HasSubstr("at least 4 steps"));
  EXPECT_THAT(advice(99, 9, fixed, "u.next = u.prev; v.next = u.next[1]"), HasSubstr("'u_old.next = u'"));
  EXPECT_EQ(advice(99, 1, fixed, "u.next = w[8]; w.next = u.next[8]"), "");
  EXPECT_THAT(advice(99, 1, fixed, "u.next = w[8]; v.next = u.next[8]; w.next = v.next[1]"),
              HasSubstr("reach 17 cells"));
}

TEST(StencilFamilies, AStencilFusesUnlessItsRowsOrTypesAreTooWide) {
  Stencil stencil = samples::of_update({99, 99}, Type::f32, 9, {}, samples::star_2d);
  stencil.strides = {2, 200};
  EXPECT_THAT(problem_of(stencil).advice, HasSubstr("no axis has adjacent cells"));
  stencil.strides = {1, 200};
  EXPECT_EQ(problem_of(stencil).advice, "");
  stencil.fields["u"].type = Type::f64;
  EXPECT_THAT(problem_of(stencil).advice, HasSubstr("'u' is stored in a wider type"));
}

TEST(StencilFamilies, TheOrderOfAxesAndABatchChangeNoChoice) {
  const auto choice = [](const Stencil& stencil) {
    const auto family = bound("stencil/fused", stencil);
    const auto [time_us, config] = favourite(*family);
    return std::pair(time_us, family->space().text(config));
  };
  const Stencil rows = samples::of_update({3000, 4000}, Type::f32, 48, {}, "u.next = a*u[-2,0] + u[0,1]");
  Stencil columns = samples::of_update({4000, 3000}, Type::f32, 48, {}, "u.next = a*u[0,-2] + u[1,0]");
  columns.strides = {1, 4000};
  EXPECT_EQ(choice(columns), choice(rows));
  EXPECT_EQ(choice(samples::of_update({1, 3000, 4000}, Type::f32, 48, {}, "u.next = a*u[0,-2,0] + u[0,0,1]")),
            choice(rows));
}

TEST(StencilFamilies, ArithmeticThatRepeatsAtAnOffsetIsFound) {
  const auto share = [](const char* update) {
    return repeated_share(problem_of(Stencil{.shape = {9, 9}, .update = update}).as<Grid>()->program);
  };
  EXPECT_EQ(share("u.next = u*u[0,1] + sqrt(u*u[1,0]) + sqrt(v*u[1,0])"), 0);
  EXPECT_DOUBLE_EQ(share("f = sqrt(u + u[0,1]); u.next = f[1,0] - f[0,-1]"), 2.0 / 5);
}

TEST(StencilFamilies, ACallWithoutCopiesOfItsFieldsStillHasRoomForItsPoints) {
  const auto family = bound("stencil/fused", samples::shot({500, 640}, Type::f32, 20));
  const Plan plan = family->plan(favourite(*family).second);
  EXPECT_EQ(plan.optional_workspace_bytes, 2 * 500 * 640 * 4);
  EXPECT_GT(plan.workspace_bytes - plan.optional_workspace_bytes, 2 * 4 * max_points);
}

TEST(StencilFamilies, RemaindersOfCoordinatesAreWholeNumbersWhileTheirSumsAreExact) {
  const auto facts = [](std::int64_t cells, const std::string& value) {
    const Stencil stencil{.shape = {cells}, .update = "u.next = u + " + value};
    const auto family = bound("stencil/direct", stencil);
    const bool is_whole = family->source(family->space().parse("")).text.find("Whole(cell") != std::string::npos;
    return std::pair(is_whole, problem_of(stencil).signature.last_step);
  };
  constexpr std::int64_t exact = 1 << 24;
  EXPECT_EQ(facts(1000, "mod(index(0) + step(), 2)"), std::pair(true, exact - 1064));
  EXPECT_EQ(facts(1000, "mod(index(0) - 4*step(), 3)"), std::pair(true, (exact - 1064) / 4));
  EXPECT_EQ(facts(1000, "mod(index(0) + step(), 2.5)"), std::pair(false, exact));
  EXPECT_EQ(facts(1000, "mod(index(0)/2 + step(), 2)"), std::pair(false, exact));
  EXPECT_EQ(facts(exact - 100, "mod(index(0) + step(), 2)"), std::pair(false, exact));
}

TEST(StencilFamilies, OnlyDeepPassesUseTheWorkspace) {
  for (const char* name : {"stencil/fused", "stencil/resident"}) {
    const auto family = bound(name, samples::of_update({500, 600}, Type::f32, 20, {}, samples::waves_2d));
    const Plan plan = family->plan(favourite(*family).second);
    EXPECT_EQ(plan.optional_workspace_bytes, plan.workspace_bytes);
    for (const Pass& pass : plan.passes) {
      const auto in_workspace = [](const Slot& slot) {
        const auto* pointer = std::get_if<slot::Pointer>(&slot.value);
        return pointer != nullptr && pointer->operand == slot::Pointer::workspace;
      };
      EXPECT_EQ(std::ranges::any_of(pass.launches.front().slots, in_workspace), &pass != &plan.passes.front());
    }
  }
}

TEST(StencilFamilies, TheModelPipelinesLargeGridsAndKeepsSmallOnesResident) {
  const auto time_us = [](const char* family, std::int64_t side) {
    return favourite(*bound(family, samples::of_update({side, side}, Type::f32, 480, {}, samples::star_2d))).first;
  };
  EXPECT_LT(time_us("stencil/fused", 16384), time_us("stencil/resident", 16384));
  EXPECT_LT(4 * time_us("stencil/fused", 16384), time_us("stencil/direct", 16384));
  EXPECT_LT(time_us("stencil/resident", 512), time_us("stencil/fused", 512));
  EXPECT_LT(2 * time_us("stencil/resident", 512), time_us("stencil/direct", 512));
}

/// Nsight Compute on an H100 counts 2.0 ways for loads without padding, 1.06 and 1.83 for stores, and 39% of a sector.
TEST(StencilFamilies, ANarrowTilesConflictsAndSectorsAreAsMeasured) {
  const auto family = bound("stencil/tiled", samples::of_update({192, 256, 320}, Type::f32, 1, {}, samples::star_3d));
  const auto demand_with = [&](const std::string& padding) {
    return family
        ->estimate(family->space().parse("streaming=1 vector=1 threads_x=8 threads_y=8 cells_y=2 padding=" + padding +
                                         " load_path=plain ahead=1 params=constant chunk=32"))
        .demand;
  };
  EXPECT_EQ(demand_with("0").load_conflict_ways, 2);
  EXPECT_EQ(demand_with("0").store_conflict_ways, 1);
  EXPECT_EQ(demand_with("1").store_conflict_ways, 2);
  EXPECT_NEAR(demand_with("0").sector_use, 0.39, 0.03);
}

TEST(StencilFamilies, AScatteredBoxReadsOnlyItsNewestPlane) {
  const fused::Scattered scattered =
      fused::scatter(*problem_of(samples::box({9, 9, 9}, Type::f32, 2, {})).as<stencil::Grid>());
  const std::vector<Read>& reads = scattered.grid.program.stages[0].reads;
  EXPECT_EQ(scattered.partial_count, 2);
  EXPECT_EQ(reads.size(), 9);
  EXPECT_TRUE(std::ranges::all_of(reads, [](const Read& read) { return read.offset[0] == 1; }));
}

TEST(StencilFamilies, CornersMeetEveryRequirementAndArePrunedAsTheirNamesSay) {
  for (const samples::Corner& corner : samples::corners()) {
    const auto family = bound(corner.family, corner.stencil, preset(corner.target));
    const search::Config config = family->space().parse(corner.config);
    ASSERT_EQ(family->space().violation(config, search::Rules::required), std::nullopt) << corner.name;
    EXPECT_EQ(family->space().violation(config).has_value(), corner.name.starts_with("Pruned")) << corner.name;
    EXPECT_FALSE(family->source(config).text.empty()) << corner.name;  // Sanitised builds compile no corner.
  }
}

TEST(StencilFamilies, PrunedAndComposedCornersCompile) {
  for (const samples::Corner& corner : samples::corners()) {
    if (!corner.name.starts_with("Pruned") && corner.stencil.update.find("index(") == std::string::npos &&
        corner.stencil.sides.empty() && corner.stencil.fields.empty())
      continue;
    const auto family = bound(corner.family, corner.stencil, preset(corner.target));
    const compile::Compiled binary = compile::compile(family->source(family->space().parse(corner.config)));
    EXPECT_TRUE(binary.ok()) << corner.name << "\n" << binary.log;
  }
}

TEST(StencilFamilies, BulkCopiesCallNothingInTheDriver) {
  for (const int architecture : {90, 100, 120, 121}) {
    const auto family = bound("stencil/fused", samples::fusable()[1], test::target_with(architecture));
    EXPECT_FALSE(test::cubin_of(family->source(family->space().parse("bulk=1 batch=3"))).empty());
  }
}

/// Or else comparing binaries would prove nothing.
TEST(StencilFamilies, AMemberThatTheKernelIgnoresLeavesItsBinaryAlone) {
  const auto family = bound("stencil/tiled", samples::fusable()[1]);
  const Source source = family->source(family->space().parse(""));
  Source other = source;
  other.text.insert(other.text.find("  return g;"), "  g.chunk = 7;\n");
  EXPECT_TRUE(test::machine_code_of(other) == test::machine_code_of(source));
}

TEST(StencilTable, EveryTunableMattersAndEveryArchitectureCompiles) {
  const std::vector<Stencil> stencils = samples::long_updates();
  test::expect_every_tunable_to_matter("stencil/table", std::vector<Spec>(stencils.begin(), stencils.end()));
  for (const int architecture : test::architectures) {
    const auto family = bound("stencil/table", stencils[1 + architecture % 3], test::target_with(architecture));
    EXPECT_FALSE(test::cubin_of(family->source(family->space().parse(""))).empty());
  }
}

class StencilFamily : public testing::TestWithParam<const char*> {};

TEST_P(StencilFamily, SizesAreNotCompiledIn) {
  const auto small = bound(GetParam(), samples::of_update({3000, 4000}, Type::f32, 50, {}, samples::star_2d));
  const auto large = bound(GetParam(), samples::of_update({9001, 5004}, Type::f32, 99, {}, samples::star_2d));
  const search::Config config = favourite(*small).second;
  EXPECT_EQ(small->source(config).hash(), large->source(large->space().parse(small->space().text(config))).hash());
}

TEST_P(StencilFamily, TheDefaultsAreAValidConfig) {
  for (const Stencil& stencil : samples::fusable()) {
    const auto family = bound(GetParam(), stencil);
    if (!family) continue;
    EXPECT_EQ(family->space().violation(family->space().parse("")), std::nullopt) << problem_of(stencil).key;
  }
}

TEST_P(StencilFamily, PrunedConfigsHaveAnEstimateAndAPlanThatFits) {
  for (const Stencil& stencil : samples::fusable()) {
    const Target target = preset(stencil.type == Type::f64 ? "t4" : "h100");
    const auto family = bound(GetParam(), stencil, target);
    if (!family) continue;
    for (const search::Config& config : family->space().configs(200, 1, search::Rules::required)) {
      const double time_us = family->estimate(config).time_us;
      EXPECT_TRUE(time_us > 0 && std::isfinite(time_us)) << family->space().text(config);
      for (const Pass& pass : family->plan(config).passes) {
        const Launch& launch = pass.launches.at(0);
        EXPECT_TRUE(launch.grid.x > 0 && launch.block.x <= 1024 && launch.shared_bytes <= target.shared_bytes_per_block)
            << family->space().text(config);
      }
    }
  }
}

TEST_P(StencilFamily, EveryTunableChangesTheCodeOrThePlan) {
  const std::vector<Stencil> stencils = samples::fusable();
  test::expect_every_tunable_to_matter(GetParam(), std::vector<Spec>(stencils.begin(), stencils.end()));
}

TEST_P(StencilFamily, CompilesForEveryArchitecture) {
  search::Random random(2);
  const std::vector<Stencil> stencils = samples::fusable();
  std::size_t turn = 0;
  for (const int architecture : test::architectures) {
    const Target target = test::target_with(architecture);
    std::unique_ptr<Family> family;
    while (!family) family = bound(GetParam(), stencils[turn++ % stencils.size()], target);
    const std::vector<search::Config> configs = family->space().configs();
    const search::Config config = configs.at(random.below(configs.size()));
    EXPECT_FALSE(test::cubin_of(family->source(config)).empty());
    for (const Pass& pass : family->plan(config).passes)
      EXPECT_TRUE(architecture >= 90 || !pass.launches.at(0).overlaps_previous);
  }
}

INSTANTIATE_TEST_SUITE_P(, StencilFamily,
                         testing::Values("stencil/direct", "stencil/tiled", "stencil/fused", "stencil/resident"),
                         [](const auto& parameter) { return std::string(parameter.param + 8); });

}  // namespace
}  // namespace tiletune::stencil

// The corners of each stencil family that random stencils seldom reach.
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "kernel_templates/stencil/families.hpp"
#include "tests/emulator/check.hpp"
#include "tests/emulator/comparisons.hpp"
#include "tests/emulator/emulator.hpp"
#include "tests/kernel_templates/stencil/samples.hpp"

namespace tiletune::emulator {
namespace {

class StencilCorner : public testing::TestWithParam<stencil::samples::Corner> {};

TEST_P(StencilCorner, MatchesTheEvaluator) {
  const auto& corner = GetParam();
  const Subject subject(corner.family, corner.stencil, corner.target);
  ASSERT_TRUE(subject.is_served());
  EXPECT_TRUE(subject.check(corner.config, 1));
}

INSTANTIATE_TEST_SUITE_P(Families, StencilCorner, testing::ValuesIn(stencil::samples::corners()),
                         [](const auto& test) { return test.param.name; });

TEST(StencilTextures, AKernelThatGetsNoneLoadsByAddress) {
  const Problem problem = problems_of(stencil::samples::box({9, 12}, Type::f32, 1, {})).front();
  const auto family = stencil::bind_direct(problem, preset("h100"));
  const search::Config config = family->space().parse(
      "vector=4 threads_x=16 threads_y=4 vectors_x=1 cells_y=1 cells_z=1 load_path=texture params=constant");
  Plan plan = family->plan(config);
  const auto is_texture = [](const Slot& slot) { return std::holds_alternative<slot::Texture>(slot.value); };
  ASSERT_EQ(std::erase_if(plan.passes[0].launches[0].slots, is_texture), 2);
  const auto compare = [&] {
    Emulator emulator(compile(family->source(config), "tiletune::stencil::direct", plan), 1);
    search::Random random(1);
    compare_stencil(problem, plan, emulator, random);
  };
  EXPECT_EQ(isolated(compare), "");
}

}  // namespace
}  // namespace tiletune::emulator

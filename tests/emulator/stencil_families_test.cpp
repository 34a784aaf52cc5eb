// The corners of each stencil family that random stencils seldom reach.
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tests/emulator/check.hpp"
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

}  // namespace
}  // namespace tiletune::emulator

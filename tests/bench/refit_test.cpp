#include "bench/refit/refit.hpp"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "kernel_templates/family.hpp"
#include "kernel_templates/model/fitted.hpp"
#include "problems/stencil/kind.hpp"
#include "tiletune/error.hpp"
#include "tiletune/stencil.hpp"
#include "tuner/engine/kernel_choice.hpp"
#include "tuner/measure/target_json.hpp"

namespace tiletune::refit {
namespace {

using testing::HasSubstr;

/// An export in which every trial of stencil/resident took just what the model expects.
nlohmann::json trials_as_estimated() {
  Stencil heat;
  heat.update = "u.next = u + 0.1 * (u[1,0] + u[-1,0] + u[0,1] + u[0,-1])";
  heat.shape = {512, 512};
  heat.steps = 100;
  const Problem problem = problems_of(heat).front();
  const Target target = preset("h100");
  const FamilyEntry& entry = *std::ranges::find(families(), "stencil/resident", &FamilyEntry::name);
  const auto family = entry.bind(problem, target);
  nlohmann::json trials = {{{"template_hash", entry.template_hash()}, {"config", ""}, {"time_us", nullptr}},
                           {{"template_hash", "older"}, {"config", ""}, {"time_us", 1}}};
  for (const search::Config& config : family->space().configs(40)) {
    trials.push_back({{"template_hash", engine::kernel_choice(entry, *family, config).variant("").template_hash},
                      {"config", family->space().text(config)},
                      {"time_us", 100 * family->estimate(config).time_us}});
  }
  return {{{"spec", to_json_text(problem.spec)}, {"target", measure::to_json_text(target)}, {"trials", trials}}};
}

TEST(Refit, RecoversAConstantFromTheTimesThatItCaused) {
  const auto group = std::ranges::find(model::fitted_constants(), "stencil/resident", &model::FittedConstants::owner);
  const std::vector<double> defaults(group->values.begin(), group->values.end());
  ASSERT_TRUE(group->declaration.starts_with("barrier_us = "));
  group->values[0] = 0.1;
  const nlohmann::json exported = trials_as_estimated();
  group->values[0] = defaults[0];

  const std::string report = refit("stencil/resident", exported);
  EXPECT_THAT(report, HasSubstr(fmt::format(" 0.000 after\nbarrier_us = 0.1,  // was {}\n", defaults[0])));
  EXPECT_THAT(report, testing::Not(HasSubstr("0.000 before")));
  for (std::size_t i = 1; i < defaults.size(); ++i) EXPECT_NEAR(group->values[i] / defaults[i], 1, 0.02) << report;
  std::ranges::copy(defaults, group->values.begin());
}

TEST(Refit, EveryConstantIsPositiveAndHasAName) {
  for (const model::FittedConstants& group : model::fitted_constants()) {
    EXPECT_THAT(std::vector(group.values.begin(), group.values.end()), testing::Each(testing::Gt(0))) << group.owner;
    EXPECT_EQ(std::ranges::count(group.declaration, ',') + 1, std::ssize(group.values)) << group.owner;
  }
}

TEST(Refit, RefusesAnUnknownOwnerAndAnEmptyExport) {
  EXPECT_THROW(refit("stencil/none", trials_as_estimated()), Error);
  EXPECT_THROW(refit("model", nlohmann::json::array()), Error);
}

}  // namespace
}  // namespace tiletune::refit

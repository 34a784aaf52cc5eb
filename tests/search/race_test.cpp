#include "search/race.hpp"

#include <gmock/gmock.h>

#include "search/random.hpp"

namespace tiletune::search {
namespace {

/// Lanes with these true times, on a GPU whose speed wanders by a third from round to round.
std::vector<std::vector<double>> drifting_race(const std::vector<double>& times, int rounds, double noise,
                                               int seed = 1) {
  Random random(seed);
  std::vector<std::vector<double>> lanes(times.size());
  for (int round = 0; round < rounds; ++round) {
    const double slowdown = 1 + random.uniform() / 3;
    for (std::size_t i = 0; i < times.size(); ++i)
      lanes[i].push_back(times[i] * slowdown * (1 + noise * random.uniform()));
  }
  return lanes;
}

TEST(Race, SeesThroughDrift) {
  const auto result = standings(drifting_race({103, 100, 100.4}, 9, 0.002));
  EXPECT_TRUE(result[0].beaten());
  EXPECT_EQ(result[1].ratio, 1);
  EXPECT_TRUE(result[2].tied());
  EXPECT_TRUE(std::ranges::all_of(result, &Standing::settled));
}

TEST(Race, NoiseRarelyBeatsTheTrulyFaster) {
  int mistakes = 0;
  for (int seed = 0; seed < 1000; ++seed) mistakes += standings(drifting_race({100, 102}, 5, 0.1, seed))[0].beaten();
  EXPECT_LT(mistakes, 10);
}

TEST(Race, ManyRoundsSeeThroughNoise) {
  const auto result = standings(drifting_race({100, 102}, 400, 0.1));
  EXPECT_TRUE(result[1].settled());
  EXPECT_FALSE(result[1].tied());
}

TEST(Race, OneInterruptionChangesNothing) {
  auto lanes = drifting_race({100, 105}, 5, 0);
  lanes[0][2] *= 10;
  EXPECT_NEAR(standings(lanes)[1].ratio, 1.05, 1e-9);
}

TEST(Race, TwoRoundsSettleNothing) { EXPECT_FALSE(standings(drifting_race({100, 150}, 2, 0))[1].settled()); }

}  // namespace
}  // namespace tiletune::search

#include "search/strategy.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "search/feature_model.hpp"
#include "search/patience.hpp"
#include "tests/search/spaces.hpp"
#include "tiletune/error.hpp"

namespace tiletune::search {
namespace {

using TimeOf = std::function<double(Point)>;

Domain domain_of(const std::vector<Space>& spaces) {
  Domain domain;
  for (const Space& space : spaces) domain.add(space.axes(), space.configs());
  return domain;
}

/// 1 where each of the first four axes has the index `centre`, and more elsewhere.
double bowl(const Config& config, int centre) {
  double time = 1;
  for (int axis = 0; axis < 4; ++axis) time *= 1 + 0.1 * std::abs(config.index[axis] - centre);
  return time;
}

/// The points in the order proposed. Each batch is told only after the next is asked for, as when compiles overlap.
std::vector<Point> run(Strategy& strategy, std::size_t batches, const TimeOf& time_of) {
  std::vector<Point> points;
  for (std::size_t told = 0; batches > 0; --batches) {
    const std::size_t asked = points.size();
    std::ranges::copy(strategy.ask(4), std::back_inserter(points));
    for (; told < asked; ++told) strategy.tell(points[told], time_of(points[told]));
  }
  return points;
}

double best_of(const std::vector<Point>& points, const TimeOf& time_of) {
  return time_of(std::ranges::min(points, {}, time_of));
}

class EveryStrategy : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, EveryStrategy, testing::ValuesIn(strategy_names()),
                         [](const auto& each) { return each.param; });

TEST_P(EveryStrategy, ProposesEachPointOfEveryRegionOnce) {
  const Domain domain = domain_of({cube(2, 5), cube(0, 1), cube(3, 2)});
  const std::vector<TimeOf> landscapes{
      [&](Point point) { return point % 3 == 0 ? failed : bowl(domain.config(point), 1); },
      [](Point) { return failed; }, [](Point) { return 1.0; }};
  for (const TimeOf& time_of : landscapes) {
    for (const Guidance& guidance : {Guidance{}, Guidance{[](Point point) { return 1.0 + point; }}}) {
      const auto points = run(*make_strategy(GetParam(), domain, 1, guidance), 12, time_of);
      EXPECT_EQ(points.size(), domain.size());
      EXPECT_EQ(std::set(points.begin(), points.end()).size(), domain.size());
    }
  }
}

TEST_P(EveryStrategy, RepeatsWithTheSameSeed) {
  const Domain domain = domain_of({cube(4, 7)});
  const auto points = [&](std::uint64_t seed) {
    return run(*make_strategy(GetParam(), domain, seed), 8, [&](Point point) { return bowl(domain.config(point), 2); });
  };
  EXPECT_EQ(points(5), points(5));
  EXPECT_EQ(points(5) == points(6), GetParam() == "exhaustive");
}

TEST_P(EveryStrategy, TakesSuggestionsFirstButNeverAKnownPoint) {
  const Domain domain = domain_of({cube(1, 4)});
  const auto strategy = make_strategy(GetParam(), domain, 0);
  strategy->tell(1, failed);
  for (const Point point : {1, 3, 3, 2}) strategy->suggest(point);
  EXPECT_THAT(strategy->ask(9), testing::ElementsAre(3, 2, 0));
}

TEST(Strategies, ThoseThatLearnBeatRandom) {
  const Domain domain = domain_of({cube(4, 8)});
  const TimeOf time_of = [&](Point point) { return bowl(domain.config(point), 5); };
  const auto mean_best = [&](const char* name) {
    double sum = 0;
    for (int seed = 0; seed < 10; ++seed) sum += best_of(run(*make_strategy(name, domain, seed), 30, time_of), time_of);
    return sum / 10;
  };
  for (const char* name : {"local", "annealing", "genetic"}) EXPECT_LT(mean_best(name), mean_best("random")) << name;
}

TEST(Strategies, AMisspeltNameGetsASuggestion) {
  EXPECT_THAT([] { check_strategy_name("anealing"); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("'annealing'")));
}

TEST(ModelSearch, CorrectsGuidanceThatIsOff) {
  const Domain domain = domain_of({cube(4, 8)});
  const TimeOf time_of = [&](Point point) { return bowl(domain.config(point), 5); };
  const Guidance guidance{[&](Point point) { return std::sqrt(bowl(domain.config(point), 3)); }};
  EXPECT_EQ(best_of(run(*make_strategy("model", domain, 0, guidance), 16, time_of), time_of), 1);
}

TEST(ModelSearch, MovesToAnUnderratedRegionAndIgnoresAHopelessOne) {
  const Domain domain = domain_of({cube(4, 5), cube(4, 5), cube(4, 5)});
  const auto scaled = [&](std::array<double, 3> factors) {
    return [&domain, factors](Point point) { return factors[domain.region_of(point)] * bowl(domain.config(point), 2); };
  };
  const TimeOf time_of = scaled({1.5, 1, 10});
  const auto points = run(*make_strategy("model", domain, 0, {scaled({1, 1.2, 10})}), 8, time_of);
  EXPECT_EQ(best_of(points, time_of), 1);
  EXPECT_EQ(std::ranges::count(points, 2, [&](Point point) { return domain.region_of(point); }), 0);
}

TEST(ModelSearch, LearnsWhereConfigsFail) {
  const Domain domain = domain_of({cube(4, 8)});
  const TimeOf time_of = [&](Point point) {
    return domain.config(point).index[0] < 4 ? failed : bowl(domain.config(point), 5);
  };
  const auto failures = [&](const char* name) {
    return std::ranges::count(run(*make_strategy(name, domain, 0), 15, time_of), failed, time_of);
  };
  EXPECT_LT(failures("model"), 0.75 * failures("random"));
}

TEST(ModelSearch, LearnsFromFeaturesWhatTheAxesDoNotShow) {
  const Domain domain = domain_of({cube(4, 5)});
  const auto spills = [](Point point) { return static_cast<double>(Random(point).below(2)); };
  const TimeOf time_of = [&](Point point) { return bowl(domain.config(point), 3) * (1 + spills(point)); };
  const auto spilling_trials = [&](bool is_described) {
    const auto strategy = make_strategy("model", domain, 0);
    for (Point point = 0; is_described && point < domain.size(); ++point) strategy->describe(point, {spills(point), 0});
    return std::ranges::count(run(*strategy, 15, time_of), 1.0, spills);
  };
  EXPECT_LT(2 * spilling_trials(true), spilling_trials(false));
}

TEST(FeatureModel, GuessesTheFeaturesOfOtherPoints) {
  const Domain domain = domain_of({cube(1, 2), cube(3, 6)});
  const auto occupancy = [&](Point point) { return std::log2(1 + domain.config(point).index[1]) / 3; };
  std::map<Point, Features> known{{0, {9, 9}}};
  for (Point point = 2; point < domain.size(); point += 7) known[point] = {0.5, occupancy(point)};
  const std::vector<Point> points{2, 3, 50, 111, 200};
  const std::vector<Features> guessed = FeatureModel(domain, 1).at(points, known);
  for (std::size_t i = 0; i < points.size(); ++i) {
    EXPECT_EQ(guessed[i][0], 0);
    EXPECT_NEAR(guessed[i][1] - guessed[0][1], occupancy(points[i]) - occupancy(2), 0.05);
  }
}

TEST(ModelSearch, PrefersCheapTrials) {
  const Domain domain = domain_of({cube(4, 6)});
  const auto cost = [](Point point) { return point % 7 == 0 ? 1.0 : 4.0; };
  const auto points = make_strategy("model", domain, 0, {[](Point) { return 1.0; }, cost})->ask(8);
  EXPECT_GE(std::ranges::count(points, 1.0, cost), 6);
}

TEST(Patience, RunsOutAfterAFixedEffortWithoutARealGain) {
  Patience patience(3);
  patience.note(failed, 10);
  EXPECT_FALSE(patience.exhausted());
  patience.note(100, 1);
  patience.note(99, 2);
  EXPECT_FALSE(patience.exhausted());
  EXPECT_TRUE(patience.exhausted(1));
  patience.note(98, 2);
  EXPECT_FALSE(patience.exhausted(2)) << "two small gains make a real one";
}

}  // namespace
}  // namespace tiletune::search

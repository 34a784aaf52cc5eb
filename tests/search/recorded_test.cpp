#include "search/recorded.hpp"

#include <gmock/gmock.h>

#include "search/strategy.hpp"
#include "tiletune/error.hpp"

namespace tiletune::search {
namespace {

using testing::ElementsAre;

TEST(RecordedSpace, ReadsNumbersWordsAndFailuresInAnyOrder) {
  const RecordedSpace space = parse_recorded_space(
      "\xEF\xBB\xBFtile,same,load,Status,time_ms,note\r\n"
      "128,1,texture,ok,2.5,\"fast, mostly\"\r\n"
      "\r\n"
      "32,1,global,compile_error,,\r\n"
      "32.0,1,texture,OK, 4 ,");
  const std::vector<Axis>& axes = space.domain.regions().front().axes;
  ASSERT_EQ(axes.size(), 2U);
  EXPECT_THAT(axes[0].values, ElementsAre(32, 128));
  EXPECT_THAT(axes[1].labels, ElementsAre("global", "texture"));
  EXPECT_THAT(space.times_ms, ElementsAre(failed, 4, 2.5));
  EXPECT_THAT(replay(space, "exhaustive", 99, 0), ElementsAre(0, 0.625, 1));
}

TEST(RecordedSpace, SaysWhereAFileIsWrong) {
  for (const auto& [csv, message] : {std::pair{"", "no configs"},
                                     {"a,time_ms\n1,2", "line 1: there is no column 'status'"},
                                     {"a,status,time_ms\n1,ok,2\n2,ok,", "line 3: the status is ok"},
                                     {"a,status,time_ms\n1,ok,nan", "line 2: the status is ok"},
                                     {"a,status,time_ms\n1", "line 2: the row ends"},
                                     {"a,status,time_ms\n1,ok,2\n1,ok,3", "line 3: this config has an earlier row"},
                                     {"a,status,time_ms\n\"1,ok,2\n", "line 2: a quote"},
                                     {"a,status,time_ms\n1,fault,", "no row has the status ok"}}) {
    const std::string text = csv;
    EXPECT_THAT([&] { parse_recorded_space(text); }, testing::ThrowsMessage<Error>(testing::HasSubstr(message)));
  }
}

TEST(RecordedSpace, TheDefaultStrategyComesWithin2PercentIn50TrialsAndBeatsRandom) {
  for (const std::string name : {"wgmma", "simt", "stencil"}) {
    const RecordedSpace space = read_recorded_space(TILETUNE_SOURCE_DIR "/tests/search/spaces/" + name + ".csv");
    const auto mean_fraction = [&](const std::string& strategy) {
      constexpr int seeds = 20;
      double sum = 0;
      for (int seed = 0; seed < seeds; ++seed) sum += replay(space, strategy, 50, seed).back();
      return sum / seeds;
    };
    const double by_default = mean_fraction(strategy_names().front());
    EXPECT_GE(by_default, 0.98) << name;
    EXPECT_GT(by_default, mean_fraction("random")) << name;
  }
}

}  // namespace
}  // namespace tiletune::search

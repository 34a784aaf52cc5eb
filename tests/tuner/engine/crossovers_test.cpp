#include "tuner/engine/crossovers.hpp"

#include <gmock/gmock.h>

#include <set>

#include "tests/tuner/engine/scripted.hpp"

namespace tiletune::engine::scripted {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::IsEmpty;

class TuneBucket : public testing::Test {
 protected:
  TuneBucket() {
    store_binaries(database);
    script.result_at = [this](const Kernel& kernel, std::int64_t size) {
      raced_at.insert(size);
      const bool is_ahead = kernel == shortlisted && shortlisted_wins_at.contains(size);
      return measure::Measurement{.time_us = is_ahead ? its_time_us : true_time_us(kernel)};
    };
  }

  Result tune(const TuneOptions& options = {}) {
    raced_at.clear();
    return engine_with(database, script).tune(bucket, options);
  }

  static std::vector<std::tuple<std::int64_t, std::int64_t, std::string>> spans_of(const Result& result) {
    std::vector<std::tuple<std::int64_t, std::int64_t, std::string>> spans;
    for (const db::Span& span : result.winner->spans)
      spans.emplace_back(span.min_size, span.max_size, span.variant.config);
    return spans;
  }

  /// The kernel fails at one size, and is as before elsewhere.
  void fail_at(const Kernel& failing, std::int64_t failing_size) {
    script.result_at = [=, before = script.result_at](const Kernel& kernel, std::int64_t size) {
      const bool fails = kernel == failing && size == failing_size;
      return fails ? measure::Measurement{.status = measure::Status::fault} : before(kernel, size);
    };
  }

  static constexpr Kernel shortlisted{false, 2, 1, 1}, fastest{false, 6, 3, 1};
  static constexpr const char* shortlisted_config = "tile=2 stages=1 split=1";
  const Job bucket{"", problems_of(Gemm{.m = {513, 1024}, .n = 64, .k = 64}).front()};
  db::Database database = db::Database::in_memory();
  Script script;
  std::set<std::int64_t> shortlisted_wins_at{576, 640, 832}, raced_at;
  double its_time_us = 80;
};

TEST(ProbeSizes, LieInsideTheBucketAtTheEndsOfTiles) {
  EXPECT_THAT(probe_sizes({1, 8}), IsEmpty());
  EXPECT_THAT(probe_sizes({33, 64}), ElementsAre(48));
  EXPECT_THAT(probe_sizes({129, 256}), ElementsAre(144, 160, 176, 192, 208, 224, 240));
  EXPECT_THAT(probe_sizes({449, 513}), ElementsAre(464, 480, 496, 512));
  EXPECT_THAT(probe_sizes({600, 700}), ElementsAre(608, 640, 672));
  EXPECT_EQ(probe_sizes({4097, 8192}).size(), 31U);
  EXPECT_EQ(probe_sizes({(1 << 29) + 1, 1 << 30}).size(), 31U);
}

TEST_F(TuneBucket, StoresWhereAnotherKernelBeatsTheWinnerOfTheTop) {
  const Result result = tune();
  EXPECT_EQ(result.winner->variant.config, fastest_config);
  EXPECT_THAT(raced_at, ElementsAre(576, 640, 704, 768, 832, 896, 960));
  EXPECT_THAT(spans_of(result),
              ElementsAre(FieldsAre(513, 640, shortlisted_config), FieldsAre(769, 832, shortlisted_config)));
  EXPECT_EQ(database.winner(bucket.problem.key, preset("h100").key()), result.winner);
  EXPECT_TRUE(tune().reused);
  EXPECT_THAT(raced_at, IsEmpty());
}

TEST_F(TuneBucket, RacesBetweenTheUsualSizesWhereTheModelExpectsANewWinner) {
  std::set<std::int64_t> shortlisted_raced_at;
  script.result_at = [&](const Kernel& kernel, std::int64_t size) {
    raced_at.insert(size);
    if (kernel == shortlisted) shortlisted_raced_at.insert(size);
    return measure::Measurement{.time_us = kernel == Kernel{false, 8, 2, 1} ? 50 : true_time_us(kernel)};
  };
  const Job stepped{"", problems_of(Gemm{.m = {513, 1024}, .n = 64, .k = 19}).front()};
  EXPECT_THAT(spans_of(engine_with(database, script).tune(stepped, {})),
              ElementsAre(FieldsAre(513, 672, "tile=8 stages=2 split=1")));
  EXPECT_THAT(raced_at, ElementsAre(576, 640, 672, 704, 768, 832, 896, 960));
  EXPECT_THAT(shortlisted_raced_at, ElementsAre(704, 768, 832, 896, 960));
}

TEST_F(TuneBucket, KeepsAKernelDownwardsWhereAllThatWereRacedAreSlower) {
  script.result_at = [&](const Kernel& kernel, std::int64_t size) {
    return measure::Measurement{.time_us = kernel == shortlisted && size == 704 ? 50 : true_time_us(kernel)};
  };
  const Job stepped{"", problems_of(Gemm{.m = {513, 1024}, .n = 64, .k = 19}).front()};
  EXPECT_THAT(spans_of(engine_with(database, script).tune(stepped, {})),
              ElementsAre(FieldsAre(513, 704, shortlisted_config)));
}

TEST_F(TuneBucket, AddsNoBinaryForAGainWithinTheNoise) {
  its_time_us = 99;
  EXPECT_THAT(spans_of(tune()), IsEmpty());
}

TEST_F(TuneBucket, PastItsDeadlineRacesOnlyInTheMiddle) {
  shortlisted_wins_at = {768};
  const Result result = tune({.budget_s = 1e-6});
  EXPECT_THAT(raced_at, ElementsAre(768));
  EXPECT_THAT(spans_of(result), ElementsAre(FieldsAre(513, 768, shortlisted_config)));
}

TEST_F(TuneBucket, UsesAKernelThatFailsAtOneSizeAtNone) {
  fail_at(shortlisted, 960);
  EXPECT_THAT(spans_of(tune()), IsEmpty());
  fail_at(fastest, 704);
  EXPECT_NE(tune({.force = true}).winner->variant.config, fastest_config);
}

TEST_F(TuneBucket, MeasuresAStaleSpanAgain) {
  db::Winner winner = *tune().winner;
  winner.spans.front().variant.compiler = "11.0";
  database.put_winner(record_of(bucket.problem), record_of(preset("h100")), winner);
  shortlisted_wins_at = {576};
  EXPECT_THAT(spans_of(tune()), ElementsAre(FieldsAre(513, 576, shortlisted_config)));
}

TEST_F(TuneBucket, ResumesIfItIsStoppedAmongTheSizes) {
  const Result stopped = tune({.should_stop = [&] { return !raced_at.empty(); }});
  EXPECT_TRUE(stopped.interrupted);
  EXPECT_FALSE(stopped.winner->finished);
  EXPECT_EQ(tune().winner->spans.size(), 2U);
}

TEST(RangeBudget, IsUnderTwiceThatOfOneProblem) {
  double total = 0;
  for (const Problem& problem : problems_of(Gemm{.m = {1, 8192}, .n = 64, .k = 64})) total += problem.budget_share;
  EXPECT_NEAR(total, 1.9, 1e-9);
  EXPECT_EQ(job().problem.budget_share, 1);
}

}  // namespace
}  // namespace tiletune::engine::scripted

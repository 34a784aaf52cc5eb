#include "tuner/engine/campaign.hpp"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <latch>
#include <thread>

#include "db/upkeep.hpp"
#include "search/random.hpp"
#include "support/error.hpp"
#include "tests/support/scratch.hpp"
#include "tests/tuner/engine/scripted.hpp"
#include "tuner/cluster/dispatcher.hpp"

namespace tiletune::engine::scripted {
namespace {

class Workload : public testing::Test {
 protected:
  Workload() { store_binaries(database); }

  std::vector<Outcome> tune_on(const std::vector<const char*>& targets, const TuneOptions& options = {.trials = 8}) {
    std::vector<Engine> engines;
    engines.reserve(targets.size());
    for (std::size_t i = 0; i < targets.size(); ++i)
      engines.push_back(engine_with(database, scripts.at(i), targets[i]));
    return tune_all(engines, jobs, options);
  }

  /// As one rank of a cluster, with a database of its own.
  void serve(cluster::Dispatcher& dispatcher, const TuneOptions& options) {
    db::Database own = db::Database::in_memory();
    store_binaries(own);
    Engine engine = engine_with(own, scripts[0]);
    cluster::work(engine, own, options, [&](const cluster::Report& report) { return dispatcher.answer(report); });
  }

  const std::vector<Job> jobs{job(1), job(2), job(3), job(4)};
  db::Database database = db::Database::in_memory();
  std::array<Script, 2> scripts;
};

TEST_F(Workload, OneBadProblemDoesNotStopTheRest) {
  scripts[0].on_problem = [&](const Problem& problem) {
    if (problem.key == jobs[1].problem.key) throw failure("device memory is too small");
  };
  const auto outcomes = tune_on({"h100"});
  ASSERT_EQ(outcomes.size(), 4U);
  EXPECT_STREQ(outcomes[1].error->what(), "device memory is too small");
  for (const std::size_t i : {0, 2, 3}) EXPECT_EQ(outcomes[i].result.origin(), Origin::measured);
}

TEST_F(Workload, LikeDevicesShareTheJobs) {
  std::latch both_busy(2);
  for (Script& script : scripts) {
    script.on_problem = [&](const Problem&) {
      if (script.measured.empty()) both_busy.arrive_and_wait();
    };
  }
  EXPECT_EQ(tune_on({"h100", "h100"}).size(), 4U);
  EXPECT_EQ(scripts[0].measured.size() + scripts[1].measured.size(), 4 * 8U);
}

TEST_F(Workload, EachKindOfDeviceTunesEveryJob) {
  EXPECT_EQ(tune_on({"h100", "a100"}).size(), 8U);
  EXPECT_EQ(database.entries().size(), 8U);
}

TEST_F(Workload, AnInterruptionBeginsNoFurtherJob) {
  const auto outcomes =
      tune_on({"h100"}, {.trials = 8, .should_stop = [&] { return scripts[0].measured.size() > 10; }});
  ASSERT_EQ(outcomes.size(), 2U);
  EXPECT_FALSE(outcomes[0].result.interrupted);
  EXPECT_TRUE(outcomes[1].result.interrupted);
}

TEST_F(Workload, ShardsCoverEachJobOnce) {
  std::vector<std::string> keys;
  for (const char* which : {"0/3", "1/3", "2/3"}) {
    for (const Job& each : shard(jobs, which)) keys.push_back(each.problem.key);
  }
  EXPECT_THAT(keys, testing::UnorderedElementsAre(jobs[0].problem.key, jobs[1].problem.key, jobs[2].problem.key,
                                                  jobs[3].problem.key));
  for (const char* which : {"3/3", "0/0", "1", "/2", "-1/2", "1/2/3", ""})
    EXPECT_THROW(shard(jobs, which), Error) << which;
}

TEST_F(Workload, ALostClusterJobResumesFromTheOneDatabase) {
  database = db::Database::in_memory();
  cluster::Dispatcher lost(database, jobs, {}, {});
  serve(lost, {.trials = 8, .should_stop = [&] { return scripts[0].measured.size() >= 11; }});
  EXPECT_FALSE(lost.is_complete());

  std::vector<Outcome> outcomes;
  cluster::Dispatcher again(database, jobs, {},
                            [&](const Outcome& outcome, const Target&) { outcomes.push_back(outcome); });
  serve(again, {.trials = 8});
  EXPECT_TRUE(again.is_complete());
  EXPECT_TRUE(outcomes.at(0).result.reused);
  EXPECT_EQ(scripts[0].measured.size(), 4 * 8U);
  for (const db::Entry& entry : database.entries()) {
    EXPECT_EQ(entry.trials, 8);
    EXPECT_TRUE(entry.winner->finished);
    EXPECT_TRUE(database.binary(entry.winner->source_hash, entry.winner->variant.compiler));
  }
}

/// Tunes one new problem after another, and writes a byte to `pipe` when it starts and as each is reported done.
[[noreturn]] void tune_until_killed(const std::filesystem::path& path, std::int64_t first_m, int pipe) {
  db::Database database(path, db::Access::write);
  Script script;
  Engine engine = engine_with(database, script);
  for (std::int64_t m = first_m; write(pipe, "", 1) == 1; ++m)
    engine.tune(job(m), {.trials = 4, .strategy = "random", .force = m % 2 == 0});
  _exit(1);
}

TEST(Kill, At200RandomMomentsLosesNothingReported) {
  const test::ScratchFolder folder;
  const auto path = folder / "tuning.db";
  {
    db::Database database(path, db::Access::write);
    store_binaries(database);
  }
  search::Random random(0);
  std::int64_t next_m = 1;
  for (int kills = 0; kills < 200; ++kills) {
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe(ends.data()), 0);
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) tune_until_killed(path, next_m, ends[1]);
    close(ends[1]);
    char byte = 0;
    ASSERT_EQ(read(ends[0], &byte, 1), 1);
    std::this_thread::sleep_for(std::chrono::microseconds(random.below(20'000)));
    kill(child, SIGKILL);
    int status = 0;
    waitpid(child, &status, 0);
    ASSERT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) << "it failed before it was killed";
    while (read(ends[0], &byte, 1) == 1) ++next_m;
    close(ends[0]);
  }

  db::Database database(path, db::Access::write);
  EXPECT_THAT(db::check(database), testing::IsEmpty());
  Script script;
  Engine engine = engine_with(database, script);
  for (std::int64_t m = 1; m < next_m; ++m) {
    const std::string key = job(m).problem.key;
    ASSERT_TRUE(database.winner(key, engine.target().key()).value_or(db::Winner{}).measured()) << key;
    ASSERT_EQ(database.trials(key, engine.target().key()).size(), 4U) << key;
  }
  EXPECT_EQ(engine.tune(job(next_m), {}).origin(), Origin::measured);
}

}  // namespace
}  // namespace tiletune::engine::scripted

#include <cmath>
#include <random>

#include "db/connection.hpp"
#include "tests/db/samples.hpp"

namespace tiletune::db {
namespace {

TEST(Database, KeepsWhatWasWrittenAcrossOpenings) {
  const ScratchFolder folder;
  Problem problem = shape(16);
  problem.names = {"a'); DROP TABLE winners; --", std::string("nul\0name", 8)};
  Winner winner = measured(32, 1.5);
  winner.comparison = {"cuBLAS", 1.6, 2.0};
  winner.tuning_s = 3;
  const std::vector<Trial> trials{
      timed(64, 2.5), {variant(8), Status::wrong_result, {}, "element 3", 0}, timed(32, 1.5)};
  const Binary binary{"source32", "13.0",
                      std::string("\x7f"
                                  "ELF\0\xff",
                                  6),
                      96, 8};
  {
    Database database(folder / "new/folders/t.db", Access::write);
    database.put_trials(problem, big_gpu, trials);
    database.put_binaries({&binary, 1});
    database.put_winner(problem, big_gpu, winner);
  }
  const Database database(folder / "new/folders/t.db", Access::read);
  EXPECT_THAT(database.entries(), ElementsAre(Entry{problem, big_gpu, winner, 3}));
  EXPECT_EQ(database.trials(problem.key, big_gpu.key), trials);
  EXPECT_EQ(database.binary("source32", "13.0"), binary);
  EXPECT_EQ(database.binary("source32", ""), binary);
  EXPECT_EQ(database.binary("source32", "12.8"), std::nullopt);
  EXPECT_THAT(database.compiled_sources("13.0"), ElementsAre("source32"));
  EXPECT_EQ(database.winner(problem.key, small_gpu.key), std::nullopt);
}

TEST(Database, NeverLetsAPredictionReplaceAMeasurement) {
  Database database = Database::in_memory();
  EXPECT_TRUE(database.put_winner(shape(1), big_gpu, predicted(8)));
  EXPECT_TRUE(database.put_winner(shape(1), big_gpu, predicted(16)));
  EXPECT_TRUE(database.put_winner(shape(1), big_gpu, measured(32, 5)));
  EXPECT_FALSE(database.put_winner(shape(1), big_gpu, predicted(64)));
  EXPECT_EQ(database.winner(shape(1).key, big_gpu.key), measured(32, 5));
}

TEST(Database, NotesABenchmarkOnlyForTheVariantThatWasTimed) {
  Database database = Database::in_memory();
  database.put_winner(shape(1), big_gpu, measured(32, 5));
  database.put_comparison(shape(1).key, big_gpu.key, variant(64), {"copy", 1, 2});
  EXPECT_EQ(database.winner(shape(1).key, big_gpu.key)->comparison, std::nullopt);
  database.put_comparison(shape(1).key, big_gpu.key, variant(32), {"copy", 1, 2});
  EXPECT_EQ(database.winner(shape(1).key, big_gpu.key)->comparison->speedup(), 2);
}

TEST(Database, ForgetsTrialsButNotTheWinner) {
  Database database = Database::in_memory();
  for (const Problem& problem : {shape(1), shape(2)}) {
    database.put_trials(problem, big_gpu, std::vector{timed(8, 2), timed(8, 1)});
    database.put_winner(problem, big_gpu, measured(8, 1));
  }
  database.forget_trials(shape(1).key, big_gpu.key);
  EXPECT_THAT(database.trials(shape(1).key, big_gpu.key), IsEmpty());
  EXPECT_THAT(database.trials(shape(2).key, big_gpu.key), ElementsAre(timed(8, 1)));
  EXPECT_EQ(database.winner(shape(1).key, big_gpu.key), measured(8, 1));
}

TEST(Database, KeepsAMissUntilAFinishedMeasurementMeetsIt) {
  Database database = Database::in_memory();
  database.put_miss(shape(1), big_gpu);
  database.put_miss(shape(1), big_gpu);
  EXPECT_THAT(database.entries(), IsEmpty());
  Winner unfinished = measured(8, 1);
  unfinished.finished = false;
  database.put_winner(shape(1), big_gpu, predicted(8));
  database.put_winner(shape(1), big_gpu, unfinished);
  database.put_winner(shape(1), small_gpu, measured(8, 1));
  EXPECT_THAT(database.misses(big_gpu.key), ElementsAre(shape(1)));
  database.put_winner(shape(1), big_gpu, measured(8, 1));
  EXPECT_THAT(database.misses(big_gpu.key), IsEmpty());
}

TEST(Database, DescribesADeviceByTheBestEvidence) {
  Database database = Database::in_memory();
  const auto described = [](const char* target) { return Device{"gpu", 90, target}; };
  database.put_winner(shape(1), described("preset"), predicted(8));
  database.put_winner(shape(2), described("real"), measured(8, 1));
  database.put_winner(shape(3), described("preset"), predicted(8));
  EXPECT_THAT(database.devices(), ElementsAre(described("real")));
  EXPECT_EQ(database.probe("gpu"), std::nullopt);
  database.put_probe(described("probed"), "{}");
  database.put_winner(shape(4), described("real"), measured(8, 1));
  EXPECT_THAT(database.devices(), ElementsAre(described("probed")));
  EXPECT_EQ(database.probe("gpu"), "{}");
}

TEST(Database, UndoesAGroupOfWritesThatThrows) {
  Database database = Database::in_memory();
  const auto writes = [&] {
    database.put_winner(shape(1), big_gpu, measured(8, 1));
    throw failure("stop");
  };
  EXPECT_THROW(database.atomically(writes), Error);
  EXPECT_EQ(dump(database), "");
}

TEST(Database, WithholdsABinaryThatDoesNotMatchItsHash) {
  Database database = Database::in_memory();
  const std::vector<Binary> binaries{{"source", "13.0", "code"}};
  database.put_binaries(binaries);
  connection_of(database).script("UPDATE binaries SET image = 'cove'");
  EXPECT_EQ(database.binary("source", "13.0"), std::nullopt);
  database.put_binaries(binaries);
  EXPECT_EQ(database.binary("source", "13.0"), binaries[0]);
}

TEST(Database, ChoosesItsDefaultPathFromTheEnvironment) {
  const auto paths = [] {
    setenv("HOME", "/home/u", 1);
    setenv("XDG_CACHE_HOME", "", 1);
    unsetenv("TILETUNE_DB");
    std::string text = default_path();
    setenv("XDG_CACHE_HOME", "/cache", 1);
    text += " " + default_path().string();
    setenv("TILETUNE_DB", "mine.db", 1);
    std::cerr << text << " " << default_path().string();
    std::_Exit(0);
  };
  EXPECT_EXIT(paths(), ::testing::ExitedWithCode(0),
              "^/home/u/.cache/tiletune/tiletune.db /cache/tiletune/tiletune.db mine.db$");
}

std::vector<std::string> nearest_keys(const Database& database, const Problem& problem, Reach reach) {
  std::vector<std::string> keys;
  for (const Neighbour& found : database.nearest(problem, big_gpu, reach, 10)) {
    keys.push_back(found.problem_key + " on " + found.device_key);
  }
  return keys;
}

TEST(Nearest, ComparesEachSizeAndNotTheVolume) {
  Database database = Database::in_memory();
  database.put_winner(shape(256, 256, 256), big_gpu, measured(8, 1));
  database.put_winner(shape(4, 8192, 4096), big_gpu, measured(8, 1));
  EXPECT_THAT(nearest_keys(database, shape(1, 4096, 4096), Reach::same_device),
              ElementsAre("f32 4x8192x4096 on sm90-big", "f32 256x256x256 on sm90-big"));
}

TEST(Nearest, KeepsToTheKindTheReachAndMeasurements) {
  Database database = Database::in_memory();
  for (const Device& device : {old_gpu, small_gpu, big_gpu}) database.put_winner(shape(8), device, measured(8, 1));
  database.put_winner(shape(9, 64, 64, "f64"), big_gpu, measured(8, 1));
  database.put_winner(shape(9), big_gpu, predicted(8));
  EXPECT_THAT(nearest_keys(database, shape(9), Reach::same_device), ElementsAre("f32 8x64x64 on sm90-big"));
  EXPECT_THAT(nearest_keys(database, shape(9), Reach::same_architecture),
              ElementsAre("f32 8x64x64 on sm90-big", "f32 8x64x64 on sm90-small"));
  EXPECT_THAT(nearest_keys(database, shape(9), Reach::any_device),
              ElementsAre("f32 8x64x64 on sm90-big", "f32 8x64x64 on sm80", "f32 8x64x64 on sm90-small"));
  EXPECT_EQ(database.nearest(shape(8), big_gpu, Reach::same_device, 1).at(0).distance, 0);
}

TEST(Nearest, AgreesWithAFullScan) {
  std::mt19937_64 random(1);
  const auto size = [&] { return static_cast<std::int64_t>(random() >> (44 + random() % 20)); };
  const auto draw = [&] { return shape(size(), size(), size(), std::to_string(random() % 3)); };
  const auto logarithm = [](std::int64_t value) { return value == 0 ? -1 : std::log2(value); };
  Database database = Database::in_memory();
  for (int count = 0; count < 2000; ++count) database.put_winner(draw(), big_gpu, measured(8, 1));
  const std::vector<Entry> entries = database.entries();

  for (int query = 0; query < 100; ++query) {
    const Problem problem = draw();
    std::vector<double> distances;
    for (const Entry& entry : entries) {
      if (entry.problem.kind != problem.kind) continue;
      double& distance = distances.emplace_back();
      for (int axis = 0; axis < 3; ++axis) {
        distance += std::abs(logarithm(entry.problem.sizes[axis]) - logarithm(problem.sizes[axis]));
      }
    }
    std::ranges::sort(distances);
    const std::vector<Neighbour> found = database.nearest(problem, big_gpu, Reach::same_device, 5);
    ASSERT_EQ(found.size(), 5);
    for (int rank = 0; rank < 5; ++rank) EXPECT_NEAR(found[rank].distance, distances[rank], 1e-4) << problem.key;
  }
}

}  // namespace
}  // namespace tiletune::db

// Times lookups in a database of 100,000 problems and a million trials: bench_database_lookup SCRATCH_FILE
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <set>

#include "db/database.hpp"
#include "search/random.hpp"
#include "support/error.hpp"

namespace {

namespace db = tiletune::db;
using tiletune::search::Random;

constexpr std::size_t problem_count = 100'000;
constexpr int trials_each = 10;
constexpr int binary_count = 2000;
constexpr int lookups = 2000;

const db::Device device{"sm90-132sm-50mb-5120bit", 90, "{}"};

/// All are of one kind, which is the hardest case for a nearest lookup.
db::Problem random_problem(Random& random, double largest_log2 = 16) {
  const auto size = [&] { return static_cast<std::int64_t>(std::exp2(largest_log2 * random.uniform())); };
  const std::vector<std::int64_t> sizes{size(), size(), size(), 1};
  return {fmt::format("gemm {}x{}x{} bf16 rcr", sizes[0], sizes[1], sizes[2]), "gemm bf16 rcr", sizes,
          std::string(300, ' ')};
}

std::vector<db::Problem> fill(const std::filesystem::path& path, Random& random) {
  std::vector<db::Problem> problems;
  db::Database database(path, db::Access::write);
  database.atomically([&] {
    for (std::set<std::string> keys; problems.size() < problem_count;) {
      const db::Problem problem = random_problem(random);
      if (!keys.insert(problem.key).second) continue;
      const std::size_t first_config = random.below(50'000);
      std::vector<db::Trial> trials(trials_each);
      for (int i = 0; i < trials_each; ++i) {
        trials[i] = {{"gemm/wgmma", fmt::format("config={:0120}", first_config + i), "template", "13.0"},
                     db::Status::ok,
                     1.0 + i};
      }
      database.put_trials(problem, device, trials);
      database.put_winner(problem, device, {trials[0].variant, std::to_string(random.below(binary_count)), 1.0});
      problems.push_back(problem);
    }
    for (int i = 0; i < binary_count; ++i) {
      database.put_binaries(std::vector<db::Binary>{{std::to_string(i), "13.0", std::string(50'000, 'x')}});
    }
  });
  return problems;
}

void time_lookups(const char* name, const std::function<bool()>& finds) {
  std::vector<double> times_us(lookups);
  for (double& time_us : times_us) {
    const auto start = std::chrono::steady_clock::now();
    if (!finds()) throw tiletune::failure(fmt::format("the lookup '{}' found nothing", name));
    time_us = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times_us);
  fmt::print("{:36} {:9.0f} {:9.0f}\n", name, times_us[lookups / 2], times_us[lookups * 99 / 100]);
}

void run(const std::filesystem::path& path) {
  Random random(1);
  const std::vector<db::Problem> problems = fill(path, random);
  const auto stored_key = [&] { return problems[random.below(problems.size())].key; };
  const db::Database database(path, db::Access::read);
  const auto finds_nearest = [&](const db::Problem& problem) {
    return database.nearest(problem, device, db::Reach::same_architecture, 8).size() == 8;
  };
  fmt::print("{} problems, {} trials, {} MiB\n{:36} {:>9} {:>9}\n", problems.size(), problems.size() * trials_each,
             std::filesystem::file_size(path) >> 20, "lookup", "median us", "99% us");
  time_lookups("winner", [&] { return database.winner(stored_key(), device.key).has_value(); });
  time_lookups("winner and its 50 kB binary", [&] {
    return database.binary(database.winner(stored_key(), device.key)->source_hash, "13.0").has_value();
  });
  time_lookups("a problem's trials", [&] { return !database.trials(stored_key(), device.key).empty(); });
  time_lookups("8 nearest shapes", [&] { return finds_nearest(random_problem(random)); });
  time_lookups("8 nearest, mostly from far outside", [&] { return finds_nearest(random_problem(random, 30)); });
  time_lookups("opening the file, then a winner",
               [&] { return db::Database(path, db::Access::read).winner(stored_key(), device.key).has_value(); });
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 || std::filesystem::exists(argv[1])) throw tiletune::bad_input("give the name of a new scratch file");
  run(argv[1]);
  std::filesystem::remove(argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

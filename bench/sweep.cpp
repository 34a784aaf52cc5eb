// Llama-3-8B's four layers at 100 random lengths from 1 to 8192, as an application meets them.
//
//   bench_sweep FOLDER         each of three new databases there: speed against cuBLAS's default call, with a plain
//                              kernel between calls, and what the lengths cost the host. It also writes
//                              FOLDER/sweep.json.
//   bench_sweep FOLDER host    only that cost, from an empty database. It launches nothing.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "db/database.hpp"
#include "examples/device_memory.hpp"
#include "problems/gemm/kind.hpp"
#include "search/race.hpp"
#include "search/random.hpp"
#include "tiletune/tiletune.hpp"
#include "tuner/compile/compile.hpp"
#include "tuner/measure/worker/checker.hpp"

namespace tiletune {
namespace {

struct Layer {
  const char* name;
  std::int64_t n, k;

  [[nodiscard]] Gemm at(Extent m) const { return {.m = m, .n = n, .k = k, .type = Type::bf16, .layout = Layout::rcr}; }
};

constexpr std::array<Layer, 4> layers{
    {{"qkv", 6144, 4096}, {"out", 4096, 4096}, {"gate_up", 28672, 4096}, {"down", 4096, 14336}}};
constexpr Extent all_lengths{1, 8192};

/// Half are uniform, and half uniform in their logarithm, so that short ones count too.
std::vector<std::int64_t> random_lengths(std::uint64_t seed) {
  search::Random random(seed);
  std::vector<std::int64_t> lengths(100);
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    const double drawn = static_cast<double>(1 + random.below(all_lengths.max));
    lengths[i] = std::llround(i % 2 == 0 ? drawn : std::pow(all_lengths.max, drawn / all_lengths.max));
  }
  return lengths;
}

/// Rows like those of `tiletune bench --json`, for one state of the database after another.
struct Figures {
  std::string database;
  std::vector<nlohmann::ordered_json> rows;

  void add_time(const std::string& what, double time_ms) {
    rows.push_back({{"name", database + ": " + what}, {"time_us", time_ms * 1000}});
  }

  void write(const std::filesystem::path& path) const {
    std::ofstream file(path);
    for (const auto& row : rows) file << (&row == rows.data() ? "[\n" : ",\n") << row;
    if (!(file << "\n]\n" << std::flush)) throw failure("cannot write " + path.string());
  }
};

template <class Work>
double milliseconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

std::string new_database(const std::filesystem::path& folder, const std::string& name) {
  const std::filesystem::path path = folder / (name + ".db");
  if (std::filesystem::exists(path)) throw bad_input(path.string() + " exists; give an empty folder");
  return path;
}

/// For each length, each layer in turn: the host's time for `best`, and for a launch if there are `arguments`.
std::vector<double> host_times_ms(const Tuner& tuner, std::uint64_t seed, const GemmArguments* arguments) {
  std::vector<double> times_ms;
  for (const std::int64_t m : random_lengths(seed)) {
    for (const Layer& layer : layers) {
      times_ms.push_back(milliseconds_of([&] {
        const GemmKernel kernel = tuner.best(layer.at(m));
        if (arguments != nullptr) kernel(*arguments);
      }));
      if (arguments != nullptr) example::synchronize();
    }
  }
  return times_ms;
}

void print_host_costs(const Tuner& tuner, const GemmArguments* arguments, Figures& figures) {
  constexpr double stall_ms = 5;
  const std::vector<double> first = host_times_ms(tuner, 1, arguments);
  double stalled_ms = 0;
  for (const double time_ms : first) stalled_ms += time_ms > stall_ms ? time_ms : 0;
  const double longest_ms = std::ranges::max(std::span(first).subspan(layers.size()));
  figures.add_time("time spent in stalls", stalled_ms);
  figures.add_time("the longest call, apart from each layer's first", longest_ms);
  fmt::print("  stalls over {} ms: {}, {:.2f} s in all; the longest call after a layer's first: {:.1f} ms\n", stall_ms,
             std::ranges::count_if(first, [](double time_ms) { return time_ms > stall_ms; }), stalled_ms / 1000,
             longest_ms);
}

/// After `print_host_costs`, so that the binaries are at hand.
void print_cost_of_new_sizes(const Tuner& tuner, Figures& figures) {
  std::vector<std::int64_t> seen = random_lengths(1);
  std::vector<double> times_ms;
  for (const std::int64_t m : random_lengths(2)) {
    if (std::ranges::count(seen, m) > 0) continue;
    seen.push_back(m);
    for (const Layer& layer : layers) times_ms.push_back(milliseconds_of([&] { (void)tuner.best(layer.at(m)); }));
  }
  std::ranges::sort(times_ms);
  figures.add_time("a new size, at the median", search::median(times_ms));
  fmt::print("  a new size: median {:.3f} ms, 90th percentile {:.3f} ms\n", search::median(times_ms),
             times_ms[times_ms.size() * 9 / 10]);
}

/// cuBLAS's time over ours.
double speedup_of(const Tuner& tuner, const Gemm& gemm, measure::Arrays& arrays, const measure::Spacer& spacer,
                  Figures& figures) {
  constexpr double sample_us = 1000;
  constexpr int rounds = 8;
  const measure::Gpu& gpu = arrays.gpu();
  const Problem problem = problems_of(gemm).front();
  const GemmKernel kernel = tuner.best(gemm);
  measure::TestBuffers buffers(arrays, problem, measure::Placement::typical);
  buffers.reserve_workspace(static_cast<std::int64_t>(kernel.workspace_bytes()));
  buffers.fill_for_timing();
  const auto enqueue = [&](int set, std::span<const launch::Repeat> /*passes*/) {
    const launch::Call call = buffers.call(set);
    const auto operand = [&](const char* name) { return call.buffers[buffers.named(name).operand].current; };
    kernel({.a = operand("a"), .b = operand("b"), .d = operand("d"), .workspace = call.workspace}, gpu.stream());
  };
  const measure::Runnable ours{enqueue, {{}}, buffers.sets()};
  const measure::Runnable theirs = measure::reference_for(problem).baselines(problem, buffers).front().runnable;
  const auto sample_of = [&](const measure::Runnable& runnable) {
    measure::RoughTime rough(arrays, runnable);
    rough.refine(arrays, runnable);  // The first launch loads the kernel.
    return measure::Sample(gpu, runnable, rough, sample_us, &spacer);
  };
  const measure::Sample our_sample = sample_of(ours), their_sample = sample_of(theirs);
  const auto times_us = measure::time_in_rounds(arrays, std::array{&their_sample, &our_sample}, rounds);
  const std::vector theirs_us(times_us[0].begin() + 1, times_us[0].end()),
      ours_us(times_us[1].begin() + 1, times_us[1].end());
  const double speedup = search::compare(theirs_us, ours_us).ratio;
  const auto rounded = [](double value) { return std::round(value * 1e4) / 1e4; };
  figures.rows.push_back({{"name", figures.database},
                          {"key", problem.key},
                          {"time_us", rounded(search::median(ours_us))},
                          {"baseline", "cuBLAS"},
                          {"baseline_us", rounded(search::median(theirs_us))},
                          {"speedup", rounded(speedup)}});
  return speedup;
}

void print_speeds(const Tuner& tuner, measure::Arrays& arrays, Figures& figures) {
  const measure::Spacer spacer(arrays);
  std::vector<std::pair<double, std::int64_t>> all;
  const auto print = [](const char* name, std::span<const std::pair<double, std::int64_t>> speedups) {
    double log_sum = 0;
    for (const auto& [speedup, m] : speedups) log_sum += std::log(speedup);
    const auto [least, its_m] = std::ranges::min(speedups);
    fmt::print("  {:8} geometric mean {:.3f}, least {:.3f} at m = {}\n", name,
               std::exp(log_sum / static_cast<double>(speedups.size())), least, its_m);
  };
  for (const Layer& layer : layers) {
    const std::size_t first = all.size();
    for (const std::int64_t m : random_lengths(1))
      all.emplace_back(speedup_of(tuner, layer.at(m), arrays, spacer, figures), m);
    print(layer.name, std::span(all).subspan(first));
  }
  print("all", all);
}

void tune_layers(const std::string& database, Extent m, Figures& figures) {
  Tuner tuner({.database = database});
  double longest_ms = 0;
  for (const Layer& layer : layers) {
    const double time_ms = milliseconds_of([&] { tuner.tune(layer.at(m)); });
    fmt::print("  {:8} tuned in {:.1f} s\n", layer.name, time_ms / 1000);
    longest_ms = std::max(longest_ms, time_ms);
  }
  figures.add_time("tuning the slowest layer", longest_ms);
}

void print_binaries(const std::string& database) {
  fmt::print("  binaries compiled: {}\n",
             db::Database(database, db::Access::read).compiled_sources(compile::nvrtc_version()).size());
}

void sweep_on_host(const std::filesystem::path& folder, const GemmArguments* arguments, Figures& figures) {
  for (const auto& [policy, name] :
       {std::pair{MissPolicy::predict, "predict"}, {MissPolicy::background, "background"}}) {
    const std::string database = new_database(folder, name);
    fmt::print("An empty database, under {}:\n", name);
    figures.database = fmt::format("Empty, under `{}`", name);
    {
      const Tuner tuner({.database = database, .on_miss = policy});
      print_host_costs(tuner, arguments, figures);
      if (policy == MissPolicy::predict) print_cost_of_new_sizes(tuner, figures);
    }
    print_binaries(database);
  }
}

void sweep_on_gpu(const std::filesystem::path& folder) {
  const measure::Gpu gpu(0);
  measure::Arrays arrays(gpu);
  const auto widest = [](std::int64_t Layer::* side) { return std::ranges::max(layers, {}, side).*side; };
  const example::DeviceArray<std::uint16_t> a(all_lengths.max * widest(&Layer::k));
  const example::DeviceArray<std::uint16_t> b(widest(&Layer::n) * widest(&Layer::k));
  const example::DeviceArray<std::uint16_t> d(all_lengths.max * widest(&Layer::n));
  const GemmArguments arguments{.a = a.data(), .b = b.data(), .d = d.data()};
  Figures figures;
  sweep_on_host(folder, &arguments, figures);

  fmt::print("With nothing tuned:\n");
  figures.database = "Empty";
  print_speeds(Tuner({.database = folder / "predict.db"}), arrays, figures);
  for (const auto& [m, name] : {std::pair{Extent(16), "16"}, {all_lengths, "range"}}) {
    const std::string database = new_database(folder, name);
    figures.database = fmt::format("m = {} tuned", m.is_range() ? fmt::format("{} to {}", m.min, m.max) : name);
    fmt::print("With {}:\n", figures.database);
    tune_layers(database, m, figures);
    const Tuner tuner({.database = database});
    print_host_costs(tuner, &arguments, figures);
    print_cost_of_new_sizes(tuner, figures);
    print_speeds(tuner, arrays, figures);
  }
  figures.write(folder / "sweep.json");
}

}  // namespace
}  // namespace tiletune

int main(int argc, char** argv) {
  return example::run([&] {
    if (argc == 2) {
      tiletune::sweep_on_gpu(argv[1]);
    } else if (argc == 3 && std::string(argv[2]) == "host") {
      tiletune::Figures unwritten;
      tiletune::sweep_on_host(argv[1], nullptr, unwritten);
    } else {
      throw std::runtime_error("usage: bench_sweep FOLDER [host]");
    }
    return 0;
  });
}

#include "kernel_templates/plan/target.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <tuple>

#include "support/error.hpp"
#include "support/names.hpp"

namespace tiletune {
namespace {

constexpr std::int64_t mib = 1 << 20, gib = 1 << 30;

/// Rates are what a good kernel sustains: the datasheet's, less the usual loss to power limits and DRAM refresh.
const std::vector<Target>& presets() {
  // name, architecture, SMs, L2, memory, bus bits, shared an SM and a block, threads, blocks, clusters,
  // {GHz, DRAM GB/s, L2 GB/s, {f32, f64, tensor 16-bit, tf32, tensor f64}, L2 and DRAM latency}
  // clang-format off
  static const std::vector<Target> all = {
      {"t4", 75, 40, 4 * mib, 15 * gib, 256, 65536, 65536, 1024, 16, {},
       {1.3, 250, 1100, {6.6, 0.2, 45, 0, 0}, 200, 450}},
      {"a100", 80, 108, 40 * mib, 80 * gib, 5120, 167936, 166912, 2048, 32, {},
       {1.41, 1750, 4000, {19.5, 9.7, 290, 145, 19.5}, 260, 570}},
      {"a10", 86, 72, 6 * mib, 22 * gib, 384, 102400, 101376, 1536, 16, {},
       {1.5, 500, 2200, {27, 0.43, 95, 47, 0.43}, 220, 500}},
      {"l4", 89, 58, 48 * mib, 22 * gib, 192, 102400, 101376, 1536, 24, {},
       {1.4, 250, 1400, {20, 0.32, 70, 35, 0.32}, 280, 620}},
      {"l40s", 89, 142, 96 * mib, 45 * gib, 384, 102400, 101376, 1536, 24, {},
       {2.2, 720, 4500, {80, 1.3, 300, 150, 1.3}, 280, 620}},
      {"h100", 90, 132, 50 * mib, 80 * gib, 5120, 233472, 232448, 2048, 32, {132, 66, 39, 30, 22, 17, 15, 15},
       {1.85, 3000, 7000, {62, 31, 820, 420, 64}, 300, 690}},
      {"h100-pcie", 90, 114, 50 * mib, 80 * gib, 5120, 233472, 232448, 2048, 32, {114, 57, 33, 25, 19, 14, 12, 12},
       {1.6, 1800, 5200, {46, 23, 560, 280, 46}, 300, 690}},
      {"h200", 90, 132, 60 * mib, 140 * gib, 6016, 233472, 232448, 2048, 32, {132, 66, 39, 30, 22, 17, 15, 15},
       {1.85, 4250, 6000, {62, 31, 820, 420, 64}, 300, 690}},
      {"gh200", 90, 132, 60 * mib, 95 * gib, 6144, 233472, 232448, 2048, 32, {132, 66, 39, 30, 22, 17, 15, 15},
       {1.85, 3600, 6000, {62, 31, 820, 420, 64}, 300, 690}},
      {"b200", 100, 148, 253 * mib / 2, 178 * gib, 7680, 233472, 232448, 2048, 32, {148, 74, 45, 33, 26, 22, 15, 15},
       {1.85, 6800, 9000, {70, 35, 550, 275, 37}, 330, 750}},
      {"rtx3090", 86, 82, 6 * mib, 24 * gib, 384, 102400, 101376, 1536, 16, {},
       {1.7, 840, 2600, {35, 0.55, 71, 35, 0.55}, 220, 500}},
      {"rtx4090", 89, 128, 72 * mib, 24 * gib, 384, 102400, 101376, 1536, 24, {},
       {2.52, 920, 5000, {82, 1.3, 165, 82, 1.3}, 280, 600}},
      {"rtx5090", 120, 170, 96 * mib, 32 * gib, 512, 102400, 101376, 1536, 24, {170, 85, 52, 41, 30, 22, 19, 19},
       {2.41, 1550, 6500, {104, 1.6, 209, 104, 1.6}, 350, 750}},
  };
  // clang-format on
  return all;
}

/// Where an architecture's limits are found among the presets.
struct Likeness {
  int architecture;
  std::string_view like;
  std::string_view shared_memory_like = like;
};

constexpr std::array likenesses{Likeness{75, "t4"},          Likeness{80, "a100"},    Likeness{86, "a10"},
                                Likeness{87, "a10", "a100"}, Likeness{89, "l40s"},    Likeness{90, "h100"},
                                Likeness{100, "b200"},       Likeness{103, "b200"},   Likeness{110, "rtx5090", "b200"},
                                Likeness{120, "rtx5090"},    Likeness{121, "rtx5090"}};

/// A key says nothing of clocks or clusters, so those are scaled from a preset of its architecture.
Target target_with_key(const std::string& key) {
  int architecture = 0, sm_count = 0, l2_mib = 0, bus_bits = 0;
  const int read = std::sscanf(key.c_str(), "sm%3d-%4dsm-%4dmb-%5dbit", &architecture, &sm_count, &l2_mib, &bus_bits);
  const auto malformed = [&] {
    return bad_input("'" + key + "' is no device key; write one as `tiletune doctor` prints it on that GPU, such as " +
                     preset("h100").key());
  };
  if (read != 4 || sm_count < 1 || l2_mib < 1 || bus_bits < 0) throw malformed();
  if (architecture < likenesses.front().architecture)
    throw bad_input("tiletune needs sm75 or later, but the key names sm" + std::to_string(architecture) +
                    "; choose a newer GPU");
  const auto* likeness = std::ranges::find(likenesses, architecture, &Likeness::architecture);
  if (likeness == likenesses.end()) {
    std::string known;
    for (const Likeness& each : likenesses) known += " sm" + std::to_string(each.architecture);
    throw bad_input("the limits of sm" + std::to_string(architecture) +
                    " are not known; run on that GPU with no target, or use a key that starts with one of" + known);
  }

  Target target = preset(likeness->like);
  const Target shared_memory = preset(likeness->shared_memory_like);
  target.shared_bytes_per_sm = shared_memory.shared_bytes_per_sm;
  target.shared_bytes_per_block = shared_memory.shared_bytes_per_block;
  for (int& clusters : target.cluster_capacity) clusters = clusters * sm_count / target.sm_count;
  target.name = key;
  target.architecture = architecture;
  target.sm_count = sm_count;
  target.l2_bytes = l2_mib * mib;
  target.memory_bus_bits = bus_bits;
  if (key.ends_with("-94gb")) target.memory_bytes = 94 * gib;
  if (target.key() != key) throw malformed();
  target.rates = assumed_rates(target, 0);
  return target;
}

}  // namespace

bool Target::has(Feature feature) const {
  switch (feature) {
    case Feature::async_copy:
    case Feature::mma_sync: return architecture >= 80;
    case Feature::fp8_mma: return architecture >= 89 && architecture != 90;
    case Feature::wide_f64_mma:
    case Feature::tma:
    case Feature::dependent_launch: return architecture >= 90;
    case Feature::wgmma: return architecture == 90;
  }
  return false;
}

bool Target::runs_binaries_for(int other_architecture) const {
  const auto is_tegra = [](int each) { return each == 87 || each == 88 || each == 101 || each == 110; };
  if (other_architecture == architecture) return true;
  return other_architecture / 10 == architecture / 10 && other_architecture < architecture && !is_tegra(architecture) &&
         !is_tegra(other_architecture);
}

std::string Target::key() const {
  // An H100 NVL has an H200's SMs, L2 and bus, but slower memory, of which it has less.
  const bool is_h100_nvl = architecture == 90 && sm_count == 132 && memory_bus_bits == 6016 &&
                           memory_bytes > 80 * gib && memory_bytes < 100 * gib;
  return "sm" + std::to_string(architecture) + "-" + std::to_string(sm_count) + "sm-" +
         std::to_string((l2_bytes + mib / 2) / mib) + "mb-" + std::to_string(memory_bus_bits) + "bit" +
         (is_h100_nvl ? "-94gb" : "");
}

Target preset(std::string_view name) {
  const std::string wanted = lower_case(name);
  for (const Target& target : presets()) {
    if (target.name == wanted || (wanted.starts_with("sm") && target.key() == wanted)) return target;
  }
  if (wanted.starts_with("sm")) return target_with_key(wanted);
  throw bad_input("unknown target '" + std::string(name) + "'; " + suggestion(name, preset_names()));
}

std::vector<std::string> preset_names() {
  std::vector<std::string> names;
  for (const Target& target : presets()) names.push_back(target.name);
  return names;
}

Rates assumed_rates(const Target& target, double memory_clock_ghz) {
  const Target& like = *std::ranges::min_element(presets(), {}, [&](const Target& other) {
    // The SM's size tells a data-centre chip, with its fast f64, from a graphics chip of a nearer number.
    return std::tuple(other.threads_per_sm != target.threads_per_sm, std::abs(other.architecture - target.architecture),
                      std::abs(other.memory_bus_bits - target.memory_bus_bits),
                      std::abs(other.sm_count - target.sm_count));
  });
  Rates rates = like.rates;
  const double share = static_cast<double>(target.sm_count) / like.sm_count;
  for (double& tflops : rates.tflops) tflops *= share;
  rates.l2_gb_s *= share;
  constexpr double transfers_per_clock = 2, sustained = 0.9;
  if (memory_clock_ghz > 0) {
    rates.dram_gb_s = sustained * transfers_per_clock * memory_clock_ghz * target.memory_bus_bits / 8;
  } else if (target.memory_bus_bits > 0) {  // Some Tegra drivers report neither.
    rates.dram_gb_s *= static_cast<double>(target.memory_bus_bits) / like.memory_bus_bits;
  }
  return rates;
}

}  // namespace tiletune

#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tiletune {

/// The arithmetic units of an SM.
enum class Unit { f32, f64, tensor_16, tensor_tf32, tensor_f64, tensor_8 };

/// How fast a GPU is. Presets hold datasheet figures; `tiletune probe` measures them.
struct Rates {
  double clock_ghz = 0;
  double dram_gb_s = 0;            ///< Bytes read plus bytes written by a large copy.
  double l2_gb_s = 0;              ///< Bytes read from a resident buffer.
  std::array<double, 5> tflops{};  ///< By Unit, up to `tensor_f64`; 0 where the unit is missing.
  double l2_latency_cycles = 0;
  double dram_latency_cycles = 0;

  [[nodiscard]] double peak_tflops(Unit unit) const {
    return unit == Unit::tensor_8 ? 2 * tflops[static_cast<std::size_t>(Unit::tensor_16)]
                                  : tflops.at(static_cast<std::size_t>(unit));
  }
  bool operator==(const Rates&) const = default;
};

/// What only some GPUs can do.
enum class Feature {
  async_copy,        ///< `cp.async`, from global to shared memory past the registers.
  mma_sync,          ///< Warp-level tensor-core instructions for bf16, i8, tf32 and f64 as well as f16.
  fp8_mma,           ///< Those for e4m3 and e5m2. Hopper has only wgmma for them.
  wide_f64_mma,      ///< Their f64 shapes beyond m8n8k4.
  tma,               ///< Bulk and tensor copies, with the barriers that count their bytes.
  dependent_launch,  ///< A kernel may start before the one before it in the stream has ended.
  wgmma,             ///< Warpgroup tensor-core instructions, and moving registers between warpgroups.
};

/// Plain data about a GPU, from the driver or a preset.
struct Target {
  std::string name;      ///< For people only.
  int architecture = 0;  ///< 90 for compute capability 9.0.
  int sm_count = 0;
  std::int64_t l2_bytes = 0;
  std::int64_t memory_bytes = 0;
  int memory_bus_bits = 0;
  int shared_bytes_per_sm = 0;
  int shared_bytes_per_block = 0;  ///< With the opt-in.
  int threads_per_sm = 0;
  int blocks_per_sm = 0;
  /// At index i, how many clusters of i + 1 blocks run at once when each block fills an SM. Clusters cannot span the
  /// GPU's processing clusters, so large ones strand SMs. All 0 on a GPU without clusters.
  std::array<int, 8> cluster_capacity{};
  Rates rates;

  [[nodiscard]] bool has(Feature feature) const;

  /// Machine code also runs on the later architectures of its generation, such as sm_80's on sm_89.
  [[nodiscard]] bool runs_binaries_for(int other_architecture) const;

  /// What results are stored under: architecture, SM count, L2 and memory class, such as "sm90-132sm-50mb-5120bit".
  [[nodiscard]] std::string key() const;
  bool operator==(const Target&) const = default;
};

/// By one of `preset_names()`, or by any device key. Throws bad_input for anything else.
Target preset(std::string_view name);
std::vector<std::string> preset_names();

/// Rates for a card that has not been probed: those of the most similar preset, scaled by its SMs and memory.
/// `memory_clock_ghz` is 0 if it is not known.
Rates assumed_rates(const Target& target, double memory_clock_ghz);

}  // namespace tiletune

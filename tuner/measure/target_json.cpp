#include "tuner/measure/target_json.hpp"

#include <nlohmann/json.hpp>

#include "support/error.hpp"

namespace tiletune {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Rates, clock_ghz, dram_gb_s, l2_gb_s, tflops, l2_latency_cycles, dram_latency_cycles)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Target, name, architecture, sm_count, l2_bytes, memory_bytes, memory_bus_bits,
                                   shared_bytes_per_sm, shared_bytes_per_block, threads_per_sm, blocks_per_sm,
                                   cluster_capacity, rates)

namespace measure {

std::string to_json_text(const Target& target) { return nlohmann::json(target).dump(); }

Target target_from_json_text(std::string_view text) {
  try {
    return nlohmann::json::parse(text).get<Target>();
  } catch (const nlohmann::json::exception& error) {
    throw bad_input(std::string("a device's description cannot be read (") + error.what() + "); tune on it again");
  }
}

}  // namespace measure
}  // namespace tiletune

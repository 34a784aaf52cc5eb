#include "kernel_templates/model/occupancy.hpp"

#include <algorithm>
#include <utility>

#include "support/integers.hpp"

namespace tiletune::model {
namespace {

/// An SM has four schedulers, each with a register file of its own that is handed out eight registers at a time.
constexpr int schedulers = 4, registers_per_scheduler_lane = 512, register_granule = 8, most_registers = 255;

}  // namespace

Occupancy occupancy(const Target& target, const Block& block) {
  const int warps = ceil_div(block.threads, 32);
  const int registers = round_up(std::clamp(block.registers, 1, most_registers), register_granule);
  const int reserved_bytes = target.shared_bytes_per_sm - target.shared_bytes_per_block;
  const std::pair<int, std::string_view> limits[] = {
      {target.threads_per_sm / (warps * 32), "threads"},
      {target.blocks_per_sm, "blocks"},
      {registers_per_scheduler_lane / registers * schedulers / warps, "registers"},
      {target.shared_bytes_per_sm / std::max(1, round_up(block.shared_bytes, 128) + reserved_bytes), "shared memory"}};
  const auto [blocks, limit] = *std::ranges::min_element(limits, {}, [](const auto& entry) { return entry.first; });

  // With several blocks on an SM, fewer SMs are stranded; counting as if for one is on the safe side.
  const int usable_sms =
      block.cluster > 1 ? target.cluster_capacity.at(block.cluster - 1) * block.cluster : target.sm_count;
  return {blocks, blocks * usable_sms, 32.0 * blocks * warps / target.threads_per_sm, limit};
}

int register_budget(int threads, int blocks_per_sm) {
  const int warps_per_scheduler = ceil_div(ceil_div(threads, 32) * blocks_per_sm, schedulers);
  return std::min(most_registers,
                  registers_per_scheduler_lane / warps_per_scheduler / register_granule * register_granule);
}

}  // namespace tiletune::model

#include "kernel_templates/model/estimate.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "support/integers.hpp"

namespace tiletune::model {
namespace {

/// An SM has four schedulers, each with a register file of its own that is handed out eight registers at a time.
constexpr int schedulers = 4, registers_per_scheduler_lane = 512, register_granule = 8, most_registers = 255;

constexpr double issues_per_cycle = 4;
TILETUNE_FITTED(fitted, "model",
                l2_bytes_per_sm_cycle = 90,  // what one SM can draw from L2, however idle the others are
                cost_of_a_spill = 0.012,  // the fraction that a spilled register adds to instructions and L1 traffic
                norm = 6,  // how near the time is to that of the busiest resource alone
                launch_us = 2, dependent_launch_us = 1);

struct Limit {
  double time_us = 0;
  std::string_view name;
};

/// Resources overlap, but never perfectly: a norm is a maximum that lets close seconds count.
template <std::size_t N>
Limit combined(const Limit (&limits)[N]) {
  double sum = 0;
  for (const Limit& limit : limits) sum += std::pow(limit.time_us, fitted.norm);
  return {std::pow(sum, 1 / fitted.norm), std::ranges::max(limits, {}, &Limit::time_us).name};
}

/// The time of `blocks` blocks that all run at once, spread evenly over `sms` SMs.
Limit wave_time(const Target& target, const Demand& demand, double blocks, double sms, int spilled) {
  const Rates& rates = target.rates;
  const double cycles_per_us = rates.clock_ghz * 1e3;
  const double together = std::ceil(blocks / sms);  // on the busiest SM
  const double sm_share = together / demand.blocks, gpu_share = blocks / demand.blocks;

  const double warps = together * std::ceil(demand.block.threads / 32.0);
  const double busy = std::sqrt(std::min(1.0, warps / demand.warps_to_fill)) * std::min(1.0, std::sqrt(warps / 4));
  const double spill_factor = 1 + fitted.cost_of_a_spill * spilled;
  const double sm_flops_per_us = rates.peak_tflops(demand.unit) * 1e6 / target.sm_count * demand.unit_efficiency;

  // Little's law: a block's loads take one latency for each batch that it keeps in flight.
  const double miss_rate = std::min(1.0, demand.dram_bytes / std::max(1.0, demand.l2_bytes));
  const double latency_us = std::lerp(rates.l2_latency_cycles, rates.dram_latency_cycles, miss_rate) / cycles_per_us;
  const double batches = demand.bytes_in_flight > 0 ? demand.l2_bytes / demand.blocks / demand.bytes_in_flight : 0;

  Limit limit = combined({
      {demand.flops * sm_share / sm_flops_per_us / busy, "arithmetic"},
      {demand.instructions * spill_factor * sm_share / issues_per_cycle / cycles_per_us / busy, "instruction issue"},
      {demand.shared_cycles * spill_factor * sm_share / cycles_per_us, "shared memory"},
      {demand.l2_bytes * std::max(gpu_share / demand.merging / (rates.l2_gb_s * 1e3),
                                  sm_share * demand.multicast / fitted.l2_bytes_per_sm_cycle / cycles_per_us),
       "L2"},
      {demand.dram_bytes * gpu_share / (rates.dram_gb_s * 1e3), "DRAM"},
      {batches * latency_us, "memory latency"},
  });
  limit.time_us += demand.block_latency_us / together;
  return limit;
}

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

Estimate predict(const Target& target, const Demand& demand) {
  Estimate estimate{.demand = demand};
  estimate.demand.blocks = std::max<std::int64_t>(1, demand.blocks);
  estimate.spilled_registers = std::max(0, demand.block.registers - demand.register_limit);
  Block block = demand.block;
  block.registers -= estimate.spilled_registers;
  estimate.occupancy = occupancy(target, block);

  const double resident = std::max(1, estimate.occupancy.resident_blocks);
  const double sms = resident / std::max(1, estimate.occupancy.blocks_per_sm);
  const auto blocks = static_cast<double>(estimate.demand.blocks);
  estimate.waves = blocks / resident;
  const double full_waves = std::floor(estimate.waves), last_blocks = blocks - full_waves * resident;

  const auto wave = [&](double count) {
    return wave_time(target, estimate.demand, count, sms, estimate.spilled_registers);
  };
  const Limit full = full_waves > 0 ? wave(resident) : Limit{}, last = last_blocks > 0 ? wave(last_blocks) : Limit{};
  // Nothing hides the start of the first wave, nor the end of the last.
  const double first_together = std::ceil(std::min(blocks, resident) / sms);
  double busy_us = full_waves * full.time_us + last.time_us + demand.block_latency_us * (1 - 1 / first_together);
  if (demand.slow_share > 0) {  // The SM that gets most of them ends last.
    const Limit usual{(full_waves > 0 ? full : last).time_us - demand.block_latency_us / first_together};
    busy_us += std::ceil(estimate.waves * demand.slow_share) *
               (combined({usual, {demand.slow_block_us}}).time_us - usual.time_us);
  }
  const double starts_us = blocks * demand.block_start_us;
  estimate.bound = std::max(demand.extra_us, starts_us) > busy_us ? "launch" : full_waves > 0 ? full.name : last.name;
  estimate.time_us = (std::max(busy_us, starts_us) + demand.extra_us) / demand.steps;
  return estimate;
}

double launch_us(const Target& target, bool overlaps_previous) {
  return overlaps_previous && target.has(Feature::dependent_launch) ? fitted.dependent_launch_us : fitted.launch_us;
}

}  // namespace tiletune::model

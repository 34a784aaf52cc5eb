// What one warp-wide memory instruction costs, from the byte address of each lane.
#pragma once

#include <array>
#include <cstdint>

namespace tiletune::model {

/// The unit in which global memory moves.
constexpr int sector_bytes = 32;

/// A negative address marks an idle lane.
using WarpAddresses = std::array<std::int64_t, 32>;

template <class AddressOfLane>
WarpAddresses warp_addresses(const AddressOfLane& address_of) {
  WarpAddresses addresses{};
  for (int lane = 0; lane < 32; ++lane) addresses[lane] = address_of(lane);
  return addresses;
}

/// Cycles for which an access of 2, 4, 8 or 16 bytes a lane occupies shared memory.
int shared_cycles(const WarpAddresses& addresses, int width_bytes);

/// The same over the cycles of consecutive addresses, and at least 1: the number of ways in which banks conflict.
double conflict_ways(const WarpAddresses& addresses, int width_bytes);

/// The 32-byte sectors that a global access touches.
int sectors(const WarpAddresses& addresses);

/// The fraction of those sectors' bytes that some lane asked for.
double sector_use(const WarpAddresses& addresses, int width_bytes);

}  // namespace tiletune::model

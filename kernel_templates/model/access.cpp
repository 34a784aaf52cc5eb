#include "kernel_templates/model/access.hpp"

#include <algorithm>
#include <span>

namespace tiletune::model {
namespace {

constexpr int banks = 32, bank_bytes = 4;

/// The distinct values of address / unit among the active lanes.
struct Distinct {
  std::array<std::int64_t, 32> values{};
  int count = 0;

  Distinct(std::span<const std::int64_t> addresses, int unit_bytes) {
    for (const std::int64_t address : addresses) {
      const auto end = values.begin() + count;
      if (address >= 0 && std::find(values.begin(), end, address / unit_bytes) == end) {
        values[count++] = address / unit_bytes;
      }
    }
  }
};

/// Cycles for lanes that are served together: the most distinct addresses that fall on one bank.
int phase_cycles(std::span<const std::int64_t> addresses, int width_bytes) {
  const Distinct words(addresses, width_bytes);
  const int slots = banks * bank_bytes / width_bytes;
  std::array<int, banks> load{};
  for (int i = 0; i < words.count; ++i) ++load[words.values[i] % slots];
  return std::ranges::max(load);
}

/// Whether every lane reads what lane ^ distance does, or one of the two is idle.
bool partners_agree(const WarpAddresses& addresses, int distance) {
  for (int lane = 0; lane < 32; ++lane) {
    const std::int64_t own = addresses[lane], other = addresses[lane ^ distance];
    if (own >= 0 && other >= 0 && own != other) return false;
  }
  return true;
}

}  // namespace

int shared_cycles(const WarpAddresses& addresses, int width_bytes) {
  // A warp is served in halves for 8 bytes and quarters for 16. Two of these go together when neighbours share.
  const int width = std::max(width_bytes, bank_bytes);
  int lanes = banks * bank_bytes / width;
  if (lanes < 32 && (partners_agree(addresses, 1) || partners_agree(addresses, 2))) lanes *= 2;
  int cycles = 0;
  for (int first = 0; first < 32; first += lanes)
    cycles += phase_cycles(std::span(addresses).subspan(first, lanes), width);
  return cycles;
}

double conflict_ways(const WarpAddresses& addresses, int width_bytes) {
  return std::max(1.0, 1.0 * shared_cycles(addresses, width_bytes) / std::max(1, width_bytes / bank_bytes));
}

int sectors(const WarpAddresses& addresses) {
  // An access is aligned to its width, so it never straddles two sectors.
  return Distinct(addresses, sector_bytes).count;
}

double sector_use(const WarpAddresses& addresses, int width_bytes) {
  const int touched = sectors(addresses);
  return touched == 0 ? 1 : 1.0 * Distinct(addresses, width_bytes).count * width_bytes / (touched * sector_bytes);
}

}  // namespace tiletune::model

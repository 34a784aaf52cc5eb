// The cost model's picture of banks and sectors, against the hardware.
#include "tuner/measure/probe.hpp"

#include <algorithm>

#include "kernel_templates/model/access.hpp"
#include "tests/gpu/needs_gpu.hpp"

namespace tiletune::gpu {
namespace {

using measure::Probe;

model::WarpAddresses lanes_apart(std::int64_t bytes) {
  return model::warp_addresses([&](int lane) { return lane * bytes; });
}

void expect_bank_model_holds(const Probe& probe) {
  for (const auto& [route, width_bytes, curve] : probe.shared) {
    for (const auto& [stride, cycles] : curve) {
      const int predicted = model::shared_cycles(lanes_apart(stride * width_bytes), width_bytes);
      EXPECT_NEAR(cycles, predicted, 0.15 + 0.1 * predicted) << width_bytes << " bytes at stride " << stride;
    }
  }
}

/// Past L1, a load's time goes with its sectors, until each lane has one of its own. Spreading those over
/// four times the lines then costs more requests, but not four times the time.
void expect_sector_model_holds(const Probe& probe) {
  const Probe::Curve& curve = std::ranges::find(probe.global, "bypass", &Probe::ByStride::route)->curve;
  const double cycles_a_sector = std::ranges::find(curve, 8, &Probe::Point::x)->cycles / 32;
  for (const auto& [stride, cycles] : curve) {
    if (stride == 0) continue;
    const double predicted = cycles_a_sector * model::sectors(lanes_apart(4 * stride));
    EXPECT_GT(cycles, 0.75 * predicted) << "stride " << stride;
    EXPECT_LT(cycles, (stride <= 8 ? 1.25 : 2.5) * predicted) << "stride " << stride;
  }
}

TEST(Probe, AgreesWithTheModelsAndTheDriver) {
  TILETUNE_NEEDS_GPU();
  const Probe probe = measure::run_probe(0);
  expect_bank_model_holds(probe);
  expect_sector_model_holds(probe);

  // An SM does at most 128 f32 FMAs a cycle, which ties the clock to that rate.
  const Rates& rates = probe.target.rates;
  EXPECT_LT(rates.peak_tflops(Unit::f32), 1.05 * 0.256 * probe.target.sm_count * rates.clock_ghz);

  const measure::Caches caches = measure::caches_of(probe);
  EXPECT_EQ(caches.sector_bytes, 32);
  EXPECT_EQ(caches.line_bytes, 128);
  EXPECT_GT(caches.l2_bytes, probe.target.l2_bytes / 3);
  EXPECT_LT(caches.l2_bytes, probe.target.l2_bytes * 3 / 2);
  EXPECT_GT(probe.constant_by_addresses.back().cycles, 8 * probe.constant_by_addresses.front().cycles);
}

}  // namespace
}  // namespace tiletune::gpu

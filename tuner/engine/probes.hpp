// The sizes inside a bucket at which kernels are raced, and the kernels that the model would race there.
#pragma once

#include <cstdint>
#include <vector>

#include "tuner/engine/kernel_choice.hpp"

namespace tiletune::engine {

/// It stands for the sizes down to the probe before it.
struct Probe {
  std::int64_t size;
  double expected_us;                  ///< Of the model's favourite.
  std::vector<KernelChoice> rivals{};  ///< Fitted to the whole bucket.
};

/// The sizes below a bucket's top that may be probed, ascending.
std::vector<std::int64_t> probe_sizes(Extent bucket);

/// Ascending, and none unless the problem is a bucket. It takes up to half a second, and needs no NVRTC or GPU.
std::vector<Probe> plan_probes(const Problem& problem, const Target& target, Registry registry);

/// What their rivals need, with every probe's first before any's second.
std::vector<Source> sources_of(const std::vector<Probe>& probes);

/// A config of another size in today's terms, if it can serve the bucket.
std::optional<KernelChoice> fitted_to_bucket(const Problem& bucket, const Target& target, Registry registry,
                                             const db::Variant& variant);

/// Whether the model puts it so far behind its favourite that a race is a waste.
bool is_hopeless(const db::Variant& variant, const Probe& probe, const Problem& bucket, const Target& target,
                 Registry registry);

}  // namespace tiletune::engine

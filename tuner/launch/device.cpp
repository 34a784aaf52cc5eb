#include "tuner/launch/device.hpp"

#include <map>
#include <mutex>

#include "support/error.hpp"
#include "support/hash.hpp"
#include "tuner/launch/binary.hpp"

namespace tiletune::launch {
namespace {

using ClusterCapacity = decltype(Target::cluster_capacity);

ClusterCapacity ask_cluster_capacity(int device, int shared_bytes_per_block) {
  CUcontext context = nullptr;
  driver().cuCtxGetCurrent(&context);
  const CaptureExemption exemption;
  const ContextScope scope(context != nullptr && current_device() == device ? context : primary_context(device));
  // The driver answers only about a particular kernel. As PTX, this one suits every architecture.
  const Binary binary(".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry empty()\n{\n  ret;\n}\n");
  CUkernel kernel = binary.entry("empty");
  allow_all_shared_memory(kernel, device);
  CUfunction function = load_in_context(kernel);

  ClusterCapacity capacity{};
  for (unsigned blocks = 1; blocks <= capacity.size(); ++blocks) {
    CUlaunchAttribute cluster = cluster_attribute(blocks, 1, 1);
    const auto shared_bytes = static_cast<unsigned>(shared_bytes_per_block);
    const CUlaunchConfig config{blocks * 1024, 1, 1, 128, 1, 1, shared_bytes, nullptr, &cluster, 1};
    // A size that the device refuses has no capacity.
    if (driver().cuOccupancyMaxActiveClusters(&capacity.at(blocks - 1), function, &config) != CUDA_SUCCESS)
      capacity.at(blocks - 1) = 0;
  }
  return capacity;
}

}  // namespace

std::optional<std::string> why_no_gpu() {
  try {
    if (device_count() > 0) return std::nullopt;
    throw_driver_error(CUDA_ERROR_NO_DEVICE, "looking for a GPU");
  } catch (const Error& error) {
    return error.what();
  }
}

int device_count() {
  int count = 0;
  require(driver().cuDeviceGetCount(&count), "looking for a GPU");
  return count;
}

int current_device() {
  CUdevice device = 0;
  return driver().cuCtxGetDevice(&device) == CUDA_SUCCESS ? device : 0;
}

Target target_without_clusters(int device) {
  const auto ask = [&](CUdevice_attribute attribute) { return device_attribute(attribute, device); };
  Target target{
      .architecture =
          10 * ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) + ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
      .sm_count = ask(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .l2_bytes = ask(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
      .memory_bus_bits = ask(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH),
      .shared_bytes_per_sm = ask(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
      .shared_bytes_per_block = ask(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
      .threads_per_sm = ask(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
      .blocks_per_sm = ask(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR),
  };
  std::array<char, 256> name{};
  require(driver().cuDeviceGetName(name.data(), name.size() - 1, device), "asking for the GPU's name");
  target.name = name.data();
  std::size_t memory_bytes = 0;
  require(driver().cuDeviceTotalMem(&memory_bytes, device), "asking for the GPU's memory");
  target.memory_bytes = static_cast<std::int64_t>(memory_bytes);
  target.rates = assumed_rates(target, ask(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) * 1e-6);
  return target;
}

Target target_of(int device) {
  static std::mutex mutex;
  static std::map<int, Target> known;
  const std::scoped_lock lock(mutex);
  if (const auto found = known.find(device); found != known.end()) return found->second;
  Target target = target_without_clusters(device);
  if (device_attribute(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, device) != 0)
    target.cluster_capacity = ask_cluster_capacity(device, target.shared_bytes_per_block);
  return known[device] = target;
}

std::string device_fingerprint(int device) {
  CUuuid uuid{};
  require(driver().cuDeviceGetUuid(&uuid, device), "asking about GPU " + std::to_string(device));
  return hash_text({uuid.bytes, sizeof uuid.bytes});
}

bool is_capturing(Stream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = driver().cuStreamIsCapturing(stream, &status);
  return result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace tiletune::launch

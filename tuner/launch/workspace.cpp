#include "tuner/launch/workspace.hpp"

#include <map>
#include <mutex>
#include <utility>

#include "support/error.hpp"
#include "tuner/launch/driver.hpp"

namespace tiletune::launch {
namespace {

/// The device's default pool gives its memory back at every synchronisation, and its settings are the application's.
CUmemoryPool pool_of(int device) {
  static std::mutex mutex;
  static auto& pools = *new std::map<int, CUmemoryPool>;
  const std::scoped_lock lock(mutex);
  if (const auto found = pools.find(device); found != pools.end()) return found->second;

  constexpr std::string_view doing = "making a pool for workspace (a call may bring its own instead)";
  CUmemPoolProps properties{.allocType = CU_MEM_ALLOCATION_TYPE_PINNED};
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = device;
  CUmemoryPool pool = nullptr;
  require(driver().cuMemPoolCreate(&pool, &properties), doing);
  cuuint64_t kept_bytes = cuuint64_t{4} << 30;
  require(driver().cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept_bytes), doing);
  return pools[device] = pool;
}

}  // namespace

WorkspaceLease::WorkspaceLease(const Workspace& callers, std::int64_t wanted_bytes, std::int64_t least_bytes,
                               int device, Stream stream)
    : stream_(stream) {
  if (wanted_bytes == 0) return;
  if (callers.data == nullptr) {
    allocate(wanted_bytes, least_bytes, device);
    return;
  }
  if (std::cmp_less(callers.bytes, least_bytes)) {
    throw bad_input("the workspace has " + std::to_string(callers.bytes) + " bytes, but this kernel needs " +
                    std::to_string(least_bytes) + "; give workspace_bytes(), or none");
  }
  if (least_bytes == 0 && std::cmp_less(callers.bytes, wanted_bytes)) return;
  if (reinterpret_cast<std::uintptr_t>(callers.data) % 256 != 0)
    throw bad_input("the workspace is not aligned to 256 bytes; align it, or give none");
  workspace_ = callers;
}

void WorkspaceLease::allocate(std::size_t wanted_bytes, std::size_t least_bytes, int device) {
  const CaptureExemption exemption;  // Another thread's capture in global mode forbids this one to allocate.
  for (const std::size_t bytes : {wanted_bytes, least_bytes}) {
    if (bytes == 0) return;
    CUdeviceptr address = 0;
    const CUresult result = driver().cuMemAllocFromPoolAsync(&address, bytes, pool_of(device), stream_);
    if (bytes > least_bytes && result == CUDA_ERROR_OUT_OF_MEMORY) continue;
    require(result, "allocating workspace");
    workspace_ = {reinterpret_cast<void*>(address), bytes};
    allocated_ = true;
    return;
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has opened the driver
WorkspaceLease::~WorkspaceLease() {
  if (!allocated_) return;
  const CaptureExemption exemption;
  driver().cuMemFreeAsync(reinterpret_cast<CUdeviceptr>(workspace_.data), stream_);
}

}  // namespace tiletune::launch

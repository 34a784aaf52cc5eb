// Just enough of CUDA for the examples, so that they build without a toolkit. Your own program would use cudaMalloc,
// Thrust or whatever it has: tiletune takes plain device pointers.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstdio>
#include <exception>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace example {

inline void* driver_library() {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  return library;
}

/// Calls the driver function of this name, and returns its status.
template <class... Arguments>
int try_driver(const char* name, Arguments... arguments) {
  void* const function = driver_library() == nullptr ? nullptr : dlsym(driver_library(), name);
  return function == nullptr ? -1 : reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

template <class... Arguments>
void driver(const char* name, Arguments... arguments) {
  if (const int status = try_driver(name, arguments...); status != 0) {
    throw std::runtime_error(std::string(name) + " failed with CUDA error " + std::to_string(status));
  }
}

inline int gpu_count() {
  int count = 0;
  return try_driver("cuInit", 0U) == 0 && try_driver("cuDeviceGetCount", &count) == 0 ? count : 0;
}

/// What cudaSetDevice does.
inline void use_gpu(int ordinal = 0) {
  if (gpu_count() == 0) throw std::runtime_error("this example needs an NVIDIA GPU and its driver");
  int device = 0;
  void* context = nullptr;
  driver("cuDeviceGet", &device, ordinal);
  driver("cuDevicePrimaryCtxRetain", &context, device);
  driver("cuCtxSetCurrent", context);
}

inline void synchronize() { driver("cuCtxSynchronize"); }

/// Copies wait for the work on the default stream.
template <class T>
void upload(void* device, const T* host, std::size_t count) {
  driver("cuMemcpyHtoD_v2", device, host, count * sizeof(T));
}

template <class T>
std::vector<T> download(const void* device, std::size_t count) {
  std::vector<T> host(count);
  driver("cuMemcpyDtoH_v2", host.data(), device, count * sizeof(T));
  return host;
}

/// Owns device memory, which starts as zeros or as a copy of host memory.
template <class T>
class DeviceArray {
 public:
  explicit DeviceArray(std::size_t count) : count_(count) {
    T* memory = nullptr;
    driver("cuMemAlloc_v2", &memory, count * sizeof(T));
    memory_.reset(memory);
    driver("cuMemsetD8_v2", memory, static_cast<unsigned char>(0), count * sizeof(T));
  }
  explicit DeviceArray(std::span<const T> host) : DeviceArray(host.size()) { upload(data(), host.data(), count_); }

  [[nodiscard]] T* data() const { return memory_.get(); }
  [[nodiscard]] std::size_t size() const { return count_; }
  [[nodiscard]] std::vector<T> to_host() const { return download<T>(data(), count_); }

 private:
  struct Free {
    void operator()(T* memory) const { try_driver("cuMemFree_v2", memory); }
  };

  std::unique_ptr<T, Free> memory_;
  std::size_t count_;
};

/// The body of `main`: reports an exception on standard error, with exit status 1.
template <class Body>
int run(const Body& body) {
  try {
    return body();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}

}  // namespace example

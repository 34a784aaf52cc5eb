#include "tuner/launch/driver.hpp"

#include "support/error.hpp"

namespace tiletune::launch {
namespace {

constexpr CudaVersion oldest_driver{12, 0};

const char* remedy_for(CUresult result) {
  switch (result) {
    case CUDA_ERROR_NO_DEVICE: return "; check nvidia-smi and CUDA_VISIBLE_DEVICES";
    case CUDA_ERROR_INVALID_DEVICE: return "; choose a device that nvidia-smi lists and CUDA_VISIBLE_DEVICES shows";
    case CUDA_ERROR_STUB_LIBRARY: return "; take the toolkit's stubs folder off LD_LIBRARY_PATH";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH: return "; reboot, so that the kernel module matches the driver";
    case CUDA_ERROR_OUT_OF_MEMORY: return "; free device memory, or make the problem smaller";
    case CUDA_ERROR_NO_BINARY_FOR_GPU: return "; tune or build for this GPU's architecture";
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION: return "; PTX needs an NVRTC that is no newer than the driver";
    case CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER: return "; update the NVIDIA driver";
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
      return "; in exclusive-process mode only one process may use the GPU, so run `tiletune tune` before the "
             "application starts, or allow more with `nvidia-smi -c DEFAULT`";
    case CUDA_ERROR_MPS_CONNECTION_FAILED:
    case CUDA_ERROR_MPS_RPC_FAILURE:
    case CUDA_ERROR_MPS_SERVER_NOT_READY:
    case CUDA_ERROR_MPS_MAX_CLIENTS_REACHED:
    case CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED: return "; restart or stop MPS with nvidia-cuda-mps-control";
    default: return "";
  }
}

Error driver_error(const Driver& from, CUresult result, std::string_view doing) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  from.cuGetErrorName(result, &name);
  from.cuGetErrorString(result, &meaning);
  return failure(std::string(doing) + ": " + (meaning != nullptr ? meaning : "the driver failed") + " (" +
                 (name != nullptr ? name : std::to_string(result)) + ")" + remedy_for(result));
}

Driver open_driver() {
  const auto library = SharedLibrary::open("libcuda.so.1");
  if (!library)
    throw failure(
        "the NVIDIA driver (libcuda.so.1) was not found; install driver 525 or newer, or start the container with "
        "--gpus all");
  // An old driver lacks some of the functions, so its version is asked first.
  const CudaVersion version = driver_cuda_version().value_or(oldest_driver);
  if (version < oldest_driver)
    throw failure("the NVIDIA driver supports CUDA " + version.text() +
                  ", but tiletune needs 12.0; install driver 525 or newer");
  Driver opened{*library, version};
  if (const CUresult started = library->function<decltype(&cuInit)>("cuInit")(0); started != CUDA_SUCCESS)
    throw driver_error(opened, started, "starting the NVIDIA driver");
  return opened;
}

}  // namespace

const Driver& driver() {
  // Never destroyed, since kernels in static objects outlive it otherwise.
  static const Driver* const opened = new Driver(open_driver());
  return *opened;
}

void throw_driver_error(CUresult result, std::string_view doing) { throw driver_error(driver(), result, doing); }

int device_attribute(CUdevice_attribute attribute, int device) {
  int value = 0;
  if (const CUresult result = driver().cuDeviceGetAttribute(&value, attribute, device); result != CUDA_SUCCESS)
    throw_driver_error(result, "asking about GPU " + std::to_string(device));
  return value;
}

CUcontext primary_context(int device) {
  CUcontext context = nullptr;
  require(driver().cuDevicePrimaryCtxRetain(&context, device), "opening GPU " + std::to_string(device));
  return context;
}

ContextScope::ContextScope(CUcontext context) {
  CUcontext current = nullptr;
  driver().cuCtxGetCurrent(&current);
  if (current == context) return;
  require(driver().cuCtxPushCurrent(context), "switching context");
  pushed_ = true;
}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has opened the driver
ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (pushed_) driver().cuCtxPopCurrent(&popped);
}

}  // namespace tiletune::launch

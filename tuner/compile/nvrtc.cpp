#include "tuner/compile/nvrtc.hpp"

#include <algorithm>

#include "support/error.hpp"
#include "tuner/compile/compile.hpp"

namespace tiletune::compile {
namespace {

constexpr CudaVersion oldest_nvrtc{12, 4};

std::vector<ToolkitFolder> nvrtc_folders() { return toolkit_folders("cuda_nvrtc", "TILETUNE_NVRTC"); }

std::filesystem::path builtins_in(const ToolkitFolder& folder, CudaVersion version) {
  return folder.path / ("libnvrtc-builtins.so." + version.text());
}

/// `too_old` names those that were passed over, if any.
Error no_nvrtc(const std::string& too_old) {
  const bool takes_13 = driver_can_load({13, 0});
  std::string message = takes_13 ? "NVRTC (libnvrtc.so.13, or .12 from 12.4) was not found"
                                 : "no NVRTC was found that this driver, for CUDA " + driver_cuda_version()->text() +
                                       ", can load (libnvrtc.so.12, from 12.4)";
  message += note_on_setting("TILETUNE_NVRTC") + too_old +
             "; install such a CUDA toolkit or `pip install nvidia-cuda-nvrtc" + (takes_13 ? "" : "-cu12");
  return failure(message + "`, and set TILETUNE_NVRTC to its folder");
}

Nvrtc open_nvrtc() {
  std::string too_old;
  for (const ToolkitFolder& folder : nvrtc_folders()) {
    const auto library = SharedLibrary::open(folder.library("nvrtc"));
    if (!library) continue;
    CudaVersion version;
    library->function<decltype(&nvrtcVersion)>("nvrtcVersion")(&version.major, &version.minor);
    if (version < oldest_nvrtc) {
      too_old = ", and " + library->path().string() + " is only " + version.text();
      continue;
    }
    // NVRTC opens this by its bare name, which finds it only if it is on the loader's path or already open.
    SharedLibrary::open(builtins_in(folder, version));
    return {*library, version};
  }
  throw no_nvrtc(too_old);
}

}  // namespace

const Nvrtc& nvrtc() {
  static const Nvrtc opened = open_nvrtc();
  return opened;
}

std::vector<std::string> toolkit_include_options() {
  std::vector<ToolkitFolder> folders = toolkit_folders("cuda_runtime");
  std::ranges::stable_partition(folders, [](const ToolkitFolder& each) { return each.major == nvrtc().version.major; });
  const std::filesystem::path beside = nvrtc().library.path().parent_path();
  folders.insert(folders.begin(), {{beside}, {beside / "../../cuda_runtime/lib"}});
  std::error_code ignored;
  for (const ToolkitFolder& folder : folders) {
    const std::filesystem::path root = folder.path / "..";
    if (folder.path.empty() || !std::filesystem::exists(root / "include/cuda_fp16.h", ignored)) continue;
    // CCCL has a folder of its own in CUDA 13, and a wheel of its own in CUDA 12.
    return {"-I" + (root / "include").string(), "-I" + (root / "include/cccl").string(),
            "-I" + (root / "../cuda_cccl/include").string()};
  }
  return {};
}

std::string nvrtc_version() { return nvrtc().version.text(); }

std::filesystem::path nvrtc_path() { return nvrtc().library.path(); }

std::optional<std::string> installed_version() {
  constexpr int last_minor = 20;
  std::error_code ignored;
  for (const ToolkitFolder& folder : nvrtc_folders()) {
    if (folder.path.empty() || !std::filesystem::exists(folder.library("nvrtc"), ignored)) continue;
    CudaVersion version{folder.major, last_minor};
    while (version.minor >= 0 && !std::filesystem::exists(builtins_in(folder, version), ignored)) --version.minor;
    if (version.minor < 0) break;
    if (version >= oldest_nvrtc) return version.text();
  }
  return std::nullopt;
}

}  // namespace tiletune::compile

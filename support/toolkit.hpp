// Which of the installed CUDA toolkits to take a library from.
#pragma once

#include <compare>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tiletune {

struct CudaVersion {
  int major = 0, minor = 0;

  /// From the driver's 12040, or from "12.4". Any other text gives 0.0.
  static CudaVersion from_number(int number) { return {number / 1000, number % 1000 / 10}; }
  static CudaVersion from_text(std::string_view text);

  [[nodiscard]] std::string text() const { return std::to_string(major) + "." + std::to_string(minor); }
  auto operator<=>(const CudaVersion&) const = default;
};

/// The newest CUDA that the driver supports, if there is a driver. This opens it, but does not start it.
std::optional<CudaVersion> driver_cuda_version();

/// A driver loads the machine code of every toolkit of its own major version, and of older ones. True with no driver.
bool driver_can_load(CudaVersion toolkit);

struct ToolkitFolder {
  std::filesystem::path path;  ///< Empty for the loader's own path.
  int major;                   ///< The CUDA to look for there.

  /// For "nvrtc", such as PATH/libnvrtc.so.13.
  [[nodiscard]] std::filesystem::path library(const std::string& name) const {
    return path / ("lib" + name + ".so." + std::to_string(major));
  }
};

/// Where to look for a library that the driver can load, best first. CUDA 13 comes before 12; of each, NVIDIA's wheels
/// come before a toolkit; and the loader's path is last. `cuda_12_wheel` is the library's folder under nvidia/.
std::vector<ToolkitFolder> toolkit_folders(std::string_view cuda_12_wheel);

/// The same, unless the environment variable is set. Then it names the only folder, or the library's file.
std::vector<ToolkitFolder> toolkit_folders(std::string_view cuda_12_wheel, const char* variable);

/// For an error: where the variable has confined the search, or nothing if it is not set.
std::string note_on_setting(const char* variable);

}  // namespace tiletune

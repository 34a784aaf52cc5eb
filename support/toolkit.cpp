#include "support/toolkit.hpp"

#include <charconv>
#include <cstdlib>
#include <sstream>

#include "support/shared_library.hpp"

namespace tiletune {
namespace {

std::string environment_value(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

std::vector<int> loadable_majors() { return driver_can_load({13, 0}) ? std::vector{13, 12} : std::vector{12}; }

/// The folders called nvidia that pip may have filled: beside this code, and those that the Python package names.
std::vector<std::filesystem::path> wheel_roots() {
  const std::filesystem::path own = own_folder();
  std::vector<std::filesystem::path> roots{own / "../nvidia", own / "../../nvidia"};
  std::istringstream named(environment_value("TILETUNE_WHEELS"));
  for (std::string root; std::getline(named, root, ':');) {
    if (!root.empty()) roots.emplace_back(root);
  }
  return roots;
}

}  // namespace

CudaVersion CudaVersion::from_text(std::string_view text) {
  CudaVersion version;
  const char* const end = text.end();
  const char* const dot = std::from_chars(text.begin(), end, version.major).ptr;
  if (dot == end || *dot != '.' || std::from_chars(dot + 1, end, version.minor).ptr != end) return {};
  return version;
}

std::optional<CudaVersion> driver_cuda_version() {
  static const std::optional<SharedLibrary> driver = SharedLibrary::open("libcuda.so.1");
  int number = 0;
  if (!driver || driver->function<int (*)(int*)>("cuDriverGetVersion")(&number) != 0 || number == 0) return {};
  return CudaVersion::from_number(number);
}

bool driver_can_load(CudaVersion toolkit) { return toolkit.major <= driver_cuda_version().value_or(toolkit).major; }

std::vector<ToolkitFolder> toolkit_folders(std::string_view cuda_12_wheel) {
  const std::vector<int> majors = loadable_majors();
  const std::vector<std::filesystem::path> wheels = wheel_roots();
  std::vector<ToolkitFolder> folders;
  for (const int major : majors) {
    const auto add = [&](const std::filesystem::path& path) { folders.push_back({path, major}); };
    for (const std::filesystem::path& root : wheels) add(root / (major == 12 ? cuda_12_wheel : "cu13") / "lib");
    for (const std::string& root : {environment_value("CUDA_HOME"), environment_value("CUDA_PATH")}) {
      if (!root.empty()) add(root + "/lib64");
    }
    add("/usr/local/cuda/lib64");
    add("/usr/local/cuda-" + std::to_string(major) + "/lib64");
  }
  for (const int major : majors) folders.push_back({{}, major});
  return folders;
}

std::vector<ToolkitFolder> toolkit_folders(std::string_view cuda_12_wheel, const char* variable) {
  const std::filesystem::path chosen = environment_value(variable);
  if (chosen.empty()) return toolkit_folders(cuda_12_wheel);
  std::error_code ignored;
  const bool is_file = std::filesystem::is_regular_file(chosen, ignored);
  std::vector<ToolkitFolder> folders;
  for (const int major : loadable_majors()) {
    const std::string other_suffix = major == 12 ? ".so.13" : ".so.12";
    if (is_file && chosen.filename().string().find(other_suffix) != std::string::npos) continue;
    folders.push_back({is_file ? chosen.parent_path() : chosen, major});
  }
  return folders;
}

std::string note_on_setting(const char* variable) {
  const std::string value = environment_value(variable);
  return value.empty() ? "" : " in " + value + ", the only place searched until " + variable + " is unset";
}

}  // namespace tiletune

#include "support/shared_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>

#include "support/error.hpp"

namespace tiletune {

std::optional<SharedLibrary> SharedLibrary::open(const std::string& file) {
  void* handle = dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) return std::nullopt;
  return SharedLibrary(handle, file);
}

void* SharedLibrary::address(const char* name) const {
  void* found = dlsym(handle_, name);
  if (found == nullptr) throw failure(file_ + " has no function " + name + "; install a newer one");
  return found;
}

std::filesystem::path own_folder() {
  Dl_info info{};
  link_map* module = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_folder), &info, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP);
  const bool in_program = module == nullptr || *module->l_name == '\0';
  std::error_code ignored;
  return std::filesystem::canonical(in_program ? "/proc/self/exe" : module->l_name, ignored).parent_path();
}

std::vector<std::filesystem::path> toolkit_folders(const char* override_name) {
  if (const char* chosen = std::getenv(override_name); chosen != nullptr && *chosen != '\0') {
    const std::filesystem::path path = chosen;
    std::error_code ignored;
    return {std::filesystem::is_regular_file(path, ignored) ? path.parent_path() : path};
  }
  const auto own = own_folder();
  std::vector<std::filesystem::path> folders{own / "../nvidia/cu13/lib", own / "../../nvidia/cu13/lib"};
  for (const char* root : {std::getenv("CUDA_HOME"), std::getenv("CUDA_PATH")})
    if (root != nullptr && *root != '\0') folders.push_back(std::filesystem::path(root) / "lib64");
  folders.emplace_back("/usr/local/cuda/lib64");
  folders.emplace_back();
  return folders;
}

}  // namespace tiletune

// Libraries that are opened at run time, on first need.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tiletune {

/// It stays open until the process ends, since NVIDIA's libraries cannot be unloaded safely.
class SharedLibrary {
 public:
  /// Nothing if the loader cannot open `file`, a path or a bare name.
  static std::optional<SharedLibrary> open(const std::string& file);

  /// Throws if the library has no such function.
  template <class Pointer>
  Pointer function(const char* name) const {
    return reinterpret_cast<Pointer>(address(name));
  }

 private:
  SharedLibrary(void* handle, std::string file) : handle_(handle), file_(std::move(file)) {}
  [[nodiscard]] void* address(const char* name) const;

  void* handle_;
  std::string file_;
};

/// The folder of the program or shared library that this code is part of.
std::filesystem::path own_folder();

/// The folders that may hold a library of the CUDA toolkit, best first: NVIDIA's wheels beside this code, then a
/// toolkit. The last is empty, and stands for the loader's own path. If the environment variable `override_name` is
/// set, to a folder or to a file in it, that folder is the only one.
std::vector<std::filesystem::path> toolkit_folders(const char* override_name);

}  // namespace tiletune

/// In a struct with a SharedLibrary `library`: a member that calls the library's function of this name, after the
/// header's own macros have renamed it.
// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared
#define TILETUNE_IMPORT(name) decltype(&::name) name = library.function<decltype(&::name)>(TILETUNE_QUOTE(name))
#define TILETUNE_QUOTE(name) #name

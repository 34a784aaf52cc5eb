// Runs real kernels on the CPU. Their .cuh files are compiled as host C++ under AddressSanitizer, with twin/ standing
// in for CUDA's built-ins and for the files of kernel_templates/device/ that hold PTX.
#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "kernel_templates/source.hpp"
#include "search/random.hpp"
#include "tuner/launch/run.hpp"

namespace tiletune::emulator {

/// A shared object with the entries that `plan` launches, which are visible from the namespace `scope`. It is kept in
/// the build folder under a hash of its code. Throws with the compiler's messages.
std::filesystem::path compile(const Source& source, std::string_view scope, const Plan& plan);

/// Launches finish before they return, and pointers are host memory. Use it within `isolated`.
class Emulator final : public launch::Backend {
 public:
  /// `seed` decides the order of threads.
  Emulator(const std::filesystem::path& shared_object, std::uint64_t seed);

  void encode(const launch::TensorView& view, void* map) override;
  launch::BoundTexture bind(const launch::TextureRange& range) override;
  void launch(const Launch& launch, const void* argument) override;

 private:
  void* library_;
  search::Random random_;
  std::deque<launch::TensorView> tensors_;
  std::deque<launch::TextureRange> textures_;
};

/// Runs `work` in a child process, so that a sanitizer's report, a crash or an endless loop ends only that. Returns
/// what went wrong, an exception's message included, or "" if nothing did.
std::string isolated(const std::function<void()>& work);

}  // namespace tiletune::emulator

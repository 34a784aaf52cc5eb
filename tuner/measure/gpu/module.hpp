#pragma once

#include <cstdint>
#include <future>
#include <map>
#include <optional>
#include <string>

#include "kernel_templates/source.hpp"
#include "tuner/launch/binary.hpp"
#include "tuner/measure/gpu/gpu.hpp"

namespace tiletune::measure {

/// Source that includes a device file, by its path under tuner/measure/.
inline std::string kernel_text(const std::string& file) { return "#include \"tuner/measure/" + file + "\"\n"; }

/// From the user's cache folder, or else compiled and put there.
std::string cached_cubin(const Source& source);

/// Some of the worker's own kernels. They compile in the background.
class Module {
 public:
  Module(const Gpu& gpu, std::string text);

  /// Until they are compiled, as the first launch otherwise does.
  void wait() const { cubin_.wait(); }

  struct Shape {
    std::int64_t blocks = 1;
    int threads = 256;
    int shared_bytes = 0;
  };

  /// Enough threads to fill the GPU, for a kernel that loops over `count` items.
  [[nodiscard]] Shape shape_for(std::int64_t count) const;

  /// Every kernel takes one struct. With no blocks, nothing happens.
  template <class Arguments>
  void launch(const std::string& entry, Shape shape, Arguments arguments) {
    launch_with(entry, shape, &arguments);
  }

 private:
  void launch_with(const std::string& entry, Shape shape, void* arguments);

  const Gpu& gpu_;
  std::shared_future<std::string> cubin_;
  std::optional<launch::Binary> binary_;
  std::map<std::string, CUkernel> entries_;
};

}  // namespace tiletune::measure

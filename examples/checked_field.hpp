// A field on the GPU and its twin on the host, so that an example can check a kernel against tiletune::evaluate.
#pragma once

#include <tiletune/tiletune.hpp>

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "device_memory.hpp"

namespace example {

/// All four buffers start as `values`. A field that is only read, or only written, leaves its spare alone.
class CheckedField {
 public:
  CheckedField(const std::string& name, const std::vector<float>& values)
      : gpu_current_(values),
        gpu_spare_(values),
        host_current_(values),
        host_spare_(values),
        gpu_{name, gpu_current_.data(), gpu_spare_.data()},
        host_{name, host_current_.data(), host_spare_.data()} {}

  tiletune::Field* gpu() { return &gpu_; }
  tiletune::Field* host() { return &host_; }

  /// The newest values on the GPU.
  [[nodiscard]] std::vector<float> values() const { return download<float>(gpu_.current, gpu_current_.size()); }

  /// Whether the GPU and the host have exactly the same values. It prints the answer too.
  [[nodiscard]] bool agrees() const {
    const std::vector<float> on_gpu = values();
    const bool same = std::equal(on_gpu.begin(), on_gpu.end(), static_cast<const float*>(host_.current));
    std::printf("%s: %s\n", gpu_.name.c_str(), same ? "equal to the host's in every cell" : "WRONG");
    return same;
  }

 private:
  DeviceArray<float> gpu_current_, gpu_spare_;
  std::vector<float> host_current_, host_spare_;
  tiletune::Field gpu_, host_;
};

/// A row-major array that holds `value(y, x)`.
template <class Value>
std::vector<float> plane_of(int height, int width, const Value& value) {
  std::vector<float> cells;
  cells.reserve(static_cast<std::size_t>(height) * width);
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) cells.push_back(static_cast<float>(value(y, x)));
  }
  return cells;
}

}  // namespace example

#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <stdexcept>
#include <string_view>

#include "device_memory.hpp"

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

/// Arrays of floats on the GPU or, with --launch-only, made-up addresses for a driver that runs nothing.
class Memory {
 public:
  Memory(int argc, char** argv) : is_real_(argc < 2 || std::string_view(argv[1]) != "--launch-only") {
    if (is_real_) example::use_gpu();
  }

  void* filled(float value) {
    if (!is_real_) return reinterpret_cast<void*>(++made_up_ << 32);
    return arrays_.emplace_back(std::vector<float>(64 * 64, value)).data();
  }

  void expect(const void* array, std::size_t count, float value) const {
    if (!is_real_) return;
    require(std::ranges::count(example::download<float>(array, count), value) == std::ptrdiff_t(count),
            "a wrong result");
  }

 private:
  bool is_real_;
  std::uintptr_t made_up_ = 0;
  std::deque<example::DeviceArray<float>> arrays_;
};

#pragma once

#include <string>
#include <string_view>

#include "kernel_templates/plan/target.hpp"

namespace tiletune {

/// What NVRTC needs to make one binary, with `--std=c++20 -default-device --fmad=false`.
struct Source {
  std::string text;          ///< It may `#include "..."` embedded files, by their paths in the repository.
  std::string architecture;  ///< Such as "sm_90a".

  /// The text with every embedded file written out in place, once.
  [[nodiscard]] std::string flattened() const;

  /// Equal for sources that give the same binary under one NVRTC. Cheap enough to ask of every config.
  [[nodiscard]] std::string hash() const;
};

/// "sm_90a" on Hopper, whose tensor-core instructions need it, and the plain name elsewhere.
std::string architecture_name(const Target& target);

/// A hash of the embedded file at `path` and of all that it includes.
std::string embedded_hash(std::string_view path);

}  // namespace tiletune

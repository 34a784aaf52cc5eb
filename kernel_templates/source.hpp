#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernel_templates/plan/target.hpp"

namespace tiletune {

/// Kernels write each FMA that they want, so that results repeat bit for bit.
inline std::vector<std::string> standard_options() { return {"--std=c++20", "-default-device", "--fmad=false"}; }

/// What a user's source calls the lines that define its tunables. It fails to compile if it defines one again.
constexpr std::string_view tunables_file = "<tunables>";

/// What NVRTC needs to make one binary.
struct Source {
  struct Header {
    std::string name, text;
  };

  std::string text;          ///< It may `#include "..."` embedded files, by their paths in the repository.
  std::string architecture;  ///< Such as "sm_90a".
  std::vector<std::string> options = standard_options();  ///< Those of NVRTC that bear on the binary.
  std::vector<Header> headers{};                          ///< For `#include <...>`.
  /// Kernels and variables as C++ spells them, such as "f<8>" or "&table", the main kernel last. A Plan may use these.
  std::vector<std::string> names{};
  /// What errors call the text, if a user wrote it. It may then include the toolkit's headers. No part of the hash.
  std::string user_file{};

  /// The text with every embedded file written out in place, once.
  [[nodiscard]] std::string flattened() const;

  /// Covers the code, included files too, the architecture and the options, but no comment or layout.
  /// Cheap enough to ask of every config.
  [[nodiscard]] std::string hash() const;
};

/// "sm_90a" on Hopper, whose tensor-core instructions need it, and the plain name elsewhere.
std::string architecture_name(const Target& target);

/// The hash of a source that includes only the embedded file at `path`, for any architecture.
std::string embedded_hash(std::string_view path);

}  // namespace tiletune

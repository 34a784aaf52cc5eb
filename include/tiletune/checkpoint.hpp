// The weights of quantised checkpoints, packed for a weight-only product.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tiletune/gemm.hpp"

namespace tiletune {

/// A checkpoint's tensor in host memory, row after row. A vector or a scalar is one row.
struct HostMatrix {
  const void* data = nullptr;
  Type type = Type::i32;
  std::int64_t rows = 1, columns = 1;
};

/// Its bytes are to be copied to the device. They suit every kernel of this version, and are no file format.
struct PackedWeight {
  Gemm gemm;                         ///< The product with it, but for `m`. Its `type` may be either 16-bit one.
  std::vector<std::uint8_t> codes;   ///< B.
  std::vector<std::uint8_t> scales;  ///< The operand "scale_b".
  std::vector<std::uint8_t> zeros;   ///< The operand "zero_b", if `gemm.zero_b`.
  float tensor_scale = 1;            ///< The operand "tensor_scale_b" of NVFP4.
  /// Empty unless the checkpoint's groups are out of order. Then A's column i must be the input's column `k_order[i]`.
  std::vector<std::int64_t> k_order;
};

/// Packs one weight from a checkpoint's tensors, under their own names. `format` is "gptq", "gptq_v2", "awq",
/// "compressed-tensors", "mxfp4" or "nvfp4".
TILETUNE_API PackedWeight pack(std::string_view format, const std::map<std::string, HostMatrix>& tensors);

}  // namespace tiletune

#include "kernel_templates/gemm/common/refusal.hpp"

#include <fmt/core.h>

#include "support/error.hpp"
#include "support/names.hpp"

namespace tiletune::gemm {

void require_tensor_cores_for(const Product& product, const Target& target) {
  if (size_of(product.type) > 1 && !product.b.is_packed) return;
  if (!target.has(Feature::mma_sync)) {
    throw bad_input(fmt::format("quantised products need sm_80 or later, but {} is sm_{}; dequantise the inputs to f16",
                                target.name, target.architecture));
  }
  if (is_fp8(product.type) && !target.has(Feature::fp8_mma) && !target.has(Feature::wgmma)) {
    throw bad_input(
        fmt::format("type {} needs sm_89 or later, but {} is sm_{}; keep A in f16 or bf16 beside packed weights of "
                    "b_type e4m3, or quantise both inputs to i8",
                    label(product.type), target.name, target.architecture));
  }
}

}  // namespace tiletune::gemm

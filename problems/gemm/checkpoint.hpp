#pragma once

#include "tiletune/checkpoint.hpp"

namespace tiletune::gemm::checkpoint {

/// See `pack`. Throws bad_input.
PackedWeight packed_weight(std::string_view format, const std::map<std::string, HostMatrix>& tensors);

}  // namespace tiletune::gemm::checkpoint

#pragma once

#include "kernel_templates/plan/target.hpp"
#include "problems/gemm/product.hpp"

namespace tiletune::gemm {

/// Only tensor cores multiply quantised inputs. Throws bad_input, with a remedy, if the target's lack their type.
void require_tensor_cores_for(const Product& product, const Target& target);

}  // namespace tiletune::gemm

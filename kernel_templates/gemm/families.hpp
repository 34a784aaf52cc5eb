#pragma once

#include "kernel_templates/family.hpp"

namespace tiletune::gemm {

std::unique_ptr<Family> bind_simt(const Problem& problem, const Target& target);
std::unique_ptr<Family> bind_mma(const Problem& problem, const Target& target);
std::unique_ptr<Family> bind_wgmma(const Problem& problem, const Target& target);
std::unique_ptr<Family> bind_dmma(const Problem& problem, const Target& target);
std::unique_ptr<Family> bind_skinny(const Problem& problem, const Target& target);
std::unique_ptr<Family> bind_weight_only(const Problem& problem, const Target& target);
std::unique_ptr<Family> bind_small(const Problem& problem, const Target& target);

}  // namespace tiletune::gemm

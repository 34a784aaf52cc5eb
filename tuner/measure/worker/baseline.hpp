// What a winner is measured against.
#pragma once

#include <string>
#include <vector>

#include "tuner/measure/worker/operands.hpp"
#include "tuner/measure/worker/timing.hpp"

namespace tiletune::measure {

struct Baseline {
  std::string name;
  Contender contender;  ///< It owns whatever it needs beyond the operands.
};

/// The default cuBLAS call and cuBLASLt's first 16 suggestions, in the problem's arithmetic (f32 for `split`).
/// Where cuBLAS cannot fuse the bias or the activation it is spared them, and the name says so.
/// Throws, with the remedy, if cuBLAS is missing.
std::vector<Baseline> cublas_baselines(const Gemm& gemm, const Operands& operands);

/// Plain copies, once a step, whose reads plus writes are one step's least traffic.
std::vector<Baseline> copy_baselines(const Problem& problem, const Operands& operands);

/// The fastest of the problem's baselines, by a race of their own.
Baseline fastest_baseline(const Problem& problem, const Operands& operands);

}  // namespace tiletune::measure

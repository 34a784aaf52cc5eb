// A family for tests alone: a GEMM of a thread an element, in f64, that goes wrong on request.
#pragma once

#include "tuner/measure/worker.hpp"

namespace tiletune::gpu {

enum class Defect {
  none,
  slow,
  fault,
  hang,
  skips_last_term,
  skips_last_element,
  cuts_inputs_to_tf32,
  writes_past_output,
  writes_input,
  writes_past_workspace,
  reads_past_input,
  reads_c_at_beta_zero,
  ignores_size,
  varies,
};

/// It takes some workspace, which it passes every result through.
measure::Candidate flawed_gemm(const Problem& problem, const Target& target, Defect defect);

}  // namespace tiletune::gpu

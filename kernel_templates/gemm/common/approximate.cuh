// The functions inside an activation, in under half of their usual instructions. See `Epilogue::approximate`.
#pragma once

#include "kernel_templates/device/special_functions.cuh"

namespace tiletune::gemm::approximate {

constexpr float log2_e = 1.44269504F;

inline float exp(float x) { return approximate_exp2(log2_e * x); }
inline float divide(float a, float b) { return a * approximate_reciprocal(b); }
inline float tanh(float x) { return fma(-2.0F, approximate_reciprocal(1 + approximate_exp2(2 * log2_e * x)), 1.0F); }

/// The polynomial is log2(erfc(t)) / t, fitted for the least greatest error of erfc, 6e-8. It falls without bound.
inline float erf(float x) {
  constexpr float coefficients[] = {-4.53582361e-05F, 0.000445504673F, -0.00148943206F, -0.000774644956F,
                                    0.028253695F,     -0.148481622F,   -0.918416381F,   -1.62790859F};
  const float t = fabs(x);
  float polynomial = coefficients[0];
#pragma unroll
  for (int i = 1; i < 8; ++i) polynomial = fma(polynomial, t, coefficients[i]);
  return copysign(1 - approximate_exp2(t * polynomial), x);
}

}  // namespace tiletune::gemm::approximate

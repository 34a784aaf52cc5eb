// The compiler's division ends in a branch to its rare cases, so that no cell's arithmetic overlaps with the next's.
// Here a thread divides all its cells without one, and starts again if any of them was such a case.
#pragma once

#include "kernel_templates/device/special_functions.cuh"
#include "kernel_templates/stencil/common/grid.cuh"

namespace tiletune::stencil {

/// Newton's step on the reciprocal, and one on the quotient. That rounds correctly unless something overflows, or the
/// remainder underflows.
struct BranchlessDivision {
  bool is_doubtful = false;

  float operator()(float a, float b) {
    const float guess = approximate_reciprocal(b), reciprocal = fmaf(guess, fmaf(-b, guess, 1), guess);
    const float near = a * reciprocal, quotient = fmaf(reciprocal, fmaf(-b, near, a), near);
    is_doubtful |= !(fabsf(quotient) < 0x1p127F) | ((fminf(fabsf(a), fabsf(near)) < 0x1p-100F) & (a != 0));
    return copysignf(quotient, near);  // of a zero
  }
};

/// Calls `update(divide)` once or twice, so it must not change what it reads.
template <bool Branchless, class Body>
__forceinline__ void with_division(const Body& update) {
  if constexpr (Branchless) {
    BranchlessDivision branchless;
    update(branchless);
    if (__builtin_expect(!branchless.is_doubtful, true)) return;
  }
  update(PlainDivision{});
}

}  // namespace tiletune::stencil

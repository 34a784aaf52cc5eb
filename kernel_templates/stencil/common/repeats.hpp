// A local is written out for each offset at which it is read. So a thread's neighbouring cells have arithmetic in
// common, which the compiler does once.
#pragma once

#include "problems/stencil/language/program.hpp"

namespace tiletune::stencil {

/// The share of the arithmetic on fields that repeats, at an offset, other arithmetic of its stage.
double repeated_share(const Program& program);

}  // namespace tiletune::stencil

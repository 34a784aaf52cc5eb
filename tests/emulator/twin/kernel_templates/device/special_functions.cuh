#pragma once

namespace tiletune {

inline float approximate_exp2(float x) { return exp2f(x); }
inline float approximate_reciprocal(float x) { return 1 / x; }

}  // namespace tiletune

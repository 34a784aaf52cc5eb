#pragma once

namespace tiletune {

inline float approximate_exp2(float x) { return exp2f(x); }
inline float approximate_reciprocal(float x) {
  const auto flushed = [](float y) { return fabsf(y) < 0x1p-126F ? 0 * y : y; };
  return flushed(1 / flushed(x));
}

}  // namespace tiletune

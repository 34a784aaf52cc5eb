// One instruction each of the special function units. They err by 2 units in the last place, and flush subnormals.
#pragma once

namespace tiletune {

inline float approximate_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

inline float approximate_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace tiletune

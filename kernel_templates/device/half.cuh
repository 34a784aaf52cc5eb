// The 16-bit types, as storage that converts to and from f32 with rounding to nearest.
#pragma once

#include "kernel_templates/device/vector.cuh"

namespace tiletune {

struct f16 {
  u16 bits;
};

struct bf16 {
  u16 bits;
};

inline float widen(f16 value) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
}
inline float widen(bf16 value) { return bit_cast<float>(u32{value.bits} << 16); }
inline float widen(float value) { return value; }
inline double widen(double value) { return value; }

inline void narrow(float value, f16& to) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(to.bits) : "f"(value)); }
inline void narrow(float value, bf16& to) {
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(to.bits) : "f"(value));
#else
  const u32 bits = bit_cast<u32>(value);
  to.bits = value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}
inline void narrow(float value, float& to) { to = value; }
inline void narrow(double value, double& to) { to = value; }

/// (word & mask) | bits in one instruction. With two constants, the compiler would take two.
inline u32 masked_or(u32 word, u32 mask, u32 bits) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(word) : "r"(mask), "r"(bits));
  return word;
}

#if __CUDA_ARCH__ >= 800
/// Two values in one instruction.
inline void narrow(float low, float high, Vector<f16, 2>& to) {
  u32 bits;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  to = bit_cast<Vector<f16, 2>>(bits);
}

inline void narrow(float low, float high, Vector<bf16, 2>& to) {
  u32 bits;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  to = bit_cast<Vector<bf16, 2>>(bits);
}

/// a b + c, in each half of a word. The first argument names the type. Subnormals count.
inline u32 fma_pairs(f16, u32 a, u32 b, u32 c) {
  asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

inline u32 fma_pairs(bf16, u32 a, u32 b, u32 c) {
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}
#endif

}  // namespace tiletune

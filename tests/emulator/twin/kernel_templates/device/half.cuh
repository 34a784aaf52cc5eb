#pragma once

#include "kernel_templates/device/vector.cuh"

namespace tiletune {

struct f16 {
  u16 bits;
};

struct bf16 {
  u16 bits;
};

inline float widen(f16 value) { return bit_cast<_Float16>(value); }
inline float widen(bf16 value) { return bit_cast<float>(u32{value.bits} << 16); }
inline float widen(float value) { return value; }
inline double widen(double value) { return value; }

inline void narrow(float value, f16& to) { to = bit_cast<f16>(static_cast<_Float16>(value)); }
inline void narrow(float value, bf16& to) {
  const u32 bits = bit_cast<u32>(value);
  to.bits = value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
inline void narrow(float value, float& to) { to = value; }
inline void narrow(double value, double& to) { to = value; }

inline u32 masked_or(u32 word, u32 mask, u32 bits) { return (word & mask) | bits; }

/// The product is exact in f32. Rounding the sum twice could differ only where kernels' sums are exact anyway.
template <class T>
u32 fma_pairs(T, u32 a, u32 b, u32 c) {
  const auto half = [](u32 word, int i) { return widen(bit_cast<Vector<T, 2>>(word)[i]); };
  Vector<T, 2> result;
  for (int i = 0; i < 2; ++i) narrow(half(a, i) * half(b, i) + half(c, i), result[i]);
  return bit_cast<u32>(result);
}

}  // namespace tiletune

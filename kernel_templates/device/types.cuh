// The device's type for each row of the table of types. A Type without a line here fails to compile.
#pragma once

#include "kernel_templates/device/eight_bits.cuh"
#include "support/types.hpp"

namespace tiletune {

template <Type>
struct TypeTag {};

f16 element_of(TypeTag<Type::f16>);
bf16 element_of(TypeTag<Type::bf16>);
float element_of(TypeTag<Type::f32>);
double element_of(TypeTag<Type::f64>);
u8 element_of(TypeTag<Type::u8>);
signed char element_of(TypeTag<Type::i8>);
e4m3 element_of(TypeTag<Type::e4m3>);
e5m2 element_of(TypeTag<Type::e5m2>);
e8m0 element_of(TypeTag<Type::e8m0>);

template <Type T>
using type_of = decltype(element_of(TypeTag<T>{}));

// The conversions between a stored type and an arithmetic one that half.cuh lacks. Each rounds once, to nearest even.

/// From 2^23 on, the last bits of an f32 count whole numbers. Conversion instructions are four times slower than this.
inline float widen(u8 value) { return bit_cast<float>(0x4b000000U | value) - 0x1p23F; }

/// It saturates, and NaN becomes 0.
inline void narrow(float value, u8& to) { to = u8(bit_cast<u32>(fminf(fmaxf(value, 0), 255) + 0x1p23F)); }
inline void narrow(double value, u8& to) { to = u8(bit_cast<u64>(fmin(fmax(value, 0.0), 255.0) + 0x1p52)); }

inline void narrow(float value, double& to) { to = value; }
inline void narrow(double value, float& to) { to = float(value); }

/// Toward zero, with the last bit set if that was inexact, so that a second rounding to fewer bits is the right one.
inline float rounded_to_odd(double value) {
  const float nearest = float(value);
  if (nearest == value || value != value) return nearest;
  return bit_cast<float>((bit_cast<u32>(nearest) - (fabs(double{nearest}) > fabs(value))) | 1);
}

inline void narrow(double value, f16& to) { narrow(rounded_to_odd(value), to); }
inline void narrow(double value, bf16& to) { narrow(rounded_to_odd(value), to); }

/// Two values at once. It comes last, so that it sees every conversion of one.
template <class Wide, class T>
inline void narrow(Wide low, Wide high, Vector<T, 2>& to) {
  narrow(low, to[0]);
  narrow(high, to[1]);
}

}  // namespace tiletune

// The table of element types, for host, kernels and worker alike. NVRTC has no standard headers, so this includes none.
#pragma once

#include "support/integers.hpp"
#include "tiletune/enums.hpp"

namespace tiletune {

enum class Numbers { real, signed_whole, unsigned_whole };

struct TypeFacts {
  const char* names[6];   ///< Its label in files, flags and messages, and then its synonyms.
  int bits;               ///< 0 for a value that is no Type.
  const char* cuda_name;  ///< In device code.
  const char* ptx_name;   ///< In instructions, as in `cvt.f32.bf16`.
  double roundoff;        ///< The largest relative error of rounding to nearest.
  double underflow;       ///< The least positive value, if test data can come near it; otherwise 0.
  Type sum;               ///< What its products are accumulated in.
  u64 poison;    ///< Bits that a right result is least likely to have, for memory that a kernel must write or must not
                 ///< read.
  int tma_code;  ///< Its CUtensorMapDataType.
  int cublas_code;   ///< Its cudaDataType.
  int texture_code;  ///< Its CUarray_format, or 0 if a texture must give it as 32-bit words.
  Numbers numbers = Numbers::real;

  [[nodiscard]] constexpr bool is_whole() const { return numbers != Numbers::real; }
  /// Only quantised products take it.
  [[nodiscard]] constexpr bool is_quantised() const { return bits < 8 || (bits == 8 && !is_whole()); }
};

/// A switch, so that a Type without a row fails the build. Inlined, it costs no more than the member that is read.
__attribute__((always_inline)) constexpr TypeFacts facts_of(Type type) {
  // clang-format off
  switch (type) {
    case Type::f16:  return {{"f16", "fp16", "half", "float16", "cuda_r_16f"}, 16, "f16", "f16", 0x1p-11, 0x1p-24, Type::f32, 0xffff, 6, 2, 0x10};
    case Type::bf16: return {{"bf16", "bfloat16", "cuda_r_16bf"}, 16, "bf16", "bf16", 0x1p-8, 0, Type::f32, 0xffff, 9, 14, 0};
    case Type::f32:  return {{"f32", "fp32", "float", "single", "float32", "cuda_r_32f"}, 32, "float", "f32", 0x1p-24, 0, Type::f32, 0xffffffff, 7, 0, 0x20};
    case Type::f64:  return {{"f64", "fp64", "double", "float64", "cuda_r_64f"}, 64, "double", "f64", 0x1p-53, 0, Type::f64, ~u64{0}, 8, 1, 0};
    case Type::i8:   return {{"i8", "int8"}, 8, "signed char", "s8", 0, 0, Type::i32, 0xa5, 0, 3, 8, Numbers::signed_whole};
    case Type::u8:   return {{"u8", "uint8"}, 8, "unsigned char", "u8", 0, 0, Type::u32, 0xa5, 0, 8, 1, Numbers::unsigned_whole};
    case Type::i16:  return {{"i16", "int16"}, 16, "short", "s16", 0, 0, Type::i32, 0xa5a5, 1, 20, 9, Numbers::signed_whole};
    case Type::u16:  return {{"u16", "uint16"}, 16, "unsigned short", "u16", 0, 0, Type::u32, 0xa5a5, 1, 22, 2, Numbers::unsigned_whole};
    case Type::i32:  return {{"i32", "int32", "int"}, 32, "int", "s32", 0, 0, Type::i32, 0xa5a5a5a5, 3, 10, 10, Numbers::signed_whole};
    case Type::u32:  return {{"u32", "uint32"}, 32, "unsigned", "u32", 0, 0, Type::u32, 0xa5a5a5a5, 2, 12, 3, Numbers::unsigned_whole};
    case Type::i64:  return {{"i64", "int64"}, 64, "long", "s64", 0, 0, Type::i64, 0xa5a5a5a5a5a5a5a5, 5, 24, 0, Numbers::signed_whole};
    case Type::u64:  return {{"u64", "uint64"}, 64, "unsigned long", "u64", 0, 0, Type::u64, 0xa5a5a5a5a5a5a5a5, 4, 26, 0, Numbers::unsigned_whole};
    case Type::e4m3: return {{"e4m3", "float8_e4m3fn"}, 8, "e4m3", "e4m3", 0x1p-4, 0x1p-9, Type::f32, 0xff, 0, 28, 0};
    case Type::e5m2: return {{"e5m2", "float8_e5m2"}, 8, "e5m2", "e5m2", 0x1p-3, 0x1p-16, Type::f32, 0xff, 0, 29, 0};
    case Type::e8m0: return {{"e8m0", "float8_e8m0fnu"}, 8, "e8m0", "ue8m0", 0x1p-1, 0, Type::f32, 0xff, 0, 30, 0};
    case Type::u4:   return {{"u4", "uint4"}, 4, "", "u4", 0, 0, Type::u32, 0xa5, 0, 18, 0, Numbers::unsigned_whole};
    case Type::e2m1: return {{"e2m1"}, 4, "", "e2m1", 0x1p-2, 0.5, Type::f32, 0xa5, 0, 33, 0};
  }
  // clang-format on
  return {};
}

/// A 4-bit type has none: its values lie in bytes, which are `u8`.
constexpr int size_of(Type type) { return facts_of(type).bits / 8; }

/// What a product of this type hands to its epilogue.
constexpr Type real_for(Type type) { return type == Type::f64 ? Type::f64 : Type::f32; }

}  // namespace tiletune

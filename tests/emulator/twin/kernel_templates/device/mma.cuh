#pragma once

#include "kernel_templates/device/block.cuh"
#include "kernel_templates/device/eight_bits.cuh"

namespace tiletune {

template <bool Transposed>
Vector<u32, 4> load_matrices(const void* line) {
  Vector<u32, 4> m;
  emulator::load_matrices(line, Transposed, m.element);
  return m;
}

template <bool Transposed>
void store_matrices(void* line, const Vector<u32, 4>& m) {
  if (__CUDA_ARCH__ < 900) emulator::fault("stmatrix needs sm_90");
  emulator::store_matrices(line, Transposed, m.element);
}

using emulator::round_to_tf32;

#define TILETUNE_MMA(Type, name)                                                                       \
  inline void mma(Type, float(&acc)[4], const u32(&top)[2], const u32(&bottom)[2], const u32(&b)[2]) { \
    emulator::mma(emulator::Multiplicand::name, emulator::Multiplicand::name, acc, top, bottom, b);    \
  }

TILETUNE_MMA(f16, f16)
TILETUNE_MMA(bf16, bf16)
TILETUNE_MMA(float, tf32)
#undef TILETUNE_MMA

inline void mma(signed char, signed char, int (&acc)[4], const u32 (&top)[2], const u32 (&bottom)[2],
                const u32 (&b)[2]) {
  emulator::mma_s8(acc, top, bottom, b);
}

constexpr emulator::Multiplicand multiplicand_of(e4m3) { return emulator::Multiplicand::e4m3; }
constexpr emulator::Multiplicand multiplicand_of(e5m2) { return emulator::Multiplicand::e5m2; }

template <class A, class B>
void mma(A, B, float (&acc)[4], const u32 (&top)[2], const u32 (&bottom)[2], const u32 (&b)[2]) {
  if (__CUDA_ARCH__ < 890) emulator::fault("an fp8 mma needs sm_89");
  emulator::mma(multiplicand_of(A{}), multiplicand_of(B{}), acc, top, bottom, b);
}

template <int Words>
  requires(Words <= 2)
void mma(double, double (&acc)[4], const double (&top)[Words], const double (&bottom)[Words],
         const double (&b)[Words]) {
  if (__CUDA_ARCH__ < 900) emulator::fault("an f64 mma with 16 rows needs sm_90");
  emulator::mma_f64(Words, acc, top, bottom, b);
}

inline void mma_8_rows(double& left, double& right, double a, double b) {
  double acc[4] = {left, right};
  emulator::mma_f64(1, acc, &a, &a, &b);
  left = acc[0];
  right = acc[1];
}

}  // namespace tiletune

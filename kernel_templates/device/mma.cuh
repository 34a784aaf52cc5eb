// A warp's tensor-core instructions (sm_80 and later). With g = lane / 4 and q = lane % 4, a lane holds
//   of A or B: for each group of eight rows, words q and q + 4 of row g (a word is 32 bits, or one f64);
//   of the accumulators: columns 2q and 2q + 1 of rows g and g + 8.
#pragma once

#include "kernel_templates/device/block.cuh"
#include "kernel_templates/device/eight_bits.cuh"

namespace tiletune {

/// Loads four 8 x 8 matrices of 16-bit values. Lane l gives the address of line l % 8 of matrix l / 8.
template <bool Transposed>
inline Vector<u32, 4> load_matrices(const void* line) {
  Vector<u32, 4> m;
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                 : "r"(shared_address(line))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                 : "r"(shared_address(line))
                 : "memory");
  }
  return m;
}

/// The reverse, from sm_90 on.
template <bool Transposed>
inline void store_matrices(void* line, const Vector<u32, 4>& m) {
  if constexpr (Transposed) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};"
                 :
                 : "r"(shared_address(line)), "r"(m[0]), "r"(m[1]), "r"(m[2]), "r"(m[3])
                 : "memory");
  } else {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 :
                 : "r"(shared_address(line)), "r"(m[0]), "r"(m[1]), "r"(m[2]), "r"(m[3])
                 : "memory");
  }
}

inline u32 round_to_tf32(u32 bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(bit_cast<float>(bits)));
  return bits;
}

#define TILETUNE_MMA(Type, shape_and_types)                                                                        \
  inline void mma(Type, float(&acc)[4], const u32(&top)[2], const u32(&bottom)[2], const u32(&b)[2]) {             \
    asm("mma.sync.aligned." shape_and_types ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])                                                   \
        : "r"(top[0]), "r"(bottom[0]), "r"(top[1]), "r"(bottom[1]), "r"(b[0]), "r"(b[1]));                         \
  }

/// acc += A B, for 16 x 8 of D. The first argument names the type; `top` and `bottom` are A's two groups of rows.
TILETUNE_MMA(f16, "m16n8k16.row.col.f32.f16.f16")
TILETUNE_MMA(bf16, "m16n8k16.row.col.f32.bf16.bf16")
TILETUNE_MMA(float, "m16n8k8.row.col.f32.tf32.tf32")
#undef TILETUNE_MMA

#define TILETUNE_MMA(A, B, Sum, constraint, types)                                                                    \
  inline void mma(A, B, Sum(&acc)[4], const u32(&top)[2], const u32(&bottom)[2], const u32(&b)[2]) {                  \
    asm("mma.sync.aligned.m16n8k32.row.col." types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : constraint(acc[0]), constraint(acc[1]), constraint(acc[2]), constraint(acc[3])                              \
        : "r"(top[0]), "r"(bottom[0]), "r"(top[1]), "r"(bottom[1]), "r"(b[0]), "r"(b[1]));                            \
  }

/// The same for 8-bit types, of which A and B each name their own. fp8 needs sm_89.
TILETUNE_MMA(signed char, signed char, int, "+r", "s32.s8.s8.s32")
TILETUNE_MMA(e4m3, e4m3, float, "+f", "f32.e4m3.e4m3.f32")
TILETUNE_MMA(e4m3, e5m2, float, "+f", "f32.e4m3.e5m2.f32")
TILETUNE_MMA(e5m2, e4m3, float, "+f", "f32.e5m2.e4m3.f32")
TILETUNE_MMA(e5m2, e5m2, float, "+f", "f32.e5m2.e5m2.f32")
#undef TILETUNE_MMA

/// The f64 shapes with 16 rows need sm_90.
inline void mma(double, double (&acc)[4], const double (&top)[1], const double (&bottom)[1], const double (&b)[1]) {
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+d"(acc[0]), "+d"(acc[1]), "+d"(acc[2]), "+d"(acc[3])
      : "d"(top[0]), "d"(bottom[0]), "d"(b[0]));
}

inline void mma(double, double (&acc)[4], const double (&top)[2], const double (&bottom)[2], const double (&b)[2]) {
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+d"(acc[0]), "+d"(acc[1]), "+d"(acc[2]), "+d"(acc[3])
      : "d"(top[0]), "d"(bottom[0]), "d"(top[1]), "d"(bottom[1]), "d"(b[0]), "d"(b[1]));
}

inline void mma_8_rows(double& left, double& right, double a, double b) {
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
      : "+d"(left), "+d"(right)
      : "d"(a), "d"(b));
}

}  // namespace tiletune

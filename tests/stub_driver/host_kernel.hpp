// What quantize's source needs of CUDA, for a host compiler. Each PTX instruction is a function of its name.
#pragma once

#define __CUDA_ARCH__ 900
#define __global__
#define __launch_bounds__(...)
#define __shared__ static
#define fabsf __builtin_fabsf
#define fmaf __builtin_fmaf

static struct {
  unsigned x;
} threadIdx, blockIdx;

/// Threads never wait. A block runs again and again, until a run changes nothing that its threads tell each other.
static float shuffled[16][1024];
static int shuffles;
static bool has_changed;

inline void __syncthreads() {}
inline float __shfl_xor_sync(unsigned /*mask*/, float value, int distance) {
  float* given = shuffled[shuffles++];
  has_changed |= __builtin_memcmp(&given[threadIdx.x], &value, sizeof value) != 0;
  given[threadIdx.x] = value;
  return given[threadIdx.x ^ distance];
}

inline void run_blocks(unsigned blocks, unsigned threads, const auto& thread) {
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    // Shared memory may carry a change one run further.
    for (int calm_runs = 0; calm_runs < 2; calm_runs = has_changed ? 0 : calm_runs + 1) {
      has_changed = false;
      for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) {
        shuffles = 0;
        thread();
      }
    }
  }
}

inline int min(int a, int b) { return a < b ? a : b; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline float max_NaN_f32(float a, float b) { return a != a || a > b ? a : b; }

inline float cvt_f32_f16(unsigned short bits) {
  const unsigned sign = (bits & 0x8000U) << 16, rest = (bits & 0x7fffU) << 13;
  return rest >> 23 == 31 ? __uint_as_float(sign | rest | 0x7f800000) : __uint_as_float(sign | rest) * 0x1p112F;
}

inline int cvt_rni_sat_s8_f32(float value) {
  return value != value ? 0 : value < -128 ? -128 : value > 127 ? 127 : static_cast<int>(__builtin_rintf(value));
}

inline int fp8_of(float value, int fraction_bits, int least_exponent, float largest) {
  if (value != value) return 0x7f;
  const float magnitude = __builtin_fminf(fabsf(value), largest);
  const int exponent = __builtin_ilogbf(__builtin_fmaxf(magnitude, __builtin_ldexpf(1, least_exponent)));
  const int steps = static_cast<int>(__builtin_rintf(__builtin_ldexpf(magnitude, fraction_bits - exponent)));
  return (value < 0 ? 0x80 : 0) | (((exponent - least_exponent) << fraction_bits) + steps);
}

inline int cvt_rn_satfinite_e4m3x2_f32(float high, float low) {
  return fp8_of(high, 3, -6, 448) << 8 | fp8_of(low, 3, -6, 448);
}

inline int cvt_rn_satfinite_e5m2x2_f32(float high, float low) {
  return fp8_of(high, 2, -14, 57344) << 8 | fp8_of(low, 2, -14, 57344);
}

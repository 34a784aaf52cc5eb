// What NVRTC gives every kernel without an include, for a host compiler.
#pragma once

#include "tests/emulator/twin/runtime.hpp"

#define __global__
#define __device__
#define __constant__
#define __host__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __cluster_dims__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((condition) ? void() : tiletune::emulator::fault("an assumption is false"))
// Blocks take turns, so one copy serves them all. A kernel with clusters must use dynamic shared memory.
#define __shared__ static

#define threadIdx tiletune::emulator::place.thread
#define blockIdx tiletune::emulator::place.block
#define blockDim tiletune::emulator::place.block_extent
#define gridDim tiletune::emulator::place.grid_extent

struct alignas(8) int2 {
  int x, y;
};
struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(8) float2 {
  float x, y;
};
struct alignas(16) int4 {
  int x, y, z, w;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
struct alignas(16) float4 {
  float x, y, z, w;
};

inline void __syncthreads() { tiletune::emulator::meet_in_block(0, 0, true); }
inline void __syncwarp(unsigned mask = ~0u) { tiletune::emulator::meet_in_warp(mask, 0); }
inline void __threadfence() {}
inline void __nanosleep(unsigned) { tiletune::emulator::yield(); }
inline void __trap() { tiletune::emulator::fault("the kernel trapped"); }

namespace tiletune::emulator {

/// The value that `source` holds. A source outside this lane's group of `width` gives the lane's own.
template <class T>
T shuffle(u32 mask, T value, int source, int width) {
  static_assert(sizeof(T) <= 8);
  const int lane = place.lane;
  if (source < 0 || source / width != lane / width) source = lane;
  u64 bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  const u64* given = meet_in_warp(mask, bits);
  bits = mask >> source & 1 ? given[source] : ~u64{0};
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

/// What the program calls in place of a kernel, whose argument type it does not know.
template <class Argument>
void enter(void (*kernel)(Argument), const void* argument, u64 bytes) {
  if (bytes != sizeof(Argument)) fault("the Plan's argument is not the size of the kernel's");
  kernel(*static_cast<const Argument*>(argument));
}

}  // namespace tiletune::emulator

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  return tiletune::emulator::shuffle(mask, value, (tiletune::emulator::place.lane & -width) + (source & (width - 1)),
                                     width);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, int distance, int width = 32) {
  return tiletune::emulator::shuffle(mask, value, tiletune::emulator::place.lane - (distance & 31), width);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, int distance, int width = 32) {
  return tiletune::emulator::shuffle(mask, value, tiletune::emulator::place.lane + (distance & 31), width);
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flipped, int width = 32) {
  return tiletune::emulator::shuffle(mask, value, tiletune::emulator::place.lane ^ flipped, width);
}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  const tiletune::u64* votes = tiletune::emulator::meet_in_warp(mask, vote);
  unsigned ballot = 0;
  for (int lane = 0; lane < 32; ++lane) ballot |= unsigned{votes[lane] == 1} << lane;
  return ballot & mask;
}
inline bool __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote) != 0; }
inline bool __all_sync(unsigned mask, bool vote) { return __ballot_sync(mask, !vote) == 0; }

template <class T>
T __ldg(const T* address) {
  return *address;
}
template <class T>
T __ldcg(const T* address) {
  return *address;
}
template <class T>
T __ldcs(const T* address) {
  return *address;
}
template <class T>
void __stcs(T* address, T value) {
  *address = value;
}
template <class T>
void __stcg(T* address, T value) {
  *address = value;
}

/// Threads switch only where they wait, so every operation is atomic.
template <class T, class U>
T atomicAdd(T* address, U value) {
  const T old = *address;
  *address += value;
  return old;
}

template <class T>
T atomicOr(T* address, T value) {
  const T old = *address;
  *address |= value;
  return old;
}
template <class T>
T atomicCAS(T* address, T expected, T value) {
  const T old = *address;
  if (old == expected) *address = value;
  return old;
}

inline int __ffsll(unsigned long long bits) { return __builtin_ffsll(static_cast<long long>(bits)); }

/// As on a GPU, a NaN loses, and -0 is less than +0.
template <class A, class B>
auto min(A a, B b) {
  return b != b || a < b || (a == b && __builtin_signbit(static_cast<double>(a))) ? a : b;
}
template <class A, class B>
auto max(A a, B b) {
  return b != b || a > b || (a == b && !__builtin_signbit(static_cast<double>(a))) ? a : b;
}
inline float fminf(float a, float b) { return min(a, b); }
inline float fmaxf(float a, float b) { return max(a, b); }
inline float fmin(float a, float b) { return min(a, b); }
inline float fmax(float a, float b) { return max(a, b); }
inline double fmin(double a, double b) { return min(a, b); }
inline double fmax(double a, double b) { return max(a, b); }

#define TILETUNE_MATH(name)                     \
  template <class... More>                      \
  float name##f(float first, More... more) {    \
    return __builtin_##name##f(first, more...); \
  }                                             \
  template <class... More>                      \
  float name(float first, More... more) {       \
    return __builtin_##name##f(first, more...); \
  }                                             \
  template <class... More>                      \
  double name(double first, More... more) {     \
    return __builtin_##name(first, more...);    \
  }

TILETUNE_MATH(fma)
TILETUNE_MATH(fabs)
TILETUNE_MATH(sqrt)
TILETUNE_MATH(sin)
TILETUNE_MATH(cos)
TILETUNE_MATH(exp)
TILETUNE_MATH(exp2)
TILETUNE_MATH(log)
TILETUNE_MATH(pow)
TILETUNE_MATH(floor)
TILETUNE_MATH(ceil)
TILETUNE_MATH(fmod)
TILETUNE_MATH(copysign)
TILETUNE_MATH(erf)
TILETUNE_MATH(erfc)
TILETUNE_MATH(tanh)

inline int abs(int x) { return x < 0 ? -x : x; }
inline unsigned __umulhi(unsigned a, unsigned b) { return tiletune::u64{a} * b >> 32; }

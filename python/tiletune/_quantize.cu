// Rounds activations to 8 bits. A segment is the part of a row that shares a scale, and a team of threads takes each.
// Its threads take turns at the segment's values, and hold them in registers between finding the scale and rounding.
// The macro THREADS is the size of a block.

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using i64 = long long;

enum class Input { f16, bf16, f32 };
enum class Code { e4m3, e5m2, i8 };

constexpr int largest_team = 1024;

template <class T, int Count>
struct alignas(sizeof(T) * Count) Vector {
  T at[Count];
};

/// 16 bytes of x, or where x is not aligned one element. `Word` is u32, or u16 for a lone 16-bit element.
template <Input From, class Word, int Words>
struct Values : Vector<Word, Words> {
  static constexpr int in_word = From == Input::f32 ? 1 : sizeof(Word) / 2, count = Words * in_word;

  float operator[](int i) const {
    const u32 word = this->at[i / in_word];
    const bool is_upper = i % in_word == 1;
    if constexpr (From == Input::f32) return __uint_as_float(word);
    if constexpr (From == Input::bf16) return __uint_as_float(is_upper ? word & 0xffff0000 : word << 16);
    const u16 half = is_upper ? word >> 16 : word;
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(half));
    return wide;
  }
};

/// A NaN wins.
inline float greater(float a, float b) {
  float result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

/// To nearest, and saturating. A NaN stays one, or is 0 in i8.
template <Code To>
inline u16 narrow_pair(float low, float high) {
  static_assert(__CUDA_ARCH__ >= (To == Code::i8 ? 800 : 890), "i8 needs a GPU from sm_80, and fp8 one from sm_89");
  u16 pair;
  if constexpr (To == Code::e4m3) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  } else if constexpr (To == Code::e5m2) {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  } else {
    u32 low_code, high_code;
    asm("cvt.rni.sat.s8.f32 %0, %1;" : "=r"(low_code) : "f"(low));
    asm("cvt.rni.sat.s8.f32 %0, %1;" : "=r"(high_code) : "f"(high));
    pair = (low_code & 0xff) | high_code << 8;
  }
  return pair;
}

inline float largest_in(const auto& values, float largest) {
#pragma unroll
  for (int i = 0; i < values.count; ++i) largest = greater(largest, fabsf(values[i]));
  return largest;
}

/// A team is a power of two of threads: part of a warp, or else the whole block.
template <int Team>
inline float largest_in_team(float largest) {
  if constexpr (Team <= 32) {
#pragma unroll
    for (int distance = 1; distance < Team; distance *= 2)
      largest = greater(largest, __shfl_xor_sync(~0U, largest, distance));
    return largest;
  } else {
    __shared__ float of_warps[Team / 32];
    largest = largest_in_team<32>(largest);
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = largest;
    __syncthreads();
    return largest_in_team<Team / 32>(of_warps[threadIdx.x % (Team / 32)]);
  }
}

/// It is never 0, and has a finite reciprocal. An infinity makes it NaN, as a NaN does.
template <Code To>
inline float scale_for(float largest) {
  constexpr float largest_code = To == Code::e4m3 ? 448 : To == Code::e5m2 ? 57344 : 127;
  return largest <= 0x1.fffffep127F ? greater(largest / largest_code, 0x1p-126F) : __uint_as_float(0x7fffffff);
}

/// The codes of values / scale. One step of Newton's method gives a product the rounding of a division.
template <Code To, bool MayOverflow, class V>
inline Vector<u8, V::count> codes_of(const V& values, float scale, float reciprocal) {
  const auto quotient = [&](int i) {
    const float rough = values[i] * reciprocal;
    const float exact = fmaf(fmaf(-rough, scale, values[i]), reciprocal, rough);
    return MayOverflow && fabsf(rough) > 0x1p16F ? rough : exact;
  };
  if constexpr (V::count == 1) {
    return {static_cast<u8>(narrow_pair<To>(quotient(0), 0))};
  } else {
    Vector<u16, V::count / 2> pairs;
#pragma unroll
    for (int i = 0; i < V::count; i += 2) pairs.at[i / 2] = narrow_pair<To>(quotient(i), quotient(i + 1));
    return __builtin_bit_cast(Vector<u8, V::count>, pairs);
  }
}

/// `k`, `length` and `stride` count `V`s: those of a row, those of a whole segment, and those between rows of x.
/// A thread holds `Held` of them. The largest team reads any more twice, the second time from the L2.
template <class V, Code To, int Team, int Held, bool IsScaleGiven>
__global__ void __launch_bounds__(THREADS)
    quantize(u8* __restrict__ codes, float* __restrict__ scales, const V* __restrict__ x, u32 segments,
             u32 segments_in_row, int k, int length, i64 stride) {
  const u32 first_segment = blockIdx.x * (THREADS / Team);
  if (first_segment >= segments) return;
  const u32 segment = first_segment + threadIdx.x / Team, row = segment / segments_in_row;
  const int member = threadIdx.x % Team, start = (segment - row * segments_in_row) * length;
  const int end = segment < segments ? min(length, k - start) - member : 0;
  const V* from = x + row * stride + start + member;
  auto* to = reinterpret_cast<Vector<u8, V::count>*>(codes) + i64{row} * k + start + member;
  const int reread_end = Team == largest_team ? end : 0;

  V held[Held]{};
#pragma unroll
  for (int i = 0; i < Held; ++i) {
    if (i * Team < end) held[i] = from[i * Team];
  }

  float scale;
  if constexpr (IsScaleGiven) {
    scale = *scales;
  } else {
    float largest = 0;
#pragma unroll 4
    for (int at = Held * Team; at < reread_end; at += Team) largest = largest_in(V(from[at]), largest);
#pragma unroll
    for (int i = 0; i < Held; ++i) largest = largest_in(held[i], largest);
    scale = scale_for<To>(largest_in_team<Team>(largest));
    if (member == 0 && segment < segments) scales[segment] = scale;
  }

  const float reciprocal = 1 / scale;
#pragma unroll
  for (int i = 0; i < Held; ++i) {
    if (i * Team < end) to[i * Team] = codes_of<To, IsScaleGiven>(held[i], scale, reciprocal);
  }
#pragma unroll 4
  for (int at = Held * Team; at < reread_end; at += Team)
    to[at] = codes_of<To, IsScaleGiven>(V(from[at]), scale, reciprocal);
}

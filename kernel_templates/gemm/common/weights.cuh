// From the codes of packed weights to pairs of a 16-bit type, with no conversion instruction: those are slow.
#pragma once

#include "kernel_templates/device/types.cuh"

namespace tiletune::gemm {

template <Type To, Type Code>
struct WeightConverter {
  using Half = type_of<To>;
  static constexpr int bits = facts_of(Code).bits;
  static constexpr u32 usual_zero = 1 << (bits - 1);

  /// The codes at position `index` of each half of `word`. Whole ones are less their zero point, whose `offset` is in
  /// each half of `offsets`. The result is exact, except that e4m3's NaN becomes 480.
  static u32 pair(u32 word, int index, u32 offsets) {
    if constexpr (!facts_of(Code).is_whole()) {
      // A factor makes up for the other bias of the exponent.
      constexpr u32 bias = is_f16 ? 15 : 127, factor = (2 * bias + 1 - (1 << (exponent_bits - 1))) << fraction_bits;
      return times(with_wide_exponent(word, index), both(factor));
    } else if constexpr (bits > fraction_bits) {
      // bf16 has room for seven bits. The eighth chooses whether 128 or 256 is taken off, which leaves the code less
      // 128.
      const u32 codes = word >> (bits * index);
      const u32 centred =
          plus(masked_or(codes, both(0x7f), both(unit)), (codes & both(0x80)) ^ both(0x8000 | unit | 0x80));
      return plus(centred, offsets);
    } else {
      const int up = raised_by(index);
      const u32 mask = ((1 << bits) - 1) << up, base = unit - (up << fraction_bits);
      return plus(masked_or(word >> (bits * index - up), both(mask), both(base)), offsets);
    }
  }

  /// Depends on `index` only by whether it is odd. The type holds it exactly.
  static float offset(int index, u32 zero) {
    const float base = bits > fraction_bits ? -128 : 1 << (fraction_bits - raised_by(index));
    return -base - widen(static_cast<u8>(zero));
  }

  static u32 times(u32 a, u32 b) { return fma_pairs(Half{}, a, b, both(0x8000)); }

  /// Two values, as the halves of a word.
  static u32 rounded(Half low, Half high) { return bit_cast<u32>(Vector<Half, 2>{low, high}); }
  static u32 rounded(e8m0 low, e8m0 high)
    requires(To == Type::bf16)
  {
    // They are bf16's own exponents, except that the least is a subnormal there, and the greatest must become NaN.
    const u32 exponents = (u32{low.bits} | u32{high.bits} << 16) << fraction_bits;
    const u32 powers = masked_or((both(0x8000) - exponents) >> 9, both(0x40), exponents);
    return fma_pairs(Half{}, powers, 0, powers);
  }
  static u32 rounded(auto low, auto high) {
    Vector<Half, 2> two;
    narrow(widen(low), widen(high), two);
    return bit_cast<u32>(two);
  }

  /// One half of a word, in both.
  static u32 spread(u32 word, int half) {
    const Half value = bit_cast<Vector<Half, 2>>(word)[half];
    return rounded(value, value);
  }

 private:
  static constexpr bool is_f16 = To == Type::f16;
  static constexpr int fraction_bits = is_f16 ? 10 : 7, exponent_bits = Code == Type::e4m3 ? 4 : 2;
  /// 1024 or 128: the value whose last bit is worth 1.
  static constexpr u32 unit = is_f16 ? 0x6400 : 0x4300;

  /// f16's fraction holds two codes of u4. The upper one stays there, which spares a shift, and counts from 64.
  static constexpr int raised_by(int index) { return 2 * bits <= fraction_bits ? index % 2 * bits : 0; }

  /// The sign goes to the top, and the other bits to where the type's exponent ends.
  static u32 with_wide_exponent(u32 word, int index) {
    constexpr int top = 16 - bits, shift = (is_f16 ? 5 : 8) - exponent_bits;
    constexpr u32 magnitude = ((1 << 15) - (1 << top)) >> shift;
    if constexpr (shift >= bits && bits == 4) {
      // The code's two places do not overlap, so one multiplication copies it to both.
      const int up = index % 2 * bits;
      const u32 codes = word >> (bits * index - up) & both(0xf << up);
      return codes * ((1 << top | 1 << (top - shift)) >> up) & both(0x8000 | magnitude);
    } else {
      const u32 atop = word << (top - bits * index);
      return masked_or(atop >> shift, both(magnitude), atop & both(0x8000));
    }
  }

  static constexpr u32 both(u32 half) { return half * 0x10001; }
  static u32 plus(u32 a, u32 b) { return fma_pairs(Half{}, a, both(is_f16 ? 0x3c00 : 0x3f80), b); }
};

}  // namespace tiletune::gemm

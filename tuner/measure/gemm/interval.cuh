// Each operation of the language on intervals. Given where a right kernel's operands may lie, it says where the result
// may, so a tolerance follows from the expression, even across a comparison.
#pragma once

#include "support/types.hpp"

namespace tiletune::measure {

template <class Real>
struct Interval {
  Real low = 0, high = 0;  ///< With a NaN in either, any value will do, NaN too.

  [[nodiscard]] bool is_bounded() const { return low <= high; }
  [[nodiscard]] bool allows(Real value) const { return !is_bounded() || (low <= value && value <= high); }
  [[nodiscard]] bool holds_zero() const { return low <= 0 && high >= 0; }
  [[nodiscard]] bool is_zero() const { return low == 0 && high == 0; }
  [[nodiscard]] Real magnitude() const { return ::fmax(::fabs(low), ::fabs(high)); }
};

template <class Real>
struct Intervals {
  using I = Interval<Real>;
  static constexpr Real roundoff = sizeof(Real) == 4 ? 0x1p-24 : 0x1p-53;
  /// Fast divisions give 0 for a divisor near the top of the range.
  static constexpr Real tiny = sizeof(Real) == 4 ? 0x1p-110 : 0x1p-1000;

  static I exactly(Real value) { return {value, value}; }
  static I around(Real value, Real error) { return {value - error, value + error}; }
  /// An infinite error comes from an infinite operand, whose result is no less certain for it.
  static I padded(I a, Real error) { return error - error == 0 ? I{a.low - error, a.high + error} : a; }

  static I negate(I a) { return {-a.high, -a.low}; }
  static I abs(I a) { return a.holds_zero() ? I{0, a.magnitude()} : between(::fabs(a.low), ::fabs(a.high)); }
  static I add(I a, I b) {
    return padded({a.low + b.low, a.high + b.high}, 2 * roundoff * (a.magnitude() + b.magnitude()));
  }
  static I subtract(I a, I b) { return add(a, negate(b)); }
  static I multiply(I a, I b) {
    return rounded(corners(a, b, [](Real x, Real y) { return x * y; }), 2);
  }
  static I fma(I a, I b, I c) { return add(multiply(a, b), c); }
  static I divide(I a, I b) {
    return b.holds_zero() ? anything() : padded(rounded(corners(a, b, [](Real x, Real y) { return x / y; }), 8), tiny);
  }

  // CUDA's functions err by up to 4 units in the last place, which is 8 roundoffs, here as well as in the kernel.
  static I sqrt(I a) { return rounded({::sqrt(a.low), ::sqrt(a.high)}, 2); }
  static I log(I a) { return rounded({::log(a.low), ::log(a.high)}, 16); }
  static I tanh(I a) { return rounded({::tanh(a.low), ::tanh(a.high)}, 16); }
  static I erf(I a) { return rounded({::erf(a.low), ::erf(a.high)}, 16); }
  /// The fast exponential's error grows with its argument.
  static I exp(I a) {
    return padded(rounded({::exp(a.low), ::exp(a.high)}, 16 + 4 * ::fmin(a.magnitude(), Real(1000))), tiny);
  }
  static I sin(I a) { return around(::sin(a.low), a.high - a.low + 16 * roundoff); }
  static I cos(I a) { return around(::cos(a.low), a.high - a.low + 16 * roundoff); }

  static I pow(I a, I b) {
    const bool is_whole = b.low == b.high && b.low == ::floor(b.low);
    if (!(a.low >= 0 || is_whole) || (a.holds_zero() && b.low <= 0) || !a.is_bounded() || !b.is_bounded())
      return anything();
    const I ends = corners(a, b, [](Real x, Real y) { return ::pow(x, y); });
    return padded(rounded(a.holds_zero() ? hull(ends, {}) : ends, 16), tiny);
  }

  static I mod(I a, I b) {
    const I quotient = floor(divide(a, b));
    if (!quotient.is_bounded()) return anything();
    return quotient.low == quotient.high ? subtract(a, multiply(quotient, b)) : hull(b, {});
  }

  static I floor(I a) { return {::floor(a.low), ::floor(a.high)}; }
  static I ceil(I a) { return {::ceil(a.low), ::ceil(a.high)}; }
  static I sign(I a) { return if_bounded(a, a, {Real((a.low > 0) - (a.low < 0)), Real((a.high > 0) - (a.high < 0))}); }
  static I min(I a, I b) { return if_bounded(a, b, {::fmin(a.low, b.low), ::fmin(a.high, b.high)}); }
  static I max(I a, I b) { return if_bounded(a, b, {::fmax(a.low, b.low), ::fmax(a.high, b.high)}); }

  // A truth is from whether it must hold to whether it may.
  static I less(I a, I b) { return truth(a, b, a.high < b.low, a.low < b.high); }
  static I less_equal(I a, I b) { return truth(a, b, a.high <= b.low, a.low <= b.high); }
  static I equal(I a, I b) { return logical_and(less_equal(a, b), less_equal(b, a)); }
  static I not_equal(I a, I b) { return logical_not(equal(a, b)); }
  static I logical_not(I a) { return truth(a, a, a.is_zero(), a.holds_zero()); }
  static I logical_and(I a, I b) { return logical_not(max(logical_not(a), logical_not(b))); }
  static I logical_or(I a, I b) { return logical_not(min(logical_not(a), logical_not(b))); }
  static I select(I a, I b, I c) { return a.is_zero() ? c : a.is_bounded() && !a.holds_zero() ? b : hull(b, c); }

  /// What memory of this type may hold, once it has been given a value of `a`.
  template <Type type>
  static I stored(I a) {
    if (!a.is_bounded()) return a;
    if (type == Type::u8) {
      const auto byte = [](Real value) { return ::rint(::fmin(::fmax(value, Real(0)), Real(255))); };
      return {byte(a.low), byte(a.high)};
    }
    constexpr TypeFacts facts = facts_of(type);
    const I near = padded(rounded(a, Real(1.01 * facts.roundoff / roundoff)), Real(facts.underflow) + tiny);
    constexpr Real largest = type == Type::f16 ? 65504 : 0x1.fep127;
    if (type == Type::f64) return near;
    const Real infinity = ::exp(Real(1e4));
    return {near.low < -largest ? -infinity : near.low, near.high > largest ? infinity : near.high};
  }

 private:
  static I anything() { return exactly(::sqrt(Real(-1))); }
  static I if_bounded(I a, I b, I result) { return a.is_bounded() && b.is_bounded() ? result : anything(); }
  static I truth(I a, I b, bool must, bool may) {
    return a.is_bounded() && b.is_bounded() ? I{Real(must), Real(may)} : I{0, 1};
  }
  static I hull(I a, I b) { return if_bounded(a, b, {::fmin(a.low, b.low), ::fmax(a.high, b.high)}); }
  static I between(Real x, Real y) { return hull(exactly(x), exactly(y)); }

  /// Of a function that only rises or only falls along each operand.
  template <class Function>
  static I corners(I a, I b, const Function& of) {
    return hull(between(of(a.low, b.low), of(a.low, b.high)), between(of(a.high, b.low), of(a.high, b.high)));
  }

  static I rounded(I a, Real roundoffs) {
    const Real more = 1 + roundoffs * roundoff, fewer = 1 - roundoffs * roundoff;
    return {a.low * (a.low < 0 ? more : fewer), a.high * (a.high < 0 ? fewer : more)};
  }
};

}  // namespace tiletune::measure

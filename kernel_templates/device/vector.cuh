// Values that move in one instruction, and loops that the compiler sees through.
#pragma once

#include "support/integers.hpp"

namespace tiletune {

template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vector {
  T element[N];

  constexpr T& operator[](int i) { return element[i]; }
  constexpr const T& operator[](int i) const { return element[i]; }
};

/// The N elements at `address`, which is aligned to their size or to 16 bytes.
template <int N, class T>
inline Vector<T, N>& vector_at(T* address) {
  return *reinterpret_cast<Vector<T, N>*>(address);
}

template <int N, class T>
inline const Vector<T, N>& vector_at(const T* address) {
  return *reinterpret_cast<const Vector<T, N>*>(address);
}

template <class To, class From>
inline To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  union {
    From from;
    To to;
  } both{from};
  return both.to;
}

template <bool Condition, class IfTrue, class IfFalse>
struct Select {
  using type = IfTrue;
};

template <class IfTrue, class IfFalse>
struct Select<false, IfTrue, IfFalse> {
  using type = IfFalse;
};

template <bool Condition, class IfTrue, class IfFalse>
using select_t = typename Select<Condition, IfTrue, IfFalse>::type;

template <int I>
struct Constant {
  static constexpr int value = I;
  constexpr operator int() const { return I; }
};

/// Calls `body(Constant<i>{})` for i from `First` up to `End`, so that i can be a template argument.
template <int End, int First = 0, class Body>
__forceinline__ void static_for(Body&& body) {
  if constexpr (First < End) {
    body(Constant<First>{});
    static_for<End, First + 1>(body);
  }
}

}  // namespace tiletune

// Comes before a user's source, so that assertions after it can hold the kernel's parameters against its arguments.
// The user chooses the dialect, so this is C++11.
#pragma once

struct __half;
struct __nv_bfloat16;

namespace tiletune_parameters {

/// A type's bytes, plus 100 if it is floating, or 200 for bf16. 0 for one that may stand for anything of its size.
template <class T>
struct Number {
  static constexpr int code = 0;
};

#define TILETUNE_NUMBER(Type, value)   \
  template <>                          \
  struct Number<Type> {                \
    static constexpr int code = value; \
  };
TILETUNE_NUMBER(short, 2)
TILETUNE_NUMBER(unsigned short, 2)
TILETUNE_NUMBER(int, 4)
TILETUNE_NUMBER(unsigned, 4)
TILETUNE_NUMBER(long, 8)
TILETUNE_NUMBER(unsigned long, 8)
TILETUNE_NUMBER(long long, 8)
TILETUNE_NUMBER(unsigned long long, 8)
TILETUNE_NUMBER(__half, 102)
TILETUNE_NUMBER(__nv_bfloat16, 202)
TILETUNE_NUMBER(float, 104)
TILETUNE_NUMBER(double, 108)
#undef TILETUNE_NUMBER

template <class T>
struct Parameter {
  static constexpr bool is_value(int code) {
    return Number<T>::code == code || (Number<T>::code == 0 && sizeof(T) == code % 100);
  }
  static constexpr bool is_array(int /*code*/) { return false; }
  static constexpr bool is_writable = false;
};

/// Bytes, vectors and structs may point to elements of any type, and 16-bit integers to 16-bit floats.
template <class T>
struct Parameter<T*> {
  static constexpr bool is_value(int /*code*/) { return false; }
  static constexpr bool is_array(int code) {
    return Number<T>::code == code || Number<T>::code == 0 || (Number<T>::code == 2 && code % 100 == 2);
  }
  static constexpr bool is_writable = true;
};

template <class T>
struct Parameter<const T*> : Parameter<T*> {
  static constexpr bool is_writable = false;
};

template <class T>
struct Parameter<T* __restrict__> : Parameter<T*> {};

/// A `__constant__` variable.
template <class T>
struct Symbol : Parameter<T*> {};

template <class T, unsigned long length>
struct Symbol<T[length]> : Symbol<T> {};

template <int index, class... All>
struct ParameterAt : Parameter<char> {};

template <class First, class... Rest>
struct ParameterAt<0, First, Rest...> : Parameter<First> {};

template <int index, class First, class... Rest>
struct ParameterAt<index, First, Rest...> : ParameterAt<index - 1, Rest...> {};

template <class Function>
struct Of;

template <class... All>
struct Of<void (*)(All...)> {
  static constexpr int parameter_count = sizeof...(All);

  template <int index>
  using At = ParameterAt<index, All...>;
};

}  // namespace tiletune_parameters

// Describes a product of Eigen maps, blocks and transposes that view device memory. Nothing here reads an element.
#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <string>
#include <type_traits>

#include "tiletune/error.hpp"
#include "tiletune/gemm.hpp"

namespace tiletune {

/// A problem, and the arguments that run it: `tuner.best(call.gemm)(call.arguments, stream)`.
struct GemmCall {
  Gemm gemm;
  GemmArguments arguments;
};

namespace detail {

template <class Scalar>
constexpr Type type_of_scalar() {
  if constexpr (std::is_same_v<Scalar, Eigen::half>) {
    return Type::f16;
  } else if constexpr (std::is_same_v<Scalar, Eigen::bfloat16>) {
    return Type::bf16;
  } else if constexpr (std::is_same_v<Scalar, float>) {
    return Type::f32;
  } else {
    static_assert(std::is_same_v<Scalar, double>, "use Eigen::half, Eigen::bfloat16, float or double");
    return Type::f64;
  }
}

struct MatrixStorage {
  bool column_major;
  std::int64_t leading;
};

template <class Matrix>
MatrixStorage storage_of(const Matrix& matrix, const char* name) {
  static_assert((Matrix::Flags & Eigen::DirectAccessBit) != 0, "pass a Map, or a block or transpose of one");
  constexpr bool column_major = !Matrix::IsRowMajor;
  const std::int64_t inner = column_major ? matrix.rows() : matrix.cols();
  const std::int64_t outer = column_major ? matrix.cols() : matrix.rows();
  // The stride along an axis of one element is never taken, and Eigen leaves it arbitrary.
  if (matrix.innerStride() == 1 || inner <= 1) return {column_major, outer <= 1 ? inner : matrix.outerStride()};
  if (matrix.outerStride() == 1 || outer <= 1) return {!column_major, matrix.innerStride()};
  throw Error(Error::Kind::bad_input,
              std::string("neither the rows nor the columns of ") + name + " are contiguous; copy it first");
}

inline int common_alignment(int bytes, const void* pointer) {
  while (reinterpret_cast<std::uintptr_t>(pointer) % bytes != 0) bytes /= 2;
  return bytes;
}

template <class Matrix>
std::string shape_text(const Matrix& matrix) {
  return std::to_string(matrix.rows()) + " x " + std::to_string(matrix.cols());
}

}  // namespace detail

/// D = A B, with the types, layout, leading dimensions and alignment that the three views have.
template <class A, class B, class D>
GemmCall from_eigen(const A& a, const B& b, D&& d) {
  using Out = typename std::remove_cvref_t<D>::Scalar;
  static_assert(std::is_same_v<typename A::Scalar, typename B::Scalar>, "A and B must have the same scalar type");
  if (a.cols() != b.rows() || d.rows() != a.rows() || d.cols() != b.cols()) {
    throw Error(Error::Kind::bad_input, "A is " + detail::shape_text(a) + ", B is " + detail::shape_text(b) +
                                            " and D is " + detail::shape_text(d) + "; pass m x k, k x n and m x n");
  }
  const auto in_a = detail::storage_of(a, "A"), in_b = detail::storage_of(b, "B"), in_d = detail::storage_of(d, "D");
  GemmCall call{.gemm = {.m = a.rows(), .n = b.cols(), .k = a.cols()},
                .arguments = {.a = a.data(), .b = b.data(), .d = d.data()}};
  call.gemm.type = detail::type_of_scalar<typename A::Scalar>();
  call.gemm.out_type = detail::type_of_scalar<Out>();
  call.gemm.layout = static_cast<Layout>(4 * in_a.column_major + 2 * in_b.column_major + in_d.column_major);
  call.gemm.lda = in_a.leading;
  call.gemm.ldb = in_b.leading;
  call.gemm.ldd = in_d.leading;
  for (const void* pointer : {call.arguments.a, call.arguments.b, static_cast<const void*>(call.arguments.d)}) {
    call.gemm.alignment = detail::common_alignment(call.gemm.alignment, pointer);
  }
  return call;
}

/// D = A B + C. Set `alpha` and `beta` in the arguments. C may be D, and must have its shape and storage order.
template <class A, class B, class C, class D>
GemmCall from_eigen(const A& a, const B& b, const C& c, D&& d) {
  static_assert(std::is_same_v<typename C::Scalar, typename std::remove_cvref_t<D>::Scalar>,
                "C and D must have the same scalar type");
  GemmCall call = from_eigen(a, b, d);
  const auto in_c = detail::storage_of(c, "C");
  if (c.rows() != d.rows() || c.cols() != d.cols() || in_c.column_major != detail::storage_of(d, "D").column_major) {
    throw Error(Error::Kind::bad_input, "C differs from D in shape or storage order; pass one like D");
  }
  call.gemm.add_c = true;
  call.gemm.ldc = in_c.leading;
  call.gemm.alignment = detail::common_alignment(call.gemm.alignment, c.data());
  call.arguments.c = c.data();
  return call;
}

}  // namespace tiletune

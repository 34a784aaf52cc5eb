// The element types of `form`, which a family's source defines ahead of its kernel.
#pragma once

#include "kernel_templates/device/half.cuh"
#include "kernel_templates/gemm/common/arguments.hpp"
#include "kernel_templates/gemm/common/geometry.hpp"

namespace tiletune::gemm {

template <Element E>
using type_of =
    select_t<E == Element::f16, f16, select_t<E == Element::bf16, bf16, select_t<E == Element::f32, float, double>>>;

using Input = type_of<form.input>;
using Multiplicand = type_of<form.factor()>;
using Output = type_of<form.output>;
using Sum = select_t<form.input == Element::f64, double, float>;

template <class T>
inline T* element_at(const Matrices& matrices, i64 batch, i64 line, i64 along) {
  return static_cast<T*>(matrices.data) + (batch * matrices.batch_stride + line * matrices.ld + along);
}

}  // namespace tiletune::gemm

// From sums to D = activation(alpha * sum + beta * C + bias).
#pragma once

#include "kernel_templates/gemm/common/types.cuh"

namespace tiletune::gemm {

/// The first of some adjacent elements in a row of D.
struct Place {
  int batch, row, column;
};

inline bool is_inside(const Arguments& args, Place place) {
  return place.row < static_cast<int>(args.m) && place.column < static_cast<int>(args.n);
}

inline Sum value_of(const Factor& factor) { return sizeof(Sum) == 8 ? Sum(factor.f64) : Sum(factor.f32); }

inline Sum activate(Sum x) {
  constexpr Sum root_half = 0.70710678118654752440, root_two_over_pi = 0.79788456080286535588;
  if constexpr (form.activation == Nonlinearity::relu) {
    return x < 0 ? 0 : x;  // NaN stays NaN
  } else if constexpr (form.activation == Nonlinearity::gelu) {
    return Sum(0.5) * x * (1 + erf(x * root_half));
  } else if constexpr (form.activation == Nonlinearity::gelu_tanh) {
    return Sum(0.5) * x * (1 + tanh(root_two_over_pi * x * fma(Sum(0.044715) * x, x, Sum(1))));
  } else if constexpr (form.activation == Nonlinearity::silu) {
    if constexpr (sizeof(Output) == 2) return __fdividef(x, 1 + __expf(-x));  // exact to far more than 16 bits
    return x / (1 + exp(-x));
  } else {
    return x;
  }
}

/// Adds `scale` times the N outputs at `from`, where they are inside D.
template <int N>
inline void add_scaled(const Arguments& args, Place place, Sum scale, const Output* from, Vector<Sum, N>& values) {
  constexpr int width = lesser(N, form.output_vector);
#pragma unroll
  for (int first = 0; first < N; first += width) {
    Vector<Output, width> addend{};
    if (is_inside(args, {place.batch, place.row, place.column + first})) addend = vector_at<width>(from + first);
#pragma unroll
    for (int i = 0; i < width; ++i) values[first + i] = fma(scale, widen(addend[i]), values[first + i]);
  }
}

/// The N elements of D that start at `place`, whose column is a multiple of N, before they are rounded. Those outside D
/// are arbitrary.
template <int N>
inline Vector<Sum, N> unrounded(const Arguments& args, Place place, Vector<Sum, N> values) {
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] *= value_of(args.alpha);
  if (form.add_c && value_of(args.beta) != 0) {
    add_scaled(args, place, value_of(args.beta), element_at<Output>(args.c, place.batch, place.row, place.column),
               values);
  }
  const auto* bias = static_cast<const Output*>(args.bias);
  if constexpr (form.bias == Bias::per_column) add_scaled(args, place, 1, bias + place.column, values);
  if constexpr (form.bias == Bias::per_row) {
    const Sum addend = widen(bias[lesser(place.row, static_cast<int>(args.m) - 1)]);
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] += addend;
  }
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = activate(values[i]);
  return values;
}

/// The same, rounded.
template <int N>
inline Vector<Output, N> finish(const Arguments& args, Place place, const Vector<Sum, N>& sums) {
  const Vector<Sum, N> values = unrounded(args, place, sums);
  Vector<Output, N> result;
  if constexpr (N == 1) {
    narrow(values[0], result[0]);
  } else {
#pragma unroll
    for (int i = 0; i < N; i += 2) narrow(values[i], values[i + 1], vector_at<2>(&result[i]));
  }
  return result;
}

/// Finishes N sums and writes those that are inside D.
template <int N>
inline void store_result(const Arguments& args, Place place, const Vector<Sum, N>& sums) {
  constexpr int width = lesser(N, form.output_vector);
  const Vector<Output, N> result = finish(args, place, sums);
  Output* to = element_at<Output>(args.d, place.batch, place.row, place.column);
#pragma unroll
  for (int first = 0; first < N; first += width) {
    if (is_inside(args, {place.batch, place.row, place.column + first})) {
      vector_at<width>(to + first) = vector_at<width>(&result[first]);
    }
  }
}

/// The rows of partial sums are padded to 16 bytes, so a vector that starts inside D fits.
inline Sum* partial_at(const Arguments& args, int split, Place place) {
  return element_at<Sum>(args.partial, place.batch, place.row, place.column) + split * args.split_stride;
}

template <int N>
inline void store_partial(const Arguments& args, int split, Place place, const Vector<Sum, N>& sums) {
  if (is_inside(args, place)) vector_at<N>(partial_at(args, split, place)) = sums;
}

/// Stores a thread's sums, as results or as one split's part. `each(store)` calls `store(place, sums)` for all of them.
template <class Each>
__forceinline__ void store_sums(const Arguments& args, int split, const Each& each) {
  if (args.splits > 1) {
    each([&](Place place, const auto& sums) { store_partial(args, split, place, sums); });
  } else {
    each([&](Place place, const auto& sums) { store_result(args, place, sums); });
  }
}

/// The same for a warp's sums from the instructions of mma.cuh, `Rows` x `Columns` of them, which start at `first`.
template <int Rows, int Columns>
__forceinline__ void store_mma_sums(const Arguments& args, int split, Place first,
                                    const Sum (&sums)[Rows][Columns][4]) {
  const int lane = threadIdx.x % 32, row = first.row + lane / 4, column = first.column + lane % 4 * 2;
  store_sums(args, split, [&](const auto& store_pair) {
#pragma unroll
    for (int i = 0; i < 2 * Rows; ++i) {
#pragma unroll
      for (int j = 0; j < Columns; ++j) {
        const Sum* pair = sums[i / 2][j] + i % 2 * 2;
        store_pair(Place{first.batch, row + 8 * i, column + 8 * j}, Vector<Sum, 2>{pair[0], pair[1]});
      }
    }
  });
}

}  // namespace tiletune::gemm

// The arrays that an epilogue reads and writes, a few adjacent elements at a time.
#pragma once

#include "kernel_templates/device/types.cuh"
#include "kernel_templates/gemm/common/schedule.cuh"

namespace tiletune::gemm {

/// The value that memory of this type would give back.
template <Type Stored, class Real>
inline Real as_stored(Real value) {
  type_of<Stored> stored;
  narrow(value, stored);
  return Real(widen(stored));
}

/// Each function takes the N elements that start at `coord`, whose column is a multiple of N.
template <Traits T, ArrayAccess A>
struct ArrayView {
  using Element = type_of<A.type>;
  static constexpr int array = A.array;

  /// Those outside D are arbitrary.
  template <int N>
  static Vector<Element, N> load(const Arguments& args, Coord coord) {
    Vector<Element, N> values{};
    if constexpr (A.unread_if_zero >= 0) {
      if (type_of<T.accumulator()>(args.params[A.unread_if_zero]) == 0) return values;
    }
    if constexpr (A.form == ArrayForm::per_row || A.form == ArrayForm::single) {
      const Element value = *at(args, {coord.batch, lesser(coord.row, coord.row_end - 1), 0, coord.row_end});
#pragma unroll
      for (int i = 0; i < N; ++i) values[i] = value;
    } else if constexpr (A.part >= 0 && T.gated == Gated::interleaved) {
      const auto both = load_run<2 * N>(args, coord.moved(0, coord.column), args.n);
#pragma unroll
      for (int i = 0; i < N; ++i) values[i] = both[2 * i + A.part];
    } else {
      const int start = A.part == 1 ? columns(args) : 0;
      values = load_run<N>(args, coord.moved(0, start), start + columns(args));
    }
    return values;
  }

  template <class Real, int N>
  static Vector<Element, N> rounded(const Vector<Real, N>& values) {
    Vector<Element, N> result;
    if constexpr (N == 1) {
      narrow(values[0], result[0]);
    } else {
#pragma unroll
      for (int i = 0; i < N; i += 2) narrow(values[i], values[i + 1], vector_at<2>(&result[i]));
    }
    return result;
  }

  /// Writes those that are inside D.
  template <int N>
  static void store(const Arguments& args, Coord coord, const Vector<Element, N>& values) {
    constexpr int width = lesser(N, A.vector);
    Element* to = at(args, coord);
#pragma unroll
    for (int first = 0; first < N; first += width) {
      if (coord.row < coord.row_end && coord.column + first < columns(args))
        vector_at<width>(to + first * step(args)) = vector_at<width>(&values[first]);
    }
  }

  static Element* at(const Arguments& args, Coord coord) {
    const MatrixBatch& array = args.arrays[A.array];
    const int layer = A.per_batch ? coord.batch : 0;
    if constexpr (A.form == ArrayForm::single) return array.at<Element>(layer, 0, 0);
    if constexpr (A.form == ArrayForm::per_row) return array.at<Element>(layer, 0, coord.row);
    if constexpr (A.form == ArrayForm::per_column) return array.at<Element>(layer, 0, coord.column);
    if constexpr (A.form == ArrayForm::column_major) return array.at<Element>(coord.batch, coord.column, coord.row);
    return array.at<Element>(coord.batch, coord.row, coord.column);
  }

  /// Of D.
  static int columns(const Arguments& args) { return static_cast<u32>(args.n) / T.parts(); }

 private:
  /// From one column to the next.
  static i64 step(const Arguments& args) { return A.form == ArrayForm::column_major ? args.arrays[A.array].ld : 1; }

  template <int N>
  static Vector<Element, N> load_run(const Arguments& args, Coord coord, int column_end) {
    constexpr int width = lesser(N, A.vector);
    Vector<Element, N> values{};
#pragma unroll
    for (int first = 0; first < N; first += width) {
      if constexpr (A.form == ArrayForm::per_column) {
        // With no condition, one load serves all of a thread's rows.
        const int column = lesser(coord.column + first, column_end - width);
        vector_at<width>(&values[first]) = vector_at<width>(at(args, {coord.batch, 0, column, 0}));
      } else if (coord.row < coord.row_end && coord.column + first < column_end) {
        vector_at<width>(&values[first]) = vector_at<width>(at(args, coord) + first * step(args));
      }
    }
    return values;
  }
};

}  // namespace tiletune::gemm

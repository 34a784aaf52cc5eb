// From accumulators to D and any other outputs.
#pragma once

#include "kernel_templates/device/load.cuh"
#include "kernel_templates/gemm/common/arrays.cuh"

namespace tiletune::gemm {

/// The epilogue policy of every family. The `Formula` is generated, by formula.hpp. Each function takes the N elements
/// of D that start at `coord`, whose column is a multiple of N.
template <Traits T, class Formula>
struct FusedEpilogue {
  using Accumulator = type_of<T.accumulator()>;
  using Output = type_of<T.output>;
  static constexpr int parts = T.parts(), writes = Formula::writes, reads = Formula::reads;

  template <int I>
  using Written = ArrayView<T, Formula::accesses[I]>;
  template <int I>
  using Read = ArrayView<T, Formula::accesses[writes + I]>;

  /// When gated, those of the gate and then those of the up.
  template <int N>
  struct Sums {
    Vector<Accumulator, N> of[parts];
  };

  /// The first `Count` reads, as memory has them.
  template <int N, int Count = reads>
  struct Inputs {
    Inputs<N, Count - 1> earlier;
    Vector<typename Read<Count - 1>::Element, N> last;

    /// Calls `body(Constant<read>{}, values)` for each.
    __forceinline__ void each(const auto& body) {
      earlier.each(body);
      body(Constant<Count - 1>{}, last);
    }
    void load(const Arguments& args, Coord coord) {
      each([&](auto read, auto& values) { values = Read<read.value>::template load<N>(args, coord); });
    }
    void take(int element, Accumulator* to) const {
      earlier.take(element, to);
      to[Count - 1] = Accumulator(widen(last[element]));
    }
  };

  template <int N>
  struct Inputs<N, 0> {
    void each(const auto& /*body*/) {}
    void load(const Arguments& /*args*/, Coord /*coord*/) {}
    void take(int /*element*/, Accumulator* /*to*/) const {}
  };

  /// Before they are rounded. D's come first, and those outside D are arbitrary.
  template <int N>
  struct Results {
    Vector<Accumulator, N> of[writes];
  };

  /// Where D has a tile's or a warp's part that starts at `origin`, in B's columns.
  static Coord in_d(Coord origin) { return {origin.batch, origin.row, origin.column / parts, origin.row_end}; }

  /// The sums among N accumulators for adjacent columns of B.
  template <int N>
  static Sums<N / parts> sums_in(const Vector<Accumulator, N>& acc) {
    Sums<N / parts> sums;
#pragma unroll
    for (int i = 0; i < N; ++i) sums.of[i % parts][i / parts] = acc[i];
    return sums;
  }

  /// And among as many of a run of gates and of its run of ups.
  template <int N>
  static Sums<N> sums_in_runs(const Vector<Accumulator, N>& gates, const Vector<Accumulator, N>& ups) {
    Sums<N> sums;
    sums.of[0] = gates;
    sums.of[parts - 1] = ups;
    return sums;
  }

  template <int N>
  static __forceinline__ Results<N> results(const Arguments& args, const Sums<N>& sums, const Inputs<N>& inputs) {
    Results<N> all;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      Accumulator in[reads + 1], out[writes];
      inputs.take(i, in);
      Formula::apply(args.params, sums.of[0][i], sums.of[parts - 1][i], in, out);
#pragma unroll
      for (int output = 0; output < writes; ++output) all.of[output][i] = out[output];
    }
    return all;
  }

  template <int N>
  static __forceinline__ Results<N> results(const Arguments& args, Coord coord, const Sums<N>& sums) {
    Inputs<N> inputs;
    inputs.load(args, coord);
    return results(args, sums, inputs);
  }

  /// Writes those that are inside D.
  template <int N>
  static __forceinline__ void store(const Arguments& args, Coord coord, const Results<N>& all) {
    static_for<writes>([&](auto output) {
      using Array = Written<output.value>;
      Array::store(args, coord, Array::rounded(all.of[output.value]));
    });
  }

  template <int N>
  static __forceinline__ void store_result(const Arguments& args, Coord coord, const Sums<N>& sums) {
    store(args, coord, results(args, coord, sums));
  }

  /// A row of partial sums holds each part in turn, padded to 16 bytes.
  static Accumulator* partial_at(const Arguments& args, int split, Coord coord, int part = 0) {
    return args.partial.at<Accumulator>(coord.batch, coord.row, coord.column) + split * args.split_stride +
           part * (args.partial.ld / 2);
  }

  template <int N>
  static __forceinline__ void store_partial(const Arguments& args, int split, Coord coord, const Sums<N>& sums) {
    constexpr int width = lesser(N, 16 / T.accumulator_bytes());
    Accumulator* to = computed_once(partial_at(args, split, coord.moved(0, -coord.column))) + coord.column;
#pragma unroll
    for (int i = 0; i < parts * N; i += width) {
      if (coord.row < coord.row_end && coord.column + i % N < Written<0>::columns(args))
        vector_at<width>(to + i / N * (args.partial.ld / 2) + i % N) = vector_at<width>(&sums.of[i / N][i % N]);
    }
  }

  static bool is_split(const Arguments& args) { return !T.grouped && args.splits > 1; }

  /// Stores a thread's results, or one split's part of them. `each(store)` calls `store(coord, sums)` for all of them.
  template <class Each>
  static __forceinline__ void store_all(const Arguments& args, int split, const Each& each) {
    if (is_split(args)) {
      each([&](Coord coord, const auto& sums) { store_partial(args, split, coord, sums); });
    } else {
      each([&](Coord coord, const auto& sums) { store_result(args, coord, sums); });
    }
  }

  /// The same for a warp's `Rows` x `Columns` instructions of mma.cuh, which start at `origin`, in B's columns. With
  /// `InRuns`, its columns are a run of gates and then a run of ups.
  template <bool InRuns, int Rows, int Columns>
  static __forceinline__ void store_mma(const Arguments& args, int split, Coord origin,
                                        const Accumulator (&acc)[Rows][Columns][4]) {
    constexpr int runs = InRuns ? 2 : 1, in_pair = 2 * runs / parts;
    const int lane = threadIdx.x % 32;
    const Coord first = in_d(origin).moved(lane / 4, lane % 4 * in_pair);
    store_all(args, split, [&](const auto& store_sums) {
#pragma unroll
      for (int i = 0; i < 2 * Rows; ++i) {
#pragma unroll
        for (int j = 0; j < Columns / runs; ++j) {
          const auto pair = [&](int run) {
            const Accumulator* two = acc[i / 2][run * Columns / 2 + j] + i % 2 * 2;
            return Vector<Accumulator, 2>{two[0], two[1]};
          };
          const Coord coord = first.moved(8 * i, 4 * in_pair * j);
          if constexpr (InRuns) {
            store_sums(coord, sums_in_runs(pair(0), pair(1)));
          } else {
            store_sums(coord, sums_in(pair(0)));
          }
        }
      }
    });
  }

  /// Has `Threads` threads, of which this is number `thread`, ask L2 for a tile's part of the full-size inputs.
  template <int Rows, int Columns, int Threads>
  static __forceinline__ void prefetch(const Arguments& args, Coord first, int thread) {
    static_for<reads>([&](auto read) {
      constexpr ArrayAccess access = Formula::accesses[writes + read.value];
      if constexpr (access.form == ArrayForm::row_major && access.part < 0 && access.unread_if_zero < 0) {
        constexpr int in_line = 128 / size_of(access.type), lines = ceil_div(Columns, in_line);
#pragma unroll
        for (int round = 0; round < ceil_div(Rows * lines, Threads); ++round) {
          const int index = round * Threads + thread;
          const Coord coord = first.moved(index / lines, index % lines * in_line);
          if (index < Rows * lines && coord.row < coord.row_end && coord.column < Written<0>::columns(args))
            prefetch_line(Read<read.value>::at(args, coord));
        }
      }
    });
  }
};

}  // namespace tiletune::gemm

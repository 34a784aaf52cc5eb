// The epilogue runs where the accumulators are, and TMA moves its 16-bit matrices, in and out.
#pragma once

#include "kernel_templates/device/mma.cuh"
#include "kernel_templates/gemm/common/epilogue.cuh"
#include "kernel_templates/gemm/wgmma/mainloop.cuh"

namespace tiletune::gemm::wgmma {

/// Each warp works alone, in rounds of one strip of D. A round has a set of strips, in which its inputs arrive and its
/// outputs then take their place. With inputs there are two sets, so that one fills while the other is used.
template <Geometry G, class Epilogue>
class TmaWriter {
 public:
  explicit TmaWriter(int warp)
      : first_row_(warp % 4 * strip_rows),
        strips_(dynamic_shared() + barrier_bytes + warp * sets * set_bytes),
        landed_(reinterpret_cast<Barrier*>(dynamic_shared() + barrier_bytes / 2) + sets * warp) {
    if (has_inputs && lane() == 0) {
      for (int set = 0; set < sets; ++set) landed_[set].init(1);
      publish_barriers();
    }
    __syncwarp();
  }

  /// The main loop gives the inputs time to reach L2.
  static void prepare(const Arguments& args, const WorkTile& work) {
    constexpr int threads = G.warpgroups_on_tile() * warpgroup_threads;
    Epilogue::template prefetch<G.tile_m, G.tile_n / parts, threads>(args, Epilogue::in_d(work), threadIdx.x % threads);
  }

  /// Its last step gives them time to reach the first strips.
  void request_first_inputs(const RingArguments& args, const WorkTile& work, int slab) const {
    if (!has_inputs || lane() != 0) return;
    wait_for_tma_stores<0>();
#pragma unroll
    for (int round = 0; round < lesser(sets, rounds); ++round) request(args, strip_of(work, slab, round), round);
  }

  /// Finishes and stores a warpgroup's slabs, which start at `slab` of the tile.
  __forceinline__ void store(const RingArguments& args, const WorkTile& work, int slab,
                             const float (&acc)[G.slabs()][G.acc_in_slab()]) {
    Others next = load_others(args.gemm, strip_of(work, slab, 0));
    static_for<rounds>([&](auto round) {
      const Coord first = strip_of(work, slab, round);
      const Others others = next;
      if constexpr (round + 1 < rounds) next = load_others(args.gemm, strip_of(work, slab, round + 1));
      if constexpr (has_inputs) {
        landed_[set_of(round)].wait((done_ + round) / sets % 2);
      } else {
        if (lane() == 0) wait_for_tma_stores<(sets - 1) * Epilogue::writes>();
        __syncwarp();
      }
      const float* sums = acc[round / rounds_in_slab] + round % rounds_in_slab * columns / 2;
#pragma unroll
      for (int column = 0; column < columns; column += 16) {
        finish_square(args.gemm, round, column, others, sums + column / 2);
        // By now TMA has most likely read the set of the round before.
        if (has_inputs && column == 0 && round > 0 && round + 1 < rounds && lane() == 0) {
          wait_for_tma_stores<0>();
          request(args, strip_of(work, slab, round + 1), round + 1);
        }
      }
      fence_async_proxy();
      __syncwarp();
      static_for<Epilogue::writes>([&](auto output) { send<output.value>(args, first, round); });
    });
    done_ += rounds;
  }

  /// Shared memory must stay until TMA has read it.
  static void drain() {
    if (lane() == 0) wait_for_tma_stores<0>();
  }

 private:
  static constexpr int inputs = G.tma_inputs, outputs = G.tma_outputs, parts = Epilogue::parts;
  static constexpr bool has_inputs = inputs != 0;
  static constexpr int sets = G.strip_sets(), set_bytes = G.strips_in_set() * strip_bytes;
  static constexpr int columns = G.strip_columns(), rounds_in_slab = G.tile_n / parts / columns;
  static constexpr int rounds = G.slabs() * rounds_in_slab, acc_in_part = G.acc_in_slab() / parts;

  /// A round's inputs that TMA does not bring, such as a bias. Threads load them a round ahead.
  struct Others {
    typename Epilogue::template Inputs<2> of_pair[columns / 4];
  };

  static u32 lane() { return threadIdx.x % 32; }
  u32 set_of(int round) const { return (done_ + round) % sets; }

  /// Of one of the `arrays`.
  char* strip(int round, int arrays, int array) const {
    return strips_ + set_of(round) * set_bytes + place_among(arrays, array) * strip_bytes;
  }

  Coord strip_of(const WorkTile& work, int slab, int round) const {
    return Epilogue::in_d(work).moved((slab + round / rounds_in_slab) * slab_rows + first_row_,
                                      round % rounds_in_slab * columns);
  }

  static const TensorMap& map_of(const RingArguments& args, int array) {
    return args.arrays[place_among(inputs | outputs, array)];
  }
  static int layer_of(const RingArguments& args, int array, Coord coord) {
    return args.gemm.arrays[array].batch_stride == 0 ? 0 : coord.batch;
  }

  void request(const RingArguments& args, Coord first, int round) const {
    Barrier& landed = landed_[set_of(round)];
    landed.arrive_expecting(place_among(inputs, most_arrays) * strip_bytes);
    static_for<most_arrays>([&](auto array) {
      if constexpr (inputs >> array.value & 1) {
        tma_load(strip(round, inputs, array), map_of(args, array), landed, first.column, first.row,
                 layer_of(args, array, first));
      }
    });
  }

  static Others load_others(const Arguments& args, Coord first) {
    Others others;
#pragma unroll
    for (int pair = 0; pair < columns / 4; ++pair) {
      const Coord coord = first.moved(lane() / 4 + pair % 2 * 8, pair / 2 * 8 + lane() % 4 * 2);
      others.of_pair[pair].each([&](auto read, auto& values) {
        using Array = typename Epilogue::template Read<read.value>;
        if constexpr ((inputs >> Array::array & 1) == 0) values = Array::template load<2>(args, coord);
      });
    }
    return others;
  }

  /// The 16 columns of a round that start at `column`. A thread has four pairs of them.
  __forceinline__ void finish_square(const Arguments& args, int round, int column, const Others& others,
                                     const float* acc) const {
    const u32 offset = swizzled(lane() % 16, (column + lane() / 16 * 8) * 2);
    Vector<u32, 4> given[Epilogue::reads + 1], results[Epilogue::writes];
    static_for<Epilogue::reads>([&](auto read) {
      constexpr int array = Epilogue::template Read<read.value>::array;
      if constexpr (inputs >> array & 1) given[read] = load_matrices<false>(strip(round, inputs, array) + offset);
    });
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      auto values = others.of_pair[column / 4 + pair];
      values.each([&](auto read, auto& two) {
        using Array = typename Epilogue::template Read<read.value>;
        if constexpr (inputs >> Array::array & 1) two = bit_cast<Vector<typename Array::Element, 2>>(given[read][pair]);
      });
      const float *gates = acc + 2 * pair, *ups = gates + (parts - 1) * acc_in_part;
      const auto sums = Epilogue::sums_in_runs(Vector<float, 2>{gates[0], gates[1]}, Vector<float, 2>{ups[0], ups[1]});
      const auto all = Epilogue::results(args, sums, values);
      static_for<Epilogue::writes>([&](auto output) {
        results[output][pair] = bit_cast<u32>(Epilogue::template Written<output.value>::rounded(all.of[output]));
      });
    }
    static_for<Epilogue::writes>([&](auto output) {
      store_matrices<false>(strip(round, outputs, Epilogue::template Written<output.value>::array) + offset,
                            results[output]);
    });
  }

  template <int Output>
  __forceinline__ void send(const RingArguments& args, Coord first, int round) const {
    using Array = typename Epilogue::template Written<Output>;
    const char* from = strip(round, outputs, Array::array);
    // TMA stops at the end of D, but not at the end of a group.
    if (!G.traits.grouped || first.row + strip_rows <= first.row_end) {
      if (lane() == 0)
        tma_store(map_of(args, Array::array), from, first.column, first.row, layer_of(args, Array::array, first));
      return;
    }
    drain();  // Waiting for a set counts stores, so a warp that skips one must have none pending.
#pragma unroll 1
    for (int row = lane() / 8; row < strip_rows; row += 4) {
      const auto* eight = reinterpret_cast<const typename Array::Element*>(from + swizzled(row, lane() % 8 * 16));
      Array::store(args.gemm, first.moved(row, lane() % 8 * 8), vector_at<8>(eight));
    }
    if (has_inputs) fence_async_proxy();
    __syncwarp();
  }

  int first_row_;
  char* strips_;
  Barrier* landed_;
  u32 done_ = 0;  ///< Rounds of earlier tiles.
};

}  // namespace tiletune::gemm::wgmma

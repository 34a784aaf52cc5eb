// What GEMM kernels are told at launch. Host and device both read this. Strides count elements.
#pragma once

#include "kernel_templates/device/arguments.hpp"

namespace tiletune::gemm {

struct Matrices {
  void* data;
  i64 ld, batch_stride;
};

/// In the type of the sums.
union Factor {
  float f32;
  double f64;
};

struct Arguments {
  i64 m, n, k, batch;
  Matrices a, b, c, d;
  const void* bias;
  Factor alpha, beta;

  /// With more than one split of k, sums go to `partial` and a further launch finishes them.
  Matrices partial;
  i64 split_stride;
  int splits;
  int steps_in_split;  ///< A step is one tile's depth of k.

  int band;           ///< Rows of tiles that are swept together, so that they share columns of B in L2.
  bool early_launch;  ///< The next kernel of the stream may take its place on the SMs while this one runs.
};

/// One input on its way to the workspace. Lines and length are those of the source.
struct RepackJob {
  Matrices from, to;
  i64 lines, length;
  i64 term_stride;
  u32 tiles_along, tiles_down, blocks;
};

struct RepackArguments {
  RepackJob a, b;
};

/// The threads of a block that repacks or reduces.
constexpr int pass_threads = 256;

/// The lines and length that one block repacks.
constexpr int repack_lines(bool transposes) { return transposes ? 64 : 16; }
constexpr int repack_length(bool transposes) { return transposes ? 64 : 256; }
constexpr int transpose_pitch = repack_length(true) + 1;

}  // namespace tiletune::gemm

// What the worker's own kernels take, for host and device alike. They share no code with the templates that they check.
#pragma once

namespace tiletune::measure {

using Index = long long;
using Bits = unsigned long long;

/// The public `Type`, value for value.
enum class Element { f16, bf16, f32, f64 };

/// Strided device memory, slowest axis first.
struct View {
  char* data = nullptr;
  Element type = Element::f32;
  Index extent[3] = {1, 1, 1};
  Index stride[3] = {0, 0, 0};  ///< In elements.

  [[nodiscard]] constexpr Index count() const { return extent[0] * extent[1] * extent[2]; }
  [[nodiscard]] constexpr int element_bytes() const { return type == Element::f64 ? 8 : type == Element::f32 ? 4 : 2; }
};

/// Test data. Each value depends only on this and on its offset in memory.
struct Pattern {
  enum class Kind {
    poison,    ///< Every bit set, which is a NaN of every type.
    uniform,   ///< From `low` to `high`.
    eighths,   ///< The same in whole eighths, whose products and sums are exact in every arithmetic.
    two_ends,  ///< `low` or `high`.
  };

  Kind kind = Kind::poison;
  Bits seed = 0;
  double low = 0, high = 0;
};

/// What a kernel finds. It starts as zeros.
struct Tally {
  Bits sum = 0;             ///< A count of wrong elements, or a checksum.
  Bits first_inverted = 0;  ///< The complement of the first wrong element's index.
  double found = 0, expected = 0;

  [[nodiscard]] constexpr Index first() const { return static_cast<Index>(~first_inverted); }
};

/// A kernel that counts wrong elements is run again if there are any, to fetch the values of the first.
struct Report {
  Tally* tally = nullptr;
  Index sought = -1;
};

struct FillArguments {
  View view;
  Pattern pattern;
};

/// Both are contiguous, and all their length is along the last axis.
struct CompareArguments {
  View found;
  View expected;  ///< If null, poison is expected.
  Report report;
};

struct CopyArguments {
  const char* from;
  char* to;
  Index vectors;  ///< Of 16 bytes.
};

struct WatchArguments {
  Index cycles;
  Tally* tally;  ///< Gets the longest pause, in cycles.
};

struct MultiplyArguments {
  View a;        ///< Batch, rows, k.
  View b;        ///< Batch, columns, k.
  View product;  ///< Batch, rows, columns.
};

/// The public `Activation`, value for value.
enum class Curve { none, relu, gelu, gelu_tanh, silu };

/// How far an element of D may lie from its expected value.
struct Tolerance {
  double product;    ///< Absolute, before alpha.
  double epilogue;   ///< Relative to the magnitudes that the epilogue adds up.
  double rounding;   ///< Relative to the result.
  double underflow;  ///< Absolute.
};

/// All four have the extents of `d`. `c` and `bias` may be null.
struct JudgeArguments {
  View d, product, c, bias;
  double alpha, beta;
  Curve activation;
  Tolerance tolerance;
  Report report;
};

struct SweepArguments {
  static constexpr int most_fields = 32, most_params = 128;

  const void* source[most_fields];  ///< As the step began.
  void* destination[most_fields];
  double params[most_params];
  Index shape[3], stride[3];
};

}  // namespace tiletune::measure

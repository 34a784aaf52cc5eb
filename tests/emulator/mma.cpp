// A warp's synchronous tensor-core instructions. kernel_templates/device/mma.cuh says which lane holds what.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "tests/emulator/small_floats.hpp"
#include "tests/emulator/tensor_cores.hpp"
#include "tests/emulator/threads.hpp"

namespace tiletune::emulator {
namespace {

constexpr u32 tf32_bits = 0xffffe000;

float from_f16(u32 half) {
  const u32 sign = (half & 0x8000) << 16, rest = (half & 0x7fff) << 13;
  if ((half & 0x7c00) == 0x7c00) return std::bit_cast<float>(sign | 0x7f800000 | rest);
  return std::bit_cast<float>(sign | rest) * 0x1p112F;
}

/// tf32 has eight values, and is truncated.
std::array<float, 32> values_of(Multiplicand type, const OperandRow& row) {
  std::array<float, 32> values{};
  if (type >= Multiplicand::e4m3) {
    std::ranges::transform(std::bit_cast<std::array<u8, 32>>(row), values.begin(), [&](u8 code) {
      if (type == Multiplicand::s8) return static_cast<float>(std::bit_cast<std::int8_t>(code));
      return value_of_code(type == Multiplicand::e4m3 ? Type::e4m3 : Type::e5m2, code);
    });
    return values;
  }
  for (std::size_t i = 0; i < row.size(); ++i) {
    if (type == Multiplicand::tf32) {
      values[i] = std::bit_cast<float>(row[i] & tf32_bits);
    } else if (type == Multiplicand::bf16) {
      values[2 * i] = std::bit_cast<float>(row[i] << 16);
      values[2 * i + 1] = std::bit_cast<float>(row[i] & 0xffff0000);
    } else {
      values[2 * i] = from_f16(row[i] & 0xffff);
      values[2 * i + 1] = from_f16(row[i] >> 16);
    }
  }
  return values;
}

template <class Line, class Word>
struct MatrixOperands {
  Line* line;
  Word* four;
};

/// Calls `move(bytes in shared memory, bytes in a register)` for each 16-bit value of four 8 x 8 matrices.
template <class Line, class Word, class Move>
void move_matrices(Line* line, Word* four, bool transposed, const Move& move) {
  if (reinterpret_cast<std::uintptr_t>(line) % 16 != 0) fault("a line of ldmatrix or stmatrix is misaligned");
  if (!running_thread().block->shared.contains(line, 16)) fault("ldmatrix or stmatrix is outside shared memory");
  once_for_warp(MatrixOperands<Line, Word>{line, four}, [&](const auto& lanes) {
    for (int i = 0; i < 4 * 8 * 8; ++i) {
      const int matrix = i / 64, row = i / 8 % 8, column = i % 8;
      move(lanes[8 * matrix + (transposed ? column : row)].line + 2 * (transposed ? row : column),
           lanes[4 * row + column / 2].four + 4 * matrix + column % 2 * 2);
    }
  });
}

template <class Accumulator, class Word>
struct MmaOperands {
  Accumulator* acc;
  const Word *top, *bottom, *b;
};

/// One instruction's sums of i8 are exact in f32.
template <class Sum>
void multiply(Multiplicand a_type, Multiplicand b_type, Sum* acc, const u32* top, const u32* bottom, const u32* b) {
  once_for_warp(MmaOperands<Sum, u32>{acc, top, bottom, b}, [&](const auto& lanes) {
    std::vector<OperandRow> rows(16 + 8);
    for (int i = 0; i < 2 * 32; ++i) {
      const int lane = i % 32, half = i / 32, row = lane / 4, word = lane % 4 + 4 * half;
      rows[row][word] = lanes[lane].top[half];
      rows[8 + row][word] = lanes[lane].bottom[half];
      rows[16 + row][word] = lanes[lane].b[half];
    }
    std::array<float, 128> sums{};
    add_products(a_type, b_type, rows, sums.data());
    for (int i = 0; i < 4 * 32; ++i)
      lanes[i / 4].acc[i % 4] += static_cast<Sum>(sums[accumulator_index(i / 4, i % 4, 8)]);
  });
}

}  // namespace

u32 round_to_tf32(u32 bits) {
  return std::isnan(std::bit_cast<float>(bits)) ? 0x7fffe000 : (bits + 0x1000) & tf32_bits;
}

void add_products(Multiplicand a_type, Multiplicand b_type, const std::vector<OperandRow>& rows, float* sums) {
  const std::size_t columns = rows.size() - 16, depth = a_type >= Multiplicand::e4m3 ? 32 : 16;
  std::array<std::array<float, 32>, 16> a{};
  for (std::size_t row = 0; row < 16; ++row) a[row] = values_of(a_type, rows[row]);
  for (std::size_t column = 0; column < columns; ++column) {
    const std::array<float, 32> b = values_of(b_type, rows[16 + column]);
    for (std::size_t row = 0; row < 16; ++row) {
      float sum = 0;
      for (std::size_t k = 0; k < depth; ++k) sum += a[row][k] * b[k];
      sums[row * columns + column] += sum;
    }
  }
}

void load_matrices(const void* line, bool transposed, u32* four) {
  move_matrices(static_cast<const char*>(line), reinterpret_cast<char*>(four), transposed,
                [](const char* shared, char* held) { std::memcpy(held, shared, 2); });
}

void store_matrices(void* line, bool transposed, const u32* four) {
  move_matrices(static_cast<char*>(line), reinterpret_cast<const char*>(four), transposed,
                [](char* shared, const char* held) { std::memcpy(shared, held, 2); });
}

void mma(Multiplicand a_type, Multiplicand b_type, float* acc, const u32* top, const u32* bottom, const u32* b) {
  multiply(a_type, b_type, acc, top, bottom, b);
}

void mma_s8(int* acc, const u32* top, const u32* bottom, const u32* b) {
  multiply(Multiplicand::s8, Multiplicand::s8, acc, top, bottom, b);
}

void mma_f64(int words, double* acc, const double* top, const double* bottom, const double* b) {
  once_for_warp(MmaOperands<double, double>{acc, top, bottom, b}, [&](const auto& lanes) {
    for (int i = 0; i < 4 * 32; ++i) {
      const int index = accumulator_index(i / 4, i % 4, 8), row = index / 8, column = index % 8;
      double& sum = lanes[i / 4].acc[i % 4];
      for (int k = 0; k < 4 * words; ++k) {
        const auto& with_a = lanes[row % 8 * 4 + k % 4];
        sum = std::fma((row < 8 ? with_a.top : with_a.bottom)[k / 4], lanes[column * 4 + k % 4].b[k / 4], sum);
      }
    }
  });
}

}  // namespace tiletune::emulator

// Awkward GEMMs: tails, tiny sizes, odd alignments, every layout and every part of the epilogue.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "problems/gemm/kind.hpp"
#include "support/types.hpp"

namespace tiletune::gemm {

/// Small enough for the CPU to emulate. Between them they take every layout.
inline std::vector<Spec> awkward_gemms(Type type, Math math = Math::exact) {
  const int element = type == Type::f64 ? 8 : type == Type::f32 ? 4 : 2;
  const Type wide = element == 2 ? Type::f32 : type;
  std::vector<Gemm> gemms = {
      {.m = 136, .n = 264, .k = 200, .layout = Layout::rcr},
      {.m = 131, .n = 67, .k = 93, .layout = Layout::rrr, .alignment = element, .add_c = true, .bias = true},
      {.m = 72, .n = 40, .k = 1096, .layout = Layout::crr, .bias = true, .activation = Activation::relu},
      {.m = 70, .n = 36, .k = 50, .layout = Layout::ccr, .out_type = wide, .batch = 3, .stride_b = 0, .add_c = true},
      {.m = 1, .n = 200, .k = 333, .layout = Layout::rrc, .bias = true, .activation = Activation::silu},
      {.m = 45,
       .n = 19,
       .k = 21,
       .layout = Layout::rcc,
       .batch = 5,
       .lda = 24,
       .ldb = 32,
       .ldc = 47,
       .ldd = 48,
       .add_c = true},
      {.m = 24,
       .n = 16,
       .k = 32,
       .layout = Layout::crc,
       .batch = 7,
       .ldd = 7 * 24,
       .stride_d = 24,
       .activation = Activation::gelu},
      {.m = 150, .n = {17, 32}, .k = 136, .layout = Layout::ccc, .bias = true, .activation = Activation::gelu_tanh},
      {.m = {33, 64}, .n = 72, .k = 75, .layout = Layout::crr, .lda = 67},
      {.m = 1, .n = 1, .k = 1},
      {.m = 9, .n = 12, .k = 0, .add_c = true, .bias = true},
  };
  for (Gemm& gemm : gemms) {
    gemm.type = type;
    gemm.math = math;
  }
  return {gemms.begin(), gemms.end()};
}

inline constexpr const char* every_operation = R"(
  limit(a, b) = a*b > 0 ? min(a, b) : max(a, b, -1)
  x = scale*acc + bias[n] - row[m]
  smooth = sin(x) + cos(x)*tanh(x) + erf(x)/exp(-abs(x)/9) + log(1 + sqrt(x*x)) + pow(2, row[m]) + pow(x, 3)/1000
  rough = floor(x) + ceil(x)*sign(x) + mod(x, 3) + (x < 1 && x >= -1 || !(x != 2)) + (mask[m,n] == 1)
  pre.out = limit(smooth, rough)
  byte.out = 40*x + 100
  d.out = relu(pre.out) + gelu(x) + gelu_tanh(x)*sigmoid(x) - silu(x)
)";

/// Epilogues, gates and groups, as small. Between them they take every form of array, and every layout.
inline std::vector<Spec> fused_gemms(Type type, Math math = Math::exact) {
  using enum Layout;
  const int element = size_of(type);
  const Type wide = facts_of(type).sum;
  const char* block = "pre.out = acc + bias[n]; d.out = gelu(pre.out) + residual[m,n]";
  const char* capped =
      "g.out = min(gate + bias.gate[n], top); d.out = (up + bias.up[n] + 1)*g.out*sigmoid(1.702*g.out)*w[m]";
  std::vector<Gemm> gemms = {
      {.m = 136, .n = 264, .k = 72, .layout = rcr, .epilogue = block},
      {.m = 67,
       .n = 45,
       .k = 93,
       .layout = rcc,
       .batch = 2,
       .alignment = element,
       .epilogue = every_operation,
       .fields = {{"mask", {Type::u8}}, {"byte", {Type::u8}}, {"pre", {wide, 71}}}},
      {.m = 20, .n = 72, .k = 1096, .layout = crr, .epilogue = "d.out = acc*s[m] + r[m,n]", .fields = {{"r", {wide}}}},
      {.m = 70, .n = 272, .k = 72, .layout = rcr, .activation = Activation::swiglu},
      {.m = 13, .n = 400, .k = 1032, .layout = rrr, .add_c = true, .bias = true, .activation = Activation::geglu},
      {.m = 33,
       .n = 54,
       .k = 40,
       .layout = crr,
       .batch = 3,
       .alignment = element,
       .bias = true,
       .activation = Activation::swiglu},
      {.m = {9, 16},
       .n = 136,
       .k = 1096,
       .layout = rcr,
       .epilogue = capped,
       .gated = Gated::interleaved,
       .params = {{"top", 7}}},
      {.m = 60,
       .n = 44,
       .k = 56,
       .layout = crc,
       .add_c = true,
       .activation = Activation::swiglu,
       .gated = Gated::interleaved},
      {.m = 40,
       .n = 48,
       .k = 24,
       .layout = ccr,
       .batch = 2,
       .activation = Activation::swiglu,
       .gated = Gated::interleaved},
      {.m = 300, .n = 136, .k = 72, .layout = rcr, .experts = 7},
      {.m = 150, .n = 40, .k = 40, .layout = rrr, .bias = true, .activation = Activation::relu, .experts = 70},
      {.m = {65, 128}, .n = 144, .k = 136, .layout = rcr, .bias = true, .activation = Activation::swiglu, .experts = 4},
      {.m = 75,
       .n = 21,
       .k = 19,
       .layout = ccc,
       .alignment = element,
       .epilogue = "d.out = (acc + bias[e,n])*w[m] + r[m,n]",
       .experts = 3},
      {.m = 90, .n = 64, .k = 64, .layout = rcr, .out_type = wide, .experts = 1},
      {.m = 20, .n = 16, .k = 16, .layout = rcr, .experts = 1024},
  };
  for (Gemm& gemm : gemms) {
    gemm.type = type;
    gemm.math = math;
  }
  return {gemms.begin(), gemms.end()};
}

/// Epilogues whose matrices TMA can move in gemm/wgmma, each with a tile that lets it. Some blocks take several tiles.
inline std::vector<std::pair<Gemm, std::string>> tma_epilogues() {
  const char* backward = "x = before[m,n]; d.out = acc*x*u[m,n] + third[m,n]; for_up.out = acc*silu(x)*w[m]";
  const char* saving = "x.out = gate + bias.gate[n]; u.out = up; d.out = gelu_tanh(x.out)*u.out";
  std::vector<std::pair<Gemm, std::string>> cases = {
      {{.m = 20, .n = 136, .k = 8, .batch = 140, .epilogue = "d.out = gelu(acc + bias[n]) + residual[m,n]"},
       "tile_m=64 tile_n=192 consumers=single"},
      {{.m = {129, 200}, .n = 200, .k = 136, .epilogue = backward, .fields = {{"u", {Type::f16, 208}}}},
       "tile_m=256 tile_n=64 consumers=cooperative cluster_k=2"},
      {{.m = 300, .n = 272, .k = 8, .epilogue = saving, .gated = Gated::halves, .experts = 90},
       "tile_m=64 tile_n=256 consumers=ping_pong"},
      {{.m = 400, .n = 528, .k = 72, .activation = Activation::swiglu, .experts = 3},
       "tile_m=128 tile_n=256 consumers=cooperative cluster_m=2"},
  };
  for (auto& [gemm, config] : cases) {
    gemm.type = Type::bf16;
    gemm.layout = Layout::rcr;
  }
  return cases;
}

/// Tiles of gemm/wgmma whose height is 8 past a multiple of 16, with each way of storing them.
inline std::vector<std::pair<Gemm, std::string>> half_strips() {
  std::vector<std::pair<Gemm, std::string>> cases = {
      {{.m = {129, 160}, .n = 136, .k = 72, .layout = Layout::rcr, .bias = true},
       "tile_m=72 tile_n=128 consumers=cooperative cluster_m=2 tma_store=1"},
      {{.m = 200, .n = 72, .k = 72, .layout = Layout::crr, .out_type = Type::f32, .add_c = true},
       "tile_m=88 tile_n=64 consumers=single tma_store=1"},
      {{.m = 150, .n = 64, .k = 72, .layout = Layout::rcr, .add_c = true},
       "tile_m=72 tile_n=64 consumers=single tma_store=0"},
      {{.m = 150, .n = 256, .k = 72, .layout = Layout::rcr, .activation = Activation::swiglu},
       "tile_m=136 tile_n=256 consumers=cooperative stages=3"},
  };
  for (auto& [gemm, config] : cases) {
    gemm.type = Type::bf16;
    config += " swap_ab=1";
  }
  return cases;
}

/// Every quantised type and kind of scale, with tails, m = 1, epilogues, gates and groups.
inline std::vector<Spec> quantised_gemms() {
  using enum Layout;
  using enum Type;
  constexpr ScaleBlock tensor{}, row{1, 0}, column{0, 1};
  const std::vector<Gemm> gemms = {
      {.m = 70,
       .n = 136,
       .k = 400,
       .type = e4m3,
       .layout = rcr,
       .out_type = bf16,
       .scale_a = tensor,
       .scale_b = tensor},
      {.m = 1,
       .n = 67,
       .k = 1101,
       .type = e5m2,
       .layout = rrr,
       .out_type = f32,
       .alignment = 1,
       .bias = true,
       .b_type = e4m3,
       .scale_a = row,
       .scale_b = column},
      {.m = 40,
       .n = 72,
       .k = 272,
       .type = e4m3,
       .layout = rcc,
       .out_type = f16,
       .math = Math::fast,
       .batch = 2,
       .scale_a = row,
       .scale_b = column,
       .scale_type = bf16},
      {.m = {33, 64},
       .n = 300,
       .k = 656,
       .type = e4m3,
       .layout = rcr,
       .out_type = bf16,
       .scale_a = ScaleBlock{1, 128},
       .scale_b = ScaleBlock{128, 128},
       .scale_a_strides = {0, 1, 64}},
      {.m = 140,
       .n = 24,
       .k = 300,
       .type = e4m3,
       .layout = crc,
       .out_type = f32,
       .scale_a = ScaleBlock{64, 256},
       .scale_b = ScaleBlock{128, 1},
       .scale_type = e8m0},
      {.m = 100,
       .n = 320,
       .k = 256,
       .type = e4m3,
       .layout = rcr,
       .out_type = bf16,
       .activation = Activation::swiglu,
       .experts = 5,
       .scale_a = ScaleBlock{1, 128},
       .scale_b = ScaleBlock{128, 128}},
      {.m = 37, .n = 130, .k = 528, .type = i8, .layout = rcr, .out_type = f32},
      {.m = 50,
       .n = 48,
       .k = 100,
       .type = i8,
       .layout = rcr,
       .out_type = bf16,
       .activation = Activation::geglu,
       .gated = Gated::interleaved,
       .experts = 3,
       .scale_a = row,
       .scale_b = column},
      {.m = 1, .n = 200, .k = 1096, .type = bf16, .layout = rcr, .b_type = u4, .scale_b = ScaleBlock{128, 1}},
      {.m = 150,
       .n = 70,
       .k = 203,
       .type = f16,
       .layout = ccc,
       .bias = true,
       .b_type = u4,
       .scale_b = ScaleBlock{32, 1},
       .zero_b = true},
      {.m = 20,
       .n = 160,
       .k = 136,
       .type = bf16,
       .layout = rcr,
       .activation = Activation::swiglu,
       .b_type = u8,
       .scale_b = column,
       .zero_b = true},
      {.m = {9, 16},
       .n = 40,
       .k = 200,
       .type = f16,
       .layout = rcr,
       .out_type = f32,
       .b_type = u8,
       .scale_b = ScaleBlock{48, 1}},
      {.m = 24, .n = 136, .k = 192, .type = bf16, .layout = rcr, .b_type = e4m3, .scale_b = column, .scale_type = f32},
      {.m = 24,
       .n = 136,
       .k = 192,
       .type = f16,
       .layout = rcr,
       .batch = 2,
       .b_type = e4m3,
       .scale_b = ScaleBlock{128, 128},
       .scale_type = f32},
      {.m = 90,
       .n = 144,
       .k = 160,
       .type = bf16,
       .layout = rcr,
       .bias = true,
       .activation = Activation::swiglu,
       .gated = Gated::interleaved,
       .experts = 6,
       .b_type = e2m1,
       .scale_b = ScaleBlock{32, 1},
       .scale_type = e8m0},
      {.m = 16,
       .n = 72,
       .k = 176,
       .type = f16,
       .layout = rcr,
       .b_type = e2m1,
       .scale_b = ScaleBlock{16, 1},
       .scale_type = e4m3},
  };
  return {gemms.begin(), gemms.end()};
}

/// The awkward ones, and shapes with many waves of tiles, a very deep k, or more than 65,535 tiles or
/// batches.
inline std::vector<Spec> awkward_and_large_gemms(Type type, Math math = Math::exact) {
  std::vector<Spec> specs = awkward_gemms(type, math);
  const Type sum_type = type == Type::f64 ? type : Type::f32;
  for (Gemm gemm : std::vector<Gemm>{
           {.m = 3000, .n = 2600, .k = 456, .layout = Layout::rrr},
           {.m = 2051, .n = 3333, .k = 131, .layout = Layout::ccr, .add_c = true},
           {.m = {1025, 2048}, .n = 4096, .k = 320, .layout = Layout::rcr, .bias = true},
           {.m = 328, .n = 392, .k = 1100, .out_type = sum_type, .batch = 2, .add_c = true, .bias = true},
           {.m = 648, .n = 301, .k = 1000, .layout = Layout::ccc, .bias = true},
           {.m = 520, .n = 200, .k = 1032, .layout = Layout::ccr, .add_c = true},
           {.m = 16, .n = 2056, .k = 4104, .layout = Layout::rcr},
           {.m = 1500, .n = 100, .k = 2000, .layout = Layout::rcr},
           {.m = 40, .n = 24, .k = 300'000, .layout = Layout::crr},
           {.m = 5'000'000, .n = 8, .k = 8},
           {.m = 8, .n = 8, .k = 8, .batch = 70'001},
       }) {
    gemm.type = type;
    gemm.math = math;
    specs.emplace_back(gemm);
  }
  return specs;
}

}  // namespace tiletune::gemm

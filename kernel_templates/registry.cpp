#include <vector>

#include "kernel_templates/family.hpp"
#include "kernel_templates/gemm/families.hpp"
#include "kernel_templates/kernel/families.hpp"
#include "kernel_templates/samples.hpp"
#include "kernel_templates/stencil/families.hpp"
#include "problems/gemm/kind.hpp"
#include "problems/kernel/kind.hpp"
#include "problems/stencil/kind.hpp"

namespace tiletune {

std::span<const FamilyEntry> families() {
  static const std::vector<FamilyEntry> all = {
      {"gemm/simt", gemm::bind_simt},                //
      {"gemm/mma", gemm::bind_mma},                  //
      {"gemm/wgmma", gemm::bind_wgmma},              //
      {"gemm/dmma", gemm::bind_dmma},                //
      {"gemm/skinny", gemm::bind_skinny},            //
      {"gemm/weight_only", gemm::bind_weight_only},  //
      {"gemm/small", gemm::bind_small},              //
      {"stencil/direct", stencil::bind_direct},      //
      {"stencil/tiled", stencil::bind_tiled},        //
      {"stencil/fused", stencil::bind_fused},        //
      {"stencil/resident", stencil::bind_resident},  //
      {"stencil/table", stencil::bind_table},        //
      {"kernel/custom", custom::bind_custom},        //
  };
  return all;
}

std::vector<Spec> sample_specs() {
  constexpr std::int64_t side = 9;  // Of weights that are too many to unroll.
  const CustomKernel twice{
      .source = "twice.cu",
      .entry = "twice",
      .sizes = {{"n", 1000}},
      .tunables = {{"BLOCK", {128}}},
      .block = {"BLOCK"},
      .grid = {"ceil(n / BLOCK)"},
      .arguments = {{.name = "y", .shape = {"n"}, .access = CustomKernel::Access::write},
                    {.name = "x", .shape = {"n"}},
                    {.name = "n", .type = Type::i32, .value = "n"}},
      .reference = {.entry = "sum"},
      .files = {{"twice.cu",
                 "__global__ void twice(float* y, const float* x, int n) {\n"
                 "  if (const int i = blockIdx.x * BLOCK + threadIdx.x; i < n) y[i] = 2 * x[i];\n}\n"
                 "__global__ void sum(float* y, const float* x, int n) {\n"
                 "  for (int i = threadIdx.x; blockIdx.x == 0 && i < n; i += BLOCK) y[i] = x[i] + x[i];\n}\n"}}};
  return {
      Gemm{.m = 328, .n = 392, .k = 1096, .type = Type::bf16, .layout = Layout::rcr, .bias = true},
      Gemm{.m = 328, .n = 392, .k = 200, .type = Type::f64},
      Gemm{.m = 24, .n = 19, .k = 21, .batch = 1001},
      Gemm{.m = 13,
           .n = 392,
           .k = 1096,
           .type = Type::bf16,
           .layout = Layout::rcr,
           .b_type = Type::u4,
           .scale_b = ScaleBlock{128, 1}},
      Stencil{.shape = {301, 516}, .steps = 9, .update = "u.next = 0.3*u + 0.17*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1])"},
      Stencil{.shape = {20, 23, 132},
              .weights = {.shape = {side, side, side}, .values = std::vector(side * side * side, 0.001)}},
      twice,
  };
}

}  // namespace tiletune

#include "tests/gpu/flawed_gemm.hpp"

#include <cstddef>

#include "support/integers.hpp"
#include "tuner/measure/gpu/arrays.hpp"

namespace tiletune::gpu {
namespace {

using measure::View;

struct FlawedArguments {
  View views[5];  ///< Of a, b, c, d and bias.
  double* workspace;
  double alpha, beta;
  std::int64_t top[2];  ///< D's rows and columns at the top of a range.
  int activation;
  Defect defect;
};

constexpr const char* flawed_kernel = R"(
using tiletune::Type;
using namespace tiletune::measure;
enum Defect { none, slow, fault, hang, skips_last_term, skips_last_element, cuts_inputs_to_tf32, writes_past_output,
              writes_input, writes_past_workspace, reads_past_input, reads_c_at_beta_zero, ignores_size, varies };
struct Arguments { View a, b, c, d, bias; double* workspace; double alpha, beta; Index top[2]; int activation; Defect defect; };

double get(const View& view, Index z, Index y, Index x) { return value_at<double>(view, Place{z, y, x}.offset(view.stride)); }

void put(const View& view, Index offset, double value) {
  unsigned short half, brain;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(float(value)));
  const unsigned bits = __float_as_uint(float(value));
  brain = value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  if (view.type == Type::f64) element<double>(view, offset) = value;
  else if (view.type == Type::f32) element<float>(view, offset) = value;
  else element<unsigned short>(view, offset) = view.type == Type::f16 ? half : brain;
}

double activate(double x, int activation) {
  if (activation == 1) return fmax(x, 0.0);
  if (activation == 2) return x * normcdf(x);
  if (activation == 3) return x / (1 + exp(-2 * sqrt(2 / acos(-1.0)) * (x + 0.044715 * x * x * x)));
  return activation == 4 ? x * exp(fmin(x, 0.0)) / (1 + exp(-fabs(x))) : x;
}

extern "C" __global__ void flawed(const __grid_constant__ Arguments args) {
  const Defect defect = args.defect;
  View d = args.d;
  if (defect == ignores_size) d.extent[1] = args.top[0], d.extent[2] = args.top[1];
  const Index index = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  const bool is_last = index == d.count() - 1;
  if (index >= d.count() || (is_last && defect == skips_last_element)) return;
  const auto [z, y, x] = place_of(index, d.extent);

  double sum = 0;
  const Index k = args.a.extent[2] - (is_last && defect == skips_last_term);
  for (Index i = 0; i < k; ++i) {
    double a = get(args.a, z, y, i);
    if (defect == cuts_inputs_to_tf32) a = __uint_as_float(__float_as_uint(float(a)) & ~0x1fffU);
    sum += a * get(args.b, z, i, x);
  }
  if (defect == reads_past_input) sum += 0 * get(args.a, z, y, k);
  if (defect == varies) sum *= 1 + (clock64() >> 3 & 1) * 0x1p-23;
  *(volatile double*)&args.workspace[index] = sum;
  sum = args.alpha * *(volatile double*)&args.workspace[index];
  if (args.beta != 0 || defect == reads_c_at_beta_zero) sum += args.beta * get(args.c, z, y, x);
  if (args.bias.data) sum += get(args.bias, 0, 0, x);
  const Index offset = Place{z, y, x}.offset(d.stride);
  put(d, offset, activate(sum, args.activation));

  if (!is_last) return;
  if (defect == writes_past_output) put(d, offset + 1, 1);
  if (defect == writes_input) put(args.a, -1, 1);
  if (defect == writes_past_workspace) args.workspace[index + 1] = 1;
  if (defect == fault) args.workspace[Index{1} << 44] = 1;
  for (const Index start = clock64(); defect == slow && clock64() - start < 400000;) {}
  while (defect == hang) *(volatile double*)args.workspace = 0;
}
)";

}  // namespace

measure::Candidate flawed_gemm(const Problem& problem, const Target& target, Defect defect) {
  static const std::string cubin =
      measure::cached_cubin({measure::kernel_text("gpu/elements.cuh") + flawed_kernel, architecture_name(target)});
  const Gemm& gemm = *problem.spec.as<Gemm>();
  FlawedArguments arguments{
      .top = {gemm.m.max, gemm.n.max}, .activation = static_cast<int>(gemm.activation), .defect = defect};
  const std::int64_t elements = gemm.batch * gemm.m.max * gemm.n.max;
  Launch launch{
      .entry = "flawed",
      .grid = {static_cast<std::uint32_t>(ceil_div(elements, 128))},
      .block = {128},
      .slots = {{offsetof(FlawedArguments, workspace), slot::Pointer{}},
                {offsetof(FlawedArguments, alpha), slot::Scalar{problem.signature.scalar_named("alpha"), Type::f64}}}};
  if (gemm.add_c)
    launch.slots.push_back(
        {offsetof(FlawedArguments, beta), slot::Scalar{problem.signature.scalar_named("beta"), Type::f64}});
  constexpr std::array names{"a", "b", "c", "d", "bias"};
  for (std::size_t index = 0; index < names.size(); ++index) {
    const int position = problem.signature.operand_named(names[index]);
    if (position < 0) continue;
    const Operand& operand = problem.signature.operands[position];
    View& view = arguments.views[index];
    view.type = operand.type;
    launch.slots.push_back({index * sizeof(View), slot::Pointer{position}});
    std::size_t padded = 3 - operand.axes.size();
    for (const OperandAxis& axis : operand.axes) {
      if (axis.ranged)
        launch.slots.push_back({index * sizeof(View) + offsetof(View, extent) + 8 * padded, slot::Size{}});
      view.extent[padded] = axis.extent;
      view.stride[padded++] = axis.stride;
    }
  }
  launch.set_argument(arguments);
  return {cubin, {.passes = {{.launches = {launch}}}, .workspace_bytes = 8 * elements}};
}

}  // namespace tiletune::gpu

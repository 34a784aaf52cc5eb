// The worker's checks of a GEMM, with plain loops for a candidate.
#include <gmock/gmock.h>

#include <cmath>

#include "tests/tuner/measure/on_host/host_gpu.hpp"
#include "tuner/measure/gemm/checker.hpp"

namespace tiletune::measure {
namespace {

using testing::HasSubstr, testing::IsEmpty, testing::Optional;

/// A call's operands, in f64.
struct LoopCall {
  const Signature& signature;
  const launch::Call& call;

  /// By its last axes.
  double& operator()(std::string_view name, Index z, Index y, Index x) const {
    const int operand = signature.operand_named(name);
    std::vector<ViewAxis> axes;
    for (const OperandAxis& axis : signature.operands[operand].axes) axes.push_back({axis.extent, axis.stride});
    return f64_at(view_of(static_cast<char*>(call.buffers[operand].current), Type::f64, axes), z, y, x);
  }
  [[nodiscard]] double param(std::string_view name) const { return call.scalars[signature.scalar_named(name)]; }
  [[nodiscard]] double sum(Index batch, Index row, Index column) const {
    double total = 0;
    for (Index k = 0; k < signature.operands[0].axes[2].extent; ++k)
      total += (*this)("a", batch, row, k) * (*this)("b", batch, k, column);
    return total;
  }
};

struct Verdict {
  Flaw flaw;
  std::string doubt;
};

/// `element(call, batch or group, row, column)` writes one element of each output.
Verdict verdict_on(Gemm gemm, const std::function<void(const LoopCall&, Index, Index, Index)>& element,
                   bool fills_last_rows = false) {
  gemm.type = Type::f64;
  const Problem problem = problems_of(gemm).back();
  const Gpu gpu(0);
  Arrays arrays(gpu);
  TestBuffers buffers(arrays, problem, Placement::awkward);
  gemm_reference.give_data(problem, buffers);
  GemmChecker checker(problem, buffers);
  run_kernel = [&](const launch::Call& call, std::span<const launch::Repeat> /*passes*/) {
    const Index m = call.size.value_or(gemm.m.max), width = gemm.n.max / (gemm.gated == Gated::none ? 1 : 2);
    const auto* offsets = static_cast<const std::int32_t*>(call.buffers.back().current);
    for (Index layer = 0, begin = 0; layer < std::max(gemm.batch, gemm.experts); ++layer) {
      const bool to_the_end = gemm.experts == 0 || (fills_last_rows && layer + 1 == gemm.experts);
      const Index end = to_the_end ? m : std::clamp<Index>(offsets[layer], begin, m);
      for (Index at = begin * width; at < end * width; ++at)
        element({problem.signature, call}, layer, at / width, at % width);
      if (gemm.experts > 0) begin = end;
    }
  };
  const launch::Kernel kernel(nullptr, problem.signature, {.passes = {{}}});
  Flaw flaw = checker.flaw_of(kernel);
  if (!flaw) flaw = checker.flaw_in_repeating(kernel);
  return {flaw, checker.doubt_about({})};
}

TEST(GemmChecks, KnowTheShorthandInEitherLayout) {
  for (const Layout layout : {Layout::rcr, Layout::crc}) {
    const Gemm gemm{.m = 5,
                    .n = 7,
                    .k = 9,
                    .layout = layout,
                    .batch = 2,
                    .add_c = true,
                    .bias = true,
                    .activation = Activation::relu};
    const auto with_error = [&](double error) {
      return verdict_on(gemm,
                        [error](const LoopCall& at, Index z, Index y, Index x) {
                          const double c = at.param("beta") == 0 ? 0 : at.param("beta") * at("c", z, y, x);
                          at("d", z, y, x) =
                              std::max(0.0, at.param("alpha") * at.sum(z, y, x) + c + at("bias", 0, 0, x)) +
                              (z == 1 && y == 3 && x == 4 ? error : 0);
                        })
          .flaw;
    };
    EXPECT_EQ(with_error(0), std::nullopt);
    EXPECT_THAT(with_error(1e-12), Optional(HasSubstr("d[1, 3, 4] is ")));
  }
}

TEST(GemmChecks, FollowGatesGroupsAndEveryOutput) {
  for (const Gated gated : {Gated::halves, Gated::interleaved}) {
    const Gemm gemm{
        .m = {33, 64},
        .n = 12,
        .k = 5,
        .epilogue = "g.out = s*gate + bias.gate[e,n]; d.out = (g.out > 0)*(up + bias.up[e,n])*w[m] + r[m,n]",
        .gated = gated,
        .experts = 7};
    const auto candidate = [gated](double g_error, Index first_row) {
      return [=](const LoopCall& at, Index e, Index y, Index x) {
        const Index gate = gated == Gated::halves ? x : 2 * x, up = gate + (gated == Gated::halves ? 6 : 1);
        const double g = at("g", 0, y, x) = at.param("s") * at.sum(e, y, gate) + at("bias", 0, e, gate) + g_error;
        at("d", 0, y, x) =
            (g > 0 ? at.sum(e, y, up) + at("bias", 0, e, up) : 0) * at("w", 0, 0, std::max(y, first_row)) +
            at("r", 0, y, x);
      };
    };
    const Verdict right = verdict_on(gemm, candidate(0, 0));
    EXPECT_EQ(right.flaw, std::nullopt);
    EXPECT_THAT(right.doubt, IsEmpty());
    EXPECT_THAT(verdict_on(gemm, candidate(1e-9, 0)).flaw, Optional(HasSubstr("g[0, 0] is ")));
    EXPECT_THAT(verdict_on(gemm, candidate(0, 1)).flaw, Optional(HasSubstr("d[0, ")));
    EXPECT_THAT(verdict_on(gemm, candidate(0, 0), true).flaw, Optional(HasSubstr("inputs in eighths")));
  }
}

TEST(GemmChecks, AreCompiledBeforeACandidatesTimeStarts) {
  const Problem problem = problems_of(Gemm{.m = 5, .n = 7, .k = 9, .type = Type::f64}).back();
  modules_compiling = 0;
  const Gpu gpu(0);
  Arrays arrays(gpu);
  const TestBuffers buffers(arrays, problem, Placement::awkward);
  const GemmChecker checker(problem, buffers);
  EXPECT_EQ(modules_compiling, 0);
}

TEST(GemmChecks, DoubtAnEpilogueThatIsNanOnTheirData) {
  Gemm gemm{.m = 5, .n = 7, .k = 9, .epilogue = "d.out = acc*log(v[n] - 2)"};
  const auto candidate = [](const LoopCall& at, Index z, Index y, Index x) {
    at("d", z, y, x) = at.sum(z, y, x) * std::log(at("v", 0, 0, x) - 2);
  };
  EXPECT_THAT(verdict_on(gemm, candidate).doubt, HasSubstr("nearly all of 'd' may be NaN"));
  gemm.inputs = {{"v", {3, 4}}};
  const Verdict verdict = verdict_on(gemm, candidate);
  EXPECT_EQ(verdict.flaw, std::nullopt);
  EXPECT_THAT(verdict.doubt, IsEmpty());
}

}  // namespace
}  // namespace tiletune::measure

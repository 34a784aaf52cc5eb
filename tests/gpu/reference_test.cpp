// The references that run on the device, against Eigen and the stencil evaluator.
#include <Eigen/Core>
#include <cmath>
#include <cstring>

#include "kernel_templates/stencil/language/evaluate.hpp"
#include "tests/emulator/random_stencil.hpp"
#include "tests/gpu/family_check.hpp"
#include "tuner/measure/worker/gemm_checker.hpp"
#include "tuner/measure/worker/stencil_checker.hpp"

namespace tiletune::gpu {
namespace {

using measure::Element, measure::Index, measure::Operands, measure::View;

class Reference : public testing::Test {
 protected:
  void SetUp() override {
    TILETUNE_NEEDS_GPU();
    arrays_.emplace(gpu_.emplace(0));
  }

  /// From the view's first element to its last.
  [[nodiscard]] std::vector<char> download(const View& view) const {
    Index last = 0;
    for (int axis = 0; axis < 3; ++axis) last += (view.extent[axis] - 1) * view.stride[axis];
    std::vector<char> bytes((last + 1) * view.element_bytes());
    gpu_->copy(bytes.data(), view.data, std::ssize(bytes));
    return bytes;
  }

  static double value_in(const std::vector<char>& bytes, Element type, Index offset) {
    switch (type) {
      case Element::f16: return static_cast<float>(reinterpret_cast<const Eigen::half*>(bytes.data())[offset]);
      case Element::bf16: return static_cast<float>(reinterpret_cast<const Eigen::bfloat16*>(bytes.data())[offset]);
      case Element::f32: return reinterpret_cast<const float*>(bytes.data())[offset];
      default: return reinterpret_cast<const double*>(bytes.data())[offset];
    }
  }

  [[nodiscard]] Eigen::MatrixXd matrix_of(const View& view, Index batch) const {
    const std::vector<char> bytes = download(view);
    return Eigen::MatrixXd::NullaryExpr(view.extent[1], view.extent[2], [&](Index row, Index column) {
      return value_in(bytes, view.type, batch * view.stride[0] + row * view.stride[1] + column * view.stride[2]);
    });
  }

  std::optional<measure::Gpu> gpu_;
  std::optional<measure::Arrays> arrays_;
};

TEST_F(Reference, ProductMatchesEigenOnUniformData) {
  measure::Module kernels(*gpu_, measure::kernel_text("gemm.cuh"));
  for (int index = 0; index < 16; ++index) {
    const Gemm gemm{.m = 70,
                    .n = 131,
                    .k = 531,
                    .type = static_cast<Type>((index + index / 8) % 4),
                    .layout = static_cast<Layout>(index % 8),
                    .batch = 2,
                    .lda = 600};
    const Problem problem = problems_of(gemm).front();
    SCOPED_TRACE(problem.key);
    const Operands operands(*arrays_, problem, measure::Placement::awkward);
    const measure::GemmChecker checker(std::get<Gemm>(problem.spec), operands, kernels);

    const Eigen::MatrixXd a = matrix_of(operands.cells({gemm::operand_a}), 1);
    const Eigen::MatrixXd b = matrix_of(operands.cells({gemm::operand_b}), 1);
    EXPECT_NEAR(a.mean(), 0, 0.02);
    EXPECT_NEAR(a.array().square().mean(), 1.0 / 3, 0.02);
    const Eigen::MatrixXd error = matrix_of(checker.product(), 1) - a.lazyProduct(b);
    EXPECT_LT(error.cwiseAbs().maxCoeff<Eigen::PropagateNaN>(), gemm.type == Type::f64 ? 1e-12 : 4e-5);
  }
}

TEST_F(Reference, StencilMatchesTheEvaluatorBitForBit) {
  std::vector<Problem> problems;
  problems.reserve(32);
  for (std::uint64_t seed = 0; seed < 32; ++seed)
    problems.push_back(problems_of(emulator::random_stencil(seed)).front());
  precompile_references(problems, gpu_->target());

  for (const Problem& problem : problems) {
    SCOPED_TRACE(problem.key);
    const Operands operands(*arrays_, problem, measure::Placement::awkward);
    measure::StencilChecker checker(problem.grid, operands);
    checker.start();

    std::vector<std::pair<View, std::vector<char>>> copies;
    const auto on_host = [&](Operands::Id id) -> void* {
      const View whole = operands.whole(id);
      if (whole.data == nullptr) return nullptr;
      return copies.emplace_back(whole, download(whole)).second.data() + (operands.cells(id).data - whole.data);
    };
    std::vector<stencil::Buffers> fields;
    fields.reserve(problem.signature.operands.size());
    for (std::size_t field = 0; field < problem.signature.operands.size(); ++field)
      fields.push_back({on_host({field}), on_host({field, true}), problem.grid->strides});

    const int steps = problem.signature.single_step ? 1 : 3;
    stencil::advance(*problem.grid, fields, checker.params(), steps);
    for (int done = 0; done < steps; ++done) checker.step(done);
    for (const auto& [whole, expected] : copies) EXPECT_TRUE(download(whole) == expected);
  }
}

}  // namespace
}  // namespace tiletune::gpu

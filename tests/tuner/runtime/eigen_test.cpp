#include "tiletune/eigen.hpp"

#include "tests/tuner/runtime/fixture.hpp"

namespace tiletune::runtime {
namespace {

template <class Scalar, int order>
auto map_at(std::uintptr_t index, int rows, int columns) {
  using Matrix = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic, order>;
  return Matrix::Map(static_cast<Scalar*>(made_up_address(index)), rows, columns);
}

TEST(FromEigen, ReadsTypesAndLayoutsFromMapsAndTransposes) {
  const auto [gemm, arguments] = from_eigen(map_at<Eigen::bfloat16, Eigen::RowMajor>(0, 16, 64),
                                            map_at<Eigen::bfloat16, Eigen::RowMajor>(1, 96, 64).transpose(),
                                            map_at<float, Eigen::ColMajor>(2, 16, 96));
  EXPECT_EQ(gemm, (Gemm{.m = 16,
                        .n = 96,
                        .k = 64,
                        .type = Type::bf16,
                        .layout = Layout::rcc,
                        .out_type = Type::f32,
                        .lda = 64,
                        .ldb = 64,
                        .ldd = 16}));
  EXPECT_EQ(arguments.b, made_up_address(1));
}

TEST(FromEigen, ReadsLeadingDimensionsAndAlignmentFromBlocks) {
  auto whole = map_at<float, Eigen::ColMajor>(0, 100, 100), other = map_at<float, Eigen::ColMajor>(1, 60, 60);
  const auto [gemm, arguments] = from_eigen(whole.block(4, 0, 10, 20), whole.block(8, 30, 20, 5),
                                            whole.block(2, 50, 10, 5), other.block(0, 0, 10, 5));
  EXPECT_EQ(gemm, (Gemm{.m = 10,
                        .n = 5,
                        .k = 20,
                        .layout = Layout::ccc,
                        .out_type = Type::f32,
                        .lda = 100,
                        .ldb = 100,
                        .ldc = 100,
                        .ldd = 60,
                        .alignment = 8,
                        .add_c = true}));
  EXPECT_EQ(arguments.c, whole.data() + 5002);
}

TEST(FromEigen, TakesARowOfAColumnMajorMatrixAsColumnMajor) {
  auto whole = map_at<double, Eigen::ColMajor>(0, 30, 20), result = map_at<double, Eigen::ColMajor>(1, 1, 7);
  const Gemm gemm = from_eigen(whole.row(3), whole.block(0, 0, 20, 7), result).gemm;
  EXPECT_EQ(gemm.layout, Layout::ccc);
  EXPECT_EQ(gemm.lda, 30);
}

TEST(FromEigen, RefusesWhatNoGemmDescribes) {
  auto matrix = map_at<float, Eigen::ColMajor>(0, 4, 4);
  const Eigen::Map<Eigen::MatrixXf, 0, Eigen::Stride<16, 2>> gapped(matrix.data(), 4, 4);
  EXPECT_THAT(error_of([&] { from_eigen(matrix, matrix.topRows(3), matrix); }), testing::HasSubstr("B is 3 x 4"));
  EXPECT_THAT(error_of([&] { from_eigen(gapped, matrix, matrix); }), testing::HasSubstr("of A are contiguous"));
  EXPECT_THAT(error_of([&] { from_eigen(matrix, matrix, matrix.transpose(), matrix); }),
              testing::HasSubstr("C differs"));
}

}  // namespace
}  // namespace tiletune::runtime

// Compiling and launching a kernel of one's own, with NVRTC and the stub driver.
#include "kernel_templates/kernel/families.hpp"
#include "kernel_templates/plan/lowered_names.hpp"
#include "problems/kernel/kind.hpp"
#include "tests/kernel_templates/kernel/samples.hpp"
#include "tests/stub_driver/stub_driver.hpp"
#include "tests/support/scratch.hpp"
#include "tiletune/tiletune.h"
#include "tiletune/tuner.hpp"
#include "tuner/compile/compile.hpp"
#include "tuner/engine/candidates.hpp"
#include "tuner/launch/run.hpp"

namespace tiletune {
namespace {

using testing::HasSubstr;

std::unique_ptr<Family> family_of(const CustomKernel& kernel) {
  return custom::bind_custom(problems_of(kernel).front(), preset("h100"));
}

compile::Compiled compiled(const CustomKernel& kernel, const std::string& config = "") {
  const auto family = family_of(kernel);
  return compile::compile(family->source(family->space().parse(config)));
}

void* gibibyte(std::int64_t number) { return reinterpret_cast<void*>(number << 30); }

TEST(CustomFamily, CompilesEveryFeatureAndCarriesTheMangledNames) {
  const compile::Compiled binary = compiled(test::everything(), "BLOCK=128 Sum=double UNROLL=2");
  ASSERT_TRUE(binary.ok()) << binary.log;
  EXPECT_THAT(binary.log, testing::Not(HasSubstr("warning")));
  EXPECT_EQ(lowered_name(binary.cubin, "mine::mix<128, double>"), "_ZN4mine3mixILi128EdEEvPdPKh6__halfylsPs");
  EXPECT_EQ(lowered_name(binary.cubin, "&mine::weights"), "_ZN4mine7weightsE");
}

TEST(CustomFamily, ResourcesAreThoseOfTheEntryAlone) {
  CustomKernel kernel = test::scaling("__shared__ float s[300]; s[threadIdx.x] = a; __syncthreads(); a = s[n];");
  EXPECT_EQ(compiled(kernel).static_shared_bytes(), 1200);
  kernel.entry = "twice";
  EXPECT_EQ(compiled(kernel).static_shared_bytes(), 0);
}

TEST(CustomFamily, AnUnrollFactorChangesTheCode) {
  CustomKernel kernel = test::scaling("\n#pragma unroll MODE\nfor (int k = 0; k < n; ++k) a += x[k];");
  kernel.tunables["MODE"] = {0, 1, 8};
  kernel.options = {"-std=c++11"};
  EXPECT_TRUE(compiled(kernel, "MODE=0").ok());
  EXPECT_LT(compiled(kernel, "MODE=1").cubin.size(), compiled(kernel, "MODE=8").cubin.size());
}

TEST(CustomFamily, ATunableOfTheLaunchAloneSharesItsBinary) {
  const auto family = family_of(test::scaling("a += MODE;"));
  const auto hash_of = [&](const char* config) { return family->source(family->space().parse(config)).hash(); };
  EXPECT_EQ(hash_of("BLOCK=128"), hash_of("BLOCK=256"));
  EXPECT_NE(hash_of("MODE=0"), hash_of("MODE=1"));
}

TEST(CustomFamily, AnErrorNamesTheUsersFileAndLine) {
  EXPECT_THAT(compiled(test::scaling("b = 1;")).reason(), testing::StartsWith("scale.cu(3): error"));
  CustomKernel kernel = test::scaling("\n#include \"inner.h\"");
  kernel.files["inner.h"] = "\nb = 1;";
  EXPECT_THAT(compiled(kernel).reason(), testing::StartsWith("inner.h(2): error"));
}

TEST(CustomFamily, AnErrorShowsItsLineAndHowATemplateWasReached) {
  CustomKernel kernel = test::scaling("broken(a);");
  kernel.files["scale.cu"].insert(0, "template <class T> void broken(T t) { t.nothing(); }\n");
  EXPECT_THAT(compiled(kernel).users_error().what(),
              testing::AllOf(HasSubstr("scale.cu(1)"), HasSubstr("{ t.nothing(); }"), HasSubstr("at line 4")));
  EXPECT_THAT(compiled(test::scaling("\n#include <vector>")).users_error().what(), HasSubstr("<cuda/std/"));
}

TEST(CustomFamily, TheSourceMayNotOverrideATunable) {
  const auto after = [](const std::string& lines) {
    CustomKernel kernel = test::scaling("a += MODE;");
    kernel.files["scale.cu"].insert(0, lines);
    return compiled(kernel);
  };
  for (const char* line : {"#define MODE 0\n", "#define MODE 1\n"}) {
    EXPECT_FALSE(after(line).ok());
    EXPECT_THAT(after(line).reason(),
                testing::AllOf(HasSubstr("scale.cu(1)"), HasSubstr("MODE"), HasSubstr("#ifndef")));
  }
  EXPECT_TRUE(after("#ifndef MODE\n#define MODE 1\n#endif\n").ok());
  EXPECT_TRUE(after("#undef MODE\n#define MODE 1\n#define OTHER 1\n#define OTHER 2\n").ok());
}

TEST(CustomFamily, TunablesDoNotReachIntoTheToolkitsHeaders) {
  CustomKernel kernel = test::scaling("static_assert(T == 7 && FLT_MAX == 0x1.fffffep127 && INT_MAX == 0x7fffffff);");
  kernel.tunables["T"] = {7};
  kernel.files["scale.cu"].insert(
      0, "#include <cuda.h>\n#include <cfloat>\n#include <limits.h>\n#include <cooperative_groups.h>\n");
  EXPECT_TRUE(compiled(kernel).ok()) << compiled(kernel).log;
  kernel.files["scale.cu"].insert(0, "\n#include <cub/absent.cuh>\n");
  EXPECT_THAT(compiled(kernel).reason(), testing::StartsWith("scale.cu(2)"));
}

TEST(CustomFamily, HalvesAreToldApart) {
  const auto accepts = [](const std::string& element, Type type) {
    CustomKernel kernel = test::scaling();
    kernel.files["scale.cu"] =
        "#include <cuda_bf16.h>\n__global__ void scale(float*, const " + element + "*, float, int) {}\n";
    kernel.arguments[1].type = type;
    return compiled(kernel).ok();
  };
  EXPECT_TRUE(accepts("__half", Type::f16));
  EXPECT_TRUE(accepts("__nv_bfloat16", Type::bf16));
  EXPECT_TRUE(accepts("unsigned short", Type::bf16));
  EXPECT_FALSE(accepts("__half", Type::bf16));
  EXPECT_FALSE(accepts("__half", Type::f32));
  EXPECT_FALSE(accepts("__nv_bfloat16", Type::f16));
}

TEST(CustomFamily, ArgumentsMustAgreeWithTheParameters) {
  const std::vector<std::pair<void (*)(CustomKernel&), const char*>> cases = {
      {[](CustomKernel& k) { k.arguments.pop_back(); }, "does not take 3 parameters"},
      {[](CustomKernel& k) { k.arguments.push_back({.name = "more", .value = 1}); }, "does not take 5 parameters"},
      {[](CustomKernel& k) { k.arguments[3].type = Type::f32; }, "the argument 'n' is a scalar f32, but parameter 4"},
      {[](CustomKernel& k) { k.arguments[3].type = Type::i64; }, "'n' is a scalar i64"},
      {[](CustomKernel& k) { k.arguments[1].type = Type::f64; }, "'x' is an array of f64, but parameter 2"},
      {[](CustomKernel& k) { std::swap(k.arguments[0], k.arguments[1]); }, "'y' is writable, but parameter 2"},
      {[](CustomKernel& k) { std::swap(k.arguments[1], k.arguments[2]); }, "'a' is a scalar f32, but parameter 2"},
      {[](CustomKernel& k) { k.entry = "scael"; }, "the entry cannot be used: identifier \"scael\" is undefined"},
      {[](CustomKernel& k) { k.options = {"--no-such"}; }, "--no-such"},
      {[](CustomKernel& k) { k = test::everything(), k.arguments[3].type = Type::bf16; }, "'half' is a scalar bf16"},
      {[](CustomKernel& k) { k = test::everything(), k.arguments[1].type = Type::i32; }, "of i32, but its symbol"},
      {[](CustomKernel& k) { k = test::everything(), k.arguments[1].shape = {9}; }, "more than its symbol holds"}};
  for (const auto& [spoil, message] : cases) {
    CustomKernel kernel = test::scaling();
    spoil(kernel);
    EXPECT_THAT(compiled(kernel).reason(), testing::AllOf(HasSubstr(message), testing::Not(HasSubstr("assert"))));
  }
}

TEST(CustomFamily, TheDefaultConfigCompilesOnlyWithASoundReference) {
  CustomKernel kernel = test::scaling();
  kernel.files["scale.cu"] += "__global__ void wide(float* y, const double* x, float a, int n) {}\n";
  const auto with_reference = [&](const char* entry) {
    kernel.reference.entry = entry;
    return compiled(kernel);
  };
  EXPECT_TRUE(with_reference("twice").ok());
  EXPECT_THAT(with_reference("twcie").users_error().what(),
              testing::StartsWith("the reference cannot be used: identifier \"twcie\" is undefined"));
  EXPECT_STREQ(with_reference("wide").users_error().what(),
               "the argument 'x' is an array of f32, but parameter 2 of the reference is not; make them agree");
}

TEST(CustomFamily, AnEmptySpaceNamesTheConstraintThatEmptiesIt) {
  CustomKernel kernel = test::scaling();
  const auto refusal = [&] { return test::message_of(Error::Kind::bad_input, [&] { family_of(kernel); }); };
  kernel.require = {"MODE == 1", "BLOCK > 128", "BLOCK * MODE < 200", "BLOCK > 0"};
  EXPECT_THAT(refusal(), HasSubstr("none that meets the earlier constraints has `BLOCK*MODE < 200`"));
  kernel.require = {};
  kernel.grid = {"n / BLOCK"};
  EXPECT_THAT(refusal(), HasSubstr("none has `the grid's n/BLOCK is a whole number"));
  EXPECT_THAT(refusal(), HasSubstr("ceil("));
}

TEST(CustomFamily, TheFirstValidConfigIsPredictedAndTriedFirstEvenInASampledSpace) {
  CustomKernel kernel = test::scaling();
  for (const char* name : {"P", "Q", "R"}) {
    for (int value = 100; value > 0; --value) kernel.tunables[name].emplace_back(value);
  }
  kernel.require = {"Q < 98 || MODE == 1"};
  const Problem problem = problems_of(kernel).front();
  const std::string expected = "BLOCK=128 MODE=0 P=100 Q=97 R=100";
  EXPECT_EQ(engine::predict(problem, preset("h100"), 8).back().config, expected);
  engine::Candidates candidates(problem, preset("h100"), families(), engine::Candidates::Depth::useful);
  engine::Proposer proposer(candidates, {}, {}, [](const std::string&) { return 1; });
  const auto points = proposer.ask(8);
  EXPECT_EQ(points.size(), 8);
  EXPECT_EQ(candidates.kernel_choice(points.front()).config, expected);
}

/// Keeps the first eight bytes of each parameter.
struct Parameters final : launch::Backend {
  std::vector<std::uint64_t> values;

  void encode(const launch::TensorView& /*view*/, void* /*map*/) override {}
  launch::BoundTexture bind(const launch::TextureRange& range) override {
    return {static_cast<std::uint64_t>(range.format)};
  }
  void launch(const Launch& launch, const void* argument) override {
    for (const std::size_t offset : launch.parameter_offsets)
      std::memcpy(&values.emplace_back(), static_cast<const char*>(argument) + offset, 8);
  }
};

TEST(CustomFamily, EachParameterGetsItsOwnBits) {
  const Problem problem = problems_of(test::everything()).front();
  const Plan plan = family_of(test::everything())->plan({});
  launch::Call call{{{gibibyte(1)}, {gibibyte(2)}, {gibibyte(3)}, {gibibyte(4)}, {gibibyte(5)}}, {0.5, -3}};
  Parameters backend;
  launch::run(plan, problem.signature, call, backend);
  EXPECT_THAT(backend.values, testing::ElementsAre(1UL << 30, 3UL << 30, 0x3800, 0x20, -3UL, 63, 5UL << 30));
  call.scalars.back() = 0.5;
  EXPECT_THAT(test::message_of(Error::Kind::bad_input, [&] { launch::run(plan, problem.signature, call, backend); }),
              HasSubstr("'offset' is 0.5"));
}

TEST(CustomFamily, AMissRunsTheDefaultAndFillsItsConstantsInTurn) {
  const test::ScratchFolder folder;
  const Tuner tuner({.database = folder / "tuning.db"});
  const TunedKernel kernel = tuner.best(test::everything());
  EXPECT_EQ(kernel.origin(), Origin::predicted);
  EXPECT_EQ(kernel.config(), "BLOCK=64 Sum=float UNROLL=0");
  CustomKernelArguments arguments;
  for (std::int64_t at = 0; const char* name : {"sums", "weights", "bytes", "texels", "places"})
    arguments.operands.emplace_back(name, gibibyte(++at));
  kernel(arguments);
  kernel(arguments, stub::capturing_stream());
  EXPECT_EQ(stub::take_launches().size(), 2);
  EXPECT_EQ(stub::take_calls("cuMemcpyDtoDAsync"), 2);
  EXPECT_EQ(stub::take_calls("cuStreamWaitEvent"), 1);
  EXPECT_EQ(stub::take_calls("cuEventRecord"), 1);
  EXPECT_THAT(test::message_of(Error::Kind::bad_input, [&] { std::ignore = tuner.best(test::scaling("b = 1;")); }),
              HasSubstr("scale.cu(3)"));
}

TEST(CustomFamily, CStatesAProblemAndLaunchesItByName) {
  const tiletune_size sizes[] = {{"rows", 100}, {"columns", 50}};
  const tiletune_tunable tunables[] = {{"TILE", "64 32"}, {"ROWS", "32 8"}, {"PAD", "1"}};
  const char* const require[] = {"TILE < 64", nullptr};
  const tiletune_custom_argument arguments[] = {{"out", TILETUNE_F32, TILETUNE_ACCESS_WRITE, {"columns", "rows"}},
                                                {"in", TILETUNE_F32, TILETUNE_ACCESS_READ, {"rows", "columns"}},
                                                {.name = "rows", .type = TILETUNE_I32, .value = "rows"},
                                                {.name = "columns", .type = TILETUNE_I32, .value = "columns"}};
  const tiletune_custom_kernel custom{sizeof custom,
                                      TILETUNE_SOURCE_DIR "/examples/transpose/transpose.cu",
                                      "transpose",
                                      sizes,
                                      2,
                                      tunables,
                                      3,
                                      require,
                                      {"TILE", "ROWS"},
                                      {"ceil(columns / TILE)", "ceil(rows / TILE)"},
                                      {},
                                      nullptr,
                                      arguments,
                                      4,
                                      nullptr,
                                      TILETUNE_UNSET,
                                      nullptr,
                                      nullptr,
                                      16};
  const test::ScratchFolder folder;
  const std::string database = folder / "tuning.db";
  tiletune_options options = tiletune_default_options();
  options.database = database.c_str();
  tiletune_tuner* tuner = nullptr;
  tiletune_kernel* kernel = nullptr;
  ASSERT_EQ(tiletune_tuner_create(&options, &tuner), TILETUNE_OK);
  EXPECT_EQ(tiletune_best_custom_kernel(tuner, &custom, nullptr, &kernel), TILETUNE_OK) << tiletune_last_error();
  tiletune_field operands[] = {{"out", gibibyte(1)}, {"in", gibibyte(1)}};
  tiletune_arguments call = tiletune_default_arguments();
  call.operands = operands;
  call.operand_count = 2;
  EXPECT_EQ(tiletune_launch(kernel, &call, nullptr), TILETUNE_BAD_INPUT);
  EXPECT_THAT(tiletune_last_error(), HasSubstr("overlaps"));
  operands[1].current = gibibyte(2);
  EXPECT_EQ(tiletune_launch(kernel, &call, nullptr), TILETUNE_OK) << tiletune_last_error();
  EXPECT_EQ(stub::take_launches().size(), 1);
  tiletune_kernel_destroy(kernel);
  tiletune_tuner_destroy(tuner);
}

}  // namespace
}  // namespace tiletune

#include "tests/support/scratch.hpp"
#include "tests/tuner/measure/environment.hpp"
#include "tuner/compile/pool.hpp"

namespace tiletune::compile {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre, testing::HasSubstr;

Source kernel_doing(const std::string& body, const std::string& bounds = "") {
  return {"extern \"C\" __global__ " + bounds + " void kernel(float* data) { " + body + " }", "sm_90a"};
}

TEST(Compile, ReportsRegistersAndSpills) {
  const Compiled small = compile(kernel_doing("data[0] = 1;"));
  EXPECT_THAT(small.cubin, testing::StartsWith("\177ELF"));
  EXPECT_THAT(small.registers, testing::AllOf(testing::Gt(0), testing::Lt(32)));
  EXPECT_EQ(small.spill_bytes, 0);

  const Compiled crowded = compile(kernel_doing(
      "volatile float* at = data; float held[48];\n#pragma unroll\nfor (int i = 0; i < 48; ++i) held[i] = at[i];\n"
      "#pragma unroll\nfor (int i = 0; i < 48; ++i) at[i] = held[i];",
      "__launch_bounds__(1024, 2)"));
  EXPECT_EQ(crowded.registers, 32);
  EXPECT_GT(crowded.spill_bytes, 0);
  EXPECT_EQ(installed_version().value_or(nvrtc_version()), nvrtc_version());
}

TEST(Compile, FailsOnAnErrorOrADroppedInstruction) {
  const Compiled wrong = compile(kernel_doing("data[0] = missing;"));
  EXPECT_EQ(wrong.status, Compiled::Status::rejected);
  EXPECT_THAT(wrong.reason(), testing::EndsWith("identifier \"missing\" is undefined"));

  const Compiled dropped = compile(kernel_doing("asm volatile(\"setmaxnreg.dec.sync.aligned.u32 24;\");"));
  EXPECT_EQ(dropped.status, Compiled::Status::rejected);
  EXPECT_THAT(dropped.reason(), HasSubstr("(C75"));

  EXPECT_THAT(test::message_of(Error::Kind::failed, [] { compile({"", "sm_60"}); }), HasSubstr("from sm_75 up"));
}

TEST(Pool, GivesWhatThisProcessWould) {
  const std::array sources{kernel_doing("data[0] = 1;"), kernel_doing("missing;"), kernel_doing("data[1] = 2;")};
  const std::vector<Compiled> results = compile_all(sources, {.processes = 2});
  EXPECT_EQ(results[1].status, Compiled::Status::rejected);
  EXPECT_EQ(results[2].cubin, compile(sources[2]).cubin);
}

TEST(Pool, SaysWhatIsMissing) {
  const auto complaint = [](const char* variable) {
    const test::ScratchFolder empty;
    const test::Setting setting(variable, empty / "nothing");
    return test::message_of(Error::Kind::failed, [] { compile_all(std::array{kernel_doing("")}); });
  };
  EXPECT_THAT(complaint("TILETUNE_NVRTC"), HasSubstr("pip install nvidia-cuda-nvrtc"));
  EXPECT_THAT(complaint("TILETUNE_WORKER"), HasSubstr("set TILETUNE_WORKER"));
}

TEST(Pool, SurvivesACrashAndAnEndlessCompile) {
  const auto scripted = test::scripted_worker();
  const std::array sources{Source{"die"}, Source{"hang"}, Source{"fine"}};
  const std::vector<Compiled> results = compile_all(sources, {.processes = 1, .time_limit = 1s});
  EXPECT_EQ(results[0].status, Compiled::Status::crashed);
  EXPECT_THAT(results[0].reason(), HasSubstr("signal 9"));
  EXPECT_EQ(results[1].status, Compiled::Status::timed_out);
  EXPECT_EQ(results[2].cubin, "fine");
}

TEST(Pool, OrdersDropsAndCancels) {
  const auto scripted = test::scripted_worker();
  Pool pool({.processes = 1});
  pool.submit(0, {"hang"});
  pool.submit(1, {"later"}, Pool::Priority::background);
  pool.submit(2, {"sooner"});
  EXPECT_FALSE(pool.next(50ms));
  EXPECT_THAT(pool.drop_waiting(), testing::AnyOf(ElementsAre(2, 1), ElementsAre(0, 2, 1)));

  pool.cancel();
  EXPECT_EQ(pool.pending(), 0);
  pool.submit(3, {"fine"});
  EXPECT_EQ(pool.next().value().tag, 3);
  EXPECT_FALSE(pool.next());
}

}  // namespace
}  // namespace tiletune::compile

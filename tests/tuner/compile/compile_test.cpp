#include <csignal>

#include "kernel_templates/plan/lowered_names.hpp"
#include "tests/support/scratch.hpp"
#include "tests/tuner/compile/compile_all.hpp"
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

TEST(Compile, GivesPtxForAVirtualArchitecture) {
  Source source = kernel_doing("data[0] = 1;");
  source.architecture = "compute_80";
  const std::string image = compile(source).cubin;
  EXPECT_THAT(image.c_str(), testing::AllOf(HasSubstr(".target sm_80"), testing::Not(HasSubstr(toolkit_note))));
  EXPECT_EQ(lowered_name(image, toolkit_note), nvrtc_version());
}

TEST(Compile, FailsOnAnErrorOrADroppedInstruction) {
  const Compiled wrong = compile(kernel_doing("data[0] = missing;"));
  EXPECT_EQ(wrong.status, Compiled::Status::rejected);
  EXPECT_THAT(wrong.reason(), testing::EndsWith("identifier \"missing\" is undefined"));

  const Compiled dropped = compile(kernel_doing("asm volatile(\"setmaxnreg.dec.sync.aligned.u32 24;\");"));
  EXPECT_EQ(dropped.status, Compiled::Status::rejected);
  EXPECT_THAT(dropped.reason(), HasSubstr("(C75"));

  EXPECT_THAT(test::message_of(Error::Kind::failed, [] { compile({"", "sm_30"}); }), HasSubstr("from sm_75 up"));
}

// NVRTC meddles only in a process's first compile, so this runs in a new one.
TEST(Compile, LeavesTheApplicationsSignalHandlersAlone) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto keeps_handler = [] {
    struct sigaction before{}, after{};
    before.sa_sigaction = [](int, siginfo_t*, void*) {};
    before.sa_flags = SA_SIGINFO;
    sigaction(SIGINT, &before, nullptr);
    const StopScope interrupt_meanwhile([] { return std::raise(SIGINT) != 0; });
    const bool compiled = compile(kernel_doing("")).ok();
    sigaction(SIGINT, nullptr, &after);
    return compiled && after.sa_sigaction == before.sa_sigaction &&
           (after.sa_flags & (SA_SIGINFO | SA_RESTART)) == SA_SIGINFO;
  };
  EXPECT_EXIT(std::_Exit(keeps_handler() ? 0 : 1), testing::ExitedWithCode(0), "");
}

TEST(Compile, StopsWhenAsked) {
  {
    const StopScope stop([] { return true; });
    EXPECT_THAT(test::message_of(Error::Kind::failed, [] { compile(kernel_doing("")); }), HasSubstr("was stopped"));
  }
  EXPECT_TRUE(compile(kernel_doing("")).ok());
}

std::string hash_of(const std::string& text) { return Source{text, "sm_90"}.hash(); }

TEST(SourceHash, IgnoresCommentsAndLayout) {
  const std::string plain = hash_of("#define N 1\nint f(int* a, int) { return a[0] - -1'000; }\n");
  for (const char* text :
       {"// It's \"f\".\n#define N 1  // one\n\nint f(int* a, int /*b*/) { return a[0] - -1'000; }  // it's",
        "#define N \\\n  1\n/* two\nlines */ int f(\n  int *a,\n  int) {\n  return a[0]- -1'000;\n}"})
    EXPECT_EQ(hash_of(text), plain) << text;
}

TEST(SourceHash, TellsProgramsApart) {
  const std::vector<std::pair<std::string, std::string>> pairs{{"a - -b", "a --b"},
                                                               {"int a", "inta"},
                                                               {"a/**/b", "ab"},
                                                               {R"(f("a b"))", R"(f("a  b"))"},
                                                               {R"(f("// a"))", R"(f("// b"))"},
                                                               {R"(f("\"// a"))", R"(f("\"// b"))"},
                                                               {R"(case '"': f("// a"))", R"(case '"': f("// b"))"},
                                                               {"R\"(\n// a\n)\"", "R\"(\n// b\n)\""},
                                                               {"#define F(x) x", "#define F (x) x"},
                                                               {"#define A\nb", "#define A b"},
                                                               {"// a\nb", "// a\\\nb"},
                                                               {"/* a */ b", "/* a */ c"}};
  for (const auto& [one, other] : pairs) EXPECT_NE(hash_of(one), hash_of(other)) << one;
}

TEST(SourceHash, FollowsIncludes) {
  const std::string include = "#include \"support/integers.hpp\"\n";
  EXPECT_EQ(hash_of(include), hash_of("// A comment.\n" + include));
  EXPECT_THROW(hash_of("#include \"missing.cuh\"\n"), Error);
}

TEST(Options, ReachTheHashAndTheCompilers) {
  const Source plain = kernel_doing("data[0] = VALUE;");
  Source defined = plain;
  defined.options.emplace_back("-DVALUE=1");
  EXPECT_NE(plain.hash(), defined.hash());
  const std::vector<Compiled> results = compile_all(std::array{plain, defined}, {.processes = 1});
  EXPECT_FALSE(results[0].ok());
  EXPECT_TRUE(results[1].ok()) << results[1].log;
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
  EXPECT_THAT(complaint("TILETUNE_NVRTC"),
              HasSubstr("/nothing, the only place searched until TILETUNE_NVRTC is unset"));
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
  EXPECT_FALSE(pool.next());
  pool.submit(3, {"fine"});
  EXPECT_EQ(pool.next().value().tag, 3);
  EXPECT_FALSE(pool.next());
}

}  // namespace
}  // namespace tiletune::compile

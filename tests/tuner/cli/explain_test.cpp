#include "tests/tuner/cli/command_line.hpp"
#include "tests/tuner/cli/samples.hpp"
#include "tuner/cli/explain/explanation.hpp"

namespace tiletune::cli {
namespace {

TEST_F(CommandLine, ExplainsWithoutAGpuAndMarksThatAsPredicted) {
  write("w.toml", two_stencils);
  EXPECT_THAT(output("explain w.toml --only line/long"),
              AllOf(HasSubstr("the model's choice (predicted)"), HasSubstr("registers"), HasSubstr("limited by"),
                    HasSubstr("of each sector"), HasSubstr("bound by"), Not(HasSubstr("measured"))));
  const nlohmann::json object = json("explain w.toml --only line/long").at(0);
  EXPECT_EQ(object.at("time_us"), nullptr);
  EXPECT_GT(object.at("predicted").at("time_us"), 0);
  EXPECT_GT(object.at("registers"), 0);
  EXPECT_TRUE(object.at("tunables").at(0).at("changes").at(0).contains("predicted_slowdown"));
  EXPECT_FALSE(exists("t.db"));
}

TEST_F(CommandLine, ShowAndExplainSayWhyAStencilIsNotFused) {
  write("w.toml", R"(
[[stencil]]
name = "strided"
shape = [64]
strides = [2]
steps = 8
update = "u.next = u[1]"

[[stencil]]
name = "wide"
shape = [999, 999, 999]
steps = 2
update = "u.next = u[8,8,8] + u[-8,-8,-8]"
)");
  for (const std::string command : {"show", "explain"}) {
    EXPECT_THAT(output(command + " w.toml --only strided --target h100"),
                HasSubstr("not fused: no axis has adjacent cells; give one of them"));
  }
  EXPECT_THAT(json("show w.toml --only wide --target h100").at(0).at("obstacles").dump(),
              HasSubstr("stencil/fused is left out: it has no config in which the windows fit in registers"));
}

TEST_F(CommandLine, NamesTheProblemWhoseTypeACardLacks) {
  write("w.toml", "[[gemm]]\nname = 'narrow'\ntype = 'e4m3'\nout_type = 'bf16'\nsize = 256\n");
  expect_refusal("show w.toml --target a100", 2, "narrow (e4m3");
}

TEST_F(CommandLine, SaysThatACardBeforeTuringIsUnsupported) {
  expect_refusal("show gemm 64 --target sm70-80sm-6mb-4096bit", 2, "needs sm75 or later");
}

TEST_F(CommandLine, ExplainsAGivenConfigAndPrintsItsSource) {
  write("w.toml", two_stencils);
  const std::string command = "explain w.toml --only line/long --family stencil/direct --source --config ";
  EXPECT_THAT(output(command + "load_path=texture"),
              AllOf(HasSubstr("load_path=texture"), HasSubstr("__global__"), Not(HasSubstr("#include \""))));
  EXPECT_EQ(json(command + "load_path=texture").at(0).at("origin"), "given");
  expect_refusal(command + "load_pth=texture", 2, "did you mean 'load_path'?");
  expect_refusal(command + "load_path=sideways", 2, "sideways");
}

TEST_F(CommandLine, ExplainSaysThatAConfigIsPruned) {
  EXPECT_THAT(
      shell("tiletune explain gemm 1024 --type f16 --target a100 --family gemm/mma --config 'padding=0 swizzle=0'").err,
      HasSubstr("skips this config as slow; its rule is that ldmatrix meets no bank conflicts"));
}

/// A kernel takes a microsecond for each thread of its block, and one that reads a texture is wrong.
class ThreadCountingWorker : public measure::Worker {
 public:
  [[nodiscard]] const Target& target() const override { return target_; }
  void set_problem(const Problem& /*problem*/) override {}
  measure::Measurement check(const measure::Candidate& /*candidate*/) override { return {}; }
  measure::Measurement measure(const measure::Candidate& /*candidate*/, double /*cutoff_us*/) override { return {}; }

  measure::Race race(std::span<const measure::Candidate> candidates, const measure::RaceOptions& /*options*/) override {
    measure::Race race;
    for (const measure::Candidate& candidate : candidates) {
      const Launch& launch = candidate.plan.passes.at(0).launches.at(0);
      const bool has_texture = std::ranges::any_of(
          launch.slots, [](const Slot& one) { return std::holds_alternative<slot::Texture>(one.value); });
      race.timings.push_back(has_texture
                                 ? measure::Timing{measure::Status::wrong_result, {}, "cell 7"}
                                 : measure::Timing{measure::Status::ok, {1.0 * launch.block.x * launch.block.y}});
    }
    return race;
  }

 private:
  Target target_ = preset("h100");
};

Change change_to(const Explanation& explanation, const std::string& name, const std::string& value) {
  for (const Tunable& tunable : explanation.tunables) {
    for (const Change& change : tunable.changes) {
      if (tunable.name == name && change.value == value) return change;
    }
  }
  throw failure("no change of " + name + " to " + value);
}

TEST(Explain, RacesEachChangeAloneAgainstTheSubject) {
  db::Database database = db::Database::in_memory();
  engine::Engine engine(database, preset("h100"), std::make_unique<ThreadCountingWorker>());
  const Problem problem = line_problem(65536);
  const Subject subject =
      choose_subject(problem, engine.target(), database, "stencil/direct", "threads_x=128,load_path=plain");
  const Explanation explanation = explain(engine, problem, subject);
  EXPECT_EQ(explanation.measured_us, 128);
  EXPECT_EQ(change_to(explanation, "threads_x", "256").slowdown, 2);
  EXPECT_EQ(change_to(explanation, "load_path", "read_only").slowdown, 1);
  EXPECT_EQ(change_to(explanation, "load_path", "texture").slowdown, std::nullopt);
  EXPECT_THAT(change_to(explanation, "load_path", "texture").reason, HasSubstr("cell 7"));
}

TEST(Explain, PlacesAKernelUnderTheLowerRoof) {
  Target target;
  target.rates = {.dram_gb_s = 1000, .tflops = {50}};
  const Problem problem = problems_of(Gemm{1000, 1000, 1000}).front();
  EXPECT_DOUBLE_EQ(roofline_point(problem, target, {}, 100).roof_tflops, 50);
  const RooflinePoint starved = roofline_point(problem, target, {.dram_bytes = 1e8}, 200);
  EXPECT_DOUBLE_EQ(starved.flops_per_byte, 20);
  EXPECT_DOUBLE_EQ(starved.roof_tflops, 20);
  EXPECT_DOUBLE_EQ(starved.tflops, 10);
}

TEST(Explain, GivesEightBitProductsTheirOwnRoofAndSaysWhenTheyAreRepacked) {
  Gemm gemm{.m = 4096, .n = 4096, .k = 4096, .type = Type::i8, .out_type = Type::f32};
  EXPECT_THAT(obstacles_of(problems_of(gemm).front(), {}), testing::ElementsAre(HasSubstr("layout rcr")));
  gemm.layout = Layout::rcr;
  const Problem problem = problems_of(gemm).front();
  EXPECT_THAT(obstacles_of(problem, {}), testing::IsEmpty());
  for (const Target& target : {preset("h100"), preset("a100")}) {
    const model::Estimate estimate = engine::predict(problem, target, 1).front().estimate;
    const RooflinePoint point = roofline_point(problem, target, estimate.demand, estimate.time_us);
    EXPECT_EQ(point.peak_tflops, 2 * target.rates.peak_tflops(Unit::tensor_16));
    EXPECT_LT(point.tflops, point.roof_tflops);
  }
}

}  // namespace
}  // namespace tiletune::cli

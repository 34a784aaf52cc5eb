#include "tests/gpu/preset_on_card.hpp"
#include "tests/tuner/cli/command_line.hpp"
#include "tuner/cli/doctor/samples.hpp"
#include "tuner/compile/compile.hpp"

namespace tiletune::cli {
namespace {

std::vector<std::string> families_sampled_on(const char* name) {
  std::vector<std::string> names;
  for (const Sample& sample : samples_for(preset(name))) names.push_back(sample.kernel.family);
  return names;
}

TEST(Samples, CoverEveryFamilyThatAGpuRuns) {
  EXPECT_EQ(families_sampled_on("h100").size(), families().size());
  EXPECT_THAT(families_sampled_on("a10"), AllOf(testing::Contains("gemm/mma"), Not(testing::Contains("gemm/wgmma"))));
  EXPECT_EQ(families_sampled_on("t4").size() + 2, families_sampled_on("a10").size());
}

TEST(Samples, OfAnOlderGpuBecomePtxThatHopperCanRun) {
  for (const char* name : {"t4", "a100", "l40s"}) {
    const Target target = preset(name);
    EXPECT_EQ(gpu::why_card_cannot_run(target, preset("h100")), std::nullopt);
    EXPECT_NE(gpu::why_card_cannot_run(preset("h100"), target), std::nullopt);
    const engine::KernelChoice kernel = samples_for(target, families().first(1)).at(0).kernel;
    const std::string ptx = compile::compile(gpu::as_ptx(kernel.source)).cubin;
    EXPECT_THAT(ptx, AllOf(HasSubstr(fmt::format(".target sm_{}\n", target.architecture)), Not(HasSubstr("griddep"))));
    EXPECT_FALSE(kernel.plan.passes.at(0).launches.at(0).overlaps_previous);
  }
  EXPECT_NE(gpu::why_card_cannot_run(preset("a100"), preset("l4")), std::nullopt);
  EXPECT_NE(gpu::why_card_cannot_run(preset("h100"), preset("b200")), std::nullopt);
}

/// Does what a Plan's first entry says.
class ObedientWorker final : public measure::Worker {
 public:
  [[nodiscard]] const Target& target() const override { return target_; }
  void set_problem(const Problem& /*problem*/) override {}
  measure::Measurement check(const measure::Candidate& candidate) override {
    const std::string& order = candidate.plan.setup.at(0).entry;
    if (order == "throw") throw Error(Error::Kind::failed, "device memory is too small");
    return {.status = order == "pass" ? measure::Status::ok : measure::Status::wrong_result, .detail = "at [3, 4]"};
  }
  measure::Measurement measure(const measure::Candidate& candidate, double /*cutoff_us*/) override {
    return check(candidate);
  }
  measure::Race race(std::span<const measure::Candidate> /*candidates*/, const measure::RaceOptions&) override {
    return {};
  }

 private:
  Target target_;
};

TEST(Samples, EachGetAVerdictWhateverTheOthersDo) {
  std::vector<Sample> samples(4, samples_for(preset("t4"), families().first(1)).at(0));
  for (std::size_t at = 0; const char* order : {"throw", "differ", "pass", "pass"}) {
    samples[at].kernel.source.text = at == 2 ? "#error broken" : "";
    samples[at++].kernel.plan.setup = {{.entry = order}};
  }
  ObedientWorker worker;
  std::vector<std::string> verdicts;
  for (const SampleResult& result : check_samples(samples, &worker))
    verdicts.push_back(label(result.status) + (" " + result.detail));
  EXPECT_THAT(verdicts, ElementsAre("failed device memory is too small", "failed wrong result: at [3, 4]",
                                    StartsWith("failed it does not compile"), "correct "));
}

class Doctor : public CommandLine {
 protected:
  /// Without NVRTC, so that it compiles nothing.
  Printed under_driver(int version, const std::string& arguments = "") {
    return shell(fmt::format(
        "LD_LIBRARY_PATH='{}' TILETUNE_STUB_DRIVER_VERSION={} TILETUNE_NVRTC=. TILETUNE_CUBLAS=. tiletune doctor {}",
        TILETUNE_STUB_DRIVER_FOLDER, version, arguments));
  }
};

TEST_F(Doctor, NamesWhatThisDriverNeeds) {
  const Printed cuda_12 = under_driver(12020);
  EXPECT_EQ(cuda_12.status, 1);
  EXPECT_THAT(cuda_12.out, AllOf(StartsWith("```\n"), HasSubstr("for CUDA 12.2"), HasSubstr("sm75-40sm-4mb-256bit"),
                                 HasSubstr("`pip install nvidia-cuda-nvrtc-cu12`"),
                                 HasSubstr("`pip install nvidia-cublas-cu12`"), HasSubstr("t.db, not made yet")));
  EXPECT_THAT(under_driver(13000).out, HasSubstr("`pip install nvidia-cuda-nvrtc`"));
  EXPECT_THAT(under_driver(11080).out,
              AllOf(HasSubstr("supports CUDA 11.8"), HasSubstr("- driver: install driver 525")));
  EXPECT_EQ(under_driver(13000, "--device 3").status, 2);
  EXPECT_FALSE(exists("t.db"));
}

TEST_F(Doctor, ReportsADamagedDatabaseAndLeavesItAlone) {
  write("t.db", std::string(5000, 'x'));
  const nlohmann::json report = nlohmann::json::parse(under_driver(13000, "--json").out);
  EXPECT_EQ(report.at("ok"), false);
  EXPECT_EQ(report.at("findings").back().at("subject"), "database");
  EXPECT_EQ(report.at("findings").back().at("status"), "failed");
  EXPECT_EQ(read("t.db"), std::string(5000, 'x'));
  EXPECT_THAT(under_driver(13000, "--db t.db/below/t.db").out, testing::ContainsRegex("database +(warning|failed)"));
}

}  // namespace
}  // namespace tiletune::cli

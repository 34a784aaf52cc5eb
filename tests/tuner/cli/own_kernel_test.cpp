#include "tests/tuner/cli/command_line.hpp"

namespace tiletune::cli {
namespace {

class OwnKernel : public CommandLine {
 protected:
  void write_workload(const std::string& reference) {
    write("fill.cu", "__global__ void fill(float* y) { y[threadIdx.x] = VALUE; }");
    write("fill.toml",
          "[[kernel]]\nsource = 'fill.cu'\nentry = 'fill'\ntunables = { VALUE = [1] }\nblock = [32]\ngrid = [1]\n"
          "arguments = [{ name = 'y', type = 'f32', shape = [32], access = 'write' }]\nreference = '" +
              reference + "'\n");
  }
};

TEST_F(OwnKernel, AMistakeIsBadInputToEveryCommandThatCompiles) {
  write_workload("flil");
  for (const char* command : {"tune", "export -o generated", "explain"}) {
    const Printed printed = shell(fmt::format("tiletune {} fill.toml", command));
    EXPECT_EQ(printed.status, 2) << command;
    EXPECT_THAT(printed.err, HasSubstr("the reference cannot be used: identifier \"flil\"")) << command;
  }
}

TEST_F(OwnKernel, IsNotSaidToHaveAModel) {
  write_workload("fill");
  for (const char* command : {"tune", "export -o generated", "show --target h100"}) {
    const Printed printed = shell(fmt::format("tiletune {} fill.toml", command));
    EXPECT_EQ(printed.status, 0) << command;
    EXPECT_THAT(printed.out + printed.err, Not(HasSubstr("model"))) << command;
  }
}

TEST_F(OwnKernel, ExportSaysWhenItAssumesATarget) {
  write_workload("fill");
  output("tune fill.toml --target a10");
  EXPECT_THAT(shell("tiletune export fill.toml -o generated").err,
              AllOf(HasSubstr("the kernels are for the h100"), HasSubstr("--targets")));
  EXPECT_THAT(shell("tiletune export fill.toml -o generated --targets h100").err, Not(HasSubstr("--targets")));
}

TEST_F(OwnKernel, ExplainLeavesNoGapForWhatItLacks) {
  write_workload("fill");
  EXPECT_THAT(output("explain fill.toml"), AllOf(HasSubstr("VALUE"), Not(HasSubstr("\n\n\n"))));
}

TEST_F(OwnKernel, TuneNamesAKeyOnce) {
  write_workload("fill");
  EXPECT_THAT(shell("tiletune tune fill.toml --target sm86-80sm-6mb-384bit").err,
              HasSubstr("for sm86-80sm-6mb-384bit.\n"));
}

}  // namespace
}  // namespace tiletune::cli

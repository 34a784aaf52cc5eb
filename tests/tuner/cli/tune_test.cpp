#include "problems/gemm/kind.hpp"
#include "problems/stencil/kind.hpp"
#include "tests/tuner/cli/command_line.hpp"
#include "tests/tuner/cli/samples.hpp"
#include "tuner/cli/output/results.hpp"
#include "tuner/cli/problems.hpp"

namespace tiletune::cli {
namespace {

TEST_F(CommandLine, TunesWithoutAGpuAndNeverCallsThatAMeasurement) {
  write("w.toml", two_stencils);
  const Printed first = shell("tiletune tune w.toml --json");
  ASSERT_EQ(first.status, 0) << first.err;
  EXPECT_THAT(first.err, AllOf(HasSubstr("No GPU"), HasSubstr(line_problem(4096).key), Not(HasSubstr("\r"))));
  const nlohmann::json rows = nlohmann::json::parse(first.out);
  EXPECT_THAT(column(rows, "name"), ElementsAre("line/short", "line/long"));
  EXPECT_THAT(column(rows, "origin"), ElementsAre("predicted", "predicted"));
  EXPECT_THAT(column(rows, "time_us"), ElementsAre(nullptr, nullptr));

  const nlohmann::json listed = json("db list --only '*/short'");
  ASSERT_EQ(listed.size(), 1);
  for (const char* member : {"name", "key", "origin", "family", "config", "time_us", "trials"}) {
    EXPECT_EQ(listed[0].at(member), rows[0].at(member));
  }
  const Printed second = shell("tiletune tune w.toml");
  EXPECT_THAT(second.err, HasSubstr("from the database"));
  EXPECT_THAT(second.out, AllOf(HasSubstr("line/long"), HasSubstr("predicted"), Not(HasSubstr("GCells/s"))));
}

TEST_F(CommandLine, TunesAGemmFromItsSizesForAnotherTarget) {
  const nlohmann::json rows =
      json("--db mine.db tune gemm 8x16x32 --type Half --target t4 --family gemm/simt --name tiny");
  EXPECT_THAT(column(rows, "key"), ElementsAre(problems_of(Gemm{8, 16, 32, Type::f16}).front().key));
  EXPECT_THAT(column(rows, "family"), ElementsAre("gemm/simt"));
  EXPECT_THAT(column(rows, "name"), ElementsAre("tiny"));
  EXPECT_EQ(json("db list --db mine.db --target t4").size(), 1);
  EXPECT_EQ(json("db list --db mine.db --target h100").size(), 0);
  EXPECT_FALSE(exists("t.db"));
}

TEST_F(CommandLine, KeepsAMeasurementWhenForcedToPredict) {
  write("w.toml", two_stencils);
  store_measured(folder / "t.db", "line/short", 4096, 2);
  output("tune w.toml --force --only line/short");
  EXPECT_THAT(column(json("db list"), "time_us"), ElementsAre(2));
  EXPECT_THAT(output("db list"), AllOf(HasSubstr("2.048 GCells/s"), HasSubstr("4.00 x")));
}

TEST_F(CommandLine, TunesWhatApplicationsMissed) {
  EXPECT_EQ(json("tune --missed").size(), 0);
  db::Database(folder / "t.db", db::Access::write)
      .put_miss(engine::record_of(line_problem(77)), engine::record_of(preset("h100")));
  EXPECT_THAT(column(json("tune --missed"), "key"), ElementsAre(line_problem(77).key));
}

TEST_F(CommandLine, GoesOnPastAProblemThatCannotBeTuned) {
  write("w.toml", two_stencils);
  const Printed printed = shell("tiletune tune gemm 8 w.toml --family stencil/direct --json");
  EXPECT_EQ(printed.status, 1);
  EXPECT_THAT(column(nlohmann::json::parse(printed.out), "origin"), ElementsAre(nullptr, "predicted", "predicted"));
}

TEST_F(CommandLine, DrawsABarOnATerminal) {
  if (shell("command -v script").status != 0) GTEST_SKIP() << "util-linux's script is not installed";
  write("w.toml", two_stencils);
  EXPECT_THAT(shell("TERM=xterm script -qec 'tiletune tune w.toml' /dev/null </dev/null").out, HasSubstr("░  50%"));
}

TEST_F(CommandLine, RefusesBadInputInOneLineBeforeItTouchesAnything) {
  write("w.toml", two_stencils);
  write("bad.toml", "[[gemm]]\nsize = 8\ntpye = 'f16'");
  for (const auto& [arguments, cause] : std::vector<std::pair<std::string, std::string>>{
           {"tuen", "did you mean 'tune'?"},
           {"db", "a command is missing"},
           {"show", "workload is required"},
           {"tune", "nothing to tune"},
           {"tune w.toml --budgte 1s", "did you mean '--budget'?"},
           {"tune nowhere.toml", "nowhere.toml: cannot read"},
           {"tune .", "cannot read"},
           {"tune w.toml bad.toml --json", "bad.toml:3: unknown key 'tpye'"},
           {"tune gemm", "sizes are missing"},
           {"tune gemm 8x8", "m x n x k"},
           {"tune gemm 8 --type f17", "unknown type"},
           {"tune w.toml --budget 0s", "--budget"},
           {"tune w.toml --budget soon", "--budget"},
           {"tune w.toml --trials -1", "--trials"},
           {"tune w.toml --trials 0", "trials"},
           {"tune w.toml --strategy radnom", "did you mean 'random'?"},
           {"tune w.toml --family gemm/smit", "did you mean 'gemm/simt'?"},
           {"tune w.toml --only line/shrot", "did you mean 'line/short'?"},
           {"tune w.toml --target h1000", "h1000"},
           {"tune w.toml --devices first", "--devices"},
           {"tune w.toml --shard 2/2", "2/2"},
           {"tune w.toml --db ''", "empty"},
           {"tune w.toml --db w.toml", "not a tiletune database"}}) {
    expect_refusal(arguments, 2, cause);
    EXPECT_FALSE(exists("t.db")) << arguments;
  }
  EXPECT_EQ(read("w.toml"), two_stencils);
}

TEST_F(CommandLine, FailsWhenTheWorkCannotBeDoneHere) {
  expect_refusal("bench gemm 8", 1, "needs a GPU");
  expect_refusal("bench gemm 8 --target h100", 2, "real GPU");
  expect_refusal("show gemm 8 >/dev/full", 1, "cannot write to standard output");
  write("file", "");
  expect_refusal("tune gemm 8 --db file/t.db", 1, "cannot be made in its folder (Not a directory)");
}

TEST_F(CommandLine, ShowsProblemsAndWithATargetTheirSpaces) {
  write("w.toml", two_stencils);
  write("shapes.csv", "m,n,k\n1,2,3\n");
  const nlohmann::json plain = json("show w.toml shapes.csv gemm 4 5x6x7");
  EXPECT_THAT(column(plain, "name"), ElementsAre("line/short", "line/long", "shapes", "gemm", "gemm"));
  EXPECT_FALSE(plain[0].contains("families"));
  const nlohmann::json family = json("show w.toml --target h100").at(0).at("families").at(0);
  EXPECT_EQ(family.at("name"), "stencil/direct");
  EXPECT_THAT(family.at("axes").at("load_path"), ::testing::Contains("texture"));
  EXPECT_GT(family.at("size"), 1);
  EXPECT_THAT(output("show w.toml"), HasSubstr("u (read and written)"));
  EXPECT_FALSE(exists("t.db"));
}

TEST_F(CommandLine, KeepsANameFromSteeringTheTerminal) {
  write("w.toml", "[[gemm]]\nname = \"a\\u001b[2Jb\"\nsize = 8");
  EXPECT_THAT(output("show w.toml"), HasSubstr("a\\x1b[2Jb"));
  EXPECT_EQ(json("show w.toml").at(0).at("name"), "a\x1b[2Jb");
}

TEST_F(CommandLine, HasHelpAndAVersion) {
  EXPECT_THAT(output("--version"), StartsWith("tiletune "));
  EXPECT_THAT(output("tune --help"), AllOf(HasSubstr("--budget"), HasSubstr("--db")));
}

TEST_F(CommandLine, FillsFromAFlagOnlyWhatCanTakeIt) {
  write("s.toml", "[[stencil]]\nshape = [8]\nweights = [1, 2, 1]");
  const Printed mixed = shell("tiletune show s.toml gemm 8 --type bf16 --alignment 2 --json");
  EXPECT_THAT(
      column(nlohmann::json::parse(mixed.out), "key"),
      testing::ElementsAre(StartsWith("stencil f32 shape=8 steps=1 boundary"), "gemm 8x8x8 bf16 rrr alignment=2"));
  EXPECT_THAT(mixed.err, HasSubstr("--type is left out of 1 problem"));
  expect_refusal("show s.toml --type bf16", 2, "--type fits no problem");
  expect_refusal("show gemm 8 --type f16 --math tf32", 2, "applies only to f32");
  expect_refusal("show gemm 256 --type bf16 --layout rcr --b-type u4 --scale-b 100x1", 2, "groups of 100 along k");
  expect_refusal("show gemm 256 --type e4m3 --out-type bf16 --scale-a 1x64", 2, "scale_a");
  expect_refusal("show s.toml gemm 8 --type bf61", 2, "did you mean 'bf16'?");
}

TEST_F(CommandLine, ReplacesNoSourceCodeAndNoReadOnlyFile) {
  const std::string mine = R"(// "ConfigurationSpace": mine)";
  write("s.toml", "[[stencil]]\nshape = [8]\nweights = [1, 2, 1]");
  output("tune s.toml --target h100");
  for (const char* name : {"k.cu", "p.f90", "Makefile", "t1.json", "own/s.cpp", "locked.html"}) write(name, mine);
  std::filesystem::permissions(folder / "locked.html", std::filesystem::perms::owner_read);
  for (const std::string command : {"report -o k.cu", "db export -o p.f90", "db export -o Makefile"})
    expect_refusal(command, 2, "is no earlier output");
  expect_refusal("db export -o t1.json", 2, "may be a workload");
  expect_refusal("report -o locked.html", 2, "is read-only");
  EXPECT_EQ(shell("tiletune export s.toml -o own").status, 2);
  for (const char* name : {"k.cu", "p.f90", "Makefile", "t1.json", "own/s.cpp", "locked.html"})
    EXPECT_EQ(read(name), mine);
  output("export s.toml -o generated");
  output("export s.toml -o generated --alignment 4");
}

TEST_F(CommandLine, SaysHowThreeSizesAreSpelt) {
  const Printed printed = shell("tiletune show gemm 16 64 32 --json");
  EXPECT_EQ(nlohmann::json::parse(printed.out).size(), 3);
  EXPECT_THAT(printed.err, HasSubstr("is spelt 16x64x32"));
  EXPECT_EQ(shell("tiletune show gemm 16 64").err, "");
}

TEST(Speedups, HaveAGeometricMeanForEachClassAndEachKind) {
  const Kind *gemm = &kind_of(Gemm{}), *stencil = &kind_of(Stencil{});
  const std::vector<Speedup> speedups{{"b/x", 2, gemm}, {"a/y/z", 0.25, stencil}, {"b/x", 8, gemm}, {"lone", 4, gemm}};
  const auto text = [](const std::vector<ClassSummary>& groups) {
    std::string all;
    for (const ClassSummary& one : groups) {
      all += fmt::format("{} {} {:.3g} {} {};", one.name, one.count, one.geometric_mean, one.least, one.most);
    }
    return all;
  };
  EXPECT_EQ(text(summarise_classes(speedups)), "b 2 4 2 8;a 1 0.25 0.25 0.25;");
  EXPECT_EQ(text(summarise_kinds(speedups)), "all GEMMs 3 4 2 8;all stencils 1 0.25 0.25 0.25;");
  const std::vector<Speedup> own{{"own", 2, kinds().back()}};
  EXPECT_EQ(text(summarise_kinds(own)), "all kernels of your own 1 2 2 2;");
}

TEST(Rates, CountEveryProductOfABatchAndEveryStepOfACall) {
  EXPECT_DOUBLE_EQ(rate_of(problems_of(Gemm{.m = 1000, .n = 1000, .k = 1000, .batch = 3}).front(), 100).value, 60);
  EXPECT_DOUBLE_EQ(
      rate_of(problems_of(Stencil{.shape = {1000}, .steps = 50, .weights = {{3}, {1, 2, 1}}}).front(), 10).value, 5);
}

}  // namespace
}  // namespace tiletune::cli

// What the commands may replace, and how they wait for a database.
#include "tests/db/locked.hpp"
#include "tests/tuner/cli/command_line.hpp"
#include "tests/tuner/cli/samples.hpp"

namespace tiletune::cli {
namespace {

class Files : public CommandLine {
 protected:
  Files() { store_measured(folder / "t.db", "heat", 4096, 2); }

  void expect_kept(const std::string& arguments, const std::string& file, const std::string& cause) {
    const std::string before = read(file);
    expect_refusal(arguments, 2, cause);
    EXPECT_TRUE(read(file) == before) << arguments;
  }
};

TEST_F(Files, NoCommandReplacesAWorkloadOrADatabase) {
  write("model.toml", two_stencils);
  write("typo.toml", "[[stencil]]\nshpae = [4]\n");
  write("typo.csv", "m,n,k\n1,2,x\n");
  write("shapes.txt", "m,n,k\n1,2,3\n");
  write("other", read("t.db"));
  ASSERT_EQ(shell("ln -s typo.toml link.html && ln model.toml hard.json").status, 0);
  for (const std::string command : {"db export -o ", "report -o "}) {
    expect_kept(command + "model.toml", "model.toml", "is a workload");
    expect_kept(command + "hard.json", "hard.json", "is a workload");
    expect_kept(command + "shapes.txt", "shapes.txt", "is a workload");
    expect_kept(command + "new/../model.toml", "model.toml", "is a workload");
    expect_kept(command + "link.html", "typo.toml", "may be a workload");
    expect_kept(command + "typo.csv", "typo.csv", "may be a workload");
    expect_kept(command + "other", "other", "is a database");
    expect_kept(command + "newer/../t.db", "t.db", "the database itself");
    expect_refusal(command + "other-journal", 2, "journal of a database");
  }
  write("kernels.cpp", two_stencils);
  const Printed exported = shell("tiletune export model.toml --only line/short --name kernels -o .");
  EXPECT_THAT(exported.err, HasSubstr("kernels.cpp is a workload"));
  EXPECT_FALSE(exists("kernels.hpp"));
}

TEST_F(Files, NothingNeverReplacesSomething) {
  EXPECT_EQ(output("db export -o winners.jsonl"), "Wrote winners.jsonl, with 1 winner.\n");
  EXPECT_EQ(json("db export -o trials.json").at("count"), 3);
  output("report");
  expect_kept("db export -o winners.jsonl --only haet", "winners.jsonl", "no such results");
  expect_kept("db export -o trials.json --family gemm/simt", "trials.json", "no such results");
  expect_kept("report --only haet", "report.html", "no such results");
  expect_kept("report -o winners.jsonl", "winners.jsonl", "holds winners");
  EXPECT_EQ(output("db export -o new.jsonl --only haet"), "Wrote new.jsonl, with 0 winners.\n");
}

TEST_F(Files, AnEarlierOutputIsReplacedUnderAnyName) {
  const std::array commands{"report -o a", "db export -o b", "db export --format json -o c",
                            "db export --format csv -o d", "db export --format t4 -o e"};
  for (const char* command : commands) output(command);
  store_measured(folder / "t.db", "heat", 4096, 3);
  for (const char* command : commands) EXPECT_EQ(shell(std::string("tiletune ") + command).status, 0) << command;
  EXPECT_THAT(read("d"), HasSubstr(",ok,0.003\n"));
}

TEST_F(Files, AnExportSaysHowManyWinnersItDrops) {
  store_measured(folder / "other.db", "long", 65536, 5);
  output("db export -o winners.jsonl");
  EXPECT_THAT(shell("tiletune db export -o winners.jsonl --db other.db").err, HasSubstr("loses 1 winner;"));
  output("db import winners.jsonl");
  EXPECT_EQ(shell("tiletune db export -o winners.jsonl").err, "");
  ASSERT_EQ(shell("sed 's/\"measured\"/\"predicted\"/' winners.jsonl >guesses.jsonl").status, 0);
  EXPECT_THAT(shell("tiletune db export -o winners.jsonl --db guesses.jsonl").err, HasSubstr("loses 2 winners;"));
}

TEST_F(Files, AReplacedFileKeepsItsModeAndItsLink) {
  output("db export -o space.csv");
  write("winners.jsonl", "old");
  ASSERT_EQ(shell("chmod 640 winners.jsonl space.csv && ln -s winners.jsonl link").status, 0);
  store_measured(folder / "t.db", "heat", 4096, 3);
  output("db export -o link");
  output("db export -o space.csv");
  EXPECT_EQ(read("winners.jsonl"), output("db export"));
  EXPECT_THAT(read("space.csv"), HasSubstr(",ok,0.003\n"));
  EXPECT_EQ(shell("stat -c %a winners.jsonl space.csv && readlink link").out, "640\n640\nwinners.jsonl\n");
}

TEST_F(Files, OfTheWrongFormAreNamedForWhatTheyAre) {
  output("db export -o winners.jsonl");
  expect_refusal("db import t.db --db new.db", 2, "`tiletune db merge t.db`");
  expect_refusal("db merge t.db --db winners.jsonl", 2, "holds winners as text");
  expect_refusal("db list --jobs 0", 2, "give 1 to 1024");
}

// Were it to hold its own database meanwhile, the opposite merge could be what it waits for.
TEST_F(Files, AMergeThatWaitsForItsSourceSaysSoAndHoldsNoLock) {
  store_measured(folder / "a.db", "long", 65536, 5);
  store_measured(folder / "b.db", "longer", 1 << 20, 5);
  std::optional<test::ForeignLock> source(std::in_place, folder / "b.db", test::ForeignLock::committing);
  shell("mkfifo said ended; (tiletune db merge a.db b.db >/dev/null 2>said; echo $? >ended) >/dev/null 2>&1 &");
  EXPECT_EQ(shell("head -n 1 said").out, "Waiting for another program to unlock b.db.\n");
  output("db merge t.db --db a.db");
  output("db prune");
  source.reset();
  EXPECT_EQ(shell("cat ended").out, "0\n");
  EXPECT_EQ(json("db list").size(), 3);
}

}  // namespace
}  // namespace tiletune::cli

#include "tests/tuner/cli/command_line.hpp"
#include "tests/tuner/cli/samples.hpp"
#include "tuner/cli/report/charts.hpp"

namespace tiletune::cli {
namespace {

constexpr const char* markup_name = "<b id=\"planted\">{0}&amp;</b>";

class Report : public CommandLine {
 protected:
  std::string page() {
    store_measured(folder / "t.db", "b/fast", 1000, 2);
    store_measured(folder / "t.db", "a/slow", 2000, 16);
    store_measured(folder / "t.db", markup_name, 3000, 4);
    db::Database(folder / "t.db", db::Access::write).put_probe(engine::record_of(preset("h100")), R"({
      "tables": [{"title": "Levels", "columns": ["memory", "cycles"], "rows": [["L1", 40]]}],
      "curves": [{"title": "Latency", "x_label": "footprint, bytes", "y_label": "cycles", "log_x": true,
                  "series": [{"name": "global", "points": [[1024, 40], [1048576, 280]]}]}]})");
    output("report -o report.html");
    return read("report.html");
  }
};

TEST_F(Report, HoldsEverySectionAndNeedsNoOtherFile) {
  const std::string text = page();
  for (const char* part :
       {"1.59 x", "speed-up over a copy", "Roofline", "Best time against tuning time", "Each tunable's effect",
        "wrong result", "cell &#60;7&#62; is off", "Latency", "1 MiB", "prefers-color-scheme: dark"}) {
    EXPECT_TRUE(text.find(part) != std::string::npos) << part;
  }
  for (const char* part : {"http:", "https:", "src=", "href=", "url(", "@import", "<b id", "nan", "inf\""}) {
    EXPECT_TRUE(text.find(part) == std::string::npos) << part;
  }
}

TEST_F(Report, SortsItsTablesAndKeepsNamesAsTextInABrowser) {
  if (shell("chromium --version").status != 0) GTEST_SKIP() << "chromium is not installed";
  write("driven.html", page() + R"(<script>
    const heading = [...document.querySelectorAll("th")].find((th) => th.textContent.startsWith("time"));
    const click = () => {
      heading.click();
      return [...heading.closest("table").tBodies[0].rows].map((row) => row.cells[0].textContent[0]).join();
    };
    document.title = [click(), click(), document.getElementById("planted") === null].join(" ");
  </script>)");
  const Printed printed = shell(
      "HOME=$PWD timeout 120 chromium --headless --no-sandbox --disable-gpu --disable-background-networking --dump-dom "
      "driven.html");
  EXPECT_THAT(printed.out.substr(0, 1000), HasSubstr("<title>b,&lt;,a a,&lt;,b true</title>")) << printed.err;
}

TEST_F(Report, ShowsPredictionsAsSuchAndAnEmptyDatabaseAsEmpty) {
  output("report -o empty.html");
  EXPECT_THAT(read("empty.html"), HasSubstr("no results yet"));
  write("w.toml", two_stencils);
  output("tune w.toml --only line/short");
  output("report -o report.html");
  EXPECT_THAT(read("report.html"), AllOf(HasSubstr("Nothing here was measured"), Not(HasSubstr("<svg"))));
  expect_refusal("report -o t.db", 2, "the database itself");
}

TEST(Charts, LeaveOutWhatALogarithmicAxisCannotShow) {
  const auto chart_of = [](std::vector<ChartPoint> points) {
    return figure({"title", {"x", true}, {"y"}, {{"series", Series::Style::dots, 0, std::move(points)}}}).markup;
  };
  EXPECT_EQ(chart_of({{0, 1}, {1, NAN}}), "");
  EXPECT_THAT(chart_of({{0, 1}, {4, 0}}), HasSubstr(R"(cx="58.0" cy="288.0")"));
}

}  // namespace
}  // namespace tiletune::cli

// Drives the real `tiletune` through a shell, as a user would, in a scratch folder and with no GPU in sight.
#pragma once

#include <fmt/core.h>
#include <sys/wait.h>

#include <nlohmann/json.hpp>

#include "tests/support/scratch.hpp"

namespace tiletune::cli {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

struct Printed {
  int status = 0;
  std::string out;
  std::string err;
};

class CommandLine : public ::testing::Test {
 protected:
  /// The default database is t.db.
  Printed shell(const std::string& command) {
    const std::filesystem::path programs = std::filesystem::read_symlink("/proc/self/exe").parent_path();
    const int status = std::system(
        fmt::format("cd '{}' && export PATH='{}':\"$PATH\" TILETUNE_DB=t.db CUDA_VISIBLE_DEVICES= && ({}) >.out 2>.err",
                    folder.path().string(), programs.string(), command)
            .c_str());
    return {WEXITSTATUS(status), test::contents(folder / ".out"), test::contents(folder / ".err")};
  }

  /// The standard output of a command that must succeed.
  std::string output(const std::string& arguments) {
    const Printed printed = shell("tiletune " + arguments);
    EXPECT_EQ(printed.status, 0) << arguments << "\n" << printed.err;
    return printed.out;
  }

  nlohmann::json json(const std::string& arguments) { return nlohmann::json::parse(output(arguments + " --json")); }

  void expect_refusal(const std::string& arguments, int status, const std::string& cause) {
    const Printed printed = shell("tiletune " + arguments);
    EXPECT_EQ(printed.status, status) << arguments;
    EXPECT_EQ(printed.out, "") << arguments;
    EXPECT_THAT(printed.err, AllOf(StartsWith("tiletune: "), HasSubstr(cause))) << arguments;
    EXPECT_EQ(std::ranges::count(printed.err, '\n'), 1) << printed.err;
  }

  void write(const std::string& name, const std::string& text) { write_file(folder / name, text); }
  std::string read(const std::string& name) { return test::contents(folder / name); }
  bool exists(const std::string& name) { return std::filesystem::exists(folder / name); }

  test::ScratchFolder folder;
};

/// One member of each object in an array.
inline std::vector<nlohmann::json> column(const nlohmann::json& array, const char* member) {
  std::vector<nlohmann::json> values;
  for (const nlohmann::json& object : array) values.push_back(object.at(member));
  return values;
}

}  // namespace tiletune::cli

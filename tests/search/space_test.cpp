#include "search/space.hpp"

#include <gmock/gmock.h>

#include "tests/search/spaces.hpp"
#include "tiletune/error.hpp"

namespace tiletune::search {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Space, ListsValidConfigsInOrder) {
  Space space = cube(2, 3);
  space.require("the first is not the larger", [](const Config& c) { return c.index[0] <= c.index[1]; });
  std::vector<std::string> texts;
  for (const Config& config : space.configs()) texts.push_back(space.text(config));
  EXPECT_THAT(texts, testing::ElementsAre("a=1 b=1", "a=1 b=2", "a=1 b=3", "a=2 b=2", "a=2 b=3", "a=3 b=3"));
  EXPECT_EQ(space.violation(space.parse("a=2 b=1")), "the first is not the larger");
}

TEST(Space, AdjustsOnlyWhatItMayAndAsLittleAsItCan) {
  Space space = cube(1, 9);
  Axis free = counting_axis("b", 5);
  free.adjustable = true;
  space.add(free);
  space.require("the first is not the larger", [](const Config& c) { return c.index[0] <= c.index[1]; });
  EXPECT_EQ(space.adjusted(space.parse("a=3 b=4")), space.parse("a=3 b=4"));
  EXPECT_EQ(space.adjusted(space.parse("a=3 b=1")), space.parse("a=3 b=3"));
  EXPECT_EQ(space.adjusted(space.parse("a=6 b=1")), std::nullopt);
}

TEST(Space, PrunesAsSoonAsAConstraintCanBeChecked) {
  Space space;
  int checks = 0;
  for (std::size_t axis = 0; axis < 30; ++axis) {
    space.add(counting_axis("x" + std::to_string(axis), 10));
    space.require("it is the last", [&, axis](const Config& c) { return ++checks, c.index[axis] == 9; });
  }
  EXPECT_EQ(space.configs().size(), 1U);
  EXPECT_EQ(checks, 300);
}

TEST(Space, AConstraintBeforeAnyAxisCanEmptyIt) {
  Space space;
  space.require("the target has tensor cores", [](const Config&) { return false; });
  space.add(counting_axis("a", 3));
  EXPECT_THAT(space.configs(), testing::IsEmpty());
}

TEST(Space, NamesTheConstraintThatEmptiesIt) {
  Space space = cube(2, 3);
  space.require("the first is the largest", [](const Config& c) { return c.index[0] == 2; });
  EXPECT_EQ(space.obstacle(), std::nullopt);
  space.prune("the second is larger", [](const Config& c) { return c.index[1] > c.index[0]; });
  space.require("the second is the least", [](const Config& c) { return c.index[1] == 0; });
  EXPECT_EQ(space.obstacle(), "the second is larger");
}

TEST(Space, SamplesAboveTheLimit) {
  for (const int axes : {3, 12}) {
    Space space = cube(axes, 10);
    space.require("they differ", [](const Config& c) { return c.index[0] != c.index[2]; });
    const std::vector<Config> sample = space.configs(200, 1);
    EXPECT_EQ(sample.size(), 200U);
    EXPECT_EQ(std::ranges::adjacent_find(sample, std::greater_equal{}), sample.end());
    EXPECT_TRUE(std::ranges::none_of(sample, [&](const Config& c) { return space.violation(c).has_value(); }));
    EXPECT_EQ(sample.back().index[0], 9) << "a sample reaches the whole space, not only its start";
    EXPECT_EQ(sample, space.configs(200, 1));
    EXPECT_NE(sample, space.configs(200, 2));
  }
}

TEST(Space, ParsesItsOwnTextInAnyOrder) {
  const Space space = cube(3, 4);
  for (const Config& config : space.configs()) EXPECT_EQ(space.parse(space.text(config)), config);
  EXPECT_EQ(space.text(space.parse(" c=4, a=1  b=2")), "a=1 b=2 c=4");
}

TEST(Space, APruneBindsTheSearchButNotAChosenConfig) {
  for (const int axes : {2, 12}) {  // listed, and sampled
    Space space = cube(axes, 10);
    space.prune("the first is small", [](const Config& c) { return c.index[0] < 2; });
    space.require("the second is small", [](const Config& c) { return c.index[1] < 2; });
    EXPECT_EQ(space.violation(space.parse("a=9")), "the first is small");
    EXPECT_EQ(space.violation(space.parse("a=9"), Rules::required), std::nullopt);
    EXPECT_EQ(space.violation(space.parse("a=9 b=9"), Rules::required), "the second is small");
    EXPECT_EQ(space.configs(200).back().index[0], 1);
    const Config last = space.configs(200, 0, Rules::required).back();
    EXPECT_EQ(last.index[0], 9);
    EXPECT_LT(last.index[1], 2);
  }
}

TEST(Space, FillsInDefaultsAndKnowsFormerNames) {
  Space space = cube(2, 4);
  space.last_axis().default_index = 2;
  space.last_axis().former_names = {"old"};
  EXPECT_EQ(space.text(space.parse("a=2")), "a=2 b=3");
  EXPECT_EQ(space.text(space.parse("old=4")), "a=1 b=4");
  EXPECT_EQ(space.text(space.parse("old=4", space.parse("a=2 b=1"))), "a=2 b=4");
  EXPECT_THAT([&] { (void)space.parse("old=1 b=2"); }, ThrowsMessage<Error>(HasSubstr("twice")));
}

TEST(Space, NamesWhatIsWrongWithAText) {
  Space space;
  space.add({"load_path", {0, 1}, {"global", "texture"}});
  space.add({"tile", {16, 64}, {"16", "64"}});
  for (const auto& [text, message] : {std::pair{"load_pth=global", "did you mean 'load_path'?"},
                                      {"load_path=textur", "did you mean 'texture'?"},
                                      {"tile=136", "choose one of 16, 64"},
                                      {"load_path", "has no value"},
                                      {"load_path=global load_path=texture", "twice"}}) {
    const std::string given = text;
    EXPECT_THAT([&] { (void)space.parse(given); }, ThrowsMessage<Error>(HasSubstr(message)));
  }
}

TEST(Space, RefusesAmbiguousAxes) {
  Space space = cube(1, 2);
  EXPECT_THROW(space.add(counting_axis("a", 2)), Error);
  EXPECT_THROW(space.add({"b", {1, 1}, {"1", "1"}}), Error);
  EXPECT_THROW(space.add({"b", {}, {}}), Error);
}

}  // namespace
}  // namespace tiletune::search

#include "tuner/launch/run.hpp"

#include <cstring>
#include <limits>

#include "search/random.hpp"
#include "support/archive.hpp"
#include "tests/tuner/launch/samples.hpp"

namespace tiletune::launch {
namespace {

using testing::ElementsAre;

struct Words {
  std::int64_t at[32];
};

struct Recorder final : Backend {
  void encode(const TensorView& view, void* /*map*/) override { views.push_back(view); }
  BoundTexture bind(const TextureRange& range) override { return ranges.push_back(range), BoundTexture{7, 3}; }
  void launch(const Launch& launch, const void* argument) override {
    entries.push_back(launch.entry);
    std::memcpy(&arguments.emplace_back(), argument, sizeof(Words));
  }

  std::vector<std::string> entries;
  std::vector<Words> arguments;
  std::vector<TensorView> views;
  std::vector<TextureRange> ranges;
};

Launch launch_with(std::string entry, std::vector<Slot> slots) {
  Launch launch{.entry = std::move(entry), .slots = std::move(slots)};
  launch.set_argument(Words{});
  return launch;
}

std::int64_t number(const void* pointer) { return reinterpret_cast<std::int64_t>(pointer); }

const Signature ranged_gemm = signature_of(Gemm{.m = {9, 16}, .n = 8, .k = 8, .add_c = true});

Plan gemm_plan() {
  const auto operand = [](const char* name) { return ranged_gemm.operand_named(name); };
  const int alpha = ranged_gemm.scalar_named("alpha");
  const slot::TensorMap a_map{
      .base = {operand("a")}, .axes = {{8, 0, 8}, {16, 32, 4, true}, {1, 5, 1}}, .swizzle_bytes = 32};
  return {
      .passes = {{.launches = {launch_with("gemm", {{0, slot::Pointer{operand("d"), false, 8}},
                                                    {8, slot::Pointer{operand("c"), false, 8}},
                                                    {16, slot::Pointer{.offset_bytes = 256}},
                                                    {24, slot::Size{}},
                                                    {32, slot::Scalar{alpha, Type::f32}},
                                                    {40, slot::Scalar{alpha, Type::f64}},
                                                    {48, slot::Texture{{operand("b")}, 16}},
                                                    {128, a_map},
                                                    {128, slot::TensorMap{.base = {operand("c")}, .axes = {{8}}}}})}}},
      .workspace_bytes = 1024};
}

TEST(Run, FillsEverySlotFromTheCall) {
  const GemmArguments arguments{address(1), address(2), address(3), address(4),        nullptr,
                                1.5,        0,          11,         {address(5), 1024}};
  Recorder recorder;
  run(gemm_plan(), ranged_gemm, call_of(ranged_gemm, arguments), recorder);

  EXPECT_THAT(std::span(recorder.arguments.at(0).at, 8),
              ElementsAre(number(address(4, 8)), 0, number(address(5, 256)), 11, 0x3fc00000, 0x3ff8000000000000, 7, 3));
  ASSERT_EQ(recorder.views.size(), 1) << "C is not touched when beta is 0";
  EXPECT_THAT(recorder.views[0].extents, ElementsAre(8, 11, 1, 0, 0));
  EXPECT_THAT(recorder.views[0].stride_bytes, ElementsAre(4, 32, 352, 0, 0));
  EXPECT_EQ(recorder.ranges.at(0).end, address(2, 256));
}

TEST(Run, GivesNoTextureOfAFieldThatIsSpreadTooFar) {
  const Signature signature = signature_of(Stencil{.shape = {8, 16}, .update = "u.next = u[1,0]"});
  const Plan plan{.passes = {{.launches = {launch_with("sweep", {{0, slot::Texture{{0}, 4}}})}}}};
  Field u{"u", address(1), address(2), {std::int64_t{1} << 26, 1}};
  Recorder recorder;
  run(plan, signature, call_of(signature, StencilArguments{.fields = {&u}}), recorder);
  EXPECT_THAT(std::span(recorder.arguments.at(0).at, 2), ElementsAre(0, 0));
  EXPECT_TRUE(recorder.ranges.empty());
}

TEST(Run, NumbersTheStepsOfEachLaunch) {
  const Signature signature = signature_of(Stencil{.shape = {8}, .update = "u.next = u + step()"});
  const auto launch = [](int ahead) { return launch_with("sweep", {{0, slot::Step{Type::f64, ahead}}}); };
  const Plan plan{.passes = {{1, {launch(0)}}, {.depth = 4, .launches = {launch(0), launch(3)}, .swaps = false}}};
  Field u{"u", address(1), address(2)};
  const auto call_from = [&](double first) {
    return call_of(signature, StencilArguments{.fields = {&u}, .params = {{"step()", first}}, .steps = 9});
  };
  Recorder recorder;
  run(plan, signature, call_from(10), recorder);
  std::vector<double> numbers(recorder.arguments.size());
  std::ranges::transform(recorder.arguments, numbers.begin(),
                         [](const auto& words) { return std::bit_cast<double>(words.at[0]); });
  EXPECT_THAT(numbers, ElementsAre(10, 11, 14, 15, 18));

  EXPECT_NO_THROW(check(signature, call_from(0x1p24 - 8)));
  for (const double first : {0x1p24 - 7, -1.0, 0.5, HUGE_VAL, std::nan("")})
    EXPECT_THROW(check(signature, call_from(first)), Error) << first;
}

TEST(Run, AlternatesBuffersAndSkipsWhatIsEmpty) {
  const Signature signature = signature_of(Stencil{.shape = {8, 16}, .update = "u.next = u[1,0]"});
  const std::vector<Slot> slots{{0, slot::Pointer{0}}, {8, slot::Pointer{0, true}}, {16, slot::Stride{0, 0}}};
  Launch nothing = launch_with("nothing", {});
  nothing.grid.y = 0;
  const Plan plan{.setup = {launch_with("setup", slots), nothing},
                  .passes = {{1, {launch_with("one", slots)}}, {4, {launch_with("four", slots)}}}};
  Field u{"u", address(1), address(2), {20, 1}};

  Recorder recorder;
  run(plan, signature, call_of(signature, StencilArguments{.fields = {&u}, .steps = 0}), recorder);
  run(plan, signature, call_of(signature, StencilArguments{.fields = {&u}, .steps = 9}), recorder);
  ASSERT_THAT(recorder.entries, ElementsAre("setup", "one", "four", "four"));
  EXPECT_THAT(std::span(recorder.arguments[1].at, 3), ElementsAre(number(address(1)), number(address(2)), 20));
  EXPECT_THAT(std::span(recorder.arguments[2].at, 3), ElementsAre(number(address(2)), number(address(1)), 20));
  EXPECT_EQ(recorder.arguments[3].at[1], number(address(2)));
}

TEST(Run, KeepsTheBuffersPlacesAndHoldsBackAPointerUntilTheLastPass) {
  const Signature signature = signature_of(Stencil{.shape = {8, 16}, .update = "u.next = u[1,0]"});
  const std::vector<Slot> slots{{0, slot::Pointer{0}}, {8, slot::Pointer{.operand = 0, .last_pass_only = true}}};
  const Plan plan{.passes = {{1, {launch_with("one", slots)}}, {4, {launch_with("four", slots)}, 1, false}}};
  Field u{"u", address(1), address(2)};

  Recorder recorder;
  run(plan, signature, call_of(signature, StencilArguments{.fields = {&u}, .steps = 9}), recorder);
  ASSERT_THAT(recorder.entries, ElementsAre("one", "four", "four"));
  EXPECT_THAT(std::span(recorder.arguments[0].at, 2), ElementsAre(number(address(1)), 0));
  EXPECT_THAT(std::span(recorder.arguments[1].at, 2), ElementsAre(number(address(2)), 0));
  EXPECT_THAT(std::span(recorder.arguments[2].at, 2), ElementsAre(number(address(2)), number(address(2))));
}

TEST(Run, CountsStepsFromZeroAndHoldsBackALaunchUntilTheLastPass) {
  const Signature signature = signature_of(Stencil{.shape = {8}, .update = "u.next = u[1]"});
  Launch finish = launch_with("finish", {{0, slot::Step{Type::i64, 1}}});
  finish.last_pass_only = true;
  const Plan plan{.passes = {{1, {launch_with("sweep", {{0, slot::Step{Type::i64}}}), finish}}}};
  Field u{"u", address(1), address(2)};

  Recorder recorder;
  run(plan, signature, call_of(signature, StencilArguments{.fields = {&u}, .steps = 2}), recorder);
  ASSERT_THAT(recorder.entries, ElementsAre("sweep", "sweep", "finish"));
  for (std::size_t launch = 0; launch < 3; ++launch) EXPECT_EQ(recorder.arguments[launch].at[0], launch);
}

TEST(Run, PointsToTheFirstCellOfAHalo) {
  const Signature signature =
      signature_of(Stencil{.shape = {8, 16}, .boundary = {Boundary::halo}, .update = "u.next = u[-2,-1]"});
  const Plan plan{.passes = {{1, {launch_with("sweep", {{0, slot::Pointer{.operand = 0, .from_halo = true}}})}}}};
  Field u{"u", address(1), address(2), {20, 1}};

  Recorder recorder;
  run(plan, signature, call_of(signature, StencilArguments{.fields = {&u}}), recorder);
  EXPECT_EQ(recorder.arguments.at(0).at[0], number(address(1)) - 41 * sizeof(float));
}

TEST(Schedule, IsTheCheapestOfTheRightParity) {
  search::Random random(2);
  for (int trial = 0; trial < 60; ++trial) {
    Plan plan{.passes = {{}}};
    for (int depth = 2; depth <= 7; ++depth)
      if (random.below(2) == 0) plan.passes.push_back({depth, {}, 1 + random.uniform() * depth, random.below(3) > 0});

    // By steps, then by the parity of the number of swaps.
    constexpr double never = std::numeric_limits<double>::infinity();
    std::vector<std::array<double, 2>> least{{0, never}};
    for (int steps = 1; steps < 250; ++steps) {
      least.push_back({never, never});
      for (const Pass& pass : plan.passes)
        for (int odd = 0; odd < 2 && pass.depth <= steps; ++odd)
          least[steps][odd] = std::min(least[steps][odd], least[steps - pass.depth][odd ^ pass.swaps] + pass.cost);

      std::int64_t depth = 0, count = 0;
      double cost = 0;
      for (const Repeat& repeat : schedule(plan, steps)) {
        depth += repeat.count * plan.passes[repeat.pass].depth;
        count += plan.passes[repeat.pass].swaps ? repeat.count : 0;
        cost += static_cast<double>(repeat.count) * plan.passes[repeat.pass].cost;
      }
      ASSERT_EQ(depth, steps);
      ASSERT_EQ(count % 2, steps % 2);
      ASSERT_NEAR(cost, least[steps][steps % 2], 1e-9) << "trial " << trial << ", " << steps << " steps";
    }
  }
}

TEST(Schedule, TakesAnyNumberOfSteps) {
  EXPECT_THAT(schedule({.passes = {{}, {10, {}, 2}}}, 1'000'000'000'001),
              ElementsAre(Repeat{0, 1}, Repeat{1, 100'000'000'000}));
}

TEST(Schedule, EndsInPlaceOnlyWhereThatBeatsACopy) {
  EXPECT_THAT(schedule_in_place({.passes = {{}, {4, {}, 1}}}, 13), ElementsAre(Repeat{0, 1}, Repeat{1, 3}));
  EXPECT_THAT(schedule_in_place({.passes = {{}, {3, {}, 1}}}, 13), testing::IsEmpty());
  EXPECT_THAT(schedule_in_place({.passes = {{}}}, 13), testing::IsEmpty());
  EXPECT_THAT(schedule_in_place({.passes = {{}, {8, {}, 1}, {9, {}, 1}}}, 9), ElementsAre(Repeat{0, 1}, Repeat{1, 1}));
  EXPECT_THAT(schedule_in_place({.passes = {{}, {4, {}, 1}, {9, {}, 1}}}, 9), testing::IsEmpty());
}

TEST(Codec, RoundTripsAndRefusesDamage) {
  const Signature signature = signature_of(Gemm{.m = {9, 16}, .n = 8, .k = 8, .bias = true});
  EXPECT_EQ(archive::decode<Signature>(archive::encode(signature)), signature);
  const std::string bytes = archive::encode(gemm_plan());
  EXPECT_EQ(archive::decode<Plan>(bytes), gemm_plan());
  EXPECT_THROW(archive::decode<Plan>(bytes + "x"), Error);
  for (std::size_t size = 0; size < bytes.size(); ++size)
    ASSERT_THROW(archive::decode<Plan>(bytes.substr(0, size)), Error);
}

}  // namespace
}  // namespace tiletune::launch

// Boundary pairs, fields' own options, points, reductions, batches and ghosts.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <set>

#include "tests/problems/stencil/language/evaluated.hpp"
#include "tests/problems/stencil/language/numpy_cases.hpp"
#include "tests/support/scratch.hpp"

namespace tiletune::stencil {
namespace {

using testing::AllOf, testing::ElementsAre, testing::HasSubstr;

/// `keys` is JSON without its braces, and with single quotes.
Problem stated(std::string keys, const std::string& update) {
  std::ranges::replace(keys, '\'', '"');
  return problems_of(spec_from_json_text(fmt::format(R"({{"stencil": {{{}, "update": "{}"}}}})", keys, update)))
      .front();
}

std::string refusal_with(const std::string& keys, const std::string& update) {
  return test::message_of(Error::Kind::bad_input, [&] { stated(keys, update); });
}

std::vector<std::int64_t> strides_of(const Operand& operand) {
  std::vector<std::int64_t> strides(operand.axes.size());
  std::ranges::transform(operand.axes, strides.begin(), &OperandAxis::stride);
  return strides;
}

TEST(StencilSolvers, MatchNumPy) {
  std::vector<NumPyCase> cases = NumPyCase::all();
  EXPECT_EQ(cases.size(), 36);
  for (NumPyCase& each : cases) {
    advance(*each.problem.as<Grid>(), each.operands, each.scalars, each.problem.signature.steps);
    each.expect_numpys_results();
  }
}

TEST(StencilSolvers, SurviveBeingStored) {
  for (const NumPyCase& each : NumPyCase::all()) {
    const Spec again = spec_from_json_text(to_json_text(each.problem.spec));
    EXPECT_EQ(again, each.problem.spec) << each.problem.key;
    EXPECT_EQ(problems_of(again).front().key, each.problem.key);
  }
}

TEST(StencilSolvers, AnOddSideNegatesAZero) {
  const Stencil stencil{
      .shape = {2}, .update = "u.next = 1/u[-1]", .sides = {{Boundary::odd_reflect, Boundary::clamp}}};
  EXPECT_THAT(evaluated<float>(stencil, {{"u", {0, 1}}})["u"], ElementsAre(-INFINITY, INFINITY));
}

TEST(StencilSolvers, FindPointsAnywhereInALongRow) {
  const Problem problem = stated("'shape': [600], 'boundary': 'periodic'",
                                 "s = inject(src); u.next = s[2]; rec.sample = u.next + index(0)");
  std::vector<float> u(600), values{1, 2, 0x1p24, 1, 1}, samples(3);
  std::vector<std::int64_t> sources{1, 257, 258, 258, 258}, receivers{599, 255, 256};
  std::vector<Buffers> operands{{u.data(), nullptr, {1}},
                                {sources.data(), nullptr, {}, 5},
                                {values.data(), nullptr, {}, 5},
                                {receivers.data(), nullptr, {}, 3},
                                {samples.data(), nullptr, {}, 3}};
  advance(*problem.as<Grid>(), operands, {}, 1);
  // Sources on one cell add in their order, so each 1 is lost.
  EXPECT_THAT(samples, ElementsAre(600, 257, 0x1p24 + 256));
  EXPECT_EQ(std::ranges::count(u, 0), 597);
}

TEST(StencilSolvers, GiveSamplesAndReductionsTheEarliestStage) {
  const Program program = stated("'shape': [8]",
                                 "u.next = u[1]; a.sum = u.next; b.max = u.next[1]; r.sample = u[2]; v.next = v; "
                                 "q.sample = u.next[-1] + v.prev")
                              .as<Grid>()
                              ->program;
  EXPECT_EQ(program.stages.size(), 2);
  EXPECT_THAT((std::array{program.reductions[0].stage, program.reductions[1].stage, program.points[0].stage,
                          program.points[1].stage, program.fields[1].stage}),
              ElementsAre(0, 1, 0, 1, 1));
}

TEST(StencilSolverMistakes, InTheUpdateHaveAPlace) {
  std::string many_sets = "u.next = u", many_offsets = "s = inject(src); u.next = u";
  for (int set = 0; set <= max_point_sets; ++set) many_sets += fmt::format(" + inject(s{})", set);
  for (int at = 0; at <= max_injections; ++at) many_offsets += fmt::format(" + s[{},{}]", at / 8, at % 8);
  const std::vector<std::array<std::string, 4>> cases{
      {"", "u.next = series(2)", "column 17", "write series(w)"},
      {"", "u.next = inject(src[0,1])", "column 20", "write inject(src)"},
      {"", "u.next = u + series(u)", "column 21", "'u' is a field, and cannot be a series too"},
      {"", "u.next = series(w) + w", "column 22", "write series(w)"},
      {"", "u.next = inject(s) + s", "column 22", "write inject(s)"},
      {"", "u.next = inject(s); s.sample = u", "column 21", "is a set of sources, and cannot be a set of receivers"},
      {"", "w = series(w); u.next = w", "column 1", "'w' is a series; assign to another name"},
      {"", "f(a) = a*series(w)", "column 10", "pass 'series' as an argument"},
      {"", "u.next = injekt(s)", "column 10", "did you mean 'inject'?"},
      {"", "n.sum = u; u.next = u/n", "column 23", "device param"},
      {"", "u.next = u/u.max", "column 12", "known only after the call"},
      {"", "r.sample = u; u.next = r", "column 24", "samples are only written"},
      {"", "n.sum = u; n.max = u", "column 12", "'n' is assigned twice"},
      {"", "v.next = u; u.max = u", "column 13", "'u' is a field, and cannot be a reduction"},
      {"", "n.sum[0,1] = u", "column 1", "a reduction has no offset"},
      {"", "n.smu = u", "column 3", "did you mean 'sum'?"},
      {"", "n.sum = 1", "column 1", "names no field"},
      {"", "u.next = u; n.sum = u.next[0,1] - u.prev", "column 35", "old.next = u.prev"},
      {"", many_sets, "column 125", "the limit is 8"},
      {"", many_offsets, "column 12", "the limit of 32"},
      {", 'fields': {'d': {'axes': [0]}}", "u.next = u; d.next = u", "column 13", "can only be read"},
      {", 'boundary': 'odd_mirror'", "u.next = u[3,0] + u[4,0]", "column 19",
       "4 cells across the odd_mirror side of axis 0"},
      {", 'boundary': [['reflect', 'clamp']]", "s = u[8,0] + u[-2,0]; u.next = s[-2,0]", "column 32", "more than 4"},
      {", 'boundary': [['halo', 'clamp']]", "u.next = u; v.next = u.next[1,0] + u.next[-1,0]", "column 36",
       "set 'ghosts'"},
  };
  for (const auto& [keys, update, place, message] : cases)
    EXPECT_THAT(refusal_with("'shape': [4, 8]" + keys, update), AllOf(HasSubstr(place + ":"), HasSubstr(message)))
        << update;
  EXPECT_THAT(refusal_with("'shape': [2, 2, 2, 2]", "u.next = u[1,1,0,0] + u[0,0,1,-1]"),
              AllOf(HasSubstr("column 32:"), HasSubstr("keep one as a batch")));
}

TEST(StencilSolverMistakes, InTheKeysHaveARemedy) {
  const std::vector<std::array<std::string, 2>> cases{
      {"'boundary': [['periodic', 'clamp']]", "only one side of axis 0 periodic"},
      {"'boundary': [['clamp', 'clamp', 'clamp']]", "its low rule and its high one"},
      {"'boundary': ['clamp', 'mirror', 'clamp', 'mirror']", "two sides in a list of their own"},
      {"'boundary': 'clamp(1)'", "only a constant takes a value"},
      {"'boundary': 'constant(1'", "such as constant(1.5)"},
      {"'boundary': 'constant(one)'", "no number"},
      {"'boundary': 'odd_miror'", "did you mean 'odd_mirror'?"},
      {"'boundary': 'clamp', 'sides': 'clamp'", "keep one"},
      {"'fields': {'dammp': {'type': 'u8'}}", "did you mean 'damp'?"},
      {"'fields': {'damp': {'typ': 'u8'}}", "did you mean 'type'?"},
      {"'fields': {'damp': 'u8'}", "where a table belongs"},
      {"'fields': {'damp': {'type': 'i32'}}", "use u8, f16"},
      {"'fields': {'damp': {'axes': [2]}}", "up to 1"},
      {"'fields': {'u': {'boundary': 'clamp'}}", "the low side of axis 0 is clamp, but the stencil's is fixed"},
      {"'fields': {'damp': {'type': 'u8'}}, 'inputs': {'damp': [0, 256]}", "that u8 holds"},
      {"'fields': {'damp': {'type': 'f16'}}, 'inputs': {'damp': [0, 1e6]}", "that f16 holds"},
      {"'points': {'scr': 1}", "did you mean 'src'?"},
      {"'points': {'src': 1048577}", "up to 1048576"},
      {"'device_params': ['damp']", "no param; make it a param, or leave it out"},
      {"'ghosts': 2", "no side is a halo"},
      {"'boundary': 'halo', 'ghosts': -1", "up to 4096"},
      {"'boundary': 'halo', 'ghosts': 1", "a step reaches 2 cells into them and steps is 1; keep 2"},
      {"'boundary': 'halo', 'ghosts': 5, 'steps': 3", "keep 6, or take fewer steps"},
      {"'boundary': 'halo', 'steps': 3", "keep 6 of them and set 'ghosts'"},
      {"'boundary': 'halo', 'ghosts': 2, 'strides': [8, 1]", "and its ghosts overlap"},
  };
  for (const auto& [keys, message] : cases)
    EXPECT_THAT(refusal_with("'shape': [4, 8], " + keys, "u.next = damp*u[0,2] + inject(src)"), HasSubstr(message))
        << keys;
  EXPECT_THAT(refusal_with("'shape': [65536, 2, 2, 2]", "u.next = u[0,1,1,1]"), HasSubstr("over 65535 cells"));
}

TEST(StencilSolverKeys, SpellWhatChangesTheKernelAndNothingElse) {
  const std::string update = "u.next = a*d*u[0,1] + inject(src)", base = "'shape': [4, 8], 'params': {'a': 1}, ";
  const Problem problem =
      stated(base +
                 "'boundary': [['halo', 'constant(0.1)'], 'clamp'], 'ghosts': 2, 'device_params': ['a'], "
                 "'fields': {'d': {'type': 'u8', 'axes': [1]}, 'u': {'boundary': [['halo', 'mirror'], 'clamp']}}",
             update);
  const std::string rule =
      "boundary=halo/constant(0.1),clamp params=a d.type=u8 d.axes=[1] u.boundary=halo/mirror,clamp update: " + update;
  EXPECT_EQ(problem.key, "stencil f32 shape=4x8 steps=1 src.points=1 ghosts=2 device_params=a " + rule);
  EXPECT_EQ(problem.neighbourhood, "stencil f32 2d " + rule);

  EXPECT_EQ(stated(base + "'boundary': [['constant(0)', 'constant']], 'points': {'src': 0}, "
                          "'fields': {'d': {'type': 'f32', 'axes': [1, 0], 'boundary': 'constant'}}",
                   update)
                .key,
            stated(base + "'boundary': 'constant'", update).key);
  const std::string own = base + "'boundary': 'clamp', 'fields': {'u': {'boundary': 'constant'}}, 'boundary_value': ";
  EXPECT_NE(stated(own + "1", update).key, stated(own + "2", update).key);
}

TEST(StencilSolverLayout, FollowsTheAxisOfStrideOne) {
  const auto grid_with = [](const char* keys) { return *stated(keys, "u.next = u").as<Grid>(); };
  const Grid fortran = grid_with("'shape': [6, 5, 7], 'strides': [1, 6, 30]");
  EXPECT_EQ(fortran.row_axis, 0);
  EXPECT_EQ(fortran.row_alignment_bytes, 8);
  const Grid column = grid_with("'shape': [8, 1]");
  EXPECT_EQ(column.row_axis, 1);
  EXPECT_EQ(column.row_alignment_bytes, 16);
  EXPECT_EQ(grid_with("'shape': [4, 4], 'strides': [2, 8]").row_axis, 2);

  const Grid batched = *stated("'shape': [4, 5, 6, 7], 'strides': [1, 4, 20, 120]", "u.next = u[0,1,0,1]").as<Grid>();
  EXPECT_THAT(batched.stencil_axis, ElementsAre(0, 1, 3, 2));
  EXPECT_THAT((std::array{batched.batch, batched.batch_stride}), ElementsAre(6, 20));
  EXPECT_EQ(batched.row_axis, 0);
}

TEST(StencilSolverLayout, GivesEveryBufferItsGhosts) {
  const Problem problem = stated("'shape': [4, 10], 'boundary': [['fixed', 'halo'], ['halo', 'clamp']], 'ghosts': 6",
                                 "k.next = u[1,-1] + u[-4,4]; u.next = m*k.next[0,-1]; n.sum = u.next[0,-1]");
  EXPECT_EQ(problem.signature.most_steps, 2);
  for (const Operand& operand : std::span(problem.signature.operands).first(3)) {
    EXPECT_THAT(operand.axes, ElementsAre(OperandAxis{4, 16, false, 0, 6}, OperandAxis{10, 1, false, 6, 0}));
    EXPECT_EQ(operand.writes_halo, operand.name != "m");
    EXPECT_EQ(operand.alignment_bytes, 8);
  }
  EXPECT_EQ(stated("'shape': [4], 'boundary': 'halo', 'ghosts': 6", "s = inject(src); u.next = u + s[3]")
                .signature.most_steps,
            2);
  EXPECT_EQ(stated("'shape': [4], 'boundary': 'halo', 'ghosts': 1", "u.next = u").signature.most_steps, std::nullopt);
}

TEST(StencilSolverLayout, TakesOutTheAxesThatAFieldLacks) {
  const Problem problem = stated(
      "'shape': [3, 5, 7], 'strides': [48, 8, 1], 'inputs': {'a': [0, 255]}, 'fields': {'a': {'axes': [0, 2], "
      "'type': 'u8'}, 'b': {'axes': [0, 1], 'type': 'f64'}, 'c': {'type': 'f64'}}",
      "c.next = a + b");
  const std::vector<Operand>& operands = problem.signature.operands;
  EXPECT_THAT(strides_of(operands[1]), ElementsAre(8, 0, 1));
  EXPECT_THAT(strides_of(operands[2]), ElementsAre(6, 1, 0));
  EXPECT_THAT((std::array{operands[0].alignment_bytes, operands[1].alignment_bytes, operands[2].alignment_bytes}),
              ElementsAre(16, 4, 8));
  EXPECT_EQ(std::floor(operands[1].data_max), 255);
  EXPECT_EQ(problem.least_bytes, 105 * 8 + 21 + 15 * 8);
}

TEST(StencilSolverProblem, DescribesItself) {
  const Problem problem =
      stated("'shape': [4, 5, 6, 7], 'fields': {'d': {'axes': [3, 1], 'type': 'f16'}, 'u': {'type': 'u8'}}",
             "u.next = d*u[1,0,2,3] + series(w)*inject(src); rec.sample = u; top.max = u");
  EXPECT_THAT(problem.description,
              AllOf(testing::StartsWith(
                        "fields: u (read and written, u8), d (read-only, f16, along axes [1, 3])\n"
                        "series: w\nsources: src\nreceivers: rec\nreductions: top.max\nradius: 1 x 0 x 2 x 3\n"),
                    testing::EndsWith("bytes a cell: 2\n")));
}

}  // namespace
}  // namespace tiletune::stencil

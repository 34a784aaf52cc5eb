#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cmath>
#include <set>
#include <string>

#include "problems/stencil/grid.hpp"
#include "problems/stencil/language/parse.hpp"

namespace tiletune::stencil {
namespace {

using testing::HasSubstr;

/// The message of the bad_input that a stencil gets.
std::string refusal_of(const Stencil& stencil) {
  try {
    problem_of(stencil);
  } catch (const Error& error) {
    return error.kind() == Error::Kind::bad_input ? error.what() : "another kind of error";
  }
  return "accepted";
}

Stencil plane_with(const std::string& update) { return {.shape = {8, 8}, .update = update}; }

std::string repeated(const std::string& text, std::size_t count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

TEST(StencilMistakes, HaveALineAColumnACaretAndASuggestion) {
  Stencil stencil = plane_with("lap = u[0,1] - u  # diffusion\r\n\tu.next = u + alpah*lap\r\n");
  stencil.params = {{"alpha", 0.1}};
  EXPECT_EQ(refusal_of(stencil),
            "update line 2, column 15: 'alpah' is taken for a field, while the param 'alpha' is never used; did you "
            "mean 'alpha'?\n"
            "   u.next = u + alpah*lap \n"
            "                ^");
}

TEST(StencilLiterals, MayEndInTheSuffixOfC) {
  for (const Type type : {Type::f32, Type::f64}) {
    const auto key_of = [&](const char* update) {
      return problem_of({.shape = {8}, .type = type, .update = update}).key;
    };
    EXPECT_EQ(key_of("u.next = 0.1f*u + 2.F - .5f/1e-3f + 3f"), key_of("u.next = 0.1*u + 2 - 0.5/0.001 + 3"));
  }
}

TEST(StencilWarnings, NameAnOutputWhoseFixedBorderIsRead) {
  const auto warnings_for = [](const char* update, Boundary boundary = Boundary::fixed) {
    return problem_of({.shape = {8}, .boundary = {boundary}, .update = update}).warnings;
  };
  const char* two_steps = "k.next = u + 0.1*(u[-1] + u[1] - 2*u); u.next = u + 0.2*(k.next[-1] + k.next[1] - 2*k.next)";
  for (const char* update : {two_steps, "k.next = u[1]; u.next = u + k.next", "k.next = u[-2]; u.next = k.next[1]"}) {
    EXPECT_THAT(warnings_for(update),
                testing::ElementsAre(testing::AllOf(HasSubstr("u.next is computed from the fixed border of k.next"),
                                                    HasSubstr("local"))));
  }
  EXPECT_THAT(warnings_for(two_steps, Boundary::clamp), testing::IsEmpty());
  for (const char* update : {"k.next = 2*u; u.next = k.next[1]", "k.next = k + u[1]; u.next = k.next[1]",
                             "k.next = u[1]; u.next = k.next[-1]", "k.next = u[1]; u.next = k.next + u[1]"})
    EXPECT_THAT(warnings_for(update), testing::IsEmpty()) << update;
}

TEST(StencilMistakes, AreEachNamed) {
  const std::vector<std::array<std::string, 3>> cases{
      {"u.next = sqr(u)", "column 10", "did you mean 'sqrt'?"},
      {"u.next = u(0,1)", "column 10", "write [...] for an offset"},
      {"u.nxet = u", "column 3", "did you mean 'next'?"},
      {"lap = u; u.next = lpa", "column 19", "did you mean 'lap'?"},
      {"s = u; u.next = u", "column 1", "the local 's' is never used"},
      {"s = u", "column 1", "writes no field"},
      {"# nothing", "column 1", "writes no field"},
      {"u = u + 1", "column 1", "write u.next = ..."},
      {"s = 1; s = 2; u.next = s", "column 8", "'s' is assigned twice"},
      {"u.next = u\nu.next = u", "line 2, column 1", "'u' is assigned twice"},
      {"s = u; u.next = s.prev", "column 17", "'s' is a local"},
      {"s = u - u.prev; u.next = s[0,1]", "column 26", "'s' holds u.prev"},
      {"s = u[0,8]; t = s[0,8]; u.next = t[0,1]", "column 34", "'t' reaches 17 cells"},
      {"f(a) = a; u.next = u", "column 1", "the function 'f' is never used"},
      {"f(a, b) = a; u.next = f(u, u)", "column 6", "the argument 'b' is never used"},
      {"f(a, a) = a", "column 6", "two arguments are called 'a'"},
      {"f(a) = a; f(b) = b", "column 11", "defined twice"},
      {"f(a) = a + f(a)", "column 12", "calls itself"},
      {"f(a) = a + u", "column 12", "pass 'u' as an argument"},
      {"s = u; f(a) = a*s", "column 17", "pass 's' as an argument"},
      {"f(a) = a*index(0)", "column 10", "pass 'index' as an argument"},
      {"f(a) = a[0,1]", "column 8", "'a' is an argument"},
      {"f() = 1", "column 3", "the name of an argument"},
      {"u(0,1) = 1", "column 3", "assign as in u.next = ..."},
      {"f(a) = a; u.next = f(u, u)", "column 20", "give it 1"},
      {"limit(a) = a; u.next = limt(u)", "column 24", "did you mean 'limit'?"},
      {"u.next = step(u)", "column 15", "step() counts the steps done"},
      {"f(a) = a*step()", "column 10", "pass 'step' as an argument"},
      {"u.next = index(2)", "column 16", "counting up to 1"},
      {"u.next = index(-1)", "column 16", "an axis of the shape"},
      {"u.next = extent(0.5)", "column 17", "write extent(0)"},
      {"u.next = index(0, 1)", "column 17", "expected ')'"},
      {"u.next = 0 < u < 1", "column 16", "cannot be chained"},
      {"u.next = u == v != w", "column 17", "cannot be chained"},
      {"u.next = u[1]", "column 11", "1 number, but the shape has 2 axes"},
      {"u.next = u[0,9]", "column 14", "at most 8 cells"},
      {"u.next = u[0,1e300]", "column 14", "at most 8 cells"},
      {"u.next = u[i,j]", "column 12", "expected a whole number"},
      {"u.next = u[0,0.5]", "column 14", "expected a whole number"},
      {"u.next = u[0,1][1,0]", "column 16", "one pair of brackets"},
      {"u.next[0,1] = u", "column 1", "only the new value at the centre"},
      {"u.prev = u", "column 1", "only the new value at the centre"},
      {"u.next = u.next", "column 10", "read before it is assigned"},
      {"u.next = u.prev[0,1]", "column 10", "only at the centre"},
      {"u.next = c.prev", "column 10", "c never changes"},
      {"u.next = u; v.next = u.next[0,1] - u.prev", "column 36", "old.next = u.prev"},
      {"u.next = (u + 1", "column 10", "never closed"},
      {"u.next = u + 1)", "column 15", "closes nothing"},
      {"u.next = u[0,1)", "column 15", "cannot close"},
      {"u.next = u +\n", "line 1, column 13", "found the end of the update"},
      {"u.next = u\n + 1", "line 2, column 2", "end it with the operator"},
      {"u.next = u ? 1", "column 15", "expected ':'"},
      {"u.next = u and 1", "column 12", "write && and ||"},
      {"u.next = u if u else 0", "column 12", "condition ? a : b"},
      {"u.next = where(u, 1, 0)", "column 10", "condition ? a : b"},
      {"u.next = (u*u)[1,0]", "column 15", "name the value as a local"},
      {"u.next = np.sin(u)", "column 13", "write sin(...) alone"},
      {"u.next = tan(u)", "column 10", "sin(x)/cos(x)"},
      {"u.next = 1d-3*u", "column 11", "as in 1e-3"},
      {"u.next = w[step()]", "column 12", "series(w)"},
      {"u.next = 2 u", "column 12", "put an operator"},
      {"u.next = 0.5fu", "column 14", "a product needs '*'"},
      {"u.next = 2f.5*u", "column 12", "numbers are decimal"},
      {"u.next = 0,5*u", "column 11", "decimals with a point"},
      {"u.next = 1e39*u", "column 10", "beyond the range of f32"},
      {"u.next = u**2", "column 11", "write pow(x, y)"},
      {"u.next += 1", "column 8", "write the whole sum"},
      {"u.next = u \u2212 1", "column 12", "ASCII '-'"},
      {"u.next = \u03b1*u", "column 10", "not printable ASCII"},
      {"u.next = min(u)", "column 10", "give it 2 or more"},
      {"u.next = sqrt(u, 2)", "column 10", "give it 1"},
  };
  for (const auto& [update, place, message] : cases) {
    EXPECT_THAT(refusal_of(plane_with(update)), testing::AllOf(HasSubstr(place + ":"), HasSubstr(message))) << update;
  }
}

TEST(StencilMistakes, IncludeThoseAboutParamsAndInputs) {
  const auto with_param = [](const std::string& update) {
    return refusal_of({.shape = {8}, .params = {{"a", 1}}, .update = update});
  };
  EXPECT_THAT(with_param("u.next = c*u"), HasSubstr("the param 'a' is never used; use it or remove it"));
  EXPECT_THAT(with_param("a = 2; u.next = a*u"), HasSubstr("'a' is a param"));
  EXPECT_THAT(with_param("a.next = u"), HasSubstr("'a' is a param"));
  EXPECT_THAT(with_param("u.next = a[1]"), HasSubstr("'a' is a param"));
  EXPECT_THAT(refusal_of({.shape = {8}, .update = "t.next = t + power", .inputs = {{"powr", {0, 1}}}}),
              HasSubstr("did you mean 'power'?"));
  EXPECT_THAT(refusal_of({.shape = {8}, .update = "t.next = t", .inputs = {{"t", {1, 0}}}}),
              HasSubstr("the lesser first"));
}

TEST(StencilMistakes, IncludeThoseAboutTheGrid) {
  const std::string update = "u.next = u";
  const std::vector<std::pair<Stencil, std::string>> cases{
      {{.update = update}, "0 axes"},
      {{.shape = {2, 2, 2, 2, 2}, .update = update}, "5 axes"},
      {{.shape = {4, 0}, .update = update}, "at least 1"},
      {{.shape = {1L << 32, 1L << 32}, .update = update}, "too large"},
      {{.shape = {4}, .type = Type::f16, .update = update}, "use f32 or f64"},
      {{.shape = {4}, .steps = 0, .update = update}, "steps is 0"},
      {{.shape = {4}, .steps = 2, .boundary = {Boundary::halo}, .update = update}, "would go stale"},
      {{.shape = {4}, .boundary = {Boundary::halo}, .update = "u.next = u; v.next = u.next[1]"}, "across a halo"},
      {{.shape = {4}, .boundary = {Boundary::clamp, Boundary::clamp}, .update = update}, "2 boundaries for 1 axis"},
      {{.shape = {4, 4}, .update = update, .strides = {4}}, "1 strides for 2 axes"},
      {{.shape = {4, 4}, .update = update, .strides = {3, 1}}, "overlap"},
      {{.shape = {4, 4}, .update = update, .strides = {-4, 1}}, "at least 1"},
      {{.shape = {4, 4}, .update = update, .strides = {1L << 62, 1}}, "too large"},
      {{.shape = {4}, .update = update, .alignment = 12}, "power of two"},
      {{.shape = {4}, .type = Type::f64, .update = update, .alignment = 4}, "from 8 up"},
      {{.shape = {4}}, "no update"},
      {{.shape = {4}, .update = update, .weights = {{1}, {1}}}, "keep one"},
      {{.shape = {4}, .weights = {{2}, {1, 1}}}, "odd width"},
      {{.shape = {4, 4}, .weights = {{3}, {1, 1, 1}}}, "nested 1 deep"},
      {{.shape = {4}, .weights = {{3}, {1, 1}}}, "2 weights"},
      {{.shape = {4}, .weights = {{3}, {0, 0, 0}}}, "every weight is zero"},
      {{.shape = {4}, .weights = {{1}, {NAN}}}, "not finite"},
  };
  for (const auto& [stencil, message] : cases) EXPECT_THAT(refusal_of(stencil), HasSubstr(message));
}

TEST(StencilLimits, AreRefusedWithAShortMessage) {
  std::string many_fields = "u.next = u";
  for (int field = 0; field < max_fields; ++field) many_fields += " + c" + std::to_string(field);
  std::string doubling = "f0(a) = a*a + 1";
  for (int level = 1; level < 60; ++level) doubling += fmt::format("; f{0}(a) = f{1}(f{1}(a))", level, level - 1);
  const std::vector<std::pair<std::string, std::string>> cases{
      {doubling, "limit of 200000 copied values"},
      {"s = u" + repeated("-u", 30'000) + "; u.next = s" + repeated("+s[0,1]", 20'000),
       "limit of 200000 copied values"},
      {"u.next = u" + repeated(" + u", max_update_bytes), "the limit is 262144"},
      {"u.next = " + repeated("(", 100'000) + "u" + repeated(")", 100'000), "nested more than 100"},
      {"u.next = " + repeated("-", 100'000) + "u", "nested more than 100"},
      {"u.next = " + repeated("u ? 1 : ", 10'000) + "u", "nested more than 100"},
      {"u.next = " + repeated("u", 100'000), "name is too long"},
      {"s = u" + repeated("-u", 60'000) + "; u.next = s; v.next = u.next[0,1] + s", "limit of 100000 values"},
      {many_fields, "the limit is 32"},
  };
  for (const auto& [update, message] : cases) {
    EXPECT_THAT(refusal_of(plane_with(update)), testing::AllOf(HasSubstr(message), testing::SizeIs(testing::Lt(400))));
  }
}

TEST(StencilLimits, AdmitTheLargestWeightsAndHugeGrids) {
  const Problem problem =
      problem_of({.shape = {4096, 4096, 4096},
                  .type = Type::f64,
                  .weights = {{17, 17, 17}, std::vector<double>(17 * 17 * 17, -1.2345678901234567e-100)}});
  EXPECT_EQ(problem.as<stencil::Grid>()->program.stages.at(0).reads.size(), 17 * 17 * 17);
  EXPECT_EQ(problem.least_bytes, 0x1p36 * 16);
}

TEST(StencilKey, IgnoresWhatDoesNotChangeTheKernel) {
  const Stencil plain{.shape = {8, 9}, .params = {{"a", 1}}, .update = "u.next = u + a*(u[0,1] - 0.5)"};
  EXPECT_EQ(problem_of(plain).key,
            "stencil f32 shape=8x9 steps=1 boundary=fixed params=a update: u.next = u + a*(u[0,1] - 0.5)");
  const Stencil dressed{.shape = {8, 9},
                        .boundary = {Boundary::fixed, Boundary::fixed},
                        .params = {{"a", 2}},
                        .update = "\ufeff# heat\r\n;u.next=\n u[0,0] +  # on\n\n a * (u[ 0, +1 ]\n - 5e-1);\n",
                        .strides = {9, 1},
                        .alignment = 256,
                        .boundary_value = 3,
                        .inputs = {{"u", {2, 3}}}};
  EXPECT_EQ(problem_of(dressed).key, problem_of(plain).key);
  EXPECT_EQ(problem_of({.shape = {8}, .weights = {{3}, {0.1, 0, -2}}}).key,
            problem_of({.shape = {8}, .update = "u.next = 0.1*u[-1] - 2*u[1]"}).key);
}

TEST(StencilKey, TellsApartWhatDoes) {
  const Stencil base{.shape = {8, 9}, .boundary = {Boundary::constant}, .update = "u.next = a*u[0,1]"};
  std::vector<Stencil> variants(10, base);
  variants[1].shape = {9, 8};
  variants[2].steps = 2;
  variants[3].strides = {12, 1};
  variants[4].alignment = 4;
  variants[5].type = Type::f64;
  variants[6].boundary = {Boundary::constant, Boundary::clamp};
  variants[7].boundary_value = 1;
  variants[8].params = {{"a", 1}};
  variants[9].update = "u.next = a*u[1,0]";
  std::set<std::string> keys, kinds;
  for (const Stencil& variant : variants) {
    keys.insert(problem_of(variant).key);
    kinds.insert(problem_of(variant).neighbourhood);
  }
  EXPECT_EQ(keys.size(), 10);
  EXPECT_EQ(kinds.size(), 6);
}

TEST(StencilProblem, HasAnOperandForEachField) {
  const Signature signature = problem_of({.shape = {5, 6},
                                          .boundary = {Boundary::halo, Boundary::clamp},
                                          .params = {{"dt", 0.5}},
                                          .update = "u.next = dt*u[-2,1] - u.prev + m[1,0]; out.next = u",
                                          .inputs = {{"m", {2, 3}}}})
                                  .signature;
  EXPECT_THAT(signature.scalars, testing::ElementsAre(Scalar{"dt", 0.5}));
  EXPECT_EQ(signature.most_steps, 1);
  ASSERT_EQ(signature.operands.size(), 3);
  EXPECT_EQ(signature.operands[0], (Operand{.name = "u",
                                            .access = Access::update,
                                            .axes = {{5, 6, false, 2, 0}, {6, 1}},
                                            .stride_alignment_bytes = 8,
                                            .keeps_previous = true,
                                            .data_min = 0,
                                            .row_axis = 1}));
  EXPECT_EQ(signature.operands[1], (Operand{.name = "m",
                                            .axes = {{5, 6, false, 0, 1}, {6, 1}},
                                            .stride_alignment_bytes = 8,
                                            .data_min = 2,
                                            .data_max = 3,
                                            .row_axis = 1}));
  EXPECT_EQ(signature.operands[2].access, Access::write);
}

TEST(StencilProblem, HasAsFewStagesAsItsReadsAllow) {
  const auto stages = [](const std::string& update) {
    return problem_of(plane_with(update)).as<stencil::Grid>()->program.stages.size();
  };
  EXPECT_EQ(stages("v.next = v + u[0,1]; u.next = u + v.next"), 1);
  EXPECT_EQ(stages("a.next = a; b.next = a.next[0,1]; c.next = c; d.next = c.next[1,0]"), 2);
  EXPECT_EQ(stages("a.next = a; b.next = a.next[0,1]; c.next = b.next[0,1]"), 3);
}

TEST(StencilProblem, MayNameAFieldLikeAFunction) {
  EXPECT_EQ(problem_of(plane_with("max.next = max(max, exp)")).as<stencil::Grid>()->program.fields.size(), 2);
}

TEST(StencilProblem, DescribesItself) {
  const Problem problem = problem_of({.shape = {8, 8},
                                      .type = Type::f64,
                                      .params = {{"a", 1}, {"b", 2}},
                                      .update = "u.next = 2*u - u.prev + (a + b)*m*(u[0,-2] + u[1,0])"});
  EXPECT_EQ(describe(*problem.as<stencil::Grid>()),
            "fields: u (read and written, with .prev), m (read-only)\nparams: a, b\nradius: 1 x 2\n"
            "operations a cell: 6 (4 instructions, of which 2 FMA)\nbytes a cell: 32\n");
}

}  // namespace
}  // namespace tiletune::stencil

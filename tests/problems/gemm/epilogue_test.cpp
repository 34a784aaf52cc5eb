#include <gmock/gmock.h>

#include <map>
#include <numeric>

#include "problems/gemm/product.hpp"
#include "problems/gemm/routing.hpp"
#include "tests/kernel_templates/gemm/cases.hpp"
#include "tests/support/scratch.hpp"

namespace tiletune::gemm {
namespace {

using testing::AllOf, testing::DoubleNear, testing::ElementsAre, testing::HasSubstr;
using Values = std::map<std::string, double>;

Gemm sized(Gemm gemm) {
  gemm.m = 6;
  gemm.n = 8;
  gemm.k = 4;
  return gemm;
}

Problem fused(const Gemm& gemm) { return problems_of(sized(gemm)).at(0); }

std::string fault_in(const Gemm& gemm) {
  return test::message_of(Error::Kind::bad_input, [&] { fused(gemm); });
}

/// One element's outputs. `given` has the sums, the params and the arrays' elements, as in "bias.up".
Values outputs_of(Gemm gemm, const Values& given) {
  gemm.type = Type::f64;
  const Epilogue epilogue = *fused(gemm).as<Product>()->epilogue;
  std::vector<double> values(epilogue.code.size());
  Values outputs;
  for (std::size_t at = 0; at < values.size(); ++at) {
    using expression::Op;
    const expression::Node& node = epilogue.code[at];
    const auto [a, b, c] = node.operands;
    if (is_arithmetic(node.op)) values[at] = compute(node.op, values[a], values[b], values[c], Type::f64);
    if (node.op == Op::constant) values[at] = node.value;
    if (node.op == Op::param) values[at] = given.at(epilogue.params[node.index].name);
    if (node.op == Op::write) values[at] = outputs[epilogue.arrays[node.index].name] = values[a];
    if (node.op != Op::read) continue;
    values[at] = given.at(node.index == Epilogue::sums
                              ? std::array{"acc", "gate", "up"}[node.member]
                              : epilogue.arrays[node.index].name + std::array{"", ".gate", ".up"}[node.member]);
  }
  return outputs;
}

TEST(Epilogue, ActivationsHaveTheirPublishedValues) {
  const auto at = [](const std::string& function, double x) {
    return outputs_of({.epilogue = "d.out = " + function + "(acc)"}, {{"acc", x}}).at("d");
  };
  EXPECT_THAT((std::array{at("relu", -2), at("relu", 3)}), ElementsAre(0, 3));
  EXPECT_TRUE(std::isnan(at("relu", NAN)));
  EXPECT_NEAR(at("gelu", -1), -0.15865525393145707, 1e-15);
  EXPECT_NEAR(at("gelu_tanh", 2), 1.9545976940877750, 1e-14);
  EXPECT_NEAR(at("silu", 2), 1.7615941559557649, 1e-15);
  EXPECT_NEAR(at("sigmoid", -1), 0.2689414213699951, 1e-15);
}

TEST(Epilogue, HasLocalsFunctionsAndSeveralOutputs) {
  const char* text = "twice(a) = scale*a\n x = acc + bias[n]\n pre.out = twice(x); d.out = pre.out*w[m] - r[m,n]";
  EXPECT_EQ(outputs_of({.epilogue = text}, {{"acc", 1}, {"bias", 2}, {"scale", 2}, {"w", 5}, {"r", 7}}),
            (Values{{"pre", 6}, {"d", 23}}));
}

TEST(Epilogue, TheShorthandsMeanTheirFormulas) {
  const Values given{{"alpha", 2},  {"beta", 3},  {"acc", -1},       {"c", 5},    {"bias", 7},     {"gate", 1},
                     {"c.gate", 1}, {"c.up", 10}, {"bias.gate", -3}, {"up", 0.5}, {"bias.up", 100}};
  const auto d = [&](Activation activation) {
    return outputs_of({.add_c = true, .bias = true, .activation = activation}, given).at("d");
  };
  EXPECT_EQ(d(Activation::none), 20);
  EXPECT_NEAR(d(Activation::swiglu), 1.7615941559557649 * 131, 1e-12);
  EXPECT_NEAR(d(Activation::geglu), 1.9544997361036416 * 131, 1e-12);
}

TEST(Epilogue, GivesTheCallItsOperandsAndParams) {
  const Signature signature = fused({.epilogue = "p.out = s*gate + t*c[m,n] + x.up[e,n]; d.out = alpha*up*w[m]",
                                     .gated = Gated::halves,
                                     .experts = 3,
                                     .fields = {{"x", {.stride = 16}}, {"p", {Type::bf16, 5}}},
                                     .params = {{"t", 4}}})
                                  .signature;
  std::vector<std::string> operands;
  for (const Operand& operand : signature.operands) {
    operands.push_back(operand.name + " " + facts_of(operand.type).names[0]);
    for (const OperandAxis& axis : operand.axes)
      operands.back() += " " + std::to_string(axis.extent) + ":" + std::to_string(axis.stride);
  }
  EXPECT_THAT(operands, ElementsAre("a f32 1:0 6:4 4:1", "b f32 3:32 4:8 8:1", "c f32 1:0 6:4 4:1", "d f32 1:0 6:4 4:1",
                                    "x f32 3:16 8:1", "p bf16 1:0 6:5 4:1", "w f32 6:1", "offsets i32 3:1"));
  EXPECT_THAT(signature.scalars, ElementsAre(Scalar{"s", 1, false, true}, Scalar{"t", 4}, Scalar{"alpha", 1}));
  EXPECT_EQ(signature.operands[2].may_equal, 3);
}

TEST(Epilogue, IsDescribedWithWhatEachNameWasTakenFor) {
  EXPECT_EQ(fused({.epilogue = "p.out = acc + bias[n]; d.out = p.out + residual"}).description,
            "epilogue: p.out = acc + bias[n]; d.out = p.out + residual\ninputs: bias[n] (f32)\n"
            "outputs: d[m,n] (f32), p[m,n] (f32)\nparams: residual\n");
}

TEST(Epilogue, KeysFollowTheMeaningAndNotTheSpelling) {
  const std::string key = fused({.epilogue = "d.out = s*acc + r[m,n]"}).key;
  EXPECT_EQ(key, "gemm 6x8x4 f32 rrr epilogue: d.out = s*acc + r[m,n]");
  EXPECT_EQ(fused({.epilogue = "\n d.out=s * acc+r[ m, n ] # the rest",
                   .fields = {{"r", {Type::f32, 8}}},
                   .params = {{"s", 2}},
                   .inputs = {{"r", {1, 2}}}})
                .key,
            key);
  EXPECT_THAT(fused({.epilogue = "d.out = s*acc + r[m,n]", .fields = {{"r", {Type::u8, 9}}}}).key,
              AllOf(HasSubstr("r.type=u8"), HasSubstr("r.ld=9")));
  EXPECT_EQ(fused({.activation = Activation::swiglu, .gated = Gated::halves}).key,
            "gemm 6x8x4 f32 rrr activation=swiglu");
  EXPECT_EQ(fused({.experts = 5}).key, "gemm 6x8x4 f32 rrr experts=5");
  EXPECT_NE(fused({.experts = 5}).neighbourhood, fused({.batch = 5}).neighbourhood);
}

TEST(Epilogue, SurvivesJson) {
  for (const Spec& spec : fused_gemms(Type::f16)) {
    const Problem problem = problems_of(spec).back();
    EXPECT_EQ(spec_from_json_text(to_json_text(problem.spec)), problem.spec) << problem.key;
  }
}

TEST(Epilogue, LeavesAPlainGemmConstexpr) {
  constexpr Gemm gemm{.m = 2, .n = 3, .k = 4};
  constexpr GemmArguments arguments{.alpha = 2};
  EXPECT_EQ(problems_of(gemm).at(0).flops, 24 * arguments.alpha);
}

TEST(Epilogue, EachMistakeInTheTextHasAPlaceAndARemedy) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"d.out = acc + x[n,m]", "column 16: an epilogue sees only its own element"},
           {"d.out = acc + x[1]", "write [m], [n] or [m,n]"},
           {"d.out = acc + x[e,n]", "but there are none"},
           {"d.out = acc + x.up[n]", "only a gated product has parts"},
           {"d.out = acc + x[m] + x[n]", "read it as x[m]"},
           {"d.out = acc + x[m] + x", "read it as x[m]"},
           {"d.out = acc + x + x[m]", "'x' is a param; read it as x"},
           {"d.out = acc + bias", "write bias[n]"},
           {"d.out = acc + a[m,n]", "'a' is reserved"},
           {"offsets.out = acc; d.out = acc", "'offsets' is reserved"},
           {"d.out = acc[m,n]", "write it bare"},
           {"d.out = acc + d[m,n]", "'d' is the result"},
           {"d = acc", "'d' is the result"},
           {"d.next = acc", "an output is written name.out"},
           {"d.out[n] = acc", "an output has D's shape"},
           {"d.out = p.out; p.out = acc", "is read before it is assigned"},
           {"p.out = acc; d.out = p", "read it as p.out"},
           {"d.out = acc; d.out = 1", "assigned twice"},
           {"d.out = acc*x; x = 2", "'x' is a param already"},
           {"x = 2; d.out = acc", "the local 'x' is never used"},
           {"p.out = acc", "never writes D"},
           {"d.out = silu(gate)*up", "set gated"},
           {"d.out = gleu(acc)", "did you mean 'gelu'?"},
           {"f(x) = x + acc; d.out = f(acc)", "pass 'acc' as an argument"},
           {std::string(20000, ' '), "the limit is 16384"}}) {
    EXPECT_THAT(fault_in({.epilogue = text}), HasSubstr(message));
  }
  EXPECT_THAT(fault_in({.epilogue = "d.out = acc", .gated = Gated::halves}), HasSubstr("read gate and up"));
  EXPECT_THAT(fault_in({.epilogue = "d.out = up*x.up[m]", .gated = Gated::halves}), HasSubstr("write x.up[n]"));
}

TEST(Epilogue, HasLimits) {
  const auto sum_of = [](int count, const std::string& before, const std::string& after) {
    std::string text = "d.out = acc";
    for (int term = 0; term < count; ++term) text.append(" + ").append(before + std::to_string(term)).append(after);
    return Gemm{.epilogue = text};
  };
  EXPECT_EQ(fused(sum_of(11, "x", "[n]")).signature.operands.size(), 14);
  EXPECT_THAT(fault_in(sum_of(12, "x", "[n]")), HasSubstr("the limit of 12 arrays"));
  EXPECT_THAT(fault_in(sum_of(17, "x", "")), HasSubstr("the limit of 16 params"));
  EXPECT_THAT(fault_in(sum_of(513, "", "")), HasSubstr("the limit is 512"));
}

TEST(Epilogue, KeysThatDoNotGoTogetherAreRefused) {
  const char* text = "d.out = s*acc + x[n] + r[m,n]; p.out = acc";
  for (const auto& [gemm, message] : std::vector<std::pair<Gemm, std::string>>{
           {{.bias = true, .epilogue = text}, "stand for an epilogue"},
           {{.gated = Gated::halves}, "nothing combines gate and up"},
           {{.experts = 2049}, "give from 1 to 2048"},
           {{.batch = 2, .experts = 2}, "experts and batch"},
           {{.ldc = 9, .epilogue = text}, "there is no C"},
           {{.epilogue = text, .fields = {{"R", {}}}}, "did you mean 'r'?"},
           {{.epilogue = text, .fields = {{"r", {}}, {"r", {}}}}, "names 'r' twice"},
           {{.epilogue = text, .fields = {{"d", {}}}}, "describe D by out_type"},
           {{.epilogue = text, .fields = {{"r", {Type::i32}}}}, "cannot be stored as i32"},
           {{.epilogue = text, .fields = {{"r", {.ld = 7}}}}, "fields.r.ld is 7"},
           {{.epilogue = text, .fields = {{"x", {.ld = 8}}}}, "'x' is no matrix"},
           {{.batch = 2, .epilogue = text, .fields = {{"p", {.stride = 0}}}}, "the batches of p overlap"},
           {{.epilogue = text, .params = {{"t", 1}}}, "no param of the epilogue"},
           {{.params = {{"alpha", 2}}}, "remove it from params"},
           {{.epilogue = text, .inputs = {{"x", {1, 0}}}}, "the lesser first"}}) {
    EXPECT_THAT(fault_in(gemm), HasSubstr(message));
  }
  EXPECT_THAT(test::message_of(Error::Kind::bad_input,
                               [] { problems_of(Gemm{.m = 1, .n = 3, .k = 1, .activation = Activation::geglu}); }),
              HasSubstr("make it even"));
}

TEST(Routing, IsUnevenAndCoversEveryRow) {
  const std::vector<std::int32_t> ends = typical_offsets(32768, 128);
  std::vector<std::int32_t> rows(ends.size());
  std::adjacent_difference(ends.begin(), ends.end(), rows.begin());
  EXPECT_EQ(ends.back(), 32768);
  EXPECT_THAT(std::ranges::max(rows) / 256.0, DoubleNear(5, 1));
  EXPECT_GT(std::ranges::min(rows), 0);
  EXPECT_THAT(settled_offsets(std::array{-1, 4, 2, 9, 3}, 7), ElementsAre(0, 4, 4, 7, 7));
}

}  // namespace
}  // namespace tiletune::gemm

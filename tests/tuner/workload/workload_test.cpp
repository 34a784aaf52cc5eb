#include "tuner/workload/workload.hpp"

#include <fmt/core.h>

#include <random>

#include "problems/gemm/kind.hpp"
#include "problems/stencil/kind.hpp"
#include "support/names.hpp"
#include "tests/support/scratch.hpp"

namespace tiletune::workload {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

std::vector<Spec> specs_in(const std::vector<NamedSpec>& named) {
  std::vector<Spec> specs;
  std::ranges::transform(named, std::back_inserter(specs), &NamedSpec::spec);
  return specs;
}

std::vector<Spec> toml(const std::string& text, const Defaults& defaults = {}) {
  return specs_in(parse_workload(text, "w.toml", defaults));
}

std::vector<Spec> csv(const std::string& text, const Defaults& defaults = {}) {
  return specs_in(parse_workload(text, "w.csv", defaults));
}

std::string repeated(const std::string& text, int times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

std::string replaced(const std::string& text, char from, const std::string& to) {
  std::string result;
  for (const char letter : text) result += letter == from ? to : std::string(1, letter);
  return result;
}

std::string utf16(const std::string& ascii, bool big_endian) {
  std::string bytes = big_endian ? "\xfe\xff" : "\xff\xfe";
  for (const char letter : ascii) bytes += big_endian ? std::string{'\0', letter} : std::string{letter, '\0'};
  return bytes;
}

struct Mistake {
  std::string text;
  int line;
  std::string cause;
};

void expect_refused(const std::string& file, const std::vector<Mistake>& mistakes) {
  for (const Mistake& mistake : mistakes) {
    const std::string place = mistake.line == 0 ? file + ": " : fmt::format("{}:{}: ", file, mistake.line);
    EXPECT_THAT(test::message_of(Error::Kind::bad_input, [&] { parse_workload(mistake.text, file); }),
                AllOf(StartsWith(place), HasSubstr(mistake.cause), HasSubstr("; "), Not(HasSubstr("\n"))))
        << mistake.text.substr(0, 200);
  }
}

TEST(Toml, ReadsEveryKeyOfAGemm) {
  const Gemm expected{.m = {1, 64},
                      .n = 32,
                      .k = 16,
                      .type = Type::bf16,
                      .layout = Layout::rcr,
                      .out_type = Type::f32,
                      .batch = 2,
                      .lda = 17,
                      .ldb = 18,
                      .ldc = 33,
                      .ldd = 34,
                      .stride_a = 2000,
                      .stride_b = 0,
                      .stride_c = 3000,
                      .stride_d = 4000,
                      .alignment = 4,
                      .add_c = true,
                      .bias = true,
                      .activation = Activation::silu};
  const std::vector<NamedSpec> read = parse_workload(R"([[gemm]]
    name = "all"
    type = "bf16"
    out_type = "f32"
    math = "exact"
    m = { min = 1, max = 64 }
    n = 32
    k = 16
    layout = "rcr"
    batch = 2
    lda = 17
    ldb = 18
    ldc = 33
    ldd = 34
    stride_a = 2000
    stride_b = 0
    stride_c = 3000
    stride_d = 4000
    alignment = 4
    add_c = true
    bias = true
    activation = "silu")",
                                                     "w.toml");
  ASSERT_THAT(specs_in(read), ElementsAre(expected));
  EXPECT_EQ(read[0].name, "all");
  EXPECT_GT(read[0].problems.size(), 1);
}

TEST(Toml, ReadsEveryKeyOfAStencil) {
  const Stencil by_update{.shape = {8, 9},
                          .type = Type::f64,
                          .steps = 3,
                          .boundary = {Boundary::periodic, Boundary::constant},
                          .params = {{"Nu", 0.1}},
                          .update = "u.next = Nu*u[0,1]",
                          .strides = {16, 1},
                          .alignment = 8,
                          .boundary_value = -1,
                          .inputs = {{"u", {2, 3}}}};
  const Stencil by_weights{.shape = {8, 9}, .weights = {{1, 3}, {1, 2, 0.5}}};
  EXPECT_THAT(toml(R"([[stencil]]
    type = "f64"
    shape = [8, 9]
    steps = 3
    boundary = ["wrap", "constant"]
    params = { Nu = 0.1 }
    update = "u.next = Nu*u[0,1]"
    strides = [16, 1]
    alignment = 8
    boundary_value = -1
    inputs = { u = [2, 3] }
    [[stencil]]
    shape = [8, 9]
    weights = [[1, 2, 0.5]])"),
              ElementsAre(by_update, by_weights));
}

TEST(Toml, MultipliesListsAndKeepsTheFilesOrder) {
  const auto gemm = [](int n, int m) { return Gemm{.m = m, .n = n, .k = 8}; };
  const auto stencil = [](int cells) { return Stencil{.shape = {cells}, .weights = {{3}, {1, 2, 1}}}; };
  EXPECT_THAT(toml("[[gemm]]\nn = [1, 2]\nm = [3, 4]\nk = 8\n[[stencil]]\nshape = [[5], [6]]\nweights = [1, 2, 1]\n"
                   "[[gemm]]\nsize = 8"),
              ElementsAre(gemm(1, 3), gemm(1, 4), gemm(2, 3), gemm(2, 4), stencil(5), stencil(6), gemm(8, 8)));
}

TEST(Toml, ReadsAnOrdinaryFileAsItDoesACleanOne) {
  const std::string clean = "[[gemm]]\ntype = \"f16\"\nout_type = \"f32\"\nsize = 4096\n";
  for (const std::string& text :
       {"\ufeff" + replaced(clean, '\n', "\r\n"), replaced(clean, '\n', "\r"), utf16(clean, false), utf16(clean, true),
        "# gr\xf6\xdf"
        "e\n" +
            clean,
        std::string("[GEMM]\n  Type=' Half '\n\n OUT-TYPE='Float32'\nSize=4096.0"),
        std::string("[[gemm]]\ntype = 'fp16'\nout_type = 'fp32'\nm = '4096'\nn = 4_096\nk = 4.096e3")}) {
    EXPECT_EQ(toml(text), toml(clean)) << text;
  }
}

TEST(Toml, NamesTheLineCauseAndRemedyOfAMistake) {
  expect_refused("w.toml", {{"", 0, "no problems"},
                            {std::string("PK\3\4\0\0", 6), 0, "not text"},
                            {"[[gemm]]\nsize = 8\ntype = f16", 3, "invalid TOML"},
                            {"[[gemm]]\ngröße = 8", 2, "invalid TOML"},
                            {"[[gemm]]\nsize = 8é", 2, "invalid TOML"},
                            {"[[gem]]\nsize = 8", 1, "did you mean 'gemm'?"},
                            {"\nsize = 8", 2, "outside any problem"},
                            {"gemm = 3", 1, "where a table belongs"},
                            {"[[gemm]]\nsize = 8\nlayuot = 'rrr'", 3, "did you mean 'layout'?"},
                            {"[[gemm]]\nsize = 8\ntype = \"b\\nf16\"", 3, "did you mean 'bf16'?"},
                            {"[[gemm]]\nm = 8\nn = 8", 1, "has no k"},
                            {"[[gemm]]\nsize = 8\nk = 8", 2, "size and k are both given"},
                            {"[[gemm]]\nsize = 8\nSIZE = 9", 3, "given twice"},
                            {"[[gemm]]\nsize = [8,\n8.5]", 3, "no whole number"},
                            {"[[gemm]]\nsize = nan", 2, "no whole number"},
                            {"[[gemm]]\nsize = \"1..8\"", 2, "min = 1"},
                            {"[[gemm]]\nsize = 1e300", 2, "too large"},
                            {"[[gemm]]\nsize = 8\nalignment = 4294967312", 3, "too large"},
                            {"[[gemm]]\nsize = []", 2, "nothing in it"},
                            {"[[gemm]]\nsize = [[8]]", 2, "single value"},
                            {"[[gemm]]\nsize = 2026-01-01", 2, "date"},
                            {"[[gemm]]\nsize = 8\nbias = 2", 3, "true or false"},
                            {"[[gemm]]\nm = { min = 1, top = 8 }\nn = 8\nk = 8", 2, "no range"},
                            {"\n[[gemm]]\nname = 'x'\nsize = -8", 2, "gemm 'x': "},
                            {"[[gemm]]\nsize = 4000000000000", 1, "gemm 'w': "},
                            {"[[stencil]]\nshape = [8]", 1, "has no update"},
                            {"[[stencil]]\nshape = [8, 8]\nweights = [[1, 2, 3],\n[1], [1, 2, 3]]", 4, "differ"},
                            {"[[stencil]]\nshape = [8]\nweights = [1]\ninputs = { u = 1 }", 4, "two numbers"}});
}

TEST(Toml, PointsAtTheUpdateOfAStencilThatHasAMistake) {
  EXPECT_THAT(
      test::message_of(Error::Kind::bad_input, [] { toml("[[stencil]]\nshape = [8]\nupdate = 'u.next = u +'"); }),
      AllOf(StartsWith("w.toml:3: "), HasSubstr("column"), HasSubstr("^")));
}

TEST(Limits, AreRefusedBeforeAnythingIsMultiplied) {
  const std::string list = "[" + repeated("8,", 1000) + "]\n";
  std::string many_lists = "[[gemm]]\n";
  for (const char* key : {"m", "n", "k", "batch", "lda", "ldb", "ldc", "ldd"}) many_lists += key + (" = " + list);
  expect_refused("w.toml",
                 {{"[[stencil]]\nshape = [8]\nweights = [" + repeated("0.123456789,", 17) + "]\nsteps = [" +
                       repeated("8,", 4000) + "]",
                   1, "expressions are larger than the limit"},
                  {"[[gemm]]\n" + std::string(65, 'k') + " = 8", 2, "limit of 64 bytes"},
                  {repeated("[[a]]\n", 20'001), 20'001, "limit of 20000 problems"},
                  {repeated(repeated("a.", 1000) + "a = 1\n", 51), 51, "50000 dots"},
                  {many_lists, 1, "limit of 20000 problems"},
                  {"[[gemm]]\nsize = [" + repeated("8,", 30'000) + "]", 2, "limit of 20000"},
                  {"[[gemm]]\nm = {min = 1, max = 1000000}\nn = [1,2,3,4,5]\nk = " + list, 1, "20000 problems"},
                  {"[[gemm]]\nname = '" + std::string(100'000, 'x') + "'\nsize = " + list, 1, "limit of 4 MiB"},
                  {"[[gemm]]\nsize = " + std::string(100'000, '['), 2, "nested"},
                  {"[[gemm]]\n" + repeated("a.", 100'000) + "a = 1", 2, "dots"},
                  {"[[gemm]]\n" + repeated("a.", 1000) + "a = 1", 2, "nested too deeply"}});
  expect_refused("w.csv", {{"size\n" + repeated("8\n", 30'000), 20'002, "limit of 20000 problems"},
                           {"size\n" + repeated("8,", 30'000), 2, "too many cells"}});
  EXPECT_THAT(test::message_of(Error::Kind::bad_input, [] { read_workload("/dev/zero"); }),
              HasSubstr("limit of 1 MiB"));
}

TEST(Csv, MeansColumnMajorBlasByItsTransposes) {
  const auto blas = [](Layout layout) { return Gemm{.m = 1, .n = 2, .k = 3, .layout = layout}; };
  EXPECT_THAT(csv("m,n,k,trans_a,trans_b\n1,2,3,N,N\n1,2,3,T,N\n1,2,3,n,t\n1,2,3,T,T", {{"layout", "rrr"}}),
              ElementsAre(blas(Layout::ccc), blas(Layout::rcc), blas(Layout::crc), blas(Layout::rrc)));
}

TEST(Csv, TakesFromFlagsOnlyWhatIsMissing) {
  const std::vector<NamedSpec> read =
      parse_workload("name,size,type\n,8,\n\"a, \"\"b\"\"\",8,f64", "x/mine.csv", {{"type", "f16"}});
  EXPECT_THAT(specs_in(read), ElementsAre(Gemm{8, 8, 8, Type::f16}, Gemm{8, 8, 8, Type::f64}));
  EXPECT_EQ(read[0].name, "mine");
  EXPECT_EQ(read[1].name, "a, \"b\"");
}

TEST(Csv, ReadsAnOrdinaryFileAsItDoesACleanOne) {
  const std::string clean = "m,n,k,type\n4096,16,1048576,f16\n";
  for (const std::string& text : std::vector<std::string>{
           "\ufeff" + replaced(clean, '\n', "\r\n"), utf16(replaced(clean, ',', "\t"), false),
           "sep=;\n" + replaced(clean, ',', ";"),
           "Shapes, by \"type\",,\nType,inference\n,,,\n\n" + clean + ",,,\n# 1,2,3\n" + "m,n,k,type\n",
           " M , N ,K\u00a0, Type ,,\n 4096.0 , \"16\" ,1.048576e6, Half ,,",
           "m,n,k,type\n\"4,096\",16,\"1,048,576.00\",FP16", "m;n;k;type\n4.096;16,0;1.048.576;float16",
           "m;n;k;type\n4 096;16;1'048'576;f16", ",m,n,k,type\n0,4096,16,1048576,f16",
           "# m,n,k,type\n4.096000e+03,16,1048576,f16"}) {
    EXPECT_EQ(csv(text), csv(clean)) << text;
  }
  EXPECT_EQ(specs_in(parse_workload(utf16(replaced(clean, ',', "\t"), false), "w.txt")), csv(clean));
}

std::vector<std::string> keys_and_warnings(const std::string& text) {
  std::vector<std::string> lines;
  const auto warn = [&](const std::string& message) { lines.push_back(message); };
  for (const NamedSpec& named : parse_workload(text, "w.csv", {}, warn)) lines.push_back(named.problems.at(0).key);
  return lines;
}

TEST(Csv, KnowsWhatOtherProgramsCallItsKeys) {
  EXPECT_THAT(
      keys_and_warnings("B,M,N,K,bias,dtype,OutDType,scaleAB\n1,8,16,32,False,torch.bfloat16,torch.float32,False\n"
                        "2,8,16,32,True,torch.half,np.float16,False"),
      ElementsAre("w.csv:1: passing over the columns that are no keys: scaleAB", "gemm 8x16x32 bf16 rrr out_type=f32",
                  "gemm 8x16x32 f16 rrr bias batch=2"));
  EXPECT_THAT(keys_and_warnings("transA,transB,batch_count,m,n,k,beta,lda,ldb,ldc,a_type,b_type,c_type,us,ms\n"
                                "T,N,1,16,8,32,0,32,32,24,bf16_r,bf16_r,f32_r,8.500,\"1,000\"\n"
                                "N,N,1,16,8,32,1,16,32,16,f64_r,f64_r,f64_r,x,y"),
              ElementsAre(HasSubstr("no keys: us, ms"), "gemm 16x8x32 bf16 rcc out_type=f32 ldd=24",
                          "gemm 16x8x32 f64 ccc add_c"));
  EXPECT_THAT(keys_and_warnings("size,type,out_type,scaleA,scale_b,expert\n8,e4m3,f16,0,column,3"),
              ElementsAre(HasSubstr("no keys: scaleA, expert"), "gemm 8x8x8 e4m3 rrr out_type=f16 scale_b=column"));
  EXPECT_THAT(keys_and_warnings("size,A,B,batch_count,Atype,transa\n8,f16:row,f16:row,2,CUDA_R_16F,CUBLAS_OP_T"),
              ElementsAre(HasSubstr("no keys: A, B"), "gemm 8x8x8 f16 rcc batch=2"));
  expect_refused("w.csv", {{"size,a_type,dtype\n8,f16,f32", 2, "a_type and dtype both give type"},
                           {"size,a_type,b_type\n8,f32,f16", 2, "b_type f16 does not go with type f32"},
                           {"size,aligmnet\n8,4", 1, "did you mean 'alignment'?"}});
}

TEST(Csv, ReadsTunableOpsRowsAsPyTorchCallsThem) {
  EXPECT_THAT(keys_and_warnings("Validator,PT_VERSION,2.11.0\n"
                                "GemmTunableOp_Half_TN,tn_48_8_16_ld_16_16_48,Default,0.012\n"
                                "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e4m3fn_Half_TN,tn_16_16_16_ld_16_16_16_rw_0\n"
                                "GemmAndBiasTunableOp_BFloat16_NN,nn_48_8_16_ld_64_24_56,Default,0.015\n"
                                "GemmStridedBatchedTunableOp_tf32_NT,nt_48_8_16_B_3_ld_48_8_48\n"
                                "GemmTunableOp_double_NN,nn_48_8_16"),
              ElementsAre(StartsWith("w.csv:3: passing over"), "gemm 8x48x16 f16 rcr",
                          "gemm 8x48x16 bf16 rrr bias lda=24 ldb=64 ldd=56", "gemm 8x48x16 f32 crr math=tf32 batch=3",
                          "gemm 8x48x16 f64 rrr"));
}

TEST(Csv, WarnsOfANumberThatItsCommaMayHaveSplit) {
  EXPECT_THAT(keys_and_warnings("m,n,k,batch\n1,100,64,2\n1,024,64,64"),
              ElementsAre(StartsWith("w.csv:3: 1,024 is read as two cells"), "gemm 1x100x64 f32 rrr batch=2",
                          "gemm 1x24x64 f32 rrr batch=64"));
}

TEST(Csv, TakesNoSpreadsheetErrorForAComment) {
  for (const std::string cell : {"#REF!", "#N/A", "#NAME?", "#DIV/0!"}) {
    EXPECT_THAT(test::message_of(Error::Kind::bad_input, [&] { csv("m,n,k\n" + cell + ",2,3\n4,5,6"); }),
                AllOf(StartsWith("w.csv:2:"), HasSubstr(cell)));
  }
  EXPECT_EQ(csv("m,n,k\n#1,2,3\n# too slow!,2,3\n4,5,6"), csv("m,n,k\n4,5,6"));
}

TEST(Csv, PassesOverASpreadsheetsTotals) {
  const std::string named = "name,m,n,k,type\na,1000,16,8,f16\nb,24,17,8,f64\n";
  for (const char* totals : {"Total,1024,33,16,", "SUM:,\"1,024\",33,16", "Grand total,,,16\nAverage,512,16.5,8",
                             "Mean,512,17,8,#DIV/0!", "Total,1024,33,16,0", "Total", ",1024,33,16,Total"}) {
    EXPECT_EQ(csv(named + totals), csv(named)) << totals;
  }
  const std::vector<Spec> two{Gemm{1, 2, 3}, Gemm{4, 5, 6}};
  for (const char* text : {",m,n,k\n0,1,2,3\nSubtotal,1,2,3\n1,4,5,6\nTotal,5,7,9", "m,n,k\n1,2,3\n4,5,6\nTotal,7,9",
                           "m,n,k\n1,2,3\n4,5,6\n5,7,9,total", "name;m;n;k\na;1;2;3\nb;4;5;6\nAvg;2,5;3,5;4,5"}) {
    EXPECT_EQ(csv(text), two) << text;
  }
}

TEST(Csv, KeepsAProblemThatOnlyHasTheNameOfATotal) {
  EXPECT_THAT(csv("name,size,type\nsum,8,\nmean,8,f64\ntotal_loss,16,"),
              ElementsAre(Gemm{8, 8, 8}, Gemm{8, 8, 8, Type::f64}, Gemm{16, 16, 16}));
}

TEST(Csv, NamesTheLineCauseAndRemedyOfAMistake) {
  expect_refused("w.csv", {{"m,n,k\n", 0, "no problems"},
                           {"1,2,3\n", 1, "no header row"},
                           {"title\nm,n,k,tpye\n1,2,3,", 2, "did you mean 'type'?"},
                           {"m,n,k,m\n1,2,3,4", 2, "given twice"},
                           {"m,n,k\n1,2,3\n\n1,,3", 4, "has no n"},
                           {"m,n,k\n1,024,2,3", 2, "no heading"},
                           {"m,n,k\n4.096,2,3", 2, "decimals or thousands"},
                           {"m;n;k\n4.000;2;3", 2, "decimals or thousands"},
                           {"m;n;k\n4,000;2;3", 2, "decimals or thousands"},
                           {"m;n;k\n4,5;2;3", 2, "no whole number"},
                           {"name,size\n\"a\nb\",8\n\"c,8\nd,8", 4, "never closed"},
                           {"m,n,k\n1,2,3\nm,n,k,type\n1,2,3,f16", 2, "above the header"},
                           {"name,size\na,8\nb,8\nTotal,17", 4, "'Total' may be a problem or a summary"},
                           {"size,trans_a\n8,X", 2, "N or T"},
                           {"size,trans_a,layout\n8,N,rrr", 2, "both given"}});
}

TEST(Sizes, AreMThenNThenK) {
  EXPECT_THAT(specs_in(workload_of_sizes("1x2X3", {{"type", "bf16"}})), ElementsAre(Gemm{1, 2, 3, Type::bf16}));
  EXPECT_THAT(specs_in(workload_of_sizes("5")), ElementsAre(Gemm{5, 5, 5}));
  for (const char* sizes : {"1x2", "1x2x3x4", "1xx3", "axbxc", ""})
    EXPECT_THROW(workload_of_sizes(sizes), Error) << sizes;
}

TEST(Workloads, OfRandomGemmsReadTheSameInEveryForm) {
  std::mt19937_64 random(4);
  const auto pick = [&](const std::vector<std::string>& words) { return words[random() % words.size()]; };
  const auto size = [&] { return static_cast<std::int64_t>(1 + random() % 9999); };
  for (int round = 0; round < 300; ++round) {
    const Gemm gemm{size(), size(), size(), static_cast<Type>(random() % 4), static_cast<Layout>(random() % 8)};
    std::vector<std::pair<std::string, std::string>> cells{
        {pick({"m", "M"}), std::to_string(gemm.m.max) + pick({"", ".0", ".00"})},
        {pick({"n", "N"}), std::to_string(gemm.n.max)},
        {pick({"k", "K"}), std::to_string(gemm.k)},
        {pick({"type", "Type"}), fmt::format("\"{}\"", label(gemm.type))},
        {pick({"layout", "LAYOUT"}), fmt::format("\"{}\"", label(gemm.layout))}};
    std::ranges::shuffle(cells, random);
    const std::string delimiter = pick({",", ";", "\t", ", ", " ; "}), end = pick({"\n", "\r\n", "\n\n"});
    std::string header, row, table = "[[gemm]]" + end;
    for (const auto& [key, value] : cells) {
      header += key + delimiter;
      row += value + delimiter;
      table += fmt::format("{} = {}{}", key, value, end);
    }
    const auto encoded = [&](const std::string& text) {
      return pick({text, "\ufeff" + text, utf16(text, round % 2 == 0)});
    };
    EXPECT_THAT(csv(encoded(fmt::format("{}{}{}{}", pick({"", "Shapes" + end}), header, end, row))), ElementsAre(gemm))
        << row;
    EXPECT_THAT(toml(encoded(table)), ElementsAre(gemm)) << table;
  }
}

TEST(Workloads, WithRandomSlipsGiveProblemsOrAMessage) {
  std::mt19937_64 random(5);
  const std::string marks = "[]{}=,.;\"'\n\t #-019ex\xff";
  const std::vector<std::pair<std::string, std::string>> files{
      {"w.csv", "name,m,n,k,trans_a\n\"a\",16,\"4,096\",8,T\nb,1,2,3,N\n"},
      {"w.toml",
       "[[gemm]]\nm = [1, {min = 2, max = 9}]\nn = 8\nk = 8\n[[stencil]]\nshape = [4]\nweights = [1, 2.5, 1]\n"}};
  int refused = 0;
  for (int round = 0; round < 4000; ++round) {
    auto [name, text] = files[round % 2];
    for (int slip = 0; slip <= round % 3; ++slip)
      text.replace(random() % text.size(), random() % 2, 1, marks[random() % marks.size()]);
    try {
      EXPECT_FALSE(parse_workload(text, name).empty()) << text;
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), Error::Kind::bad_input) << text;
      EXPECT_THAT(error.what(), AllOf(StartsWith(name), HasSubstr("; "), Not(HasSubstr("\n")))) << text;
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
}

TEST(Workload, OfSolversLoadsWithoutAWarning) {
  const std::vector<NamedSpec> solvers = read_workload(TILETUNE_SOURCE_DIR "/bench/solvers.toml");
  EXPECT_EQ(solvers.size(), 20);
  for (const NamedSpec& solver : solvers)
    EXPECT_THAT(solver.problems.at(0).warnings, testing::IsEmpty()) << solver.name;
}

TEST(Workload, NamesTheLineOfAMistakeInAFieldsOptions) {
  const auto refusal_with = [](const std::string& fields) {
    return test::message_of(Error::Kind::bad_input, [&] {
      parse_workload("[[stencil]]\nshape = [8]\nupdate = 'u.next = u[1]'\nfields = " + fields, "a.toml");
    });
  };
  for (const char* fields :
       {"{ u = { boundary = [['clamp', 'constant(1)']] } }", "{ v = { axes = [] } }", "{ u = { typ = 'u8' } }"})
    EXPECT_THAT(refusal_with(fields), AllOf(StartsWith("a.toml:4:"), Not(HasSubstr("nested")))) << fields;
}

}  // namespace
}  // namespace tiletune::workload

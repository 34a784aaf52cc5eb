#include "problems/gemm/checkpoint.hpp"

#include <gmock/gmock.h>

#include <deque>
#include <fstream>
#include <nlohmann/json.hpp>

#include "problems/gemm/kind.hpp"
#include "support/hash.hpp"
#include "support/names.hpp"
#include "tests/support/scratch.hpp"

namespace tiletune::gemm::checkpoint {
namespace {

using nlohmann::json;

template <class T>
std::string bytes_in(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

/// A case of checkpoints.json, filled as tests/python/test_pack.py fills it.
class Checkpoint {
 public:
  explicit Checkpoint(const json& stated) {
    for (const auto& [name, form] : stated.items()) {
      HostMatrix matrix{nullptr, parse_label<Type>(form[0].get<std::string>()), form[1], form[2]};
      const std::int64_t count = matrix.rows * matrix.columns;
      std::string& bytes = memory_.emplace_back(count * size_of(matrix.type), '\0');
      for (std::size_t at = 0; at < bytes.size(); ++at)
        bytes[at] = static_cast<char>(form.size() > 3 ? form[3].get<int>() : (at + count) * (at + count) % 251);
      if (name.ends_with("g_idx")) {
        std::vector<std::int32_t> groups(count);
        for (int at = 0; at < count; ++at) groups[at] = at * form[3].get<int>() % count / 32;
        bytes = bytes_in(groups);
      }
      if (name == "weight_shape") bytes = bytes_in(std::vector<std::int64_t>(count, form[3]));
      matrix.data = bytes.data();
      tensors[name] = matrix;
    }
  }

  std::map<std::string, HostMatrix> tensors;

 private:
  std::deque<std::string> memory_;
};

TEST(Checkpoint, IsPackedAsPythonPacksIt) {
  const json cases = json::parse(std::ifstream(TILETUNE_SOURCE_DIR "/tests/problems/gemm/checkpoints.json"));
  ASSERT_FALSE(cases.empty());
  for (const json& each : cases) {
    PackedWeight weight = packed_weight(each["format"].get<std::string>(), Checkpoint(each["tensors"]).tensors);
    const std::string bytes = bytes_in(weight.codes) + bytes_in(weight.scales) + bytes_in(weight.zeros) +
                              bytes_in(weight.k_order) + bytes_in(std::vector{weight.tensor_scale});
    EXPECT_EQ(hash_text(bytes), each["hash"].get<std::string>()) << each;
    weight.gemm.m = 1;
    EXPECT_EQ(problems_of(weight.gemm).at(0).key, each["problem"].get<std::string>());
  }
}

TEST(Checkpoint, TakesItsGroupsFromGIdx) {
  Checkpoint stored(json::parse(R"({"qweight": ["i32", 24, 8], "qzeros": ["i32", 2, 1], "scales": ["f16", 2, 8]})"));
  for (const int group : {96, 128}) {
    std::vector<std::int32_t> g_idx(192, 1);
    std::fill_n(g_idx.begin(), group, 0);
    stored.tensors["g_idx"] = {g_idx.data(), Type::i32, 1, 192};
    EXPECT_EQ(packed_weight("gptq", stored.tensors).gemm.scale_b, (ScaleBlock{group, 1}));
  }
}

TEST(Checkpoint, RefusesTensorsThatDoNotBelongTogether) {
  const auto fault = [](const char* format, const char* change) {
    json stated = json::parse(R"({"qweight": ["i32", 16, 8], "qzeros": ["i32", 2, 1], "scales": ["f16", 2, 8]})");
    stated.merge_patch(json::parse(change));
    return test::message_of(Error::Kind::bad_input, [&] { packed_weight(format, Checkpoint(stated).tensors); });
  };
  EXPECT_THAT(fault("gguf", "{}"), testing::HasSubstr("one of gptq"));
  for (const auto& [change, message] : std::vector<std::pair<const char*, const char*>>{
           {R"({"qzeros": null})", "qzeros is missing"},
           {R"({"bias": ["f16", 1, 8]})", "no use for bias"},
           {R"({"qweight": ["f32", 16, 8]})", "holds f32; give i32"},
           {R"({"qweight": ["i32", 0, 8]})", "is 0 x 8"},
           {R"({"qweight": ["i32", 16, 16]})", "2 bits for each weight"},
           {R"({"scales": ["f16", 2, 7]})", "the scales come to 7 x 2"},
           {R"({"scales": ["f16", 4, 8]})", "the zero points come to 8 x 2"},
           {R"({"scales": ["f16", 16, 8]})", "multiples of 16"},
           {R"({"g_idx": ["i32", 1, 64, 1]})", "g_idx has 64 values"},
           {R"({"g_idx": ["i32", 1, 128, 1]})", "each group 64 times"},
           {R"({"qweight": ["i32", 24, 8]})", "groups of 96 or of 128"}})
    EXPECT_THAT(fault("gptq", change), testing::HasSubstr(message));
  EXPECT_THAT(fault("nvfp4", R"({"qweight": null, "qzeros": null, "scales": null, "weight_packed": ["u8", 8, 8],
                                 "weight_scale": ["u8", 8, 1], "weight_global_scale": ["f32", 1, 1, 0]})"),
              testing::HasSubstr("weight_global_scale is 0"));
}

}  // namespace
}  // namespace tiletune::gemm::checkpoint

// Small records for the database's tests.
#pragma once

#include <fmt/core.h>

#include "db/database.hpp"
#include "db/winners_text.hpp"
#include "tests/support/scratch.hpp"

namespace tiletune::db {

using test::contents;
using test::message_of;
using test::ScratchFolder;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

inline const Device big_gpu{"sm90-big", 90, R"({"name":"big"})"};
inline const Device small_gpu{"sm90-small", 90, R"({"name":"small"})"};
inline const Device old_gpu{"sm80", 80, R"({"name":"old"})"};

inline Problem shape(std::int64_t m, std::int64_t n = 64, std::int64_t k = 64, const std::string& kind = "f32") {
  return {fmt::format("{} {}x{}x{}", kind, m, n, k), kind, {m, n, k}, "{}"};
}

inline Variant variant(int tile, const std::string& template_hash = "new") {
  return {"simt", fmt::format("tile={}", tile), template_hash, "13.0"};
}

inline Winner measured(int tile, double time_us) { return {variant(tile), fmt::format("source{}", tile), time_us}; }
inline Winner predicted(int tile) { return {variant(tile), fmt::format("source{}", tile)}; }
inline Trial timed(int tile, double time_us) { return {variant(tile), Status::ok, time_us}; }

inline bool is_new(const Variant& variant) { return variant.template_hash == "new"; }

/// Everything that the database's interface shows, as text that can be compared.
inline std::string dump(const Database& database) {
  const std::vector<Entry> entries = database.entries();
  std::string text = winners_text(entries);
  for (const Entry& entry : entries) {
    for (const Trial& trial : database.trials(entry.problem.key, entry.device.key)) {
      text += fmt::format("trial {} {} {} {} {} {} {}\n", entry.problem.key, entry.device.key, trial.variant.config,
                          trial.variant.template_hash, label(trial.status), trial.time_us.value_or(0), trial.elapsed_s);
    }
    if (const auto binary = entry.winner ? database.binary(entry.winner->source_hash, "") : std::nullopt) {
      text += fmt::format("binary {} {}\n", binary->source_hash, binary->image);
    }
  }
  for (const Device& device : database.devices()) {
    text += fmt::format("device {} {} {}\n", device.key, device.target, database.probe(device.key).value_or(""));
    for (const Problem& miss : database.misses(device.key)) text += fmt::format("miss {} {}\n", miss.key, miss.spec);
  }
  return text;
}

}  // namespace tiletune::db

#include "db/records.hpp"

#include <algorithm>
#include <array>

#include "support/error.hpp"

namespace tiletune::db {
namespace {

constexpr std::array status_words{"ok", "compile_error", "launch_error", "wrong_result", "fault", "timeout"};

}  // namespace

const char* label(Status status) { return status_words.at(static_cast<std::size_t>(status)); }

Status parse_status(std::string_view word) {
  const auto* found = std::ranges::find(status_words, word);
  if (found == status_words.end()) {
    throw bad_input("a stored trial has the unknown status '" + std::string(word) + "'; use a newer tiletune");
  }
  return static_cast<Status>(found - status_words.begin());
}

}  // namespace tiletune::db

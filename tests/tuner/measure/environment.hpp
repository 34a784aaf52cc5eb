#pragma once

#include <cstdlib>
#include <optional>
#include <string>

#include "support/shared_library.hpp"

namespace tiletune::test {

/// Sets an environment variable for a scope.
class Setting {
 public:
  Setting(const char* name, const std::string& value) : name_(name) {
    if (const char* before = std::getenv(name)) before_ = before;
    setenv(name, value.c_str(), 1);
  }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> before_;
};

inline Setting scripted_worker() { return {"TILETUNE_WORKER", own_folder() / "scripted-worker"}; }

}  // namespace tiletune::test

#pragma once

#include <stdexcept>
#include <string>

#define TILETUNE_API __attribute__((visibility("default")))

namespace tiletune {

/// The one exception that tiletune throws. Its message says what went wrong and what to do about it.
class TILETUNE_API Error : public std::runtime_error {
 public:
  enum class Kind {
    bad_input,  ///< The request itself is wrong, and would fail on any machine.
    failed,     ///< The request is sound, but the work could not be done here.
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  [[nodiscard]] Kind kind() const noexcept { return kind_; }

 private:
  Kind kind_;
};

}  // namespace tiletune

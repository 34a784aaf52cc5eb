#pragma once

#include <string>

#include "tiletune/error.hpp"

namespace tiletune {

/// Messages read "what went wrong; what to do", on one line and in lower case.
inline Error bad_input(const std::string& message) { return {Error::Kind::bad_input, message}; }
inline Error failure(const std::string& message) { return {Error::Kind::failed, message}; }

/// The same error, with what was being done in front.
inline Error within(const std::string& context, const Error& error) {
  return {error.kind(), context + ": " + error.what()};
}

}  // namespace tiletune

#pragma once

#include <string>

namespace tiletune::measure {

/// For a scope, no other worker on the machine uses this GPU. It ends with its process too, however that ends.
/// Where /tmp cannot be written, nobody waits.
class Turn {
 public:
  explicit Turn(const std::string& device_fingerprint);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

 private:
  int descriptor_;
};

}  // namespace tiletune::measure

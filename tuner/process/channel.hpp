#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace tiletune::process {

/// One end of a socket between two processes, which carries whole messages.
class Channel {
 public:
  /// Takes over the descriptor.
  explicit Channel(int descriptor) : descriptor_(descriptor) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  /// If the other end is gone, the next `receive` says so.
  void send(std::string_view message) const;

  /// Whether a message, or the end, arrives within `limit`.
  [[nodiscard]] bool wait(std::chrono::milliseconds limit) const;

  /// Blocks. Nothing if the other end is gone.
  [[nodiscard]] std::optional<std::string> receive() const;

  /// Shows the other end that this one is gone.
  void hang_up() const;

 private:
  int descriptor_;
};

}  // namespace tiletune::process

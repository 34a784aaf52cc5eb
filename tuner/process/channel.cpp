#include "tuner/process/channel.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>

namespace tiletune::process {
namespace {

/// Calls `move(done, left)`, a send or a recv, until `count` bytes have moved. False if the other end is gone.
template <class Move>
bool move_all(std::size_t count, const Move& move) {
  for (std::size_t done = 0; done < count;) {
    const ssize_t moved = move(done, count - done);
    if (moved > 0) {
      done += static_cast<std::size_t>(moved);
    } else if (moved == 0 || errno != EINTR) {
      return false;
    }
  }
  return true;
}

bool send_all(int descriptor, std::string_view bytes) {
  return move_all(bytes.size(),
                  [&](auto done, auto left) { return ::send(descriptor, &bytes[done], left, MSG_NOSIGNAL); });
}

bool receive_all(int descriptor, char* data, std::size_t count) {
  return move_all(count, [&](auto done, auto left) { return ::recv(descriptor, data + done, left, 0); });
}

}  // namespace

Channel::~Channel() { ::close(descriptor_); }

void Channel::send(std::string_view message) const {
  const auto size = static_cast<std::uint32_t>(message.size());
  if (send_all(descriptor_, {reinterpret_cast<const char*>(&size), sizeof size})) send_all(descriptor_, message);
}

bool Channel::wait(std::chrono::milliseconds limit) const {
  using namespace std::chrono;
  const auto deadline = steady_clock::now() + limit;
  while (true) {
    pollfd watched{.fd = descriptor_, .events = POLLIN};
    const auto left = std::clamp<milliseconds>(ceil<milliseconds>(deadline - steady_clock::now()), 0ms, 1h);
    if (::poll(&watched, 1, static_cast<int>(left.count())) > 0) return true;
    if (steady_clock::now() >= deadline) return false;
  }
}

std::optional<std::string> Channel::receive() const {
  std::uint32_t size = 0;
  if (!receive_all(descriptor_, reinterpret_cast<char*>(&size), sizeof size)) return std::nullopt;
  std::string message(size, '\0');
  if (!receive_all(descriptor_, message.data(), size)) return std::nullopt;
  return message;
}

void Channel::hang_up() const { ::shutdown(descriptor_, SHUT_RDWR); }

}  // namespace tiletune::process

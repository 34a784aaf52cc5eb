#pragma once

#include <string>
#include <string_view>

#include "support/archive.hpp"

namespace tiletune::cluster {

/// MPI, from start to end. Only the thread that made it may use it. Waiting leaves the core to the compilers.
class World {
 public:
  static constexpr int root = 0;

  World();
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  /// Among the ranks on this machine.
  [[nodiscard]] int local_rank() const { return local_rank_; }
  [[nodiscard]] int local_size() const { return local_size_; }

  template <class T>
  void send(int to, const T& value) const {
    send_bytes(to, archive::encode(value));
  }
  template <class T>
  [[nodiscard]] T receive(int from) const {
    return archive::decode<T>(receive_bytes(from));
  }
  /// Waits for a message from any rank, and says which.
  [[nodiscard]] int next_sender() const;

  /// Ends every rank.
  [[noreturn]] void abort(int status) const;

 private:
  static void send_bytes(int to, std::string_view bytes);
  static std::string receive_bytes(int from);

  int rank_ = 0, size_ = 1, local_rank_ = 0, local_size_ = 1;
};

}  // namespace tiletune::cluster

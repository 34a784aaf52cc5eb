#pragma once

#include <condition_variable>
#include <mutex>
#include <set>
#include <string>
#include <utility>

namespace tiletune::runtime {

/// A mutex for each key, so that of many threads with the same need one does the work, and others are not held up.
class Turns {
 public:
  class Turn {
   public:
    Turn(Turns& turns, std::string key) : turns_(turns), key_(std::move(key)) {
      std::unique_lock lock(turns_.mutex_);
      turns_.released_.wait(lock, [&] { return turns_.taken_.insert(key_).second; });
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      const std::scoped_lock lock(turns_.mutex_);
      turns_.taken_.erase(key_);
      turns_.released_.notify_all();
    }

   private:
    Turns& turns_;
    std::string key_;
  };

  [[nodiscard]] Turn take(std::string key) { return {*this, std::move(key)}; }

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  std::set<std::string> taken_;
};

}  // namespace tiletune::runtime

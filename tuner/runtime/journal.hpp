#pragma once

#include <condition_variable>
#include <filesystem>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "db/database.hpp"

namespace tiletune::runtime {

/// Writes to a database behind the caller's back: in batches, about once a second, and when it is destroyed.
/// After a failure it warns once and drops what it is given, since all of it can be made again.
class Journal {
 public:
  using Write = std::function<void(db::Database&)>;

  Journal(std::filesystem::path path, std::function<void(const std::string&)> warn);
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal();

  void add(Write write);

 private:
  void drain();
  std::vector<Write> next_batch();

  std::filesystem::path path_;
  std::function<void(const std::string&)> warn_;
  std::mutex mutex_;
  std::condition_variable closed_;
  std::vector<Write> pending_;
  bool draining_ = false, closing_ = false;
  /// It runs only while there is something to write, so that an application in its steady state has no extra thread.
  std::thread writer_;
};

}  // namespace tiletune::runtime

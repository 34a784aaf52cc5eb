#include "tuner/runtime/journal.hpp"

#include <chrono>
#include <exception>
#include <utility>

namespace tiletune::runtime {

Journal::Journal(std::filesystem::path path, std::function<void(const std::string&)> warn)
    : path_(std::move(path)), warn_(std::move(warn)) {}

Journal::~Journal() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  closed_.notify_all();
  if (writer_.joinable()) writer_.join();
}

void Journal::add(Write write) {
  const std::scoped_lock lock(mutex_);
  if (closing_) return;
  pending_.push_back(std::move(write));
  if (draining_) return;
  if (writer_.joinable()) writer_.join();
  writer_ = std::thread([this] { drain(); });
  draining_ = true;
}

void Journal::drain() {
  try {
    for (std::vector<Write> batch = next_batch(); !batch.empty(); batch = next_batch()) {
      // A connection of its own, so that lookups do not queue behind it while it waits for the disk or a lock.
      db::Database database(path_, db::Access::write);
      database.atomically([&] {
        for (const Write& write : batch) write(database);
      });
    }
  } catch (const std::exception& error) {
    {
      const std::scoped_lock lock(mutex_);
      closing_ = true;
      pending_.clear();
    }
    warn_(std::string("misses and new binaries are no longer saved: ") + error.what());
  }
}

std::vector<Journal::Write> Journal::next_batch() {
  std::unique_lock lock(mutex_);
  draining_ = !pending_.empty();
  if (draining_) closed_.wait_for(lock, std::chrono::seconds(1), [&] { return closing_; });
  return std::exchange(pending_, {});
}

}  // namespace tiletune::runtime

#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "db/database.hpp"
#include "tiletune/tuner.hpp"
#include "tuner/runtime/choice.hpp"
#include "tuner/runtime/journal.hpp"

namespace tiletune::runtime {

/// An application's view of the database. Writes never hold it up, and under the `predict` policy a database that
/// cannot be read is a warning, and knows nothing. Thread-safe.
class Store {
 public:
  /// The options must outlive it.
  explicit Store(const TunerOptions& options);

  [[nodiscard]] History history(const Problem& problem, const Target& target);
  [[nodiscard]] std::optional<Target> target(const std::string& device_key);
  [[nodiscard]] std::optional<db::Binary> binary(const std::string& source_hash, const std::string& compiler);

  void note_miss(const Problem& problem, const Target& target);
  void keep(db::Binary binary);

  [[nodiscard]] db::Database& database() { return database_; }
  void warn(const std::string& message) const;

 private:
  db::Database open();
  /// Rethrows the exception being handled, unless the policy is to carry on.
  void tolerate(const Error& error);

  template <class Read>
  auto read(const Read& from_database);

  const TunerOptions& options_;
  std::atomic<bool> warned_ = false;
  std::optional<Journal> journal_;  ///< Unset if nothing is to be written.
  db::Database database_;
};

}  // namespace tiletune::runtime

// The tuner's values in the database's terms.
#pragma once

#include <span>
#include <string>

#include "db/records.hpp"
#include "kernel_templates/family.hpp"

namespace tiletune::engine {

/// The families to choose from: `families()`, except in tests.
using Registry = std::span<const FamilyEntry>;

/// `name` is the user's, if there is one.
db::Problem record_of(const Problem& problem, const std::string& name = {});
db::Device record_of(const Target& target);

/// Whether a variant was made from today's template, whatever its compiler.
bool has_current_template(const db::Variant& variant, Registry registry = families());

}  // namespace tiletune::engine

// What each key of a table means. All of these throw LineError.
#pragma once

#include <vector>

#include "tuner/workload/table.hpp"
#include "tuner/workload/workload.hpp"

namespace tiletune::workload {

/// Respells the table's keys canonically, checks that they make a problem, and adds the defaults that it lacks.
void complete(Value& table, const Defaults& defaults);

/// Whether this member of a table makes one problem for each of its items.
bool expands(const Value& member);

/// The problem that one value for each key of a completed table makes.
Spec spec_of(const Value& table, const std::vector<const Value*>& members);

}  // namespace tiletune::workload

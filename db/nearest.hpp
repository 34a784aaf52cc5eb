// Nearest-shape lookup: a best-first walk of an R-tree, so its time hardly grows with the database.
#pragma once

#include "db/tables.hpp"

namespace tiletune::db {

/// Teaches a connection the distance that `find_nearest` walks by.
void register_distance(Connection& connection);

/// Enters an entry, whose winner is measured, in the index.
void add_place(Connection& connection, Id entry, const Problem& problem);

std::vector<Neighbour> find_nearest(Connection& connection, const Problem& problem, const Device& device, Reach reach,
                                    std::size_t count);

}  // namespace tiletune::db

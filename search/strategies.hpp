// The strategies behind `make_strategy`.
#pragma once

#include "search/strategy.hpp"

namespace tiletune::search {

/// A Gaussian process for each region, on top of the expected times, with the highest expected improvement next.
std::unique_ptr<Strategy> model_search(const Domain& domain, std::uint64_t seed, const Guidance& guidance);

/// Every point, those expected to be fastest first.
std::unique_ptr<Strategy> exhaustive_search(const Domain& domain, std::uint64_t seed, const Guidance& guidance);

std::unique_ptr<Strategy> random_search(const Domain& domain, std::uint64_t seed, const Guidance& guidance);

/// The untried neighbours of the fastest trial that still has some.
std::unique_ptr<Strategy> local_search(const Domain& domain, std::uint64_t seed, const Guidance& guidance);

/// A walk among neighbours that accepts a slower one less and less often.
std::unique_ptr<Strategy> annealing_search(const Domain& domain, std::uint64_t seed, const Guidance& guidance);

/// Crosses and mutates the fastest trials.
std::unique_ptr<Strategy> genetic_search(const Domain& domain, std::uint64_t seed, const Guidance& guidance);

}  // namespace tiletune::search

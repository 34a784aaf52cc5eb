// Stencils, and configs for them, that the host, emulator and GPU tests share.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "tiletune/stencil.hpp"

namespace tiletune::stencil::samples {

using Shape = std::vector<std::int64_t>;
using Boundaries = std::vector<Boundary>;

inline Stencil of_update(Shape shape, Type type, std::int64_t steps, Boundaries boundary, std::string update) {
  return {.shape = std::move(shape),
          .type = type,
          .steps = steps,
          .boundary = std::move(boundary),
          .params = {{"a", 0.11}},
          .update = std::move(update),
          .boundary_value = 0.3};
}

/// Distinct weights that sum to about 1, so that a mirrored offset shows and many steps neither fade nor blow up.
inline Stencil box(Shape shape, Type type, std::int64_t steps, Boundaries boundary, std::int64_t side = 3) {
  Stencil stencil{.shape = std::move(shape), .type = type, .steps = steps, .boundary = std::move(boundary)};
  stencil.boundary_value = 0.3;
  stencil.weights.shape.assign(stencil.shape.size(), side);
  int count = 1;
  for (const std::int64_t extent : stencil.weights.shape) count *= static_cast<int>(extent);
  for (int i = 0; i < count; ++i) stencil.weights.values.push_back((0.5 + 1.0 * i / count) / count);
  return stencil;
}

inline const std::string star_1d = "u.next = 0.5*u + 0.39*u[-1] + a*u[1]";
inline const std::string star_2d = "u.next = 0.17*u[-1,0] + 0.19*u[0,-1] + 0.32*u + 0.21*u[0,1] + a*u[1,0]";
inline const std::string star_3d =
    "u.next = u + a*(u[-1,0,0] + 0.9*u[1,0,0] + 1.1*u[0,-1,0] + u[0,1,0] + 1.2*u[0,0,-1] + 0.8*u[0,0,1] - 6*u)";
/// Two fields with different reaches, and a coefficient that is read off centre.
inline const std::string coupled_2d =
    "u.next = u + a*(u[-2,0] + u[1,1] + v[0,-2] - 3*u)*k[-1,1]\n"
    "v.next = 0.5*v[1,0] + 0.3*v[0,2] + 0.2*u*k[-1,0]";
inline const std::string coupled_3d =
    "u.next = u + a*(u[-1,0,0] + u[0,1,1] + v[1,-1,0] - 3*u)*k[0,1,0]\n"
    "v.next = 0.5*v[1,0,0] + 0.3*v[-1,0,-1] + 0.2*u*k[-1,0,0]";
inline const std::string wave_3d =
    "u.next = 2*u - u.prev + a*m*(u[-4,0,0] + u[3,0,0] + u[0,-4,0] + u[0,2,0] + u[0,0,-3] + u[0,0,4] - 6*u)";
/// Two stages, and an output.
inline const std::string staged_2d =
    "h.next = h + a*(e[0,1] - e[1,0])\n"
    "e.next = e + a*(h.next[0,-1] - h.next[-1,0])\n"
    "energy.next = e.next*e.next + h.next[-1,0]";
/// Two fields with `.prev` and one without, a coefficient, and an output.
inline const std::string waves_2d =
    "u.next = 0.5*u + 0.2*u.prev + a*m*(u[-2,0] + u[1,0] + u[0,2] + v[0,-1])\n"
    "v.next = 0.4*v[1,1] + 0.3*v.prev + 0.3*w[-1,0]\n"
    "w.next = 0.6*w[0,1] + 0.4*u.prev\n"
    "gap.next = u.next - v[0,1]";
/// Three stages. The second reads the old `h`, and the last an output of the first.
inline const std::string staged_3d =
    "h.next = 0.7*h + a*k*(e[0,1,0] + e[1,0,0] + e[0,0,1])\n"
    "flux.next = e[0,-1,1]\n"
    "g.next = 0.5*h.next[-1,0,0] + 0.3*h.next[0,-1,0] + 0.2*h[0,0,-1]\n"
    "e.next = 0.5*e + 0.3*g.next[1,1,0]*k[0,1,0] + 0.3*flux.next";

/// A local at offsets, with coordinates along every axis.
inline const std::string placed_3d =
    "c = u + (index(0) + 2*index(1) + 3*index(2))/(extent(0) + 2*extent(1) + 4*extent(2))\n"
    "u.next = a*c[-1,1,0] + 0.2*c[0,0,-1] + 0.2*u[-1,0,1] + 0.2*u[1,1,-1] + 0.1*c[1,-1,1]";
/// Each step does something else, and several go out to the workspace and back.
inline const std::string counted_2d =
    "u.next = mod(index(0) + index(1) + step(), 2) == 0 ? 0.4*u[0,1] + 0.4*u[-1,0] + a/(1 + step()) : u.prev";
/// A chain of locals that is far cheaper to keep than to compute again. One holds `.next`, and one a coordinate.
inline const std::string chained_2d =
    "v.next = 0.5*v + 0.4*u[0,1]\n"
    "f = u*u[0,-1]/(1 + v.next*k) + index(0)/extent(0)\n"
    "g = 0.3*(f[-1,0] + f[1,0] + f[0,-1]) - 0.1*f[0,1]*f\n"
    "h = 0.3*(g[-1,0] + g[0,1] + g[0,-1]) - 0.1*g[1,0]*f\n"
    "i = 0.3*(h[1,0] + h[0,1] + h[0,-1]) - 0.1*h[-1,0]*k[1,1]\n"
    "u.next = 0.5*u + a*(i[-1,0] + i[1,0] + i[0,-1] + i[0,1])/(1 + step())";
/// In a few cells of each plane, and in whole rows, a dividend or a divisor is zero, subnormal or huge.
inline const std::string divided_2d =
    "odd = mod(index(0), 23) == 0 || u > 0.99\n"
    "b = (k[0,1] - 0.5)*(odd ? (k < 0.3 ? 1e-39 : k < 0.6 ? 3e38 : 1e-3) : 1)\n"
    "q = (k[1,0] < 0.2 ? 0*(0.1 - k[1,0]) : odd && k[0,-1] < 0.5 ? 1e-36*u : u)/b\n"
    "quotient.next = max(-1e37, min(q, 1e37))\n"
    "u.next = a*u[-1,0] + (u[0,-1] + u[1,0])/(2 + k)";
/// A chain of locals at its full reach, and a function.
inline const std::string far_2d =
    "mix(p, q) = a*p + 0.1*q*q\n"
    "r = 0.2*u[-8,8] + 0.2*u[8,-8] + mod(index(0) - index(1), 5)/extent(1); t = u[0,-8]\n"
    "u.next = mix(r[-8,8], r[8,-8]) + 0.2*t[0,-3] + 0.1*u + 0.1*sign(u - u[0,1])";
/// With the functions in which a GPU and the host may differ.
inline const std::string smooth_2d = far_2d + " + 0.1*(sin(r) + cos(t) + tanh(r - t) + erf(t))";

/// Stencils that every family serves, with aligned rows and enough steps that most values of its axes are valid.
inline std::vector<Stencil> fusable() {
  using enum Boundary;
  using enum Type;
  return {of_update({5000}, f32, 70, {clamp}, star_1d),
          of_update({900, 1500}, f32, 70, {fixed}, star_2d),
          of_update({700, 1002}, f64, 51, {constant, periodic}, star_2d),
          of_update({301, 1203}, f32, 13, {clamp, fixed}, coupled_2d),
          box({333, 1400}, f64, 25, {periodic, constant}, 5),
          of_update({300, 70, 140}, f32, 19, {fixed}, star_3d),
          of_update({40, 45, 77}, f64, 7, {clamp, periodic, constant}, coupled_3d),
          box({61, 75, 132}, f32, 9, {periodic, fixed, clamp}),
          box({50, 67, 70}, f64, 8, {fixed}),
          of_update({290, 517}, f64, 9, {mirror, fixed}, staged_2d),
          of_update({150, 640}, f32, 6, {periodic, clamp}, divided_2d),
          of_update({210, 800}, f32, 17, {reflect, mirror}, waves_2d),
          of_update({30, 45, 76}, f32, 5, {fixed, reflect, mirror}, staged_3d)};
}

/// Stencils that take a launch for every step or stage.
inline std::vector<Stencil> unfusable() {
  using enum Boundary;
  using enum Type;
  return {of_update({45, 50, 136}, f32, 3, {fixed, reflect, mirror}, wave_3d),
          box({2, 3}, f32, 2, {reflect, mirror}, 17)};
}

/// `update`, and a field `w` whose update is too long to write out. Its terms come in no order, and use a value twice.
inline std::string lengthened(const std::string& update, int rank) {
  std::string text = update + "\ns = 0.01*w + 0.02*w[" +
                     std::string(rank == 3   ? "0,0,"
                                 : rank == 2 ? "0,"
                                             : "") +
                     "1]\nw.next = s";
  for (int term = 0; term < 900; ++term) {
    std::string read = "w[";
    for (int axis = 0; axis < rank; ++axis)
      read += std::to_string(term * (axis + 2) / 3 % 7 - 2) + (axis + 1 < rank ? "," : "]");
    const char* forms[] = {" + {0}e-7*{1}", " - {1}*{0}e-7", " + {1} - {1}",
                           " + {0}e-7*(s < {1} ? a : -s)/sqrt(1 + w*w)"};
    text += fmt::format(fmt::runtime(forms[term % 11 % 4]), term + 1, read);
  }
  return text;
}

/// Stencils that are too long to write out.
inline std::vector<Stencil> long_updates() {
  using enum Boundary;
  using enum Type;
  return {box({2, 3, 24}, f32, 2, {mirror, clamp, fixed}, 17),
          box({5, 11, 26}, f64, 1, {periodic, constant, halo}, 11),
          of_update({11, 9, 20}, f32, 2, {fixed, reflect, mirror}, lengthened(wave_3d, 3)),
          of_update({21, 37}, f64, 2, {clamp, fixed}, lengthened(staged_2d, 2)),
          of_update({19, 44}, f32, 1, {periodic, halo}, lengthened(far_2d, 2)),
          of_update({5, 7, 12}, f64, 2, {periodic, clamp, periodic}, lengthened(placed_3d, 3))};
}

/// A shot in a damped medium, under a free surface, with a residual.
inline Stencil shot(Shape shape, Type type, std::int64_t steps) {
  using enum Boundary;
  const std::string more = shape.size() == 3 ? "0," : "";
  Stencil stencil = of_update(std::move(shape), type, steps, {},
                              fmt::format("kick = inject(src)*series(gain)\n"
                                          "u.next = 0.5*u + 0.2*u.prev + a*damp*(u[-2,{0}0] + u[1,{0}0] + u[0,{0}-1] + "
                                          "u[0,{0}2]) + kick - 0.5*kick[1,{0}-1]\n"
                                          "rec.sample = u.next - u[0,{0}1]\n"
                                          "energy.sum = u.next*u.next; peak.max = u[-1,{0}0]",
                                          more));
  stencil.sides.assign(stencil.shape.size(), {constant, fixed});
  stencil.sides.front() = {odd_mirror, {constant, 0.5}};
  stencil.fields["damp"].axes = {0};
  stencil.points = {{"src", 40}, {"rec", 200}};
  stencil.device_params = {"a"};
  return stencil;
}

/// The same in a tall grid, where long runs of planes have no point.
inline Stencil sparse_shot(Boundary along_z) {
  Stencil stencil = shot({1200, 136}, Type::f32, 8);
  stencil.sides.front() = {along_z};
  stencil.fields.clear();
  stencil.points = {{"src", 12}, {"rec", 20}};
  return stencil;
}

/// A box whose every corner depends on the order of the axes, in memory whose axes lie in the opposite order.
inline Stencil box_of_many_sides(Shape shape, Type type, std::int64_t steps, AxisBoundary slowest) {
  using enum Boundary;
  Stencil stencil = box(std::move(shape), type, steps, {});
  stencil.sides = {{{constant, 0.25}, odd_reflect}, {odd_mirror, {constant, 0.75}}};
  stencil.sides.resize(stencil.shape.size());
  stencil.sides.back() = slowest;
  for (std::int64_t stride = 1; const std::int64_t extent : stencil.shape) {
    stencil.strides.push_back(stride);
    stride *= extent;
  }
  return stencil;
}

/// Every narrow type, read and written. The bytes saturate at both ends, and some are ties or NaN.
inline Stencil images(Shape shape, Type type, std::int64_t steps) {
  Stencil stencil = of_update(std::move(shape), type, steps, {Boundary::fixed, Boundary::mirror, Boundary::fixed},
                              "img.next = mask ? 1.5*img[0,1,0] + img[0,0,-1] - 1.5*img[0,-1,1] : img\n"
                              "h.next = 3*a*h[0,0,1] + 0.3*b[0,-1,0] + img.next/999\n"
                              "b.next = 0.7*b[0,1,1] + 0.3*h.next\n"
                              "root.next = 20*sqrt(img - 50*h)");
  stencil.fields = {{"img", {Type::u8}},
                    {"mask", {Type::u8, {{1, 2}}}},
                    {"h", {Type::f16}},
                    {"b", {Type::bf16}},
                    {"root", {Type::u8}}};
  stencil.inputs = {{"img", {0, 255}}, {"mask", {0, 3}}};
  return stencil;
}

/// One rank's part of a larger grid, with stages that read across its halo.
inline Stencil subdomain(Shape shape, Type type, std::int64_t steps) {
  using enum Boundary;
  Stencil stencil =
      of_update(std::move(shape), type, steps, {},
                staged_2d + " + inject(src) + index(0)/extent(1)\nrec.sample = e.next; gap.min = h.next[1,0]");
  stencil.sides = {{halo}, {halo, mirror}};
  stencil.points = {{"src", 90}, {"rec", 90}};
  stencil.ghosts = 4 * static_cast<int>(steps);
  return stencil;
}

/// Four axes, of which the second is a batch.
inline Stencil ensemble(Shape shape, Type type, std::int64_t steps) {
  using enum Boundary;
  Stencil stencil = of_update(
      std::move(shape), type, steps, {clamp, fixed, periodic, fixed},
      "u.next = 0.3*u[-1,0,0,0] + 0.3*u[0,0,1,-1] + a*k*u[1,0,0,1] + 0.2*u.prev + index(1)/extent(1) + inject(src)"
      "\nrec.sample = u.next; mass.sum = u.next");
  stencil.fields["k"].axes = {1, 3};
  stencil.points = {{"src", 30}, {"rec", 70}};
  return stencil;
}

/// The same, too long to write out.
inline Stencil lengthened(Stencil stencil) {
  stencil.update = lengthened(stencil.update, static_cast<int>(stencil.shape.size()));
  return stencil;
}

struct Corner {
  std::string name, family;
  Stencil stencil;
  std::string config;
  std::string target = "h100";

  friend std::ostream& operator<<(std::ostream& out, const Corner& corner) { return out << corner.config; }
};

inline std::vector<Corner> corners() {
  using enum Boundary;
  using enum Type;
  const std::string direct = "stencil/direct", tiled = "stencil/tiled", fused = "stencil/fused",
                    resident = "stencil/resident", table = "stencil/table";
  return {
      {"FusedDividesWithoutBranches", "stencil/fused",
       of_update({50, 300}, Type::f32, 2, {Boundary::periodic, Boundary::clamp}, divided_2d),
       "cells_x=4 steps=1 groups=2 branchless_division=1"},
      {"TiledDividesWithoutBranches", "stencil/tiled", of_update({50, 300}, Type::f32, 1, {}, divided_2d),
       "vector=4 branchless_division=1"},
      {"DirectTexturesStages", direct, of_update({19, 72}, f32, 2, {fixed, mirror}, staged_2d),
       "vector=4 threads_x=16 threads_y=4 vectors_x=2 cells_y=2 cells_z=1 load_path=texture params=global"},
      {"TiledRingsOfDifferentLengths", tiled, of_update({19, 21, 40}, f32, 2, {constant, reflect, periodic}, wave_3d),
       "streaming=1 vector=4 threads_x=8 threads_y=8 cells_y=2 padding=0 load_path=async ahead=2 params=shared "
       "chunk=8"},
      {"TiledStreamsRows", tiled, of_update({21, 131}, f64, 2, {clamp, constant}, staged_2d),
       "streaming=1 vector=1 threads_x=64 threads_y=1 cells_y=1 padding=0 load_path=async ahead=4 params=constant "
       "chunk=8"},
      {"FusedStripsMeetAFixedBorder", fused, of_update({70, 300}, f32, 11, {fixed}, star_2d),
       "cells_x=4 steps=2 groups=4 bulk=0 batch=3 ahead=2 balanced=1 waves=1"},
      {"FusedCopiesWholeRows", fused, of_update({50, 400}, f32, 7, {constant, clamp}, coupled_2d),
       "cells_x=6 steps=2 groups=2 bulk=1 batch=4 ahead=2 balanced=1 waves=1"},
      {"FusedGridNarrowerThanAStrip", fused, of_update({41, 37}, f64, 7, {clamp}, coupled_2d),
       "cells_x=6 steps=2 groups=2 bulk=0 batch=1 ahead=2 balanced=0 waves=1"},
      {"FusedFieldsFreezeDifferently", fused, of_update({45, 205}, f32, 5, {fixed}, coupled_2d),
       "cells_x=6 steps=2 groups=2 bulk=0 batch=4 ahead=1 balanced=1 waves=1", "t4"},
      {"FusedMarginsWrapManyTimes", fused, of_update({3, 6}, f32, 9, {periodic}, coupled_2d),
       "cells_x=4 steps=4 groups=1 bulk=0 batch=1 ahead=4 balanced=1 waves=1"},
      {"FusedTilesMeetAFixedBorder", fused, of_update({14, 21, 72}, f32, 7, {fixed}, star_3d),
       "lanes=8 threads_y=4 cells_x=4 cells_y=4 steps=2 groups=2 ahead=2 balanced=0 waves=1"},
      {"FusedScattersABox", fused, box({17, 19, 22}, f64, 7, {fixed}),
       "lanes=8 threads_y=8 cells_x=2 cells_y=2 steps=3 groups=1 ahead=1 balanced=1 waves=1"},
      {"FusedReloadsABorderInEveryGroup", fused, box({23, 19, 40}, f64, 9, {periodic, fixed, fixed}),
       "lanes=8 threads_y=8 cells_x=4 cells_y=2 steps=2 groups=2 ahead=2 balanced=0 waves=1"},
      {"FusedReloadsABorderWithoutAsyncCopies", fused, box({13, 19, 22}, f32, 5, {fixed, constant, fixed}),
       "lanes=8 threads_y=8 cells_x=2 cells_y=2 steps=2 groups=1 ahead=1 balanced=0 waves=1", "t4"},
      {"FusedScattersGhostPlanes", fused, box({9, 7, 39}, f32, 5, {constant, clamp, periodic}),
       "lanes=8 threads_y=8 cells_x=4 cells_y=2 steps=1 groups=2 ahead=3 balanced=1 waves=1"},
      {"FusedCouplesFieldsInThreeAxes", fused, of_update({11, 18, 20}, f32, 5, {clamp, periodic, constant}, coupled_3d),
       "lanes=8 threads_y=8 cells_x=2 cells_y=2 steps=2 groups=1 ahead=2 balanced=0 waves=1"},
      {"FusedSkipsAnInputAtItsTilesEdges", fused,
       of_update({6, 47, 20}, f32, 5, {clamp}, "u.next = k[1,0,1]*u[0,-2,0] + a*u[1,1,0] + m*m[0,1,0]"),
       "lanes=8 threads_y=8 cells_x=2 cells_y=2 steps=1 groups=2 ahead=2 balanced=0 waves=1"},
      {"FusedReflectsAtEveryBorder", fused, of_update({23, 150}, f32, 5, {reflect, mirror}, coupled_2d),
       "cells_x=4 steps=2 groups=2 bulk=0 batch=1 ahead=2 balanced=0 waves=1"},
      {"FusedCopiesWholeRowsToTheWorkspace", fused, of_update({31, 400}, f32, 13, {fixed, reflect}, waves_2d),
       "cells_x=6 steps=1 groups=4 bulk=1 batch=4 ahead=1 balanced=1 waves=1"},
      {"FusedChainsStagesInThreeAxes", fused, of_update({11, 19, 21}, f32, 3, {mirror, fixed, clamp}, staged_3d),
       "lanes=8 threads_y=8 cells_x=2 cells_y=2 steps=1 groups=2 ahead=2 balanced=0 waves=1"},
      {"FusedTakesTheStagesOfOneStep", fused, of_update({21, 140}, f64, 1, {constant, fixed}, staged_2d),
       "cells_x=2 steps=1 groups=1 bulk=0 batch=3 ahead=2 balanced=0 waves=1"},
      {"ResidentGoesToTheWorkspaceAndBack", resident, of_update({37, 70}, f32, 11, {mirror, fixed}, waves_2d),
       "lanes=16 threads_y=8 cells_x=4 cells_y=3 depth=4 overlap=1"},
      {"ResidentChainsStages", resident, of_update({13, 41}, f64, 5, {reflect, mirror}, staged_2d),
       "lanes=16 threads_y=8 cells_x=2 cells_y=2 depth=3 overlap=1"},
      {"ResidentTilesMeetAFixedBorder", resident, of_update({37, 140}, f32, 9, {fixed}, coupled_2d),
       "lanes=16 threads_y=8 cells_x=6 cells_y=3 depth=4 overlap=1"},
      {"ResidentBorderFallsInsideAPatch", resident, box({9, 13}, f64, 7, {clamp, constant}, 5),
       "lanes=16 threads_y=4 cells_x=4 cells_y=4 depth=6 overlap=1"},
      {"ResidentTakesOneAxis", resident, of_update({701}, f32, 40, {periodic}, star_1d),
       "lanes=32 threads_y=1 cells_x=8 cells_y=1 depth=16 overlap=1"},
      {"TableSumsTheLargestBox", table, long_updates()[0], "vector=4 threads_x=32 threads_y=4"},
      {"TableKeepsWithinAHalo", table, long_updates()[1], "vector=2 threads_x=32 threads_y=8"},
      {"TableKeepsTheStepBefore", table, long_updates()[2], "vector=4 threads_x=32 threads_y=4"},
      {"TableReachesSixteen", table, long_updates()[4], "vector=4 threads_x=32 threads_y=4"},
      {"TableKnowsItsCoordinates", table, long_updates()[5], "vector=2 threads_x=32 threads_y=4"},
      {"TableTakesStages", table, long_updates()[3], "vector=1 threads_x=128 threads_y=1"},
      {"DirectReachesSixteen", direct, of_update({21, 40}, f32, 1, {halo, periodic}, smooth_2d),
       "vector=4 threads_x=16 threads_y=4 vectors_x=1 cells_y=2"},
      {"TiledReachesSixteen", tiled, of_update({21, 70}, f64, 2, {periodic, mirror}, far_2d),
       "streaming=1 vector=2 threads_x=64 threads_y=1 cells_y=1 padding=0 load_path=async ahead=1 chunk=8"},
      {"FusedScattersCoordinates", fused, of_update({9, 19, 40}, f32, 5, {periodic, constant, periodic}, placed_3d),
       "lanes=8 threads_y=8 cells_x=4 cells_y=2 steps=1 groups=2 ahead=2 balanced=1 waves=1"},
      {"FusedNumbersItsSteps", fused, of_update({21, 140}, f32, 19, {periodic, fixed}, counted_2d),
       "cells_x=4 steps=2 groups=2 bulk=0 batch=1 ahead=2 balanced=0 waves=1"},
      {"ResidentNumbersItsSteps", resident, of_update({37, 70}, f64, 11, {clamp, periodic}, counted_2d),
       "lanes=16 threads_y=8 cells_x=4 cells_y=3 depth=3 overlap=1"},
      {"DirectNumbersStepsBesideCopiedParams", direct, of_update({9, 40}, f32, 3, {fixed}, counted_2d),
       "vector=2 threads_x=16 threads_y=4 params=global"},
      {"FusedKeepsLocals", fused, of_update({19, 140}, f32, 3, {periodic}, chained_2d),
       "cells_x=4 steps=1 groups=2 bulk=0 batch=1 ahead=2 balanced=0 waves=1"},
      {"ResidentKeepsLocals", resident, of_update({19, 70}, f64, 1, {periodic}, chained_2d),
       "lanes=16 threads_y=8 cells_x=2 cells_y=3 depth=1 overlap=1"},
      {"DirectFiresAShot", direct, shot({13, 9, 72}, f32, 3), "vector=4 threads_x=16 threads_y=4 cells_y=2 cells_z=2"},
      {"TiledFiresAShot", tiled, shot({21, 140}, f64, 3),
       "streaming=1 vector=2 threads_x=64 threads_y=1 cells_y=1 padding=0 load_path=async ahead=2 chunk=8"},
      {"FusedFiresAShot", fused, shot({41, 300}, f32, 11),
       "cells_x=6 steps=2 groups=2 bulk=0 batch=1 ahead=2 balanced=1 waves=1"},
      {"TiledLooksAheadForPoints", tiled, sparse_shot(periodic),
       "streaming=1 vector=2 threads_x=64 threads_y=1 cells_y=1 padding=0 load_path=async ahead=2 chunk=256"},
      {"FusedLooksAheadForPoints", fused, sparse_shot(clamp), "cells_x=4 steps=2 groups=2 bulk=0 batch=4 ahead=1"},
      {"FusedCopiesRowsAroundAPeriodicAxis", fused, sparse_shot(periodic), "cells_x=4 steps=1 groups=4 bulk=1 batch=1"},
      {"ResidentFiresAShot", resident, shot({47, 90}, f32, 9), "lanes=16 threads_y=8 cells_x=4 cells_y=3 depth=3"},
      {"TableFiresAShot", table, lengthened(shot({13, 40}, f32, 2)), "vector=4 threads_x=32 threads_y=4"},
      {"TiledOrdersItsCorners", tiled, box_of_many_sides({40, 9, 7}, f32, 2, {{constant, 2}, odd_mirror}),
       "vector=4 threads_x=8 threads_y=8 cells_y=1 padding=0 load_path=async ahead=2 chunk=8"},
      {"FusedOrdersItsCorners", fused, box_of_many_sides({22, 19, 9}, f32, 3, {odd_mirror, {constant, 2}}),
       "lanes=8 threads_y=8 cells_x=2 cells_y=2 steps=2 groups=1 ahead=1 balanced=1 waves=1"},
      {"FusedOrdersScatteredCorners", fused, box_of_many_sides({22, 19, 9}, f64, 3, {{constant, 2}, constant}),
       "lanes=8 threads_y=8 cells_x=2 cells_y=2 steps=2 groups=1 ahead=1 balanced=1 waves=1"},
      {"ResidentOrdersItsCorners", resident, box_of_many_sides({40, 13}, f32, 5, {odd_mirror, {constant, 2}}),
       "lanes=16 threads_y=4 cells_x=2 cells_y=3 depth=2"},
      {"DirectStoresNarrowTypes", direct, images({2, 9, 40}, f64, 2), "vector=2 threads_x=16 threads_y=4 cells_y=2"},
      {"FusedStoresABatchOfImages", fused, images({3, 19, 152}, f32, 5),
       "cells_x=4 steps=1 groups=2 bulk=0 batch=1 ahead=2 balanced=0 waves=1"},
      {"ResidentStoresABatchOfImages", resident, images({3, 29, 76}, f32, 5),
       "lanes=16 threads_y=8 cells_x=2 cells_y=2 depth=2"},
      {"FusedStepsIntoItsGhosts", fused, subdomain({19, 280}, f32, 3),
       "cells_x=6 steps=1 groups=2 bulk=1 batch=1 ahead=2 balanced=0 waves=1"},
      {"DirectStepsIntoItsGhosts", direct, subdomain({9, 41}, f64, 2),
       "vector=1 threads_x=16 threads_y=4 params=global"},
      {"FusedTakesFourAxes", fused, ensemble({7, 3, 13, 22}, f32, 5),
       "lanes=8 threads_y=8 cells_x=2 cells_y=2 steps=1 groups=2 ahead=2 balanced=0 waves=1"},
      {"DirectSpansShortRows", direct, box({11, 37, 3}, f32, 1, {mirror}),
       "vector=1 threads_x=3 threads_y=32 cells_z=4"},
      // These are pruned: slow, but right.
      {"PrunedDirectHalfAWarp", direct, of_update({9, 40}, f32, 2, {fixed, mirror}, staged_2d),
       "vector=2 threads_x=16 threads_y=1 vectors_x=1 cells_y=2 params=shared"},
      {"PrunedTiledStreamsRowsInATallTile", tiled, of_update({21, 70}, f32, 2, {clamp, periodic}, staged_2d),
       "streaming=1 vector=2 threads_x=8 threads_y=2 cells_y=2 padding=1 load_path=plain ahead=4 chunk=256"},
      {"PrunedTiledTakesOnePlane", tiled, of_update({5, 9, 40}, f32, 2, {constant, reflect, periodic}, wave_3d),
       "vector=4 threads_x=8 threads_y=1 padding=1 load_path=async ahead=2 chunk=1"},
      {"PrunedTiledRunsAheadOfOneTile", tiled, of_update({9, 70}, f64, 1, {mirror}, star_2d),
       "streaming=0 threads_x=32 threads_y=2 padding=1 load_path=async ahead=4 chunk=16"},
      {"PrunedFusedKeepsLittleAndIsDeeperThanACall", fused,
       of_update({8, 13, 21}, f32, 2, {fixed, clamp, fixed}, star_3d),
       "lanes=8 threads_y=8 cells_x=2 cells_y=1 steps=1 groups=3 ahead=3 balanced=1 waves=3", "t4"},
      {"PrunedFusedKeepsLittleOfAStrip", fused, of_update({9, 90}, f64, 31, {clamp, fixed}, star_2d),
       "cells_x=2 steps=5 groups=6 ahead=2 balanced=0 waves=3"},
      {"PrunedFusedTakesOneStepIn1024Threads", fused, of_update({5, 35, 70}, f32, 3, {periodic}, star_3d),
       "lanes=32 threads_y=32 cells_x=2 cells_y=1 steps=1 groups=1"},
      {"PrunedResidentIsDeeperThanACall", resident, of_update({15, 39}, f32, 2, {fixed, constant}, coupled_2d),
       "lanes=16 threads_y=4 cells_x=2 cells_y=3 depth=3"},
      {"PrunedResidentKeepsLittle", resident, box({27, 39}, f32, 7, {fixed, clamp}, 5),
       "lanes=16 threads_y=4 cells_x=2 cells_y=5 depth=4"},
      {"PrunedResidentHas1024Threads", resident, box({70, 70}, f64, 3, {clamp, periodic}),
       "lanes=32 threads_y=32 cells_x=2 cells_y=2 depth=4"},
  };
}

}  // namespace tiletune::stencil::samples

// What an emulated kernel asks of the program that runs it. It includes no standard header, so kernels compile quickly.
#pragma once

#include "support/integers.hpp"

#pragma GCC visibility push(default)

namespace tiletune::emulator {

struct Index {
  u32 x, y, z;
};

/// Where the running thread is in its launch.
struct Place {
  Index thread, block, block_extent, grid_extent;
  int lane;
  char* shared;
};

extern Place place;

/// Ends the launch with an error.
[[noreturn]] void fault(const char* what);

/// Lets other warps run, as a thread that polls memory must.
void yield();

/// Barrier `id` of the block, for that many threads, or with 0 for all that have not exited.
void meet_in_block(int id, int threads, bool wait);
void meet_in_cluster();

/// Waits for the lanes in `mask`, and returns what each of the 32 gave. A lane that has exited gives poison.
const u64* meet_in_warp(u32 mask, u64 value);

/// Where the block of that rank in the cluster has what this block has at `pointer`.
void* in_block(const void* pointer, int rank);

void note_wait_for_previous_kernel();

void start_copy(void* to_shared, const void* from_global, int bytes, int valid_bytes);
void commit_copy_group();
void finish_copy_groups(int left_pending);

void init_barrier(void* barrier, int arrivals);
void arrive_at_barrier(void* barrier, int expected_bytes);
void wait_at_barrier(void* barrier, int parity);

void prefetch_box(const void* map, int x, int y, int z);
void start_box_load(void* to_shared, const void* map, void* barrier, int x, int y, int z);
void start_box_store(const void* map, const void* from_shared, int x, int y, int z);
void start_bulk_load(void* to_shared, const void* from_global, int bytes, void* barrier);
void start_bulk_store(void* to_global, const void* from_shared, int bytes);
void finish_box_stores(int left_pending);

void fetch_texel(u64 texture, i64 texel, void* to, int bytes);

enum class Multiplicand { f16, bf16, tf32, e4m3, e5m2, s8 };

u32 round_to_tf32(u32 bits);

// All lanes of a warp make each of the following calls together, with their own registers.

void load_matrices(const void* line, bool transposed, u32* four);
void store_matrices(void* line, bool transposed, const u32* four);
void mma(Multiplicand a_type, Multiplicand b_type, float* acc, const u32* top, const u32* bottom, const u32* b);
void mma_s8(int* acc, const u32* top, const u32* bottom, const u32* b);
void mma_f64(int words, double* acc, const double* top, const double* bottom, const double* b);

/// What the text of a wgmma instruction says.
struct WgmmaShape {
  Multiplicand a_type, b_type;
  int columns;
  bool a_k_major, b_k_major;
};

void fence_wgmma();
void start_wgmma(WgmmaShape shape, float* acc, u64 a, u64 b, bool accumulate);
void start_wgmma(WgmmaShape shape, float* acc, const u32* a, u64 b, bool accumulate);
void start_wgmma(WgmmaShape shape, int* acc, u64 a, u64 b, bool accumulate);
void commit_wgmma_group();
void finish_wgmma_groups(int left_pending);

}  // namespace tiletune::emulator

#pragma GCC visibility pop

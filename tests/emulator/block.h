// Runs a CUDA block's threads as fibers on one CPU thread.
//
// A fiber runs until it meets a barrier or a warp function. Warps, and the lanes within them, take
// turns in shuffled order, and a warp runs as far ahead as the barriers let it, so a missing
// barrier reads stale or poisoned memory. Shared memory is a heap block of exactly the size asked
// for.
#pragma once

#include <cstdint>
#include <functional>

namespace pointops::emulator {

struct Thread {
  int index;
  int64_t block, blocks;
  char* shared;
  int shared_bytes;
};

const Thread& current();

// Ends the launch with an exception on the host.
[[noreturn]] void fail(const char* message);

void block_barrier();

// Waits for all 32 lanes, then calls exchange once with every lane's `slot`. Lanes that wait with
// different exchanges, or that have exited, are an error.
using Exchange = void (*)(void* const* slots);
void warp_function(Exchange exchange, void* slot);

void run_grid(int64_t blocks, int threads, int shared_bytes, const std::function<void()>& kernel);

}  // namespace pointops::emulator

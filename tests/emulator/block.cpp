#include "block.h"

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <mutex>
#include <numeric>
#include <random>
#include <stdexcept>
#include <utility>
#include <vector>

// Saves this stack's callee-saved registers and pointer, and resumes another (System V x86-64).
// swapcontext would do, but its system call makes it fifty times slower.
extern "C" void pointops_switch_stack(void** save, void* resume);
asm(R"(
  .text
  .hidden pointops_switch_stack
  .globl pointops_switch_stack
pointops_switch_stack:
  pushq %rbp; pushq %rbx; pushq %r12; pushq %r13; pushq %r14; pushq %r15
  movq %rsp, (%rdi)
  movq %rsi, %rsp
  popq %r15; popq %r14; popq %r13; popq %r12; popq %rbx; popq %rbp
  ret
)");

#include "kernel.h"

namespace pointops::emulator {
namespace {

constexpr int kWarp = 32, kMostThreads = 1024;
constexpr size_t kStackBytes = 64 * 1024 + 320;  // not a multiple of a cache way

enum class State { kReady, kAtWarpFunction, kAtBarrier, kExited };

struct Stack {
  void* pointer;
  const void* bottom;
  size_t bytes;
};

struct Fiber {
  Thread thread;
  Stack stack;
  State state;
  Exchange exchange;
  Fiber* next;  // to run after it, or null for the scheduler
};

std::mutex one_grid_at_a_time;
std::minstd_rand generator;
Fiber fibers[kMostThreads];
void* slots[kMostThreads];
Fiber *running, *first;  // of the lanes that take their turns
int waiting_lanes;       // at a warp function
Stack scheduler;
const std::function<void()>* body;
const char* failure;

void switch_stack(Stack& from, const Stack& to) {
#ifdef __SANITIZE_ADDRESS__
  void* fake_stack;
  __sanitizer_start_switch_fiber(&fake_stack, to.bottom, to.bytes);
  pointops_switch_stack(&from.pointer, to.pointer);
  __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
#else
  pointops_switch_stack(&from.pointer, to.pointer);
#endif
}

// Lanes hand over to each other. That is several times faster than going through the scheduler, as
// the processor then predicts where each returns to.
void wait_as(State state) {
  Fiber* waiting = std::exchange(running, running->next);
  waiting->state = state;
  switch_stack(waiting->stack, running ? running->stack : scheduler);
}

void fiber_main() {
#ifdef __SANITIZE_ADDRESS__
  Stack previous;
  __sanitizer_finish_switch_fiber(nullptr, &previous.bottom, &previous.bytes);
  if (running == first) scheduler.bottom = previous.bottom, scheduler.bytes = previous.bytes;
#endif
  for (;;) {  // a fiber serves the same thread of block after block
    (*body)();
    wait_as(State::kExited);
  }
}

void reset(int thread) {
  static char* const stacks = new char[kMostThreads * kStackBytes];
  char* bottom = stacks + thread * kStackBytes;
  ASAN_UNPOISON_MEMORY_REGION(bottom, kStackBytes);
  void** top = reinterpret_cast<void**>(bottom + kStackBytes);
  std::fill(top - 8, top, nullptr);
  top[-2] = reinterpret_cast<void*>(fiber_main);  // under it, the six saved registers
  fibers[thread].stack = {top - 8, bottom, kStackBytes};
}

// Runs a warp until each lane has exited or reached the block's barrier.
void run_warp(int warp) {
  Fiber* lanes = fibers + warp * kWarp;
  for (;;) {
    const unsigned start = generator() >> 8, step = generator() >> 8 | 1;
    first = nullptr;
    for (unsigned i = 0; i < kWarp; ++i) {
      Fiber* lane = lanes + (start + i * step) % kWarp;
      if (lane->state != State::kExited) lane->next = std::exchange(first, lane);
    }
    running = first, waiting_lanes = 0;
    if (running) switch_stack(scheduler, running->stack);
    if (failure) throw std::runtime_error(failure);
    if (waiting_lanes == 0) return;
    const auto same = [&](const Fiber& lane) { return lane.exchange == lanes[0].exchange; };
    if (waiting_lanes < kWarp || !std::all_of(lanes, lanes + kWarp, same)) {
      throw std::runtime_error("emulator: a warp function was not reached by all 32 lanes");
    }
    lanes[0].exchange(slots + warp * kWarp);
  }
}

void run_block(int threads) {
  std::vector<int> warps(threads / kWarp);
  std::iota(warps.begin(), warps.end(), 0);
  for (;;) {
    std::shuffle(warps.begin(), warps.end(), generator);
    for (int warp : warps) run_warp(warp);
    const auto exited = std::count_if(
        fibers, fibers + threads, [](const Fiber& fiber) { return fiber.state == State::kExited; });
    if (exited == threads) return;
    if (exited > 0) throw std::runtime_error("emulator: a barrier was not reached by all threads");
  }
}

}  // namespace

const Thread& current() { return running->thread; }

void fail(const char* message) {
  failure = message, running->next = nullptr;
  for (;;) wait_as(State::kExited);
}

void block_barrier() { wait_as(State::kAtBarrier); }

void warp_function(Exchange exchange, void* slot) {
  ++waiting_lanes;
  running->exchange = exchange;
  slots[running->thread.index] = slot;
  wait_as(State::kAtWarpFunction);
}

static int64_t launches = 0;

// Since the module was loaded.
void count_launches(const Context&, const Tensor& count) { *count.as<int64_t>() = launches; }
POINTOPS_BIND(count_launches);

void run_grid(int64_t blocks, int threads, int shared_bytes, const std::function<void()>& kernel) {
  if (threads % kWarp || threads > kMostThreads)
    throw std::runtime_error("emulator: bad block size");
  const std::lock_guard<std::mutex> lock(one_grid_at_a_time);
  launches += blocks > 0;
  static int intact_fibers = 0;  // a failed launch leaves them in the middle of a kernel
  const int usable = std::max(intact_fibers, threads);
  for (int thread = std::exchange(intact_fibers, 0); thread < usable; ++thread) reset(thread);
  body = &kernel, failure = nullptr;

  const std::unique_ptr<char[]> shared(new char[shared_bytes]);
  std::vector<int64_t> order(blocks);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), generator);
  for (int64_t block : order) {
    memset(shared.get(), 0xff, shared_bytes);  // NaN in every floating-point type
    for (int thread = 0; thread < threads; ++thread) {
      fibers[thread].thread = {thread, block, blocks, shared.get(), shared_bytes};
      fibers[thread].state = State::kReady;
    }
    run_block(threads);
  }
  intact_fibers = usable;
}

}  // namespace pointops::emulator

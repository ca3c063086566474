// A stand-in for NVIDIA's driver, which runs the CUDA kernels on the host. Each thread of a block is a fibre. Between
// barriers the warps run in a shuffled order, as do a warp's lanes between shuffles, so a missing barrier shows.
#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>
#include <ucontext.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "driver.h"

namespace {

struct Dimensions {
  unsigned x, y, z;
} threadIdx, blockIdx, blockDim, gridDim;

enum class State { Finished, AtBarrier, AtShuffle, Ready };

struct Fibre {
  void* resumeAt[5];
  State state;
  Dimensions index;
  float offered, received;
  int difference;
};

struct Kernel {
  void (*run)(const void* arguments);
  unsigned mostThreads;
};

std::map<std::string, Kernel> kernels;
Fibre scheduler, fibres[1024], *current;
const Kernel* running;
const void* arguments;

// swapcontext would make a system call at each switch. Callers must not rely on which registers these seem to use.
#define SWITCHES __attribute__((noinline, noipa, no_sanitize("address")))
SWITCHES void jumpTo(Fibre& to) { __builtin_longjmp(to.resumeAt, 1); }
SWITCHES void pass(Fibre& from, Fibre& to) {
  if (!__builtin_setjmp(from.resumeAt)) jumpTo(to);
}

void stop(State state) {
  current->state = state;
  pass(*current, scheduler);
}

#define DEVICE inline __attribute__((always_inline))
#define SHARED static
#define UNROLLED _Pragma("GCC unroll 16")
#define KERNEL(Name, THREADS) \
  const auto listed##Name = kernels["run" #Name] = {[](const void* k) { static_cast<const Name*>(k)->run(); }, THREADS};

void barrier() { stop(State::AtBarrier); }
float fromLane(float x, int difference) {
  current->offered = x;
  current->difference = difference;
  stop(State::AtShuffle);
  return current->received;
}
DEVICE float asFloat(unsigned bits) { return std::bit_cast<float>(bits); }
DEVICE unsigned bitsOf(float x) { return std::bit_cast<unsigned>(x); }
DEVICE float quickExp(float x) { return expf(x); }
DEVICE float quickInverse(float x) { return 1 / x; }
DEVICE float fromHalf(unsigned short bits) { return c10::Half(bits, c10::Half::from_bits()); }
DEVICE unsigned short toHalf(float x) { return c10::Half(x).x; }
DEVICE unsigned short toBfloat(float x) { return c10::BFloat16(x).x; }

#include "kernels.cu"

void live() {
  for (;;) {
    stop(State::Finished);
    running->run(arguments);
  }
}

SWITCHES void start(Fibre& fibre) {
  // Not a power of 2, or the tops of all stacks would share one set of the cache.
  constexpr size_t STACK = (64 << 10) + 320;
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = malloc(STACK), .ss_size = STACK};
  makecontext(&context, live, 0);
  current = &fibre;
  if (!__builtin_setjmp(scheduler.resumeAt)) setcontext(&context);
}

enum Error { SUCCESS, NO_SUCH_KERNEL, BAD_DIMENSIONS, DIVERGED };

// 0 to count − 1, in one of some shuffled orders.
const std::vector<unsigned>& shuffled(unsigned count) {
  static std::minstd_rand random;
  static std::vector<unsigned> orders[WARP + 1][61];
  auto& order = orders[count][random() % 61];
  if (order.empty()) {
    order.resize(count);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random);
  }
  return order;
}

// Until each lane has finished or is at a barrier. False if only some of them came to a shuffle.
bool runWarp(Fibre* lanes) {
  for (;;) {
    int shuffling = 0;
    for (const unsigned lane : shuffled(WARP)) {
      current = lanes + lane;
      if (current->state == State::Finished) continue;
      threadIdx = current->index;
      pass(scheduler, *current);
      shuffling += current->state == State::AtShuffle;
    }
    if (shuffling < WARP) return shuffling == 0;
    for (int lane = 0; lane < WARP; lane++) lanes[lane].received = lanes[lane ^ lanes[lane].difference].offered;
  }
}

// False if only some of its threads came to a barrier.
bool runBlock(unsigned threads) {
  for (unsigned i = 0; i < threads; i++) fibres[i].state = State::Ready;
  for (;;) {
    for (const unsigned warp : shuffled(threads / WARP)) {
      if (!runWarp(fibres + warp * WARP)) return false;
    }
    const auto waiting = std::count_if(fibres, fibres + threads, [](auto& f) { return f.state == State::AtBarrier; });
    if (waiting < threads) return waiting == 0;
  }
}

}  // namespace

int cuDeviceGet(int*, int) { return SUCCESS; }
// An H100's capability, 9.0, for a test of compiling.
int cuDeviceGetAttribute(int* value, int attribute, int) {
  *value = attribute == CAPABILITY_MAJOR ? 9 : 0;
  return SUCCESS;
}
int cuDevicePrimaryCtxRetain(void**, int) { return SUCCESS; }
int cuCtxSetCurrent(void*) { return SUCCESS; }
int cuModuleLoad(void**, const char*) { return SUCCESS; }

int cuModuleGetFunction(void** function, void*, const char* name) {
  if (!kernels.contains(name)) return NO_SUCH_KERNEL;
  *function = &kernels[name];
  return SUCCESS;
}

int cuLaunchKernel(void* function, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX, unsigned blockY,
                   unsigned blockZ, unsigned, void*, void** parameters, void**) {
  running = static_cast<Kernel*>(function);
  arguments = parameters[0];
  gridDim = {gridX, gridY, gridZ};
  blockDim = {blockX, blockY, blockZ};
  const unsigned threads = blockX * blockY * blockZ;
  const bool gridFits = gridX > 0 && gridX < 1u << 31 && gridY > 0 && gridY < 65536 && gridZ > 0 && gridZ < 65536;
  if (!gridFits || threads == 0 || threads > running->mostThreads || threads % WARP != 0) return BAD_DIMENSIONS;

  static unsigned started = 0;
  for (; started < threads; started++) start(fibres[started]);
  for (unsigned i = 0; i < threads; i++) fibres[i].index = {i % blockX, i / blockX % blockY, i / blockX / blockY};
  // Backwards, so that no block can count on an earlier one.
  for (Index block = Index(gridX) * gridY * gridZ; block-- > 0;) {
    blockIdx = {unsigned(block % gridX), unsigned(block / gridX % gridY), unsigned(block / gridX / gridY)};
    if (!runBlock(threads)) return DIVERGED;
  }
  return SUCCESS;
}

int cuGetErrorString(int error, const char** text) {
  const char* const texts[] = {"no error", "there is no such kernel", "a card would refuse these dimensions",
                               "only some threads came to a barrier or a shuffle"};
  *text = texts[error];
  return SUCCESS;
}

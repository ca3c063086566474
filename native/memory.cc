// Where CPU tensors get their memory. Blocks that go back to the kernel must be faulted in again at every step, and
// blocks kept in malloc's heap are cut up by small allocations, so that it grows. Large tensors get a range of
// addresses to themselves instead, in which all that a step has freed joins up again.
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <map>
#include <mutex>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace hubert {
namespace {

constexpr size_t LARGE = 16 << 10, ALIGNMENT = 64, HUGE_PAGE = 2 << 20;

size_t roundUp(size_t value, size_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

class Arena {
 public:
  Arena(char* start, size_t bytes) : start(start), end(start + bytes), usable(start) { gaps[start] = bytes; }

  bool holds(void* block) const { return block >= start && block < end; }

  // From the smallest gap that is large enough.
  void* take(size_t wanted) {
    const size_t bytes = roundUp(wanted, ALIGNMENT);
    std::lock_guard lock(mutex);
    auto best = gaps.end();
    for (auto gap = gaps.begin(); gap != gaps.end(); gap++) {
      if (gap->second >= bytes && (best == gaps.end() || gap->second < best->second)) best = gap;
    }
    TORCH_CHECK_WITH(OutOfMemoryError, best != gaps.end() && makeUsable(best->first + bytes), "There is no memory for ",
                     wanted, " more bytes.");
    const auto [block, room] = *best;
    gaps.erase(best);
    if (room > bytes) gaps[block + bytes] = room - bytes;
    taken[block] = bytes;
    return block;
  }

  void giveBack(char* block) {
    std::lock_guard lock(mutex);
    const auto gap = gaps.insert(taken.extract(block)).position;
    joinWithNext(gap);
    if (gap != gaps.begin()) joinWithNext(std::prev(gap));
  }

 private:
  using Blocks = std::map<char*, size_t>;

  void joinWithNext(Blocks::iterator gap) {
    const auto next = gaps.find(gap->first + gap->second);
    if (next == gaps.end()) return;
    gap->second += next->second;
    gaps.erase(next);
  }

  // The kernel counts only writable addresses as memory, and may refuse them.
  bool makeUsable(char* until) {
    if (until <= usable) return true;
    const size_t more = roundUp(until - usable, HUGE_PAGE);
    if (mprotect(usable, more, PROT_READ | PROT_WRITE) != 0) return false;
    usable += more;
    return true;
  }

  char *const start, *const end, *usable;
  Blocks gaps, taken;
  std::mutex mutex;
};

// Never destroyed, since tensors may outlive it at exit.
Arena* arena = nullptr;

void release(void* block) {
  if (arena->holds(block)) arena->giveBack(static_cast<char*>(block));
  else c10::free_cpu(block);
}

struct ArenaAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    void* block = bytes >= LARGE ? arena->take(bytes) : c10::alloc_cpu(bytes);
    return {block, block, release, c10::Device(c10::kCPU)};
  }
  c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
};

// Null where addresses are rationed, as by `ulimit -v`.
Arena* reserveArena() {
  rlimit limit;
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY) return nullptr;
  const size_t bytes = roundUp(4 * sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), HUGE_PAGE);
  void* range = mmap(nullptr, bytes + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (range == MAP_FAILED) return nullptr;
  char* start = reinterpret_cast<char*>(roundUp(reinterpret_cast<size_t>(range), HUGE_PAGE));
#ifdef __linux__
  madvise(start, bytes, MADV_HUGEPAGE);
  madvise(start, bytes, MADV_DONTFORK);  // Starting ffmpeg then copies none of its page tables.
#endif
  return new Arena(start, bytes);
}

}  // namespace

void keepFreedTensors() {
  // The address sanitiser sees the bounds only of what malloc gives.
  if (arena || dlsym(RTLD_DEFAULT, "__asan_init")) return;
  arena = reserveArena();
  if (arena) return c10::SetCPUAllocator(new ArenaAllocator());
#ifdef __GLIBC__
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
#endif
}

}  // namespace hubert

#include "shim/heap.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <memory_resource>
#include <new>

namespace cudnntrace::shim {
namespace {

// Larger blocks are mapped one by one, and go back to the system when they are freed.
constexpr size_t kLargestPooledBytes = size_t{64} << 10;
constexpr size_t kMaxBlocksAtOnce = 256;

// Nothing asks for more alignment than a page has.
class Pages : public std::pmr::memory_resource {
  void* do_allocate(size_t bytes, size_t) override {
    void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc();
    return pages;
  }
  void do_deallocate(void* pages, size_t bytes, size_t) override { munmap(pages, bytes); }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

struct Heap {
  Pages pages;
  std::pmr::unsynchronized_pool_resource pools{{kMaxBlocksAtOnce, kLargestPooledBytes}, &pages};
};

// With the lock held. It is never destroyed, like all else that the shim keeps.
std::pmr::memory_resource& pools() {
  alignas(Heap) static constinit std::byte room[sizeof(Heap)]{};
  static constinit Heap* heap = nullptr;
  if (!heap) heap = new (room) Heap();
  return heap->pools;
}

// Lies right before what new gives, since the pools need what delete is not always told.
struct alignas(std::max_align_t) Header {
  size_t bytes;
  size_t alignment;
};

void* allocate(size_t wanted, size_t wanted_alignment) {
  const size_t alignment = std::max(wanted_alignment, sizeof(Header));
  if (wanted > PTRDIFF_MAX) throw std::bad_alloc();
  // A pool aligns its blocks only as far as their size is aligned.
  const size_t bytes = alignment + (wanted + alignment - 1) / alignment * alignment;
  const std::lock_guard lock(heap_mutex());
  std::byte* const given = static_cast<std::byte*>(pools().allocate(bytes, alignment)) + alignment;
  new (given - sizeof(Header)) Header{bytes, alignment};
  return given;
}

void release(void* given) {
  if (!given) return;
  const Header header = static_cast<const Header*>(given)[-1];
  const std::lock_guard lock(heap_mutex());
  pools().deallocate(static_cast<std::byte*>(given) - header.alignment, header.bytes,
                     header.alignment);
}

}  // namespace

ProcessMutex& heap_mutex() {
  static constinit ProcessMutex mutex;
  return mutex;
}

}  // namespace cudnntrace::shim

// exports.map keeps these from the host. The other forms, in our own C++ library, call them.
namespace shim = cudnntrace::shim;
void* operator new(size_t bytes) { return shim::allocate(bytes, 1); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return shim::allocate(bytes, static_cast<size_t>(alignment));
}
void operator delete(void* given) noexcept { shim::release(given); }
void operator delete(void* given, size_t) noexcept { shim::release(given); }
void operator delete(void* given, std::align_val_t) noexcept { shim::release(given); }
void operator delete(void* given, size_t, std::align_val_t) noexcept { shim::release(given); }

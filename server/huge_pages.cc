// Makes the server's large allocations use huge pages.
//
// Protobuf allocates a model's lists and a request's tensors itself, and each 4 KiB page of them
// would cost a fault, which is slow under virtualisation. The sanitizers bring their own operators.

#include <sys/mman.h>

#include <cstdlib>
#include <memory>
#include <new>

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

void* operator new(size_t size) {
  constexpr size_t kHugePage = 2 << 20;
  void* const memory = std::malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  void* start = memory;
  if (size >= 2 * kHugePage && std::align(kHugePage, kHugePage, start, size) != nullptr) {
    madvise(start, size / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
  return memory;
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }

#endif

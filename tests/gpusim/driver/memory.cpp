// Allocations, pinned memory, copies and memsets.
#include "driver.h"

#include <dlfcn.h>
#include <sys/mman.h>

namespace gpusim {

// From this size, GPUSIM_LAST_BLOCKS leaves an allocation unfilled, so that it takes no memory.
constexpr uint64_t UNBACKED_BYTES = 64 << 20;

auto &allocations = forever<std::map<uint64_t, uint64_t>>();  // device address: bytes
auto &pinned = forever<std::map<char *, size_t>>();

bool is_pinned(const void *p, size_t n) {
    auto it = pinned.upper_bound((char *)p);
    return it != pinned.begin() && (--it, (char *)p + n <= it->first + it->second);
}

bool is_symbol(uint64_t address) {
    Dl_info info;
    return dladdr((void *)address, &info);
}
char *host_view(uint64_t address, size_t n) {
    uint64_t at = address - device_base;
    if (at < ARENA_BYTES)
        return at + n <= memories[device_of(address)].ends[at >> GRANULE_BITS] ? backing + at
                                                                               : nullptr;
    return is_pinned((void *)address, n) || is_symbol(address) ? (char *)address : nullptr;
}

CUresult copy(const char *kind, char *to, const char *from, size_t n, CUstream stream, bool wait) {
    if (n && !(to && from)) return CUDA_ERROR_INVALID_VALUE;
    bool pageable = !strcmp(kind, "to_device") && n && !is_pinned(from, n);
    if (wait || pageable) TRY(invalidate(resolve(stream)->capture, "a copy with pageable memory"));
    if (wait) TRY(refuse_unsafe_call("a copy that waits"));
    TRY(refuse_work_on(resolve(stream)));
    trace("{\"event\": \"%s\", \"bytes\": %zu}", kind, n);
    std::shared_ptr<std::string> staged;
    if (pageable) staged = std::make_shared<std::string>(from, n);
    Mark mark = enqueue(stream, [=] { memmove(to, staged ? staged->data() : from, n); });
    return wait ? wait_for(mark) : CUDA_SUCCESS;
}

template <class T> CUresult fill(CUdeviceptr to, T value, size_t n, CUstream stream) {
    T *p = (T *)host_view(to, n * sizeof(T));
    if (n && (!p || to % sizeof(T))) return CUDA_ERROR_INVALID_VALUE;
    trace("{\"event\": \"memset\", \"bytes\": %zu}", n * sizeof(T));
    enqueue(stream, [=] { std::fill_n(p, n, value); });
    return CUDA_SUCCESS;
}

}  // namespace gpusim

using namespace gpusim;

// For gpusim_torch, whose graph nodes compute on the host.
extern "C" char *gpusim_host_view(uint64_t address, size_t n) {
    std::lock_guard guard(lock);
    return host_view(address, n);
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
    CURRENT;
    *total = capacity();
    *free = *total - std::min(*total, memories[current()].in_use);
    OK;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t n) {
    CURRENT;
    TRY(refuse_unsafe_call("cuMemAlloc"));
    if (!n) return CUDA_ERROR_INVALID_VALUE;
    auto &[next_free, in_use, ends] = memories[current()];
    if (n > capacity() || in_use + n > capacity() || next_free % DEVICE_BYTES + n >= DEVICE_BYTES)
        return CUDA_ERROR_OUT_OF_MEMORY;
    uint64_t at = next_free, last = (at + n - 1) >> GRANULE_BITS;
    std::fill(ends + (at >> GRANULE_BITS), ends + last + 1, at + n);
    next_free = (last + 2) << GRANULE_BITS;  // addresses are never reused
    if (n < UNBACKED_BYTES || !setting("GPUSIM_LAST_BLOCKS", 0)) memset(backing + at, 0xcd, n);
    in_use += allocations[ *address = device_base + at] = n;
    trace("{\"event\": \"alloc\", \"bytes\": %zu}", n);
    OK;
}

CUresult cuMemFree(CUdeviceptr address) {
    CURRENT;
    TRY(refuse_unsafe_call("cuMemFree"));
    if (!allocations.count(address)) return CUDA_ERROR_INVALID_VALUE;
    drain_device(device_of(address));
    auto &[next_free, in_use, ends] = memories[device_of(address)];
    uint64_t at = address - device_base, n = allocations.extract(address).mapped();
    std::fill(ends + (at >> GRANULE_BITS), ends + ((at + n - 1) >> GRANULE_BITS) + 1, 0);
    madvise(backing + at, n, MADV_DONTNEED);
    madvise(uses + at, n * sizeof(Use), MADV_DONTNEED);
    in_use -= n;
    trace("{\"event\": \"free\", \"bytes\": %zu}", n);
    OK;
}

CUresult cuMemGetAddressRange(CUdeviceptr *base, size_t *n, CUdeviceptr address) {
    CURRENT;
    if (address - device_base >= ARENA_BYTES || !host_view(address, 1)) return CUDA_ERROR_NOT_FOUND;
    auto found = --allocations.upper_bound(address);
    if (base) *base = found->first;
    if (n) *n = found->second;
    OK;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
    READY;
    if (!host_view(address, 1)) return CUDA_ERROR_INVALID_VALUE;
    if (attribute == CU_POINTER_ATTRIBUTE_CONTEXT)
        *(CUcontext *)value = &primaries[std::max(device_of(address), 0)];
    else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
        *(int *)value = std::max(device_of(address), 0);
    else if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
        *(int *)value =
            address - device_base < ARENA_BYTES ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
    else if (attribute == CU_POINTER_ATTRIBUTE_IS_MANAGED)
        *(bool *)value = false;
    else if (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
        return cuMemGetAddressRange((CUdeviceptr *)value, nullptr, address);
    else if (attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
        return cuMemGetAddressRange(nullptr, (size_t *)value, address);
    else
        return CUDA_ERROR_NOT_SUPPORTED;
    OK;
}

CUresult cuPointerGetAttributes(unsigned n, CUpointer_attribute *attributes, void **values,
                                CUdeviceptr address) {
    for (unsigned i = 0; i < n; i++) cuPointerGetAttribute(values[i], attributes[i], address);
    OK;
}

CUresult cuMemHostRegister(void *p, size_t n, unsigned) {
    CURRENT;
    pinned[(char *)p] = n;
    OK;
}

CUresult cuMemHostUnregister(void *p) {
    CURRENT;
    drain_all();
    pinned.erase((char *)p);
    OK;
}

CUresult cuMemHostAlloc(void **p, size_t n, unsigned) {
    CURRENT;
    TRY(refuse_unsafe_call("cuMemHostAlloc"));
    return posix_memalign(p, 4096, n + 1) ? CUDA_ERROR_OUT_OF_MEMORY : cuMemHostRegister(*p, n, 0);
}

CUresult cuMemAllocHost(void **p, size_t n) { return cuMemHostAlloc(p, n, 0); }

CUresult cuMemFreeHost(void *p) {
    CURRENT;
    TRY(refuse_unsafe_call("cuMemFreeHost"));
    cuMemHostUnregister(p);
    free(p);
    OK;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *p, unsigned) {
    CURRENT;
    *address = (CUdeviceptr)p;
    OK;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t n) {
    CURRENT;
    return copy("to_device", host_view(to, n), (char *)from, n, 0, true);
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t n) {
    CURRENT;
    return copy("to_host", (char *)to, host_view(from, n), n, 0, true);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t n, CUstream s) {
    ON(s);
    return copy("to_device", host_view(to, n), (char *)from, n, s, false);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t n, CUstream s) {
    ON(s);
    return copy("to_host", (char *)to, host_view(from, n), n, s, !is_pinned(to, n));
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t n, CUstream s) {
    ON(s);
    return copy("on_device", host_view(to, n), host_view(from, n), n, s, false);
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t n) {
    return cuMemcpyDtoDAsync(to, from, n, 0);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext, size_t n,
                           CUstream s) {
    return cuMemcpyDtoDAsync(to, from, n, s);
}

// Ordered with both GPUs' work.
CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext a, CUdeviceptr from, CUcontext b, size_t n) {
    CURRENT;
    drain_device(a->device), drain_device(b->device);
    CUresult code = cuMemcpyDtoD(to, from, n);
    drain_device(current());
    return code;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t n, CUstream s) {
    return to - device_base >= ARENA_BYTES     ? cuMemcpyDtoHAsync((void *)to, from, n, s)
           : from - device_base >= ARENA_BYTES ? cuMemcpyHtoDAsync(to, (void *)from, n, s)
                                               : cuMemcpyDtoDAsync(to, from, n, s);
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t n) {
    return to - device_base >= ARENA_BYTES     ? cuMemcpyDtoH((void *)to, from, n)
           : from - device_base >= ARENA_BYTES ? cuMemcpyHtoD(to, (void *)from, n)
                                               : cuMemcpyDtoD(to, from, n);
}

#define MEMSET(N, T)                                                                               \
    CUresult cuMemsetD##N(CUdeviceptr to, T value, size_t n) {                                     \
        ON(CU_STREAM_LEGACY);                                                                      \
        return fill(to, value, n, 0);                                                              \
    }                                                                                              \
    CUresult cuMemsetD##N##Async(CUdeviceptr to, T value, size_t n, CUstream s) {                  \
        ON(s);                                                                                     \
        return fill(to, value, n, s);                                                              \
    }
MEMSET(8, unsigned char)
MEMSET(16, unsigned short)
MEMSET(32, unsigned)

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *c, CUstream s) {
    CURRENT;
    bool from_host = c->srcMemoryType == CU_MEMORYTYPE_HOST,
         to_host = c->dstMemoryType == CU_MEMORYTYPE_HOST;
    for (size_t y = 0, n = c->WidthInBytes; y < c->Height; y++) {
        size_t from = (c->srcY + y) * c->srcPitch + c->srcXInBytes,
               to = (c->dstY + y) * c->dstPitch + c->dstXInBytes;
        CUresult code =
            from_host ? cuMemcpyHtoDAsync(c->dstDevice + to, (char *)c->srcHost + from, n, s)
            : to_host ? cuMemcpyDtoHAsync((char *)c->dstHost + to, c->srcDevice + from, n, s)
                      : cuMemcpyDtoDAsync(c->dstDevice + to, c->srcDevice + from, n, s);
        if (code) return code;
    }
    OK;
}

CUresult cuMemcpy2D(const CUDA_MEMCPY2D *c) {
    CUresult code = cuMemcpy2DAsync(c, 0);
    return code ? code : cuStreamSynchronize(0);
}

CUresult cuMemcpy2DUnaligned(const CUDA_MEMCPY2D *c) { return cuMemcpy2D(c); }

// Starting the driver, devices and contexts.
#include "driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>

#if CUDA_VERSION < 12050
struct CUctxCreateParams;
#endif

namespace gpusim {

int devices() { return std::min<long>(setting("GPUSIM_DEVICES", 1), MOST_DEVICES); }

void *reserve(uint64_t bytes, int protection) {
    return mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

}  // namespace gpusim

using namespace gpusim;

// Entry points of both CUDA 12 and CUDA 13 are here, and cuda.h declares only its own.
extern "C" {

CUresult cuInit(unsigned) {
    std::lock_guard guard(lock);
    if (const char *visible = getenv("CUDA_VISIBLE_DEVICES"); visible && *visible != '0')
        return CUDA_ERROR_NO_DEVICE;
    if (owner) return owner == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
    // The host crashes on a device pointer.
    device_base = (uint64_t)reserve(ARENA_BYTES, PROT_NONE);
    backing = (char *)reserve(ARENA_BYTES, PROT_READ | PROT_WRITE);
    uses = (Use *)reserve(sizeof(Use) * ARENA_BYTES, PROT_READ | PROT_WRITE);
    no_ends = (uint64_t *)reserve(8 * (1 + MOST_DEVICES) * (ARENA_BYTES >> GRANULE_BITS),
                                  PROT_READ | PROT_WRITE);
    if ((void *)device_base == MAP_FAILED || backing == MAP_FAILED || uses == MAP_FAILED ||
        no_ends == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    for (int device = 0; device < MOST_DEVICES; device++) {
        memories[device] = {device * DEVICE_BYTES + (1 << GRANULE_BITS), 0,
                            no_ends + (1 + device) * (ARENA_BYTES >> GRANULE_BITS)};
        legacies[device].device = device;
    }
    owner = getpid();
    // Another thread may hold the lock at a fork.
    pthread_atfork(nullptr, nullptr, [] { new (&lock) std::recursive_mutex; });
    OK;
}

CUresult cuDriverGetVersion(int *version) {
    *version = CUDA_VERSION;
    OK;
}

CUresult cuGetErrorString(CUresult code, const char **text) {
    static const std::map<int, const char *> known = {
        {1, "invalid argument"},
        {2, "out of memory"},
        {3, "initialization error"},
        {100, "no CUDA-capable device is detected"},
        {101, "invalid device ordinal"},
        {200, "device kernel image is invalid"},
        {201, "invalid device context"},
        {400, "invalid resource handle"},
        {500, "named symbol not found"},
        {700, "an illegal memory access was encountered"},
        {716, "misaligned address"},
        {719, "unspecified launch failure"},
        {801, "operation not supported by gpusim"},
        {900, "the call is not allowed during graph capture"},
        {901, "an earlier error invalidated the graph capture"},
        {902, "the call would merge two graph captures"},
        {903, "the graph capture began on another stream"},
        {904, "a stream of the graph capture was not joined"},
        {905, "a captured stream would wait for work outside the capture"},
        {906, "the legacy stream would wait for a captured stream"},
        {907, "the event was last recorded during graph capture"},
        {908, "the graph capture began on another thread"}};
    *text = known.count(code) ? known.at(code) : "unknown error";
    OK;
}

CUresult cuGetErrorName(CUresult code, const char **text) { return cuGetErrorString(code, text); }

CUresult cuGetProcAddress(const char *name, void **address, int version, cuuint64_t,
                          CUdriverProcAddressQueryResult *found) {
    void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    *address = dlsym(self, name);
    bool newest = version >= (strcmp(name, "cuCtxCreate") ? 13000 : 12050);
    for (const char *suffix : {"_v2", "_v3", "_v4"})
        if (void *newer = dlsym(self, (std::string(name) + suffix).c_str());
            newer && (!*address || newest))
            *address = newer;
    if (found)
        *found = *address ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    OK;
}

CUresult cuDeviceGetCount(int *count) {
    READY;
    *count = devices();
    OK;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    READY;
    *device = ordinal;
    return ordinal < 0 || ordinal >= devices() ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice, CUdevice) {
    READY;
    *can = 0;
    OK;
}

CUresult cuDeviceGetName(char *name, int n, CUdevice) {
    snprintf(name, n, "gpusim (CPU simulation)");
    OK;
}

CUresult cuDeviceGetPCIBusId(char *id, int n, CUdevice) {
    snprintf(id, n, "0000:00:00.0");
    OK;
}

CUresult cuDeviceComputeCapability(int *major, int *minor, CUdevice) {
    *major = 9;
    *minor = 0;
    OK;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) {
    *bytes = capacity();
    OK;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
#define A(name, v) {CU_DEVICE_ATTRIBUTE_##name, v}
    std::map<int, int> known = {A(MAX_THREADS_PER_BLOCK, 1024),
                                A(MAX_BLOCK_DIM_X, 1024),
                                A(MAX_BLOCK_DIM_Y, 1024),
                                A(MAX_BLOCK_DIM_Z, 64),
                                A(MAX_GRID_DIM_X, INT32_MAX),
                                A(MAX_GRID_DIM_Y, 65535),
                                A(MAX_GRID_DIM_Z, 65535),
                                A(WARP_SIZE, 32),
                                A(MAX_SHARED_MEMORY_PER_BLOCK, 49152),
                                A(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 232448),
                                A(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 233472),
                                A(MAX_REGISTERS_PER_BLOCK, 65536),
                                A(MAX_REGISTERS_PER_MULTIPROCESSOR, 65536),
                                A(MAX_THREADS_PER_MULTIPROCESSOR, 2048),
                                A(MAX_BLOCKS_PER_MULTIPROCESSOR, 32),
                                A(TOTAL_CONSTANT_MEMORY, 65536),
                                A(L2_CACHE_SIZE, 50 << 20),
                                A(MULTIPROCESSOR_COUNT, (int)setting("GPUSIM_SMS", 2)),
                                A(UNIFIED_ADDRESSING, 1),
                                A(CAN_MAP_HOST_MEMORY, 1),
                                A(COMPUTE_CAPABILITY_MAJOR, 9),
                                A(TEXTURE_ALIGNMENT, 512)};
    *value = known[attribute];
    OK;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    READY;
    contexts[depth++] = context;
    OK;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    CURRENT;
    depth--;
    if (context) *context = contexts[depth];
    OK;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    READY;
    depth -= depth > 0;
    if (context) contexts[depth++] = context;
    OK;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    READY;
    *context = depth ? contexts[depth - 1] : nullptr;
    OK;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned, CUdevice device) {
    return cuCtxPushCurrent(*context = new CUctx_st{device});
}

CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *, unsigned flags, CUdevice device) {
    return cuCtxCreate_v2(context, flags, device);
}

CUresult cuCtxAttach(CUcontext *context, unsigned) {
    CURRENT;
    return cuCtxGetCurrent(context);
}

CUresult cuCtxDetach(CUcontext context) {
    READY;
    depth -= depth && context != &primaries[context->device] && contexts[depth - 1] == context;
    OK;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    READY;
    *context = &primaries[device];
    OK;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) {
    READY;
    OK;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned *flags, int *active) {
    READY;
    *flags = 0;
    *active = 1;
    OK;
}

CUresult cuCtxGetApiVersion(CUcontext, unsigned *version) {
    READY;
    *version = 3020;
    OK;
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
    CURRENT;
    if (least) *least = 0;
    if (greatest) *greatest = -5;
    OK;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    CURRENT;
    *device = current();
    OK;
}

CUresult cuCtxSynchronize() {
    CURRENT;
    TRY(refuse_device_wait(current()));
    drain_device(current());
    return wait_for({});
}

CUresult cuCtxGetDevice_v2(CUdevice *device, CUcontext context) {
    READY;
    *device = context ? context->device : current();
    OK;
}

CUresult cuCtxSynchronize_v2(CUcontext context) {
    READY;
    int device = context ? context->device : current();
    TRY(refuse_device_wait(device));
    drain_device(device);
    return wait_for({});
}

}  // extern "C"

// A libcuda.so.1 that runs kernels on the CPU: the state that its parts share.
#pragma once
#include <cuda.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "../abi.h"

constexpr int MOST_DEVICES = 4;
constexpr uint64_t DEVICE_BYTES = ARENA_BYTES / MOST_DEVICES;

struct CUctx_st {
    int device;
};
struct CUfunc_st : Kernel {
    int device;
    uint32_t dynamic_limit = (48 << 10) - (shared_end - SHARED_START);
};
struct CUmod_st {
    const Kernel *kernels;
    const Symbol *symbols;
    int device;
};

// Queued work runs as late as the ordering rules allow, so a missing wait gives a wrong result.
struct Mark {
    CUstream_st *stream = nullptr;
    uint64_t count = 0;
};
struct Work {
    std::vector<Mark> after;
    std::function<void()> run;
};
struct CUstream_st {
    bool blocking = true;
    int device = 0;
    uint64_t queued = 0, done = 0;
    std::deque<Work> work;
};
struct CUevent_st {
    int device;
    Mark mark;
    std::shared_ptr<double> ms = std::make_shared<double>();
};

#pragma GCC visibility push(hidden)
namespace gpusim {

// The object outlives Python's exit, during which the driver is still called.
template <class T> T &forever() {
    static T *object = new T;
    return *object;
}

// The blocks that touched a byte, numbered across launches.
struct Use {
    uint32_t writer, reader;
};
struct Memory {
    uint64_t next_free, in_use, *ends;
};

inline auto &lock = forever<std::recursive_mutex>();
inline auto &streams = forever<std::set<CUstream_st *>>();
inline auto &legacies = forever<std::array<CUstream_st, MOST_DEVICES>>();
inline thread_local std::map<int, CUcontext> &contexts = *new std::map<int, CUcontext>;
inline thread_local int depth;
inline CUctx_st primaries[MOST_DEVICES] = {{0}, {1}, {2}, {3}};
inline CUresult pending_error;
inline pid_t owner;
inline uint64_t device_base, *no_ends;
inline Memory memories[MOST_DEVICES];
inline Use *uses;
inline char *backing;

inline long setting(const char *name, long otherwise) {
    return getenv(name) ? atol(getenv(name)) : otherwise;
}
inline uint64_t capacity() { return setting("GPUSIM_MEMORY_MB", 16384) << 20; }
inline int current() { return depth ? contexts[depth - 1]->device : 0; }
inline int device_of(uint64_t address) {
    return address - device_base < ARENA_BYTES ? (address - device_base) / DEVICE_BYTES : -1;
}
template <class... T> void trace(const char *format, T... values) {
    if (const char *path = getenv("GPUSIM_TRACE"))
        if (FILE *file = fopen(path, "a"))
            fprintf(file, format, values...), fputc('\n', file), fclose(file);
}

// memory.cpp
char *host_view(uint64_t address, size_t n);

// streams.cpp
bool exists(CUstream stream);
CUstream_st *resolve(CUstream stream);
Mark enqueue(CUstream stream, std::function<void()> run, Mark after = {});
void drain_device(int device);
void drain_all();
CUresult wait_for(Mark mark);

// execute.cpp
[[noreturn]] void fault(Block *b, Thread *t, const char *what, uint64_t address);
char *checked_access(Block *b, Thread *t, uint64_t address, uint32_t n, int site, int how);
void run_launch(const CUfunc_st *kernel, Block shape, std::string params, std::string trace_path,
                uint64_t last_blocks);

}  // namespace gpusim
#pragma GCC visibility pop

#define OK return CUDA_SUCCESS
#define READY                                                                                      \
    std::lock_guard guard(lock);                                                                   \
    if (owner != getpid()) return CUDA_ERROR_NOT_INITIALIZED
#define CURRENT                                                                                    \
    READY;                                                                                         \
    if (!depth) return CUDA_ERROR_INVALID_CONTEXT
#define ON(s)                                                                                      \
    CURRENT;                                                                                       \
    if (!exists(s)) return CUDA_ERROR_INVALID_HANDLE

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
#include <thread>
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
    CUgraph capture = nullptr;  // if set, new work becomes a node of this graph
    std::set<size_t> follows;   // the nodes of that graph that come before the new work
};
struct CUevent_st {
    int device;
    Mark mark;
    std::shared_ptr<double> ms = std::make_shared<double>();
    uint64_t capture = 0;      // the id of the capture in which it was last recorded
    std::set<size_t> follows;  // the nodes of that capture that come before it
};
struct CUgraph_st {
    uint64_t id;
    CUstream_st *origin;
    CUstreamCaptureMode mode;
    std::thread::id thread = std::this_thread::get_id();
    bool invalid = false;
    std::vector<std::function<void()>> nodes;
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

// graphs.cpp. A function that returns CUresult gives CUDA_SUCCESS if the call may go ahead.
CUresult invalidate(CUgraph graph, const char *what,
                    CUresult code = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
CUresult refuse_unsafe_call(const char *what);
CUresult refuse_device_wait(int device);
CUresult refuse_work_on(CUstream_st *stream);
CUresult wait_in_capture(CUstream_st *stream, CUevent event);
CUgraph capture_of(CUevent event);

// execute.cpp
[[noreturn]] void fault(Block *b, Thread *t, const char *what, uint64_t address);
char *checked_access(Block *b, Thread *t, uint64_t address, uint32_t n, int site, int how);
void run_launch(const CUfunc_st *kernel, Block shape, std::string params, std::string trace_path,
                uint64_t last_blocks);

}  // namespace gpusim
#pragma GCC visibility pop

#define OK return CUDA_SUCCESS
#define TRY(call)                                                                                  \
    if (CUresult code = (call)) return code
#define READY                                                                                      \
    std::lock_guard guard(lock);                                                                   \
    if (owner != getpid()) return CUDA_ERROR_NOT_INITIALIZED
#define CURRENT                                                                                    \
    READY;                                                                                         \
    if (!depth) return CUDA_ERROR_INVALID_CONTEXT
#define ON(s)                                                                                      \
    CURRENT;                                                                                       \
    if (!exists(s)) return CUDA_ERROR_INVALID_HANDLE;                                              \
    TRY(refuse_work_on(resolve(s)))

// Streams and events: the order in which queued work runs.
#include "driver.h"

#include <chrono>

namespace gpusim {

// Handles up to 2 name the default streams.
bool exists(CUstream s) { return (uintptr_t)s <= 2 || streams.count(s); }

CUstream_st *resolve(CUstream s) {
    if (s != CU_STREAM_PER_THREAD) return (uintptr_t)s < 2 ? &legacies[current()] : s;
    thread_local CUstream_st *per_thread[MOST_DEVICES];
    CUstream_st *&own = per_thread[current()];
    if (!own) streams.insert(own = new CUstream_st{true, current()});
    return own;
}

void drain(Mark mark) {
    for (CUstream_st *s = mark.stream; s && s->done < mark.count; s->done++) {
        Work work = std::move(s->work.front());
        s->work.pop_front();
        for (Mark earlier : work.after) drain(earlier);
        work.run();
    }
}

Mark enqueue(CUstream handle, std::function<void()> run, Mark after) {
    CUstream_st *s = resolve(handle), &legacy = legacies[s->device];
    if (s->capture) {
        s->follows.insert(s->capture->nodes.size());
        s->capture->nodes.push_back(std::move(run));
        return {};
    }
    Work work{{after}, std::move(run)};
    if (s == &legacy) {
        for (auto *other : streams)
            if (other->blocking && other->device == s->device)
                work.after.push_back({other, other->queued});
    } else if (s->blocking) {
        work.after.push_back({&legacy, legacy.queued});
    }
    s->work.push_back(std::move(work));
    if (s->work.size() > 1024) drain({s, s->done + 1});
    return {s, ++s->queued};
}

void drain_device(int device) {
    for (auto *s : streams)
        if (s->device == device) drain({s, s->queued});
    drain({&legacies[device], legacies[device].queued});
}

void drain_all() {
    for (int device = 0; device < MOST_DEVICES; device++) drain_device(device);
}

CUresult wait_for(Mark mark) {
    trace("{\"event\": \"%s\"}", "sync");
    drain(mark);
    return std::exchange(pending_error, CUDA_SUCCESS);
}

}  // namespace gpusim

using namespace gpusim;

extern "C" void gpusim_finish() {
    std::lock_guard guard(lock);
    drain_all();
}

CUresult cuStreamCreate(CUstream *s, unsigned flags) {
    CURRENT;
    streams.insert(*s = new CUstream_st{!(flags & CU_STREAM_NON_BLOCKING), current()});
    OK;
}

CUresult cuStreamCreateWithPriority(CUstream *s, unsigned flags, int) {
    return cuStreamCreate(s, flags);
}

CUresult cuStreamGetFlags(CUstream s, unsigned *flags) {
    READY;
    if (!exists(s)) return CUDA_ERROR_INVALID_HANDLE;
    *flags = resolve(s)->blocking ? 0 : CU_STREAM_NON_BLOCKING;
    OK;
}

CUresult cuStreamGetCtx(CUstream s, CUcontext *context) {
    READY;
    if (!exists(s))  // cuda.h leaves this undefined, so no caller may count on an error code
        fprintf(stderr, "gpusim: cuStreamGetCtx of a stream that does not exist\n"), abort();
    *context = &primaries[resolve(s)->device];
    OK;
}

CUresult cuStreamDestroy(CUstream s) {
    READY;
    drain({s, s->queued});
    streams.erase(s);
    OK;
}

CUresult cuStreamSynchronize(CUstream s) {
    ON(s);
    const char *what = "a wait for a stream, or a query";
    TRY(invalidate(resolve(s)->capture, what) ?: refuse_unsafe_call(what));
    return wait_for(enqueue(s, [] {}));
}

CUresult cuStreamQuery(CUstream s) { return cuStreamSynchronize(s); }

CUresult cuStreamWaitEvent(CUstream s, CUevent event, unsigned) {
    ON(s);
    if (event->capture || resolve(s)->capture) return wait_in_capture(resolve(s), event);
    enqueue(s, [] {}, event->mark);
    OK;
}

CUresult cuLaunchHostFunc(CUstream s, CUhostFn function, void *argument) {
    ON(s);
    enqueue(s, [=] { function(argument); });
    OK;
}

CUresult cuEventCreate(CUevent *event, unsigned) {
    CURRENT;
    *event = new CUevent_st{current()};
    OK;
}

CUresult cuEventDestroy(CUevent event) {
    READY;
    delete event;
    OK;
}

CUresult cuEventRecord(CUevent event, CUstream s) {
    ON(s);
    if (event->device != resolve(s)->device) return CUDA_ERROR_INVALID_HANDLE;
    trace("{\"event\": \"%s\"}", "record");
    CUgraph capture = resolve(s)->capture;
    event->capture = capture ? capture->id : 0;
    if (capture) {  // the event only orders the nodes, and a replay does not record it
        event->mark = {}, event->follows = resolve(s)->follows;
        OK;
    }
    event->mark = enqueue(s, [ms = event->ms] {
        *ms = std::chrono::steady_clock::now().time_since_epoch().count() / 1e6;
    });
    OK;
}

CUresult cuEventSynchronize(CUevent event) {
    READY;
    const char *what = "a wait for an event, or a query";
    if (event->capture) return invalidate(capture_of(event), what), CUDA_ERROR_CAPTURED_EVENT;
    TRY(refuse_unsafe_call(what));
    return wait_for(event->mark);
}

CUresult cuEventQuery(CUevent event) { return cuEventSynchronize(event); }

// PyCUDA calls one name or the other, by the version of CUDA that it was built with.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end) {
    READY;
    for (Mark mark : {start->mark, end->mark})
        if (!mark.stream || mark.stream->done < mark.count) return CUDA_ERROR_NOT_READY;
    *ms = *end->ms - *start->ms;
    OK;
}

extern "C" CUresult cuEventElapsedTime_v2(float *ms, CUevent start, CUevent end) {
    return cuEventElapsedTime(ms, start, end);
}

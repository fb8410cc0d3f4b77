// Capturing streams into graphs, refusing what CUDA forbids meanwhile, and replaying the graphs.
#include "driver.h"

#if CUDA_VERSION < 12030
struct CUgraphEdgeData;
#endif

struct CUgraphExec_st {
    std::vector<std::function<void()>> nodes;
};

namespace gpusim {

auto &captures = forever<std::set<CUgraph>>();  // those that have begun and not ended
thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUresult invalidate(CUgraph graph, const char *what, CUresult code) {
    if (!graph) OK;
    fprintf(stderr, "gpusim: %s during graph capture\n", what);
    graph->invalid = true;
    return code;
}

// The rules are those that cuda.h gives for cuThreadExchangeStreamCaptureMode.
CUresult refuse_unsafe_call(const char *what) {
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) OK;
    for (CUgraph graph : captures)
        if (graph->thread == std::this_thread::get_id()
                ? graph->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                : graph->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == graph->mode)
            return invalidate(graph, what);
    OK;
}

CUresult refuse_device_wait(int device) {
    for (CUgraph graph : captures)
        if (graph->origin->device == device) return invalidate(graph, "a wait for the device");
    OK;
}

// Work on the legacy stream would wait for this capture, which CUDA does not allow.
CUgraph capture_blocking(CUstream_st *s) {
    if (!captures.empty() && s == &legacies[s->device])
        for (auto *other : streams)
            if (other->capture && other->blocking && other->device == s->device)
                return other->capture;
    return nullptr;
}

CUresult refuse_work_on(CUstream_st *s) {
    if (s->capture && s->capture->invalid) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    return invalidate(capture_blocking(s), "work on the legacy stream",
                      CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
}

CUgraph capture_of(CUevent event) {
    for (CUgraph graph : captures)
        if (graph->id == event->capture) return graph;
    return nullptr;
}

// A stream that waits for a captured event joins the capture.
CUresult wait_in_capture(CUstream_st *s, CUevent event) {
    CUgraph graph = capture_of(event);
    if (s->capture && s->capture != graph)
        return invalidate(s->capture, "a wait for an event from outside",
                          graph ? CUDA_ERROR_STREAM_CAPTURE_MERGE
                                : CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    if (!graph) return CUDA_ERROR_CAPTURED_EVENT;
    if (s == &legacies[s->device])
        return invalidate(graph, "a wait by the legacy stream", CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    s->capture = graph;
    s->follows.insert(event->follows.begin(), event->follows.end());
    OK;
}

}  // namespace gpusim

using namespace gpusim;

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
    ON(handle);
    static uint64_t count;
    CUstream_st *s = resolve(handle);
    if (s == &legacies[s->device]) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (s->capture) return CUDA_ERROR_ILLEGAL_STATE;
    captures.insert(s->capture = new CUgraph_st{++count, s, mode});
    OK;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *result) {
    CURRENT;
    if (!exists(handle)) return CUDA_ERROR_INVALID_HANDLE;
    CUstream_st *s = resolve(handle);
    CUgraph graph = s->capture;
    *result = nullptr;
    if (!graph) return CUDA_ERROR_ILLEGAL_STATE;
    if (s != graph->origin) return CUDA_ERROR_STREAM_CAPTURE_UNMATCHED;
    if (graph->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        graph->thread != std::this_thread::get_id())
        return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    CUresult code = graph->invalid                            ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                    : s->follows.size() < graph->nodes.size() ? CUDA_ERROR_STREAM_CAPTURE_UNJOINED
                                                              : CUDA_SUCCESS;
    for (auto *other : streams)
        if (other->capture == graph) other->capture = nullptr, other->follows.clear();
    captures.erase(graph);
    if (code)
        delete graph;
    else
        *result = graph;
    return code;
}

// CUDA 12 and CUDA 13 give this function different names and different last parameters.
extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream handle, CUstreamCaptureStatus *status,
                                              cuuint64_t *id, CUgraph *graph, const CUgraphNode **,
                                              size_t *) {
    READY;
    if (!exists(handle)) return CUDA_ERROR_INVALID_HANDLE;
    if (capture_blocking(resolve(handle))) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    CUgraph found = resolve(handle)->capture;
    *status = !found           ? CU_STREAM_CAPTURE_STATUS_NONE
              : found->invalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                               : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (found && id) *id = found->id;
    if (graph) *graph = found;
    OK;
}

extern "C" CUresult cuStreamGetCaptureInfo_v3(CUstream s, CUstreamCaptureStatus *status,
                                              cuuint64_t *id, CUgraph *graph, const CUgraphNode **,
                                              const CUgraphEdgeData **, size_t *) {
    return cuStreamGetCaptureInfo_v2(s, status, id, graph, nullptr, nullptr);
}

CUresult cuStreamIsCapturing(CUstream s, CUstreamCaptureStatus *status) {
    return cuStreamGetCaptureInfo_v2(s, status, nullptr, nullptr, nullptr, nullptr);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    std::swap(*mode, thread_mode);
    OK;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    *count = graph->nodes.size();
    return nodes ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec *executable, CUgraph graph, unsigned long long) {
    if (!graph) return CUDA_ERROR_INVALID_VALUE;
    *executable = new CUgraphExec_st{graph->nodes};
    OK;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream s) {
    ON(s);
    if (!executable) return CUDA_ERROR_INVALID_VALUE;
    for (auto &node : executable->nodes) enqueue(s, node);
    OK;
}

CUresult cuGraphDestroy(CUgraph graph) {
    delete graph;
    OK;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    delete executable;
    OK;
}

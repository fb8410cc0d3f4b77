// Running one launch: scheduling its threads, checking their accesses, and counting.
#include "driver.h"

#include <fstream>
#include <tuple>

namespace gpusim {

struct Fault {
    CUresult code;
};
struct Launch : Block {
    const CUfunc_st *kernel;
    uint32_t first_block = 0, block = 0;  // nonzero while looking for races
    std::vector<Thread> threads;
    std::vector<char> registers;
    // Warp, site, visit and sector.
    std::vector<std::tuple<uint32_t, uint32_t, uint32_t, uint64_t>> touched;
    uint64_t bytes[2] = {}, sectors[2] = {}, unique[2] = {}, instructions = 0, busiest_warp = 0;
    std::vector<uint64_t> seen[2];
};

void fault(Block *b, Thread *t, const char *what, uint64_t address) {
    fprintf(stderr, "gpusim: %s (0x%lx) in %s, block (%u,%u,%u), thread (%u,%u,%u)\n", what,
            address, static_cast<Launch *>(b)->kernel->name, b->ctaid[0], b->ctaid[1], b->ctaid[2],
            t->tid[0], t->tid[1], t->tid[2]);
    throw Fault{strstr(what, "misaligned") ? CUDA_ERROR_MISALIGNED_ADDRESS
                : strstr(what, "bounds")   ? CUDA_ERROR_ILLEGAL_ADDRESS
                                           : CUDA_ERROR_LAUNCH_FAILED};
}

void check_race(Launch &launch, Thread *t, uint64_t address, uint32_t n, bool store) {
    auto by_another = [&](uint32_t block) {
        return block >= launch.first_block && block != launch.block;
    };
    for (Use *use = uses + (address - device_base), *end = use + n; use < end; use++) {
        if (by_another(use->writer) || (store && by_another(use->reader)))
            fault(&launch, t, "race with another block", address);
        if (store)
            use->writer = launch.block;
        else if (use->reader < launch.first_block)
            use->reader = launch.block;
    }
}

char *checked_access(Block *b, Thread *t, uint64_t address, uint32_t n, int site, int how) {
    auto &launch = *static_cast<Launch *>(b);
    int store = how & 1, device = device_of(address);
    if (address & (n - 1)) fault(b, t, "misaligned global access", address);
    bool on_stack = address - (uint64_t)__builtin_frame_address(0) < 1 << 20;
    if (on_stack || address - (uint64_t)launch.registers.data() < launch.registers.size() ||
        address - (uint64_t)b->params < launch.kernel->param_bytes)
        return (char *)address;
    char *p = host_view(address, n);
    if (!p)
        fault(b, t, store ? "global write out of bounds" : "global read out of bounds", address);
    if (device >= 0 && device != launch.kernel->device)
        fault(b, t, "access out of bounds, to another GPU's memory", address);
    if (device >= 0 && launch.block && !(how & ORDERED)) check_race(launch, t, address, n, store);
    if (t->visits && site >= 0) {
        launch.bytes[store] += n;
        launch.touched.emplace_back(t->warp, site, t->visits[site]++, address / 32 * 2 + store);
    }
    return p;
}

// Completes the collective that `t` waits in, if every live lane of its mask has arrived.
bool finish_collective(Launch &launch, Thread &t) {
    Thread *warp = &t - t.lane;
    int lanes = std::min<size_t>(32, launch.threads.size() - 32 * t.warp);
    uint32_t live = 0, mask = t.mask, op = t.op;
    if (!(mask >> t.lane & 1)) fault(&launch, &t, "a lane is missing from its own sync mask", mask);
    for (int i = 0; i < lanes; i++) {
        if (!(mask >> i & 1) || warp[i].state == DONE) continue;
        if (warp[i].state != AT_WARP_OP || warp[i].mask != mask || warp[i].op != op) return false;
        live |= 1u << i;
    }
    int64_t total = op == W_MIN ? INT64_MAX : op == W_MAX ? INT64_MIN : op == W_AND ? -1 : 0;
    for (uint32_t rest = live; rest; rest &= rest - 1) {
        int i = __builtin_ctz(rest);
        int64_t x = warp[i].give;
        total = op == W_BALLOT ? total | x << i
                : op == W_MIN  ? std::min(total, x)
                : op == W_MAX  ? std::max(total, x)
                : op == W_AND  ? total & x
                : op == W_OR   ? total | x
                : op == W_XOR  ? total ^ x
                               : total + x;
    }
    for (uint32_t rest = live; rest; rest &= rest - 1) {
        Thread &u = warp[__builtin_ctz(rest)];
        u.got = total;
        if (op == W_SHFL)
            u.got = u.source > 31          ? u.give
                    : live >> u.source & 1 ? warp[u.source].give
                                           : 0xcdcdcdcd;
        if (op == W_MATCH) {
            u.got = 0;
            for (int i = 0; i < lanes; i++)
                u.got |= int64_t(live >> i & 1 && warp[i].give == u.give) << i;
        }
        u.mask = live;
        u.state = RUNNABLE;
    }
    return true;
}

void run_block(Launch &launch, bool backwards) {
    auto &threads = launch.threads;
    size_t n = threads.size(), warps = (n + 31) / 32;
    for (Thread &t : threads) t.state = RUNNABLE, t.resume = 0;
    for (;;) {
        bool polling = false;
        // One warp runs as far ahead of the others as it may.
        for (size_t w = 0; w < warps; w++) {
            size_t first = 32 * (backwards ? warps - 1 - w : w), last = std::min(n, first + 32);
            for (bool moved = true; moved;) {
                moved = false;
                for (size_t i = first; i < last; i++) {
                    Thread &t = threads[backwards ? first + last - 1 - i : i];
                    if (t.state == RUNNABLE) launch.kernel->step(&launch, &t);
                    polling |= t.state == RUNNABLE;
                }
                for (size_t i = first; i < last; i++)
                    if (threads[i].state == AT_WARP_OP)
                        moved |= finish_collective(launch, threads[i]);
            }
        }
        if (polling) continue;
        struct {
            int64_t total;
            uint32_t waiting, warps;
        } barriers[16] = {};
        uint32_t live = 0;
        Thread *stuck = nullptr;
        for (Thread &t : threads) {
            if (t.state == AT_WARP_OP)
                fault(&launch, &t, "deadlock: lanes of this sync mask never arrive", t.mask);
            if (t.state != AT_BARRIER) continue;
            auto &barrier = barriers[t.op % 16];
            barrier.total += t.give, barrier.waiting++, barrier.warps |= 1u << t.warp, live++,
                stuck = &t;
        }
        if (!live) return;
        for (Thread &t : threads) {
            auto &barrier = barriers[t.op % 16];
            if (t.state == AT_BARRIER &&
                (barrier.waiting == live ||
                 (t.mask && 32 * __builtin_popcount(barrier.warps) >= t.mask)))
                t.got = barrier.total, t.state = RUNNABLE, stuck = nullptr;
        }
        if (stuck) fault(&launch, stuck, "deadlock: threads wait at different barriers", stuck->op);
    }
}

template <class T> void distinct(std::vector<T> &v) {
    std::sort(v.begin(), v.end());
    v.erase(std::unique(v.begin(), v.end()), v.end());
}

void count_block(Launch &launch, std::vector<uint32_t> &visits) {
    size_t n = launch.threads.size(), counters = launch.kernel->counters;
    for (size_t first = 0; first < n; first += 32) {
        uint64_t issued = 0;
        for (size_t c = 0; c < counters; c++) {
            uint32_t most = 0;
            for (size_t i = first; i < std::min(n, first + 32); i++)
                most = std::max(most, visits[i * counters + c]);
            issued += uint64_t(most) * launch.kernel->costs[c];
        }
        launch.instructions += issued;
        launch.busiest_warp = std::max(launch.busiest_warp, issued);
    }
    std::fill(visits.begin(), visits.end(), 0);
    distinct(launch.touched);
    for (auto [warp, site, visit, sector] : launch.touched)
        launch.sectors[sector & 1]++, launch.seen[sector & 1].push_back(sector);
    launch.touched.clear();
}

void run_launch(const CUfunc_st *kernel, Block shape, std::string params, std::string trace_path,
                uint64_t last_blocks) {
    static uint64_t launches;
    static uint32_t blocks_checked;
    Launch launch{shape, kernel};
    if (launch.ends == no_ends) launch.first_block = blocks_checked + 1;
    size_t n = shape.ntid[0] * shape.ntid[1] * shape.ntid[2],
           stride = (kernel->register_bytes + 31) / 32 * 32;
    std::vector<uint32_t> visits(trace_path.empty() ? 0 : n * kernel->counters);
    std::vector<__int128> shared(launch.shared_end / 16 + 1), arguments(params.size() / 16 + 1);
    launch.shared = (char *)shared.data();
    launch.params = (char *)memcpy(arguments.data(), params.data(), params.size());
    launch.registers.assign(n * stride + 32, char(0xcd));
    char *registers = launch.registers.data() + (-(uintptr_t)launch.registers.data() & 31);
    for (uint32_t i = 0; i < n; i++) {
        Thread t{{i % shape.ntid[0], i / shape.ntid[0] % shape.ntid[1],
                  i / shape.ntid[0] / shape.ntid[1]},
                 i % 32,
                 i / 32};
        t.registers = registers + i * stride;
        t.visits = visits.empty() ? nullptr : &visits[i * kernel->counters];
        launch.threads.push_back(t);
    }
    uint64_t blocks = uint64_t(shape.nctaid[0]) * shape.nctaid[1] * shape.nctaid[2];
    bool reversed = setting("GPUSIM_REVERSE_BLOCKS", 0);
    try {
        uint64_t skipped = last_blocks && last_blocks < blocks ? blocks - last_blocks : 0;
        for (uint64_t k = 0; k < blocks - skipped; k++) {
            uint64_t i = reversed ? blocks - 1 - k : skipped + k;
            for (int axis = 0; axis < 3; axis++)
                launch.ctaid[axis] = i % shape.nctaid[axis], i /= shape.nctaid[axis];
            memset(launch.shared + SHARED_START, 0xcd, launch.shared_end - SHARED_START);
            if (launch.first_block) launch.block = ++blocks_checked;
            run_block(launch, (launches + k) & 1);
            if (!visits.empty()) count_block(launch, visits);
        }
    } catch (Fault failure) {
        pending_error = failure.code;
    }
    launches++;
    if (visits.empty()) return;
    distinct(launch.seen[0]), distinct(launch.seen[1]);
    std::ofstream(trace_path, std::ios::app)
        << "{\"event\": \"launch\", \"kernel\": \"" << kernel->name << "\", \"blocks\": " << blocks
        << ", \"threads\": " << n << ", \"read\": " << launch.bytes[0]
        << ", \"written\": " << launch.bytes[1] << ", \"read_sectors\": " << launch.sectors[0]
        << ", \"written_sectors\": " << launch.sectors[1]
        << ", \"distinct_sectors\": " << launch.seen[0].size() + launch.seen[1].size()
        << ", \"warp_instructions\": " << launch.instructions
        << ", \"busiest_warp\": " << launch.busiest_warp << "}\n";
}

}  // namespace gpusim

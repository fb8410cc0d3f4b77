// Load balancing. Rows and their elements are laid on one line, each row's elements followed by
// ROW_COST steps for the row itself, and each block takes an equal stretch: its tile. So one giant
// row and a million empty ones both spread over the GPU. This is moderngpu's load-balancing search.

#include "common.cuh"

// Rows first_row .. open_row - 1 end in this tile; open_row ends in a later one, if it exists.
struct Tile {
    Index first_row, open_row;
    Index begin, end;  // elements
};

// `start(r)` is the first element of row r, for r in 0 .. rows. Synchronises the block.
template <int STEPS, int ROW_COST, class Start>
DEVICE Tile find_tile(Start start, Index rows, Index index) {
    __shared__ Index found[4];
    if (threadIdx.x < 32) {
        // Each half of the warp finds one edge, trying 16 rows at a time.
        const int edge = lane() >> 4, probe = (lane() & 15) + 1;
        const Index goal = (index + edge) * STEPS;
        Index low = 0, high = min(rows, goal / ROW_COST);
        while (__any_sync(WARP, low < high)) {
            const Index gap = (high - low + 15) >> 4, row = low + probe * gap;
            const bool before = gap && row <= high && start(row) + row * ROW_COST <= goal;
            low += gap * __popc(__ballot_sync(WARP, before) >> 16 * edge & 0xffff);
            high = clamp(low + gap - 1, low, high);
        }
        if (probe == 1) {
            found[edge] = low;
            found[2 + edge] = min(goal - low * ROW_COST, start(min(low + 1, rows)));
        }
    }
    __syncthreads();
    return {found[0], found[1], found[2], found[3]};
}

// One bit for each position in a tile. Counting the bits before a position says which row it is
// in, with no search.
template <int POSITIONS> struct Marks {
    static constexpr int WORDS = POSITIONS / 32, PER_LANE = (WORDS + 31) / 32;
    uint2 words[WORDS];  // the bits, and how many are set in earlier words

    DEVICE void clear() {
        if (threadIdx.x < WORDS) words[threadIdx.x].x = 0;
    }

    DEVICE void set(u32 position) { atomicOr(&words[position >> 5].x, 1u << (position & 31)); }

    // Call once every bit is set. Synchronises the block.
    DEVICE void count() {
        __syncthreads();
        if (threadIdx.x < 32) {
            const int first = lane() * PER_LANE;
            int before[PER_LANE], total = 0;
            UNROLL for (int i = 0; i < PER_LANE; ++i) {
                before[i] = total;
                if (first + i < WORDS) total += __popc(words[first + i].x);
            }
            total = warp_inclusive_sum(total) - total;
            UNROLL for (int i = 0; i < PER_LANE; ++i)
                if (first + i < WORDS) words[first + i].y = total + before[i];
        }
        __syncthreads();
    }

    DEVICE u32 before(u32 position) const {
        const uint2 word = words[position >> 5];
        return word.y + __popc(word.x & (1u << (position & 31)) - 1);
    }
};

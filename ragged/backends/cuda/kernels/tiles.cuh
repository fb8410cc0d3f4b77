// Load balancing: divides the rows of a ragged array evenly between blocks.
//
// The work is counted in steps, row after row: one step for each element of a row, followed by
// ROW_COST steps for the row itself. Each block takes the same number of consecutive steps, called
// its tile. So one giant row and a million empty rows both spread over the whole GPU. This is
// moderngpu's load-balancing search.

#include "common.cuh"

// Rows first_row .. open_row - 1 end in this tile. The open row is the first that does not: it ends
// in a later tile, or equals the number of rows if there are no more.
struct Tile {
    Index first_row, open_row;
    Index begin, end;  // the tile's range of elements
};

// Returns tile number `index`, where each tile has STEPS steps. `start(r)` must return the first
// element of row r, for r from 0 to `rows` inclusive. Synchronises the block.
template <int STEPS, int ROW_COST, class Start>
DEVICE Tile find_tile(Start start, Index rows, Index index) {
    __shared__ Index found[4];
    if (threadIdx.x < 32) {
        // Half of the warp searches for the tile's start and half for its end. Each half tests 16
        // rows at a time.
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

// A bit set with one bit for each position in a tile, which can count the bits set before any
// position. If the end of each row is marked, that count identifies a position's row without a
// search.
template <int POSITIONS> struct Marks {
    static constexpr int WORDS = POSITIONS / 32, PER_LANE = (WORDS + 31) / 32;
    uint2 words[WORDS];  // x holds 32 bits; y is the number of bits set in earlier entries

    DEVICE void clear() {
        if (threadIdx.x < WORDS) words[threadIdx.x].x = 0;
    }

    DEVICE void set(u32 position) { atomicOr(&words[position >> 5].x, 1u << (position & 31)); }

    // Computes the counts. Call it after the last `set` and before using `before`. Synchronises the
    // block.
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

    // Returns the number of bits that are set at lower positions.
    DEVICE u32 before(u32 position) const {
        const uint2 word = words[position >> 5];
        return word.y + __popc(word.x & (1u << (position & 31)) - 1);
    }
};

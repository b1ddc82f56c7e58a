// nvcc's code for <<<...>>> stores the four values and at once takes them back. Keeping them here saves two of a
// launch's three round trips.
#include "shim.h"

enum { MAX_NESTING = 16, MISSING_CONFIGURATION = 52, DIM3_BYTES = 12 };

static _Thread_local struct configuration {
    uint64_t grid[2], block[2], shared_bytes, stream;
} stack[MAX_NESTING];
static _Thread_local unsigned depth;

uint64_t push_configuration(const uint64_t *frame) {
    if (depth == MAX_NESTING) die("launches are nested too deeply in each other's arguments");
    memcpy(&stack[depth++], frame, sizeof *stack);
    return 0;
}

uint64_t pop_configuration(const uint64_t *frame) {
    if (!depth) return MISSING_CONFIGURATION;
    const struct configuration *top = &stack[--depth];
    memcpy((void *)frame[0], top->grid, DIM3_BYTES);
    memcpy((void *)frame[1], top->block, DIM3_BYTES);
    *(uint64_t *)frame[2] = top->shared_bytes;
    *(uint64_t *)frame[3] = top->stream;
    return 0;
}

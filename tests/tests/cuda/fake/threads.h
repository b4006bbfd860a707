// Runs a grid on one CPU thread: a block at a time, with a coroutine for each of its threads.
#pragma once
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <vector>

#include "include/emulation.h"

namespace threads {

constexpr size_t STACK_BYTES = 64 << 10;
constexpr unsigned MAX_THREADS = 1024, WARP = 32;
enum Fault { NONE, BAD_ADDRESS, TRAP };

struct Barrier { unsigned members, arrived, passed; };

inline Emulation emulation;
inline ucontext_t scheduler, contexts[MAX_THREADS];
inline bool finished[MAX_THREADS];
inline unsigned current, shuffled[MAX_THREADS];
inline Barrier block_barrier, warp_barriers[MAX_THREADS / WARP];
inline const Entry *entry;
inline void **parameters;
inline sigjmp_buf escape;

inline void open_if_full(Barrier &barrier) {
    if (barrier.arrived == barrier.members) barrier.arrived = 0, barrier.passed++;
}

inline void wait_at(Barrier &barrier) {
    const unsigned passed = barrier.passed;
    barrier.arrived++;
    open_if_full(barrier);
    while (barrier.passed == passed) swapcontext(&contexts[current], &scheduler);
}

inline unsigned shuffle(unsigned value, unsigned lane_mask) {
    shuffled[current] = value;
    wait_at(warp_barriers[current / WARP]);
    value = shuffled[current ^ lane_mask];
    wait_at(warp_barriers[current / WARP]);
    return value;
}

inline void thread_main() {
    entry->call(parameters);
    finished[current] = true;
    for (Barrier *barrier : {&block_barrier, &warp_barriers[current / WARP]}) barrier->members--, open_if_full(*barrier);
}

inline void run_block(unsigned count) {
    static char *stacks = new char[MAX_THREADS * STACK_BYTES];
    block_barrier = {count, 0, 0};
    for (unsigned i = 0; i < count; i++) {
        if (i % WARP == 0) warp_barriers[i / WARP] = {std::min(WARP, count - i), 0, 0};
        finished[i] = false;
        getcontext(&contexts[i]);
        contexts[i].uc_stack = {stacks + i * STACK_BYTES, 0, STACK_BYTES};
        contexts[i].uc_link = &scheduler;
        makecontext(&contexts[i], thread_main, 0);
    }
    const Index size = emulation.block_size;
    while (block_barrier.members > 0) {
        for (current = 0; current < count; current++) {
            emulation.thread = {current % size.x, current / size.x % size.y, current / size.x / size.y};
            if (!finished[current]) swapcontext(&scheduler, &contexts[current]);
        }
    }
}

// Dynamic shared memory ends at a page that cannot be touched, so a launch that asks for too little faults.
inline char *dynamic_shared(unsigned bytes) {
    constexpr size_t room = 256 << 10;
    static char *start = (char *)mmap(nullptr, 2 * room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(start, room, PROT_READ | PROT_WRITE);
    return start + room - (bytes + 3) / 4 * 4;
}

inline Fault run_grid(const Entry *kernel, void **values, Index grid, Index block, unsigned shared_bytes) {
    entry = kernel, parameters = values;
    emulation.grid_size = grid, emulation.block_size = block, emulation.dynamic_shared = dynamic_shared(shared_bytes);
    emulation.sync_block = [] { wait_at(block_barrier); };
    emulation.shuffle = shuffle;
    emulation.trap = [] { siglongjmp(escape, TRAP); };
    // `signal` would put Rust's handler back without SA_SIGINFO, and it could then take a crash for a stack overflow.
    struct sigaction during {}, before;
    during.sa_handler = [](int) { siglongjmp(escape, BAD_ADDRESS); };
    sigaction(SIGSEGV, &during, &before);
    const int fault = sigsetjmp(escape, 1);
    for (unsigned i = 0; fault == NONE && i < grid.x * grid.y * grid.z; i++) {
        emulation.block = {i % grid.x, i / grid.x % grid.y, i / grid.x / grid.y};
        run_block(block.x * block.y * block.z);
    }
    sigaction(SIGSEGV, &before, nullptr);
    return Fault(fault);
}

}

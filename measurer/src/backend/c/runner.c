/* The main program around a CPU kernel.
 *
 * usage: runner SOCKET MEMORY TOTAL_BYTES [OFFSET RESTORED_BYTES]...
 *
 * MEMORY is a file that holds the arguments, one at each OFFSET. Each `struct request` on SOCKET gets
 * a `struct reply`.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

void tunefleet_call(void **arguments);

/* Unmapped space on both sides of the arguments turns a far stray access into a crash. */
#define FENCE_BYTES ((size_t)64 << 20)

/* Call the kernel untimed for `warm_up_ns`, then timed until `sample_ns` have passed. A `sample_ns` of 0 asks for one
 * call on the memory as it is, with nothing restored. */
struct request {
    uint64_t warm_up_ns, sample_ns;
};

struct reply {
    uint64_t kernel_ns, calls, preemptions;
};

struct saved {
    void *place, *copy;
    size_t bytes;
};

static void **arguments;
static struct saved *saved;
static int saved_count;

static void *need(void *memory) {
    if (memory == NULL || memory == MAP_FAILED) {
        perror("cannot allocate the kernel's arguments");
        _exit(1);
    }
    return memory;
}

static uint64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static uint64_t preemptions(void) {
    struct rusage usage;
    return getrusage(RUSAGE_THREAD, &usage) == 0 ? (uint64_t)usage.ru_nivcsw : 0;
}

static struct reply sample(uint64_t wanted_ns) {
    struct reply reply = {0, 0, preemptions()};
    uint64_t first = now_ns(), end;
    do {
        /* Doubling keeps the clock out of a tiny kernel's time. But one that updates a buffer in place gets it
         * back before every call, or its numbers would drift to infinities or slow denormals. */
        uint64_t batch = saved_count > 0 || reply.calls == 0 ? 1 : reply.calls;
        for (int i = 0; wanted_ns > 0 && i < saved_count; i++) memcpy(saved[i].place, saved[i].copy, saved[i].bytes);
        uint64_t start = now_ns();
        for (uint64_t call = 0; call < batch; call++) tunefleet_call(arguments);
        end = now_ns();
        reply.kernel_ns += end - start;
        reply.calls += batch;
    } while (end - first < wanted_ns);
    reply.preemptions = preemptions() - reply.preemptions;
    return reply;
}

int main(int argc, char **argv) {
    int channel = atoi(argv[1]), memory = atoi(argv[2]), count = (argc - 4) / 2;
    size_t total_bytes = strtoull(argv[3], NULL, 10) + 1;
    char *block = need(mmap(NULL, total_bytes + 2 * FENCE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    block = need(mmap(block + FENCE_BYTES, total_bytes, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_FIXED | MAP_POPULATE, memory, 0));
    close(memory);
    fcntl(channel, F_SETFD, FD_CLOEXEC);

    arguments = need(calloc(count + 1, sizeof *arguments));
    saved = need(calloc(count + 1, sizeof *saved));
    for (int i = 0; i < count; i++) {
        size_t bytes = strtoull(argv[5 + 2 * i], NULL, 10);
        arguments[i] = block + strtoull(argv[4 + 2 * i], NULL, 10);
        if (bytes > 0) {
            void *copy = memcpy(need(malloc(bytes)), arguments[i], bytes);
            saved[saved_count++] = (struct saved){arguments[i], copy, bytes};
        }
    }

    /* An empty reply says that the set-up is over, so that it is not charged to the kernel's timeout. */
    struct reply reply = {0, 0, 0};
    struct request request;
    while (write(channel, &reply, sizeof reply) == sizeof reply &&
           read(channel, &request, sizeof request) == sizeof request) {
        if (request.warm_up_ns > 0) sample(request.warm_up_ns);
        reply = sample(request.sample_ns);
    }
    _exit(0);
}

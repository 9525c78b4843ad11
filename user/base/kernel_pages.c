#include "base/kernel_pages.h"

#include "base/vec.h"

#include <fcntl.h>
#include <unistd.h>

#define LIMIT_BYTES (64 * MIB)
#define PIPE_BYTES MIB
#define WRITE_BYTES (32 * KIB)

/* The kernel keeps the pages of pipes with its own, and apart from those of processes. */
void kernel_pages_warm(uint64_t size_bytes)
{
    uint8_t *zeros = xcalloc(1, WRITE_BYTES);
    const uint64_t pipe_count = min_u64(size_bytes, LIMIT_BYTES) / PIPE_BYTES;
    VEC(int) readers = {0};
    for (int fds[2]; readers.count < pipe_count && !pipe2(fds, O_CLOEXEC | O_NONBLOCK);) {
        fcntl(fds[1], F_SETPIPE_SZ, (int)PIPE_BYTES);
        while (write(fds[1], zeros, WRITE_BYTES) > 0) {
        }
        close(fds[1]);
        *vec_add(&readers) = fds[0];
    }
    vec_foreach(fd, &readers)
        close(*fd);
    vec_fini(&readers);
    free(zeros);
}

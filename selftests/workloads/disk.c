/* Uses of a disk, each on a file in the folder that $DISK_FOLDER names. */
#include "selftests/workloads/workload.h"

#include <fcntl.h>
#include <linux/aio_abi.h>
#include <sys/syscall.h>

#define BLOCK_BYTES 4096
#define MIB (1 << 20)
#define FLOOD_DEPTH 64

static char buffer[8 * MIB] __attribute__((aligned(BLOCK_BYTES)));

static int open_file(const char *name, int flags)
{
    const char *folder = getenv("DISK_FOLDER");
    MUST(folder && chdir(folder) == 0);
    const int fd = open(name, O_RDWR | O_CREAT | flags, 0600);
    MUST(fd >= 0);
    memset(buffer, 1, sizeof(buffer));
    return fd;
}

/* Overwrites one block and syncs it, so many times. */
static void commits(uint64_t count)
{
    const int fd = open_file("log", 0);
    MUST(pwrite(fd, buffer, BLOCK_BYTES, 0) > 0 && fsync(fd) == 0);
    await_tracer();
    for (uint64_t i = 0; i < count; i++) {
        MUST(pwrite(fd, buffer, BLOCK_BYTES, 0) > 0 && fdatasync(fd) == 0);
        sleep_ns(2 * MS);
    }
}

/* Dirties so many MiB, and never syncs. */
static void dirty(uint64_t count)
{
    const int fd = open_file("dirty", 0);
    await_tracer();
    for (uint64_t i = 0; i < count; i++)
        MUST(write(fd, buffer, MIB) == MIB);
}

/* Rewrites 32 MiB until it is killed: itself, or else through the kernel's writeback. */
static void bulk(uint64_t is_direct)
{
    const int fd = open_file("bulk", is_direct ? O_DIRECT : 0);
    for (bool is_first = true;; is_first = false) {
        for (uint32_t i = 0; i < 4; i++)
            MUST(pwrite(fd, buffer, sizeof(buffer), (off_t)(i * sizeof(buffer))) > 0);
        if (is_first)
            fact("ready", 1);
        MUST(is_direct || syncfs(fd) == 0);
    }
}

/* Reads so many blocks that cannot be merged, `depth` at a time. */
static void read_blocks(uint64_t count, uint32_t depth)
{
    const int fd = open_file("blocks", O_DIRECT);
    MUST(pwrite(fd, buffer, MIB, 0) == MIB);
    aio_context_t context = 0;
    MUST(syscall(SYS_io_setup, depth, &context) == 0);
    struct iocb reads[FLOOD_DEPTH], *list[FLOOD_DEPTH];
    struct io_event results[FLOOD_DEPTH];
    for (uint32_t i = 0; i < depth; i++) {
        reads[i] = (struct iocb){.aio_fildes = fd,
                                 .aio_buf = (uintptr_t)buffer + i * BLOCK_BYTES,
                                 .aio_nbytes = BLOCK_BYTES,
                                 .aio_offset = 2 * i * BLOCK_BYTES};
        list[i] = &reads[i];
    }
    await_tracer();
    const uint64_t start_ns = now_ns();
    for (uint64_t done = 0; done < count; done += depth) {
        MUST(syscall(SYS_io_submit, context, depth, list) == depth);
        MUST(syscall(SYS_io_getevents, context, depth, depth, results, NULL) == depth);
    }
    fact("elapsed_ns", now_ns() - start_ns);
}

static void reads(uint64_t count)
{
    read_blocks(count, 1);
}

static void flood(uint64_t count)
{
    read_blocks(count, FLOOD_DEPTH);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"commits", commits}, {"dirty", dirty}, {"bulk", bulk},
        {"reads", reads},     {"flood", flood}, {NULL, NULL},
    };
    return run_scenario(scenarios, argc, argv);
}

/*
 * mmap_listener: maps its own code under a perf event that does not ask for build-ids, as a
 * `perf record` would. Exits with 0 if the record is sound, and 1 if it claims to hold a build-id.
 */
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE_BYTES 4096

int main(void)
{
    const struct perf_event_attr attr = {.size = sizeof(attr),
                                         .type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_DUMMY,
                                         .exclude_kernel = 1,
                                         .mmap = 1,
                                         .mmap2 = 1};
    const int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
    const char *ring = mmap(NULL, 2 * PAGE_BYTES, PROT_READ, MAP_SHARED, fd, 0);
    if (ring == MAP_FAILED || mmap(NULL, PAGE_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE,
                                   open("/proc/self/exe", O_RDONLY), 0) == MAP_FAILED)
        return 2;
    const struct perf_event_header *header = (const void *)(ring + PAGE_BYTES);
    if (header->type != PERF_RECORD_MMAP2)
        return 2;
    return (header->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) != 0;
}

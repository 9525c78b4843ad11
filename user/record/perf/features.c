#include "record/perf/features.h"

#include "base/safe_open.h"
#include "perf/ring.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

static int open_on_self(struct perf_event_attr feature)
{
    feature.type = PERF_TYPE_SOFTWARE;
    feature.config = PERF_COUNT_SW_DUMMY;
    feature.exclude_kernel = 1;
    return perf_open(&feature, 0, -1);
}

static bool kernel_lacks(struct perf_event_attr feature)
{
    feature.disabled = 1;
    const int fd = open_on_self(feature);
    close_if_open(fd);
    return fd == -EINVAL;
}

/* Each attribute is tried alone, since a stable kernel may have a newer one and lack an older. */
bool perf_drop_optional_feature(struct perf_event_attr *attr)
{
    if (attr->read_format & PERF_FORMAT_LOST &&
        kernel_lacks((struct perf_event_attr){.read_format = PERF_FORMAT_LOST}))
        attr->read_format &= ~(uint64_t)PERF_FORMAT_LOST;
    else if (attr->remove_on_exec && kernel_lacks((struct perf_event_attr){.remove_on_exec = 1}))
        attr->remove_on_exec = 0;
    else if (attr->inherit_thread && !perf_can_leave_out_children())
        attr->inherit_thread = 0;
    else
        return false;
    return true;
}

static void map_own_code(void)
{
    const int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    void *page = mmap(NULL, PERF_PAGE_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    if (page != MAP_FAILED)
        munmap(page, PERF_PAGE_BYTES);
    close_if_open(fd);
}

static size_t count_build_ids(struct perf_ring *ring)
{
    size_t count = 0;
    perf_ring_begin(ring);
    for (struct cursor bytes; perf_ring_next(ring, &bytes);) {
        struct perf_event_header header;
        memcpy(&header, bytes.next, sizeof(header));
        count += header.type == PERF_RECORD_MMAP2 && header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID;
    }
    return count;
}

/* The kernel writes for a thread's newest event first, so the plain one would get the flag too. */
bool perf_has_safe_build_ids(void)
{
    const int plain_fd = open_on_self((struct perf_event_attr){.mmap = 1, .mmap2 = 1});
    const int asking_fd =
        open_on_self((struct perf_event_attr){.mmap = 1, .mmap2 = 1, .build_id = 1});
    struct perf_ring ring = {0};
    bool is_safe = false;
    if (plain_fd >= 0 && asking_fd >= 0 && !perf_ring_map(&ring, plain_fd, PERF_PAGE_BYTES) &&
        !ioctl(asking_fd, PERF_EVENT_IOC_SET_OUTPUT, plain_fd)) {
        map_own_code();
        is_safe = count_build_ids(&ring) == 1;
    }
    perf_ring_unmap(&ring);
    close_if_open(asking_fd);
    close_if_open(plain_fd);
    return is_safe;
}

bool perf_can_inherit_reads(void)
{
    return !kernel_lacks(
        (struct perf_event_attr){.inherit = 1, .sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID});
}

bool perf_can_leave_out_children(void)
{
    return !kernel_lacks((struct perf_event_attr){.inherit = 1, .inherit_thread = 1});
}

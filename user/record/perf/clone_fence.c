#include "record/perf/clone_fence.h"

#include "perf/ring.h"
#include "record/perf/proc.h"
#include "record/source/time_slice.h"

#include <sys/ioctl.h>
#include <unistd.h>

void clone_fence_add(struct clone_fence *fence, uint32_t pid, const struct perf_event_attr *attr)
{
    /* Before Linux 6.2, hardware counters have a context of their own. */
    const bool is_counter = attr->type == PERF_TYPE_HARDWARE;
    const struct perf_event_attr idle = {.type = is_counter ? attr->type : PERF_TYPE_SOFTWARE,
                                         .config = is_counter ? attr->config : PERF_COUNT_SW_DUMMY,
                                         .disabled = 1,
                                         .exclude_kernel = 1};
    struct id_list tids = {0};
    proc_list_threads(pid, &tids);
    struct time_slice slice = time_slice_begin();
    vec_foreach(tid, &tids) {
        if (map_get(&fence->tids, *tid))
            continue;
        map_set(&fence->tids, *tid, true);
        time_slice_check(&slice);
        const int fd = perf_open(&idle, (pid_t)*tid, -1);
        if (fd >= 0)
            *vec_add(&fence->fds) = fd;
    }
    vec_fini(&tids);
}

void clone_fence_wait(const struct clone_fence *fence)
{
    vec_foreach(fd, &fence->fds)
        ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
}

void clone_fence_close(struct clone_fence *fence)
{
    struct time_slice slice = time_slice_begin();
    vec_foreach(fd, &fence->fds) {
        close(*fd);
        time_slice_check(&slice);
    }
    vec_fini(&fence->fds);
    map_fini(&fence->tids);
}

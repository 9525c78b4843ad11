#include "record/probes/links.h"

#include "base/descriptors.h"
#include "base/safe_open.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define PMU_TYPE_PATH "/sys/bus/event_source/devices/uprobe/type"
#define FD_PATH_BYTES 32

/* BPF_LINK_CREATE's part of union bpf_attr, which older headers lack. */
struct multi_link_attr {
    uint32_t program_fd;
    uint32_t target_fd;
    uint32_t attach_type;
    uint32_t flags;
    const char *path;
    const uint64_t *offsets;
    const uint64_t *counter_offsets;
    const uint64_t *cookies;
    uint32_t count;
    uint32_t uprobe_flags;
    uint32_t pid;
    uint32_t unused;
};

static int open_multi_link(const struct uprobe_request *request, const char *path, uint32_t pid)
{
    const struct multi_link_attr attr = {.program_fd = (uint32_t)request->program_fd,
                                         .attach_type = UPROBE_MULTI_ATTACH_TYPE,
                                         .path = path,
                                         .offsets = request->offsets,
                                         .cookies = request->cookies,
                                         .count = (uint32_t)request->count,
                                         .pid = pid};
    const int fd = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attr, sizeof(attr));
    return fd < 0 ? -errno : fd;
}

/*
 * A kernel with uprobe_multi refuses a folder with its own errno. The first such kernels ran the
 * program for one thread alone; the change that mended this also refuses a negative pid.
 */
bool links_have_multi(void)
{
    const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                       {.code = BPF_JMP | BPF_EXIT}};
    const struct bpf_prog_load_opts options = {.sz = sizeof(options),
                                               .expected_attach_type = UPROBE_MULTI_ATTACH_TYPE};
    const uint64_t offset = 0;
    struct uprobe_request request = {.offsets = &offset, .count = 1};
    request.program_fd =
        bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", nothing, ARRAY_SIZE(nothing), &options);
    if (request.program_fd < 0)
        return false;
    const bool is_known = open_multi_link(&request, "/", 0) == -EBADF;
    const bool is_sound = is_known && open_multi_link(&request, "/", UINT32_MAX) == -EINVAL;
    close(request.program_fd);
    return is_sound;
}

static uint32_t read_pmu_type(void)
{
    struct buffer text = {0};
    read_text_and_close(open(PMU_TYPE_PATH, O_RDONLY | O_CLOEXEC), KIB, &text);
    const uint32_t type = text.count ? (uint32_t)strtoul((const char *)text.items, NULL, 10) : 0;
    vec_fini(&text);
    return type;
}

static int keep(struct held_links *links, int fd)
{
    if (fd < 0)
        return fd;
    *vec_add(&links->list) = (struct held_link){.fd = fd};
    return descriptor_is_spare(fd) ? -EMFILE : 0;
}

/* Takes `event_fd`. */
static int link_event(const struct uprobe_request *request, size_t index, int event_fd)
{
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = request->cookies[index]);
    const int fd = bpf_link_create(request->program_fd, event_fd, BPF_PERF_EVENT, &options);
    close(event_fd);
    return fd;
}

static const char *path_of(const struct uprobe_request *request, char path[FD_PATH_BYTES])
{
    snprintf(path, FD_PATH_BYTES, "/proc/self/fd/%d", request->file_fd);
    return path;
}

/*
 * An event is one thread's or one CPU's, but its program runs for all that share that thread's
 * memory, or on all CPUs.
 */
static int open_events(const struct uprobe_request *request, uint32_t tid, struct held_links *links)
{
    char path[FD_PATH_BYTES];
    struct perf_event_attr attr = {.size = sizeof(attr),
                                   .type = read_pmu_type(),
                                   .uprobe_path = (uintptr_t)path_of(request, path)};
    const bool is_wide = tid == EVERY_PROCESS;
    int result = attr.type ? 0 : -ENODEV;
    for (size_t i = 0; !result && i < request->count; i++) {
        attr.probe_offset = request->offsets[i];
        const int fd = (int)syscall(SYS_perf_event_open, &attr, is_wide ? -1 : (int)tid,
                                    is_wide ? 0 : -1, -1, PERF_FLAG_FD_CLOEXEC);
        if (fd < 0)
            return -errno;
        result = keep(links, request->is_multi_link ? fd : link_event(request, i, fd));
    }
    return result;
}

static int open_marks(const struct uprobe_request *request, uint32_t tid, struct held_links *links)
{
    char path[FD_PATH_BYTES];
    for (size_t i = 0; i < request->mark_count; i++) {
        const int next_fd = fcntl(request->file_fd, F_DUPFD_CLOEXEC, 0);
        close_if_open(next_fd);
        if (next_fd < 0 || descriptor_is_spare(next_fd))
            return -EMFILE;
        struct held_link link = {.fd = request->program_fd};
        const int result =
            usdt_link_open(request->program, path_of(request, path),
                           tid == EVERY_PROCESS ? -1 : (int)tid, &request->marks[i], &link.usdt);
        if (result)
            return result;
        *vec_add(&links->list) = link;
    }
    return 0;
}

int links_open(const struct uprobe_request *request, uint32_t pid, struct held_links *links)
{
    if (request->mark_count)
        return open_marks(request, pid, links);
    char path[FD_PATH_BYTES];
    return request->is_multi_link
               ? keep(links, open_multi_link(request, path_of(request, path), pid))
               : open_events(request, pid, links);
}

/* The link runs its program for any thread of the process. These events have no program. */
int links_hold_in_thread(const struct uprobe_request *request, uint32_t tid,
                         struct held_links *links)
{
    return open_events(request, tid, links);
}

void link_close(struct held_link link)
{
    if (link.usdt)
        usdt_link_close(link.usdt);
    else
        close(link.fd);
}

void links_close(struct held_links *links)
{
    vec_foreach(link, &links->list)
        link_close(*link);
    vec_fini(&links->list);
}

/* All USDT links have the same program. */
static void list_fds(const struct held_links *links, struct id_list *fds)
{
    int usdt_program_fd = -1;
    vec_foreach(link, &links->list) {
        if (link->usdt)
            usdt_program_fd = link->fd;
        else
            *vec_add(fds) = (uint32_t)link->fd;
    }
    if (usdt_program_fd >= 0)
        usdt_links_list_fds(usdt_program_fd, fds);
}

/* Keeps nothing open but `fds`, which are sorted, until the other end of the pipe is closed. */
static _Noreturn void outlive(const struct id_list *fds, int pipe_fd)
{
    unsigned int first = 0;
    vec_foreach(fd, fds) {
        if (*fd > first)
            syscall(SYS_close_range, first, *fd - 1, 0);
        first = *fd + 1;
    }
    syscall(SYS_close_range, first, ~0U, 0);
    char nothing = 0;
    _exit(read(pipe_fd, &nothing, 1) != 0);
}

/*
 * The last close of a perf uprobe waits for RCU grace periods under a global lock, so threads would
 * not help. A process that only exits takes over that wait. Gives the end to close last, or -1.
 */
static int hand_over(const struct held_links *links)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    struct id_list fds = {0};
    list_fds(links, &fds);
    *vec_add(&fds) = (uint32_t)ends[0];
    vec_sort(&fds, compare_u32_items);
    const pid_t child = fork();
    if (child == 0) {
        close(ends[1]); /* a seccomp filter may refuse close_range */
        if (fork() == 0)
            outlive(&fds, ends[0]);
        _exit(0);
    }
    if (child > 0)
        waitpid(child, NULL, 0);
    close(ends[0]);
    vec_fini(&fds);
    return ends[1];
}

bool links_close_in_background(struct held_links *links)
{
    const int last_fd = links->list.count ? hand_over(links) : -1;
    links_close(links);
    close_if_open(last_fd);
    return last_fd >= 0;
}

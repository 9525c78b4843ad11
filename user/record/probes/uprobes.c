#include "record/probes/uprobes.h"

#include "base/descriptors.h"
#include "base/safe_open.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define PMU_TYPE_PATH "/sys/bus/event_source/devices/uprobe/type"
#define MOST_FDS_TO_WAIT_FOR 8
#define UPROBE_MULTI_ATTACH_TYPE 48

struct uprobe_request {
    int program_fd;
    int file_fd; /* need not have a name */
    uint32_t pid;
    const uint64_t *offsets;
    const uint64_t *cookies;
    size_t count;
};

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

static int open_multi_link(const struct uprobe_request *request, const char *path)
{
    const struct multi_link_attr attr = {.program_fd = (uint32_t)request->program_fd,
                                         .attach_type = UPROBE_MULTI_ATTACH_TYPE,
                                         .path = path,
                                         .offsets = request->offsets,
                                         .cookies = request->cookies,
                                         .count = (uint32_t)request->count,
                                         .pid = request->pid};
    const int fd = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attr, sizeof(attr));
    return fd < 0 ? -errno : fd;
}

/*
 * A kernel with uprobe_multi refuses a folder with its own errno. The first such kernels ran the
 * program for one thread alone; the change that mended this also refuses a negative pid.
 */
static bool kernel_has_multi_link(void)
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
    const bool is_known = open_multi_link(&request, "/") == -EBADF;
    request.pid = UINT32_MAX;
    const bool is_sound = is_known && open_multi_link(&request, "/") == -EINVAL;
    close(request.program_fd);
    return is_sound;
}

void uprobes_prepare(struct uprobes *uprobes, struct bpf_program *program)
{
    bpf_program__set_autoload(program, true);
    uprobes->has_multi_link = kernel_has_multi_link();
    if (uprobes->has_multi_link)
        bpf_program__set_expected_attach_type(program, UPROBE_MULTI_ATTACH_TYPE);
}

static uint32_t read_pmu_type(void)
{
    struct buffer text = {0};
    read_text_and_close(open(PMU_TYPE_PATH, O_RDONLY | O_CLOEXEC), KIB, &text);
    const uint32_t type = text.count ? (uint32_t)strtoul((const char *)text.items, NULL, 10) : 0;
    vec_fini(&text);
    return type;
}

/* The event is one thread's, but its program runs for all that share that thread's memory. */
static int open_event_link(const struct uprobe_request *request, size_t index, uint32_t pmu_type,
                           const char *path)
{
    const struct perf_event_attr attr = {.size = sizeof(attr),
                                         .type = pmu_type,
                                         .uprobe_path = (uintptr_t)path,
                                         .probe_offset = request->offsets[index]};
    const int event_fd =
        (int)syscall(SYS_perf_event_open, &attr, request->pid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (event_fd < 0)
        return -errno;
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = request->cookies[index]);
    const int fd = bpf_link_create(request->program_fd, event_fd, BPF_PERF_EVENT, &options);
    close(event_fd);
    return fd;
}

static int keep(struct uprobes *uprobes, int fd)
{
    if (fd < 0)
        return fd;
    *vec_add(&uprobes->fds) = fd;
    return 0;
}

static int attach_process(struct uprobes *uprobes, const struct uprobe_request *request)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", request->file_fd);
    if (uprobes->has_multi_link)
        return keep(uprobes, open_multi_link(request, path));

    descriptors_raise_limit();
    const uint32_t pmu_type = read_pmu_type();
    int result = pmu_type ? 0 : -ENODEV;
    for (size_t i = 0; !result && i < request->count; i++)
        result = keep(uprobes, open_event_link(request, i, pmu_type, path));
    return result;
}

int uprobes_attach(struct uprobes *uprobes, const struct bpf_program *program,
                   const struct probe_file *file, struct uprobe_sites *sites, struct error *error)
{
    struct uprobe_request request = {.program_fd = bpf_program__fd(program),
                                     .file_fd = file->elf->fd,
                                     .offsets = sites->offsets.items,
                                     .cookies = sites->cookies.items,
                                     .count = sites->offsets.count};
    int result = 0;
    for (size_t i = 0; request.count && !result && i < file->pids.count; i++) {
        request.pid = file->pids.items[i];
        result = attach_process(uprobes, &request);
    }
    vec_fini(&sites->offsets);
    vec_fini(&sites->cookies);
    if (!result)
        return 0;
    return error_set(error, -result, "cannot probe %s in process %u (%s); %s",
                     module_path(file->module), request.pid, strerror(-result),
                     result == -EMFILE  ? "probe fewer functions, or raise `ulimit -Hn`"
                     : result == -ESRCH ? "check that its main thread still runs"
                                        : "that takes root, and CONFIG_UPROBE_EVENTS=y");
}

int uprobes_attach_plan(struct uprobes *uprobes, const struct bpf_program *program,
                        const struct probe_plan *plan, struct error *error)
{
    vec_foreach(file, &plan->files.files) {
        struct uprobe_sites sites = {0};
        vec_foreach(planned, &plan->sites) {
            if (planned->function->file == *file) {
                *vec_add(&sites.offsets) = planned->site->offset;
                *vec_add(&sites.cookies) = planned->site->cookie.word;
            }
        }
        const int result = uprobes_attach(uprobes, program, *file, &sites, error);
        if (result)
            return result;
    }
    return 0;
}

static int compare_fds(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

/* Keeps nothing open but `fds`, which are sorted, until the other end of the pipe is closed. */
static _Noreturn void outlive(const struct uprobes *held, int pipe_fd)
{
    unsigned int first = 0;
    vec_foreach(fd, &held->fds) {
        if ((unsigned int)*fd > first)
            syscall(SYS_close_range, first, *fd - 1, 0);
        first = (unsigned int)*fd + 1;
    }
    syscall(SYS_close_range, first, ~0U, 0);
    char nothing = 0;
    _exit(read(pipe_fd, &nothing, 1) != 0);
}

/*
 * The last close of a perf uprobe waits for RCU grace periods under a global lock, so threads would
 * not help. A process that only exits takes over that wait. Gives the end to close last, or -1.
 */
static int hand_over(struct uprobes *uprobes)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    *vec_add(&uprobes->fds) = ends[0];
    vec_sort(&uprobes->fds, compare_fds);
    const pid_t child = fork();
    if (child == 0) {
        close(ends[1]); /* a seccomp filter may refuse close_range */
        if (fork() == 0)
            outlive(uprobes, ends[0]);
        _exit(0);
    }
    if (child > 0)
        waitpid(child, NULL, 0);
    return ends[1];
}

bool uprobes_detach(struct uprobes *uprobes)
{
    const int last_fd = uprobes->fds.count > MOST_FDS_TO_WAIT_FOR ? hand_over(uprobes) : -1;
    vec_foreach(fd, &uprobes->fds)
        close(*fd);
    close_if_open(last_fd);
    vec_fini(&uprobes->fds);
    return last_fd < 0;
}

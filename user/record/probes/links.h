/*
 * The kernel's ways to run a BPF program at breakpoints in a file. Descriptors alone hold them, so
 * the kernel removes them however we end.
 */
#pragma once

#include "base/vec.h"

#define UPROBE_MULTI_ATTACH_TYPE 48
#define EVERY_PROCESS 0

struct uprobe_request {
    int program_fd;
    int file_fd;        /* need not have a name */
    bool is_multi_link; /* else each breakpoint is a perf event */
    const uint64_t *offsets;
    const uint64_t *cookies;
    size_t count;
};

struct link_fds {
    VEC(int) fds;
};

bool links_have_multi(void);

/*
 * Both give 0 or a negative errno, and add descriptors either way. A process gets its breakpoints
 * for as long as the thread that they were opened on lives: `pid` may be EVERY_PROCESS, and for
 * perf events any thread.
 */
int links_open(const struct uprobe_request *request, uint32_t pid, struct link_fds *links);
/* Keeps a multi link's breakpoints in a process whose main thread has exited. */
int links_hold_in_thread(const struct uprobe_request *request, uint32_t tid,
                         struct link_fds *links);

/* Each descriptor takes tens of milliseconds. */
void links_close(struct link_fds *links);
/* Returns at once, and leaves that wait to another process. False if it had to wait. */
bool links_close_in_background(struct link_fds *links);

/*
 * The kernel's ways to run a BPF program at breakpoints in a file. Descriptors alone hold them, so
 * the kernel removes them however we end.
 */
#pragma once

#include "record/probes/usdt_links.h"

#define UPROBE_MULTI_ATTACH_TYPE 48
#define EVERY_PROCESS 0

struct uprobe_request {
    int program_fd;
    int file_fd;        /* need not have a name */
    bool is_multi_link; /* else each breakpoint is a perf event */
    const uint64_t *offsets;
    const uint64_t *cookies;
    size_t count;
    /* These take the place of the offsets. */
    const struct usdt_mark *marks;
    size_t mark_count;
    const struct bpf_program *program;
};

struct held_link {
    int fd;                /* with `usdt`, its program's, which is borrowed */
    struct bpf_link *usdt; /* or NULL */
};

struct held_links {
    VEC(struct held_link) list;
};

bool links_have_multi(void);

/*
 * Both give 0 or a negative errno, and add links either way. A process gets its breakpoints
 * for as long as the thread that they were opened on lives: `pid` may be EVERY_PROCESS, and for
 * perf events any thread.
 */
int links_open(const struct uprobe_request *request, uint32_t pid, struct held_links *links);
/* Keeps a multi link's breakpoints in a process whose main thread has exited. */
int links_hold_in_thread(const struct uprobe_request *request, uint32_t tid,
                         struct held_links *links);

/* Each link takes tens of milliseconds. */
void link_close(struct held_link link);
void links_close(struct held_links *links);
/* Returns at once, and leaves that wait to another process. False if it had to wait. */
bool links_close_in_background(struct held_links *links);

/* Links to USDT marks, which libbpf finds in the file. The kernel raises their semaphores. */
#pragma once

#include "base/id_list.h"

struct bpf_link;
struct bpf_program;

/* The names are borrowed. */
struct usdt_mark {
    const char *provider;
    const char *name;
    uint64_t cookie;
};

/* `tid` is any thread of one process, or -1 for every process. 0 or a negative errno. */
int usdt_link_open(const struct bpf_program *program, const char *path, int tid,
                   const struct usdt_mark *mark, struct bpf_link **out);
void usdt_link_close(struct bpf_link *link);

/* libbpf keeps a link's descriptors to itself. This appends those of all the program's links. */
void usdt_links_list_fds(int program_fd, struct id_list *fds);

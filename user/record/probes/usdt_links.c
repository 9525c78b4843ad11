#include "record/probes/usdt_links.h"

#include "record/perf/proc.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Links share libbpf's table of argument layouts, which has no lock of its own. */
static pthread_mutex_t libbpf_lock = PTHREAD_MUTEX_INITIALIZER;

int usdt_link_open(const struct bpf_program *program, const char *path, int tid,
                   const struct usdt_mark *mark, struct bpf_link **out)
{
    LIBBPF_OPTS(bpf_usdt_opts, options, .usdt_cookie = mark->cookie);
    pthread_mutex_lock(&libbpf_lock);
    *out = bpf_program__attach_usdt(program, tid, path, mark->provider, mark->name, &options);
    const int result = *out ? 0 : -errno;
    pthread_mutex_unlock(&libbpf_lock);
    return result;
}

void usdt_link_close(struct bpf_link *link)
{
    pthread_mutex_lock(&libbpf_lock);
    bpf_link__destroy(link);
    pthread_mutex_unlock(&libbpf_lock);
}

void usdt_links_list_fds(int program_fd, struct id_list *fds)
{
    struct bpf_prog_info program = {0};
    uint32_t size_bytes = sizeof(program);
    DIR *folder = bpf_obj_get_info_by_fd(program_fd, &program, &size_bytes)
                      ? NULL
                      : opendir("/proc/self/fdinfo");
    if (!folder)
        return;
    char line[32], path[300], text[512];
    snprintf(line, sizeof(line), "\nprog_id:\t%u\n", program.id);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        snprintf(path, sizeof(path), "/proc/self/fdinfo/%s", entry->d_name);
        if (!proc_read_text(path, text, sizeof(text) - 1))
            continue;
        memcpy(strchr(text, '\0'), "\n", 2); /* that line may be the last */
        if (strstr(text, "\nlink_id:") && strstr(text, line))
            *vec_add(fds) = (uint32_t)strtoul(entry->d_name, NULL, 10);
    }
    closedir(folder);
}

#include "record/probes/site_set.h"

#include "bpf/abi/probes.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

struct site_set *site_set_new(struct uprobe_sites *sites, const struct uprobe_request *request,
                              const char *path)
{
    struct site_set *set = xmalloc(sizeof(*set));
    *set = (struct site_set){.sites = *sites, .request = *request, .path = xstrdup(path)};
    *sites = (struct uprobe_sites){0};
    set->request.offsets = set->sites.offsets.items;
    set->request.cookies = set->sites.cookies.items;
    set->request.count = set->sites.offsets.count;
    set->request.marks = set->sites.marks.items;
    set->request.mark_count = set->sites.marks.count;
    /* A duplicate would share its lease with other sets. */
    char *link = xasprintf("/proc/self/fd/%d", request->file_fd);
    set->request.file_fd = open(link, O_RDONLY | O_CLOEXEC);
    const int code = errno;
    free(link);
    struct stat status;
    if (set->request.file_fd >= 0 && fstat(set->request.file_fd, &status) == 0) {
        set->modified = status.st_mtim;
        return set;
    }
    site_set_free(set);
    errno = code;
    return NULL;
}

void site_set_free(struct site_set *set)
{
    if (set->request.file_fd >= 0)
        close(set->request.file_fd);
    vec_fini(&set->sites.offsets);
    vec_fini(&set->sites.cookies);
    vec_fini(&set->sites.marks);
    free(set->path);
    free(set);
}

/* The lease is polled. The signal that tells of a writer is one that is ignored by default. */
void site_set_guard(struct site_set *set)
{
    const int fd = set->request.file_fd;
    set->is_guarded = true;
    set->has_lease = fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) == 0;
}

bool site_set_is_outdated(const struct site_set *set)
{
    if (set->has_lease)
        return fcntl(set->request.file_fd, F_GETLEASE) != F_RDLCK;
    struct stat status;
    return set->is_guarded && fstat(set->request.file_fd, &status) == 0 &&
           (status.st_mtim.tv_sec != set->modified.tv_sec ||
            status.st_mtim.tv_nsec != set->modified.tv_nsec);
}

void site_set_let_write(struct site_set *set)
{
    if (set->has_lease)
        fcntl(set->request.file_fd, F_SETLEASE, F_UNLCK);
    set->has_lease = false;
}

static void mark_cookies(struct site_set *set, bool is_file_wide)
{
    vec_foreach(word, &set->sites.cookies) {
        union probe_cookie cookie = {.word = *word};
        cookie.is_file_wide = is_file_wide;
        *word = cookie.word;
    }
}

int site_set_open_wide(struct site_set *set)
{
    mark_cookies(set, true);
    const int result = links_open(&set->request, EVERY_PROCESS, &set->wide);
    mark_cookies(set, false);
    if (result)
        links_close(&set->wide);
    return result;
}

int site_set_explain(const struct site_set *set, int code, struct error *error)
{
    if (set->sites.marks.count && code != -EMFILE)
        return error_set(
            error, -code,
            "libbpf cannot attach to the USDT marks in %s (%s); set HYBRIDTRACE_DEBUG=1 "
            "to see why, or give --request a function",
            set->path, strerror(-code));
    return error_set(error, -code, "cannot probe %s (%s); %s", set->path, strerror(-code),
                     code == -EMFILE ? "probe fewer functions, or raise `ulimit -Hn`"
                                     : "that takes root, and CONFIG_UPROBE_EVENTS=y");
}

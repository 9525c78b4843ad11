#include "cli/disk_budget.h"

#include "base/text.h"
#include "base/trust.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct kept_file {
    char *path;
    struct stat status;
};

struct kept_snapshot {
    uint32_t number;
    uint64_t severity;
    uint64_t size_bytes;
    VEC(struct kept_file) files;
};

static bool is_unchanged(const struct stat *then, const struct stat *now)
{
    return then->st_dev == now->st_dev && then->st_ino == now->st_ino &&
           then->st_size == now->st_size && then->st_mtim.tv_sec == now->st_mtim.tv_sec &&
           then->st_mtim.tv_nsec == now->st_mtim.tv_nsec;
}

/* Hours may have passed, in which the user has moved it or put something else there. */
static void remove_file(const struct kept_file *file)
{
    const char *slash = strrchr(file->path, '/');
    const char *name = slash ? slash + 1 : file->path;
    char *folder = xasprintf("%.*s.", (int)(name - file->path), file->path);
    const int folder_fd = open_trusted_folder(folder);
    free(folder);
    if (folder_fd < 0)
        return;
    struct stat status;
    if (fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        is_unchanged(&file->status, &status))
        unlinkat(folder_fd, name, 0);
    close(folder_fd);
}

static void forget(struct kept_snapshot *snapshot)
{
    vec_foreach(file, &snapshot->files)
        free(file->path);
    vec_fini(&snapshot->files);
}

/* Among the first `count`; of equals, the latest. */
static size_t find_mildest(const struct disk_budget *budget, size_t count)
{
    size_t mildest = 0;
    for (size_t i = 1; i < count; i++)
        if (budget->kept.items[i].severity <= budget->kept.items[mildest].severity)
            mildest = i;
    return mildest;
}

static void remove_snapshot(struct disk_budget *budget, size_t index)
{
    struct kept_snapshot *snapshot = &budget->kept.items[index];
    if (!budget->removed_count++)
        notify(budget->notifier,
               "the snapshots have reached the disk budget of %s, so only the worst are kept; "
               "--disk-budget raises it",
               text_size(budget->limit_bytes).text);
    vec_foreach(file, &snapshot->files)
        remove_file(file);
    notify(budget->notifier, "removed snapshot %u, the mildest", snapshot->number);
    budget->used_bytes -= snapshot->size_bytes;
    forget(snapshot);
    memmove(snapshot, snapshot + 1, (--budget->kept.count - index) * sizeof(*snapshot));
}

void disk_budget_add(struct disk_budget *budget, const struct written_snapshot *written)
{
    if (!budget->limit_bytes)
        return;
    struct kept_snapshot snapshot = {.number = written->number, .severity = written->severity};
    for (size_t i = 0; i < ARRAY_SIZE(written->files); i++) {
        const struct output_file *file = written->files[i];
        struct stat status;
        if (!file || output_file_is_in_place(file) || fstat(output_file_fd(file), &status) != 0)
            continue;
        *vec_add(&snapshot.files) = (struct kept_file){xstrdup(output_file_path(file)), status};
        snapshot.size_bytes += (uint64_t)status.st_size;
    }
    if (!snapshot.files.count)
        return;
    *vec_add(&budget->kept) = snapshot;
    budget->used_bytes += snapshot.size_bytes;
    while (budget->used_bytes > budget->limit_bytes && budget->kept.count > 1)
        remove_snapshot(budget, find_mildest(budget, budget->kept.count - written->must_stay));
}

uint64_t disk_budget_least_severity(const struct disk_budget *budget)
{
    const size_t count = budget->kept.count;
    if (!budget->removed_count ||
        budget->used_bytes + budget->used_bytes / count <= budget->limit_bytes)
        return 0;
    const uint64_t mildest = budget->kept.items[find_mildest(budget, count)].severity;
    return mildest + (mildest < UINT64_MAX);
}

void disk_budget_fini(struct disk_budget *budget)
{
    vec_foreach(snapshot, &budget->kept)
        forget(snapshot);
    vec_fini(&budget->kept);
}

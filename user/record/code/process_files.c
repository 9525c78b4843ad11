#include "record/code/process_files.h"

#include "base/safe_open.h"
#include "base/threads.h"
#include "record/code/remapped_text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROC_PATH_BYTES 80
#define MAPS_LIMIT_BYTES (256 * MIB)
#define VDSO_LIMIT_BYTES MIB

static const char *proc_path(char path[PROC_PATH_BYTES], uint32_t pid, const char *name)
{
    snprintf(path, PROC_PATH_BYTES, "/proc/%" PRIu32 "/%s", pid, name);
    return path;
}

static bool has_gone(uint32_t tid)
{
    char path[PROC_PATH_BYTES];
    char letter;
    return readlink(proc_path(path, tid, "exe"), &letter, 1) < 0 && errno == ENOENT;
}

/* A leader that has exited shows no memory, root or files, though its other threads run on. */
static uint32_t living_thread(uint32_t pid)
{
    char path[PROC_PATH_BYTES];
    DIR *threads = has_gone(pid) ? opendir(proc_path(path, pid, "task")) : NULL;
    if (!threads)
        return pid;
    uint32_t tid = 0;
    for (const struct dirent *entry; (!tid || has_gone(tid)) && (entry = readdir(threads));)
        tid = (uint32_t)strtoul(entry->d_name, NULL, 10);
    closedir(threads);
    return tid ? tid : pid;
}

static void read_proc(uint32_t pid, const char *name, size_t limit_bytes, struct buffer *text)
{
    char path[PROC_PATH_BYTES];
    read_text_and_close(open(proc_path(path, pid, name), O_RDONLY | O_CLOEXEC), limit_bytes, text);
}

/* The mount tells apart namespaces that share their root folder but not what is mounted on it. */
static bool identify_folder(const char *path, uint64_t identity[3])
{
    struct statx status;
    if (statx(AT_FDCWD, path, 0, STATX_INO | STATX_MNT_ID, &status) < 0)
        return false;
    identity[0] = status.stx_mnt_id;
    identity[1] = (uint64_t)status.stx_dev_major << 32 | status.stx_dev_minor;
    identity[2] = status.stx_ino;
    return true;
}

void process_root_update(struct process_root **root, uint32_t pid)
{
    char path[PROC_PATH_BYTES];
    struct process_root found = {.fd = OWN_ROOT, .users = 1};
    if (!identify_folder(proc_path(path, living_thread(pid), "root"), found.identity) ||
        (*root && memcmp((*root)->identity, found.identity, sizeof(found.identity)) == 0))
        return;
    uint64_t own[3];
    if (!identify_folder("/", own) || memcmp(own, found.identity, sizeof(own)) != 0) {
        found.fd = open_folder(OWN_ROOT, path);
        if (found.fd < 0)
            return;
    }
    process_root_release(*root);
    *root = xmalloc(sizeof(**root));
    **root = found;
}

struct process_root *process_root_share(struct process_root *root)
{
    if (root)
        root->users++;
    return root;
}

void process_root_release(struct process_root *root)
{
    if (!root || --root->users)
        return;
    close_if_open(root->fd);
    free(root);
}

/* "START-END rwxp OFFSET MAJOR:MINOR INODE PATH". */
struct maps_line {
    struct code_mapping mapping; /* its path is NULL if the line is malformed or missing */
    bool is_code;
};

static struct maps_line parse_maps_line(uint32_t pid, char *line)
{
    struct maps_line parsed = {.mapping.pid = pid};
    struct code_mapping *mapping = &parsed.mapping;
    const char *rights = line ? strchr(line, ' ') : NULL;
    if (!rights || strnlen(rights, 6) < 6)
        return parsed;
    parsed.is_code = rights[3] == 'x';
    mapping->address = strtoull(line, &line, 16);
    mapping->size_bytes = strtoull(line + 1, &line, 16) - mapping->address;
    mapping->offset = strtoull(rights + 5, &line, 16);
    mapping->device_major = (uint32_t)strtoul(line, &line, 16);
    mapping->device_minor = (uint32_t)strtoul(line + (*line == ':'), &line, 16);
    mapping->inode = strtoull(line, &line, 10);
    line += strspn(line, " ");
    mapping->path = line[0] ? line : "//anon";
    return parsed;
}

static bool adjoin(const struct code_mapping *lower, const struct code_mapping *upper)
{
    return lower->path && upper->path && lower->address + lower->size_bytes == upper->address;
}

static struct code_mapping code_between(const struct maps_line *before, struct code_mapping code,
                                        const struct maps_line *after)
{
    if (!mapping_path_is_anonymous(code.path) ||
        (adjoin(&before->mapping, &code) &&
         remapped_text_adopt(&code, &before->mapping, before->is_code)))
        return code;
    if (adjoin(&code, &after->mapping))
        remapped_text_adopt(&code, &after->mapping, after->is_code);
    return code;
}

void process_each_mapping(uint32_t pid, void (*take)(void *context, struct code_mapping *mapping),
                          void *context)
{
    struct buffer text = {0};
    const bool was_idle = thread_leave_idle();
    read_proc(living_thread(pid), "maps", MAPS_LIMIT_BYTES, &text);
    thread_resume_idle(was_idle);
    char *rest = (char *)text.items;
    struct maps_line before = {0}, line = parse_maps_line(pid, strsep(&rest, "\n"));
    while (line.mapping.path || rest) {
        const struct maps_line after = parse_maps_line(pid, strsep(&rest, "\n"));
        if (line.is_code) {
            struct code_mapping mapping = code_between(&before, line.mapping, &after);
            take(context, &mapping);
        }
        before = line;
        line = after;
    }
    vec_fini(&text);
}

bool process_exists(uint32_t pid)
{
    char path[PROC_PATH_BYTES];
    return access(proc_path(path, pid, ""), F_OK) == 0 || errno != ENOENT;
}

bool process_hides_files(uint32_t pid)
{
    char path[PROC_PATH_BYTES];
    struct stat status;
    return stat(proc_path(path, pid, "root"), &status) != 0 && errno == EACCES;
}

bool process_has_other_threads(uint32_t pid)
{
    char path[PROC_PATH_BYTES];
    struct stat status; /* the folder has two links, and one for each thread */
    return stat(proc_path(path, pid, "task"), &status) == 0 && status.st_nlink > 3;
}

char *mapping_file_path(const struct code_mapping *mapping)
{
    static const char mark[] = " (deleted)";
    char *path = xstrdup(mapping->path);
    char *end = path + sub_or_zero(strlen(path), strlen(mark));
    if (strcmp(end, mark) == 0)
        *end = '\0';
    return path;
}

/* Device numbers are not compared: on overlayfs and btrfs, stat gives others than a mapping. */
static struct elf_file *open_if_mapped(const struct code_mapping *mapping, int root_fd,
                                       const char *path, bool any_inode)
{
    struct elf_file *file = elf_file_open(open_regular_file(root_fd, path));
    if (file && (mapping->build_id.size_bytes ? build_id_equal(&file->build_id, &mapping->build_id)
                                              : any_inode || file->inode == mapping->inode))
        return file;
    elf_file_close(file);
    return NULL;
}

static size_t read_link(const char *link, char target[PATH_MAX])
{
    const ssize_t length = readlink(link, target, PATH_MAX - 1);
    target[length < 0 ? 0 : length] = '\0';
    return strlen(target);
}

/* These links reach even a deleted file, but the process may have mapped another there by now. */
static struct elf_file *open_through_proc(const struct code_mapping *mapping)
{
    char link[PROC_PATH_BYTES];
    char target[PATH_MAX];
    const uint32_t tid = living_thread(mapping->pid);
    snprintf(link, sizeof(link), "/proc/%" PRIu32 "/map_files/%" PRIx64 "-%" PRIx64, tid,
             mapping->address, mapping->address + mapping->size_bytes);
    read_link(link, target);
    struct elf_file *file =
        open_if_mapped(mapping, OWN_ROOT, link, strcmp(target, mapping->path) == 0);
    /* Unlike map_files, this one needs no privilege. */
    return file ? file : open_if_mapped(mapping, OWN_ROOT, proc_path(link, tid, "exe"), false);
}

static struct elf_file *open_by_path(const struct code_mapping *mapping, int root_fd)
{
    char *path = mapping_file_path(mapping);
    const bool any_inode = !mapping->inode && strcmp(path, mapping->path) == 0;
    struct elf_file *file = open_if_mapped(mapping, root_fd, path, any_inode);
    if (!file) { /* after a chroot, /proc gives paths from our root, not from the process's */
        char link[PROC_PATH_BYTES];
        char prefix[PATH_MAX];
        const size_t length =
            read_link(proc_path(link, living_thread(mapping->pid), "root"), prefix);
        if (length > 1 && strncmp(path, prefix, length) == 0 && path[length] == '/')
            file = open_if_mapped(mapping, root_fd, path + length, any_inode);
    }
    free(path);
    return file;
}

struct elf_file *mapping_open_file(const struct code_mapping *mapping,
                                   const struct process_root *root)
{
    struct elf_file *file = open_through_proc(mapping);
    return file || !root ? file : open_by_path(mapping, root->fd);
}

static struct elf_file *read_vdso(const struct code_mapping *mapping)
{
    char path[PROC_PATH_BYTES];
    const int fd = open(proc_path(path, living_thread(mapping->pid), "mem"), O_RDONLY | O_CLOEXEC);
    const size_t size_bytes = min_u64(mapping->size_bytes, VDSO_LIMIT_BYTES);
    uint8_t *image = xmalloc(size_bytes);
    const bool was_read = fd >= 0 && read_exactly(fd, image, size_bytes, mapping->address);
    close_if_open(fd);
    if (was_read)
        return elf_file_from_memory(image, size_bytes);
    free(image);
    return NULL;
}

struct elf_file *mapping_open_vdso(const struct code_mapping *mapping, bool may_read_memory)
{
    struct elf_file *file = may_read_memory ? read_vdso(mapping) : NULL;
    /* A kernel gives all 64-bit processes the same one. */
    return file || mapping->address <= UINT32_MAX ? file : elf_file_own_vdso();
}

/* The last number on that line of a status file. */
static uint32_t last_number(const struct buffer *status, const char *label, uint32_t otherwise)
{
    const char *line = strstr((const char *)status->items, label);
    const char *last = line ? memrchr(line, '\t', strcspn(line + 1, "\n") + 1) : NULL;
    return last ? (uint32_t)strtoul(last, NULL, 10) : otherwise;
}

struct perf_map_location perf_map_locate(uint32_t pid, const struct process_root *root)
{
    struct buffer status = {0};
    read_proc(pid, "status", MIB, &status);
    const struct perf_map_location location = {.folder_fd =
                                                   root ? open_folder(root->fd, "/tmp") : -1,
                                               .pid = last_number(&status, "\nNSpid:", pid),
                                               .uid = last_number(&status, "\nUid:", geteuid())};
    vec_fini(&status);
    return location;
}

int perf_map_open(const struct perf_map_location *location)
{
    char name[32];
    snprintf(name, sizeof(name), "perf-%" PRIu32 ".map", location->pid);
    const int fd = location->folder_fd < 0 ? -1 : open_unless_link(location->folder_fd, name);
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0 && (status.st_uid == location->uid || !status.st_uid))
        return fd;
    close_if_open(fd);
    return -1;
}

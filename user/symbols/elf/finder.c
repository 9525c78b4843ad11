#include "symbols/elf/finder.h"

#include "base/cursor.h"
#include "base/safe_open.h"
#include "symbols/elf/debuginfod.h"
#include "symbols/elf/mini_debug.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>
#include <zlib.h>

#define DEBUG_FOLDER "/usr/lib/debug"

/* Ends at the first candidate that is the wanted file. */
struct search {
    const struct search_roots *roots;
    struct build_id build_id;
    uint64_t stamp;      /* without a build-id, these decide, */
    const uint32_t *crc; /* unless 0 or NULL */
    uint64_t not_inode;  /* a debug link may bear the name of the file that holds it */
    struct elf_file *found;
};

static bool has_crc(const struct elf_file *file, uint32_t wanted)
{
    uint8_t block[16 * KIB];
    uLong crc = 0;
    for (uint64_t at = 0; at < file->size_bytes; at += sizeof(block)) {
        const size_t size_bytes = min_u64(sizeof(block), file->size_bytes - at);
        if (!elf_file_read(file, at, block, size_bytes))
            return false;
        crc = crc32(crc, block, (uInt)size_bytes);
    }
    return crc == wanted;
}

static bool is_wanted(const struct search *search, const struct elf_file *file)
{
    if (search->not_inode && file->inode == search->not_inode)
        return false;
    if (search->build_id.size_bytes)
        return build_id_equal(&file->build_id, &search->build_id);
    if (search->crc)
        return has_crc(file, *search->crc);
    return !search->stamp || file->stamp == search->stamp;
}

static void consider(struct search *search, struct elf_file *file)
{
    if (file && is_wanted(search, file))
        search->found = file;
    else
        elf_file_close(file);
}

static void try_under(struct search *search, int root_fd, const char *prefix, const char *path)
{
    if (search->found)
        return;
    char *whole = xasprintf("%s%s", prefix, path);
    consider(search, elf_file_open(open_regular_file(root_fd, whole)));
    free(whole);
}

/* --symfs is often a copy of the target's root. A link out of it needs a matching build-id. */
static void try_symfs(struct search *search, const char *path)
{
    const int root_fd = search->found ? -1 : open_folder(OWN_ROOT, search->roots->symfs);
    if (root_fd < 0)
        return;
    try_under(search, root_fd, "", path);
    close(root_fd);
    if (search->build_id.size_bytes)
        try_under(search, OWN_ROOT, search->roots->symfs, path);
}

static PRINTF_LIKE(2, 3) void try_path(struct search *search, const char *format, ...)
{
    char path[PATH_MAX];
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(path, sizeof(path), format, args);
    va_end(args);
    if (length < 0 || length >= PATH_MAX || path[0] != '/')
        return;
    if (search->roots->symfs)
        try_symfs(search, path);
    else
        try_under(search, search->roots->root_fd, "", path);
}

/* Stores that are indexed by build-id serve any root, as only the id comes from the target. */
static void try_stores(struct search *search, const char *suffix, const char *cached_name)
{
    char id[BUILD_ID_TEXT_BYTES];
    build_id_format(&search->build_id, id);
    if (!id[0])
        return;
    char path[128];
    snprintf(path, sizeof(path), DEBUG_FOLDER "/.build-id/%.2s/%s%s", id, id + 2, suffix);
    try_path(search, "%s", path);
    if (search->roots->symfs || search->roots->root_fd != OWN_ROOT)
        try_under(search, OWN_ROOT, "", path);

    snprintf(path, sizeof(path), "/.debug/.build-id/%.2s/%s/%s", id, id + 2, cached_name);
    const char *home = getenv("HOME");
    if (search->roots->symfs)
        try_under(search, OWN_ROOT, search->roots->symfs, path);
    if (home)
        try_under(search, OWN_ROOT, home, path);
}

static void try_debuginfod(struct search *search, enum debuginfod_part part)
{
    if (!search->found && search->build_id.size_bytes)
        consider(search, elf_file_open(debuginfod_open(&search->build_id, part)));
}

struct elf_file *find_module_file(const struct search_roots *roots,
                                  const struct module_identity *identity)
{
    struct search search = {roots, identity->build_id, .stamp = identity->file_stamp};
    if (identity->kind == MODULE_VDSO && identity->build_id.size_bytes)
        consider(&search, elf_file_own_vdso());
    try_path(&search, "%s", identity->path);
    const char *name = strrchr(identity->path, '/');
    if (roots->symfs && name)
        try_path(&search, "%s", name);
    if (roots->symfs && name && identity->build_id.size_bytes)
        try_under(&search, OWN_ROOT, "", identity->path);
    try_stores(&search, "", identity->kind == MODULE_VDSO ? "vdso" : "elf");
    try_debuginfod(&search, DEBUGINFOD_EXECUTABLE);
    return search.found;
}

static struct cursor section_cursor(const struct elf_file *file, const char *name)
{
    const Elf_Data *data = elf_read_section(elf_find_section(file, name)).data;
    return data ? cursor_over(data->d_buf, data->d_size) : cursor_over(NULL, 0);
}

static void try_debug_link(struct search *search, const struct elf_file *file, const char *path)
{
    struct cursor link = section_cursor(file, ".gnu_debuglink");
    const char *name = cursor_string(&link);
    cursor_bytes(&link, -(strlen(name) + 1) & 3);
    const uint32_t crc = cursor_u32(&link);
    const char *slash = strrchr(path, '/');
    if (link.failed || !slash || strchr(name, '/'))
        return;
    const int folder_length = (int)(slash - path);
    search->crc = &crc;
    try_path(search, "%.*s/%s", folder_length, path, name);
    try_path(search, "%.*s/.debug/%s", folder_length, path, name);
    try_path(search, DEBUG_FOLDER "%.*s/%s", folder_length, path, name);
    search->crc = NULL;
}

struct elf_file *find_debug_file(const struct search_roots *roots, const struct elf_file *file,
                                 const char *path)
{
    struct search search = {roots, file->build_id, .not_inode = file->inode};
    try_stores(&search, ".debug", "debug");
    try_debug_link(&search, file, path);
    try_debuginfod(&search, DEBUGINFOD_DEBUG_FILE);
    return search.found || elf_find_section(file, ".symtab") ? search.found : mini_debug_open(file);
}

struct elf_file *find_shared_dwarf(const struct search_roots *roots, const struct elf_file *file)
{
    struct cursor link = section_cursor(file, ".gnu_debugaltlink");
    const char *path = cursor_string(&link);
    struct search search = {.roots = roots};
    search.build_id.size_bytes = (uint8_t)min_u64(cursor_left(&link), BUILD_ID_MAX_BYTES);
    if (!search.build_id.size_bytes)
        return NULL;
    cursor_copy(&link, search.build_id.bytes, search.build_id.size_bytes);
    try_path(&search, "%s", path);
    try_stores(&search, ".debug", "debug");
    try_debuginfod(&search, DEBUGINFOD_DEBUG_FILE);
    return search.found;
}

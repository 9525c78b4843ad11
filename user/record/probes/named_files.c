#include "record/probes/named_files.h"

#include "base/safe_open.h"
#include "symbols/elf/file.h"

#include <libgen.h>
#include <unistd.h>

#define MOST_PATHS 128
#define MOST_SCRIPT_BYTES (64 * KIB)
#define WORD_BREAKS " \t\n;&|()<>{}\"'`="
#define SYSTEM_LIBRARIES "/usr/local/lib:/usr/lib/x86_64-linux-gnu:/usr/lib64:/usr/lib"
#define ORIGIN "$ORIGIN"

/* False if there is no such file. */
static bool add_path(struct named_files *queue, const char *path)
{
    char *real = realpath(path, NULL);
    const int fd = real ? open_regular_file(OWN_ROOT, real) : -1;
    close_if_open(fd);
    bool is_new = fd >= 0 && queue->paths.count < MOST_PATHS;
    vec_foreach(known, &queue->paths)
        is_new = is_new && strcmp(*known, real) != 0;
    if (is_new)
        *vec_add(&queue->paths) = real;
    else
        free(real);
    return fd >= 0;
}

/* `folders` is a list as in PATH, or NULL. */
static bool add_from(struct named_files *queue, const char *folders, const char *origin,
                     const char *name)
{
    char *list = xstrdup(folders ? folders : "");
    bool is_found = false;
    for (char *rest = *list ? list : NULL; rest && !is_found;) {
        const char *folder = strsep(&rest, ":");
        const bool has_origin = strncmp(folder, ORIGIN, strlen(ORIGIN)) == 0;
        char *path = xasprintf("%s%s/%s", has_origin ? origin : "",
                               folder + (has_origin ? strlen(ORIGIN) : 0), name);
        is_found = add_path(queue, path);
        free(path);
    }
    free(list);
    return is_found;
}

static void add_word(struct named_files *queue, const char *word)
{
    if (strchr(word, '/') || strchr(word, '.'))
        add_path(queue, word);
    if (*word && !strchr(word, '/'))
        add_from(queue, getenv("PATH"), "", word);
}

/* Breaks `text` up. */
static void add_shell_words(struct named_files *queue, char *text)
{
    while (text) {
        char *line = strsep(&text, "\n");
        for (const char *word; (word = strsep(&line, WORD_BREAKS)) && *word != '#';)
            add_word(queue, word);
    }
}

static void add_if_script(struct named_files *queue, const char *path)
{
    struct buffer bytes = {0};
    read_text_and_close(open_regular_file(OWN_ROOT, path), MOST_SCRIPT_BYTES, &bytes);
    char *text = (char *)bytes.items;
    const char *suffix = strrchr(path, '.');
    if ((strncmp(text, "#!", 2) == 0 && memmem(text, strcspn(text, "\n"), "sh", 2)) ||
        (suffix && strcmp(suffix, ".sh") == 0))
        add_shell_words(queue, text);
    vec_fini(&bytes);
}

static const char *dynamic_text(const struct elf_file *file, const struct elf_section *section,
                                const GElf_Dyn *entry)
{
    return elf_strptr(file->elf, section->header.sh_link, entry->d_un.d_val);
}

static void add_libraries(struct named_files *queue, const struct elf_file *file, const char *path)
{
    const struct elf_section section = elf_read_section(elf_find_section(file, ".dynamic"));
    const char *own_folders = NULL;
    GElf_Dyn entry;
    for (int i = 0; section.data && gelf_getdyn(section.data, i, &entry) && entry.d_tag; i++)
        if (entry.d_tag == DT_RUNPATH || entry.d_tag == DT_RPATH)
            own_folders = dynamic_text(file, &section, &entry);
    char *copy = xstrdup(path);
    const char *origin = dirname(copy);
    for (int i = 0; section.data && gelf_getdyn(section.data, i, &entry) && entry.d_tag; i++) {
        const char *name = entry.d_tag == DT_NEEDED ? dynamic_text(file, &section, &entry) : NULL;
        if (name && !(strchr(name, '/') && add_path(queue, name)) &&
            !add_from(queue, getenv("LD_LIBRARY_PATH"), origin, name) &&
            !add_from(queue, own_folders, origin, name))
            add_from(queue, SYSTEM_LIBRARIES, origin, name);
    }
    free(copy);
}

void named_files_find(struct named_files *files, const char *program, char *const *argv)
{
    struct named_files queue = {0};
    add_if_script(&queue, program);
    for (argv++; *argv; argv++) {
        char *text = xstrdup(*argv);
        add_word(&queue, text);
        add_shell_words(&queue, text);
        free(text);
    }
    for (size_t i = 0; i < queue.paths.count; i++) {
        const char *path = queue.paths.items[i];
        struct elf_file *file = elf_file_open(open_regular_file(OWN_ROOT, path));
        if (!file) {
            add_if_script(&queue, path);
        } else if (file->segments.count) {
            *vec_add(&files->paths) = xstrdup(path);
            add_libraries(&queue, file, path);
        }
        elf_file_close(file);
    }
    named_files_fini(&queue);
}

void named_files_fini(struct named_files *files)
{
    vec_foreach(path, &files->paths)
        free(*path);
    vec_fini(&files->paths);
}

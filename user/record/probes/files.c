#include "record/probes/files.h"

#include "base/safe_open.h"
#include "record/code/process_files.h"
#include "symbols/search/name_match.h"
#include "symbols/search/source_search.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Ours and not the program's, which could be anything. */
#define SYSTEM_LOADER "/lib64/ld-linux-x86-64.so.2"
#define LISTING_LIMIT_S 5
#define SCRIPT_LINE_BYTES 256

static bool has_status(const struct probe_file *file, const struct stat *status)
{
    struct stat own;
    return fstat(file->elf->fd, &own) == 0 && own.st_dev == status->st_dev &&
           own.st_ino == status->st_ino;
}

bool probe_file_is(const struct probe_file *file, const struct elf_file *elf)
{
    struct stat status;
    return fstat(elf->fd, &status) == 0 && has_status(file, &status);
}

bool probe_file_is_mapped(const struct probe_file *file, const struct code_mapping *mapping)
{
    if (mapping->build_id.size_bytes ? !build_id_equal(&mapping->build_id, &file->elf->build_id)
                                     : mapping->inode != file->elf->inode)
        return false;
    /* Overlays and subvolumes give a mapping another device than its file. */
    struct process_root *root = NULL;
    process_root_update(&root, mapping->pid);
    struct elf_file *elf = mapping_open_file(mapping, root);
    const bool result = elf && probe_file_is(file, elf);
    elf_file_close(elf);
    process_root_release(root);
    return result;
}

bool probe_file_has_user(const struct probe_file *file, uint32_t pid)
{
    vec_foreach(known, &file->pids)
        if (*known == pid)
            return true;
    return false;
}

/* Takes `elf`. */
static struct probe_file *intern_file(struct probe_files *files, struct elf_file *elf,
                                      const char *path, int root_fd)
{
    vec_foreach(known, &files->files) {
        if (probe_file_is(*known, elf)) {
            elf_file_close(elf);
            return *known;
        }
    }
    if (!files->modules)
        files->modules = module_set_new(NULL, &(struct module_set_options){.without_lines = true});
    const struct module_identity identity = {MODULE_FILE, path, elf->build_id, elf->stamp};
    struct probe_file *file = xcalloc(1, sizeof(*file));
    file->module = module_set_get(files->modules, module_set_add(files->modules, &identity));
    file->elf = elf;
    module_attach(file->module, elf,
                  root_fd == OWN_ROOT ? OWN_ROOT : fcntl(root_fd, F_DUPFD_CLOEXEC, 0));
    return *vec_add(&files->files) = file;
}

static void add_user(struct probe_file *file, uint32_t pid)
{
    if (!probe_file_has_user(file, pid))
        *vec_add(&file->pids) = pid;
}

/* NULL if it is not ELF. */
static struct probe_file *add_path(struct probe_files *files, const struct target *target,
                                   const char *path)
{
    struct elf_file *elf = elf_file_open(open_regular_file(OWN_ROOT, path));
    if (!elf)
        return NULL;
    struct probe_file *file = intern_file(files, elf, path, OWN_ROOT);
    vec_foreach(pid, &target->pids)
        add_user(file, *pid);
    return file;
}

struct mapping_visit {
    struct probe_files *files;
    struct process_root *root;
};

static void add_mapping(void *context, struct code_mapping *mapping)
{
    const struct mapping_visit *visit = context;
    struct elf_file *elf = mapping->inode ? mapping_open_file(mapping, visit->root) : NULL;
    if (!elf)
        return;
    char *path = mapping_file_path(mapping);
    add_user(intern_file(visit->files, elf, path, visit->root ? visit->root->fd : OWN_ROOT),
             mapping->pid);
    free(path);
}

/* Even a listing runs a program's audit library, so the loader gets only the command's rights. */
static _Noreturn void run_loader(const struct target *target, const char *program, int output_fd)
{
    /* Time out: opening a library that is a FIFO would block for ever. */
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGALRM, SIG_DFL);
    alarm(LISTING_LIMIT_S);
    const int nowhere_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (dup2(output_fd, STDOUT_FILENO) >= 0 && dup2(nowhere_fd, STDERR_FILENO) >= 0 &&
        login_take_ids(&target->user)) {
        /* That user may be able to reach it only from the current folder. */
        const char *path = access(program, R_OK) == 0 ? program : target->program;
        execl(SYSTEM_LOADER, SYSTEM_LOADER, "--list", path, NULL);
    }
    _exit(EXIT_FAILURE);
}

/* What ldd would print. */
static void list_libraries(const struct target *target, const char *program, struct buffer *text)
{
    int fds[2];
    if (pipe2(fds, O_CLOEXEC) != 0)
        return;
    const pid_t pid = fork();
    if (pid == 0)
        run_loader(target, program, fds[1]);
    close(fds[1]);
    read_text_and_close(fds[0], MIB, text);
    if (pid > 0)
        waitpid(pid, NULL, 0);
}

/* Lines are "NAME => PATH (ADDRESS)" or "PATH (ADDRESS)". */
static void add_libraries(struct probe_files *files, const struct target *target,
                          const char *program)
{
    struct buffer text = {0};
    list_libraries(target, program, &text);
    for (char *rest = (char *)text.items; rest;) {
        char *line = strsep(&rest, "\n");
        char *arrow = strstr(line, " => ");
        char *path = arrow ? arrow + strlen(" => ") : line + strspn(line, "\t ");
        char *address = strrchr(path, '(');
        if (address && address > path && strchr(path, '/')) {
            address[-1] = '\0';
            add_path(files, target, path);
        }
    }
    vec_fini(&text);
}

/* The program, or a script's interpreter. Links are resolved, as the kernel does for $ORIGIN. */
static char *executable_of(const char *program)
{
    char line[SCRIPT_LINE_BYTES] = {0};
    const int fd = open_regular_file(OWN_ROOT, program);
    const bool is_script = read(fd, line, sizeof(line) - 1) > 2 && strncmp(line, "#!", 2) == 0;
    close_if_open(fd);
    char *rest = line + 2 + strspn(line + 2, " \t");
    return realpath(is_script ? strsep(&rest, " \t\n") : program, NULL);
}

static void mark_program(const struct probe_files *files, uint32_t pid)
{
    char *path = xasprintf("/proc/%u/exe", pid);
    struct stat status;
    if (stat(path, &status) == 0)
        vec_foreach(file, &files->files)
            (*file)->is_program |= has_status(*file, &status);
    free(path);
}

void probe_files_open(struct probe_files *files, const struct target *target)
{
    if (target->launched) {
        char *executable = executable_of(target->program);
        struct probe_file *file = executable ? add_path(files, target, executable) : NULL;
        if (file)
            file->is_program = true;
        if (file && elf_find_section(file->elf, ".interp"))
            add_libraries(files, target, executable);
        free(executable);
        return;
    }
    vec_foreach(pid, &target->pids) {
        struct mapping_visit visit = {.files = files};
        process_root_update(&visit.root, *pid);
        process_each_mapping(*pid, add_mapping, &visit);
        process_root_release(visit.root);
        mark_program(files, *pid);
    }
}

void probe_files_close_lines(const struct probe_files *files)
{
    vec_foreach(file, &files->files)
        module_close_lines((*file)->module);
}

void probe_files_fini(struct probe_files *files)
{
    vec_foreach(file, &files->files) {
        vec_fini(&(*file)->pids);
        free(*file);
    }
    module_set_free(files->modules);
    files->modules = NULL;
    vec_fini(&files->files);
}

struct function_search {
    const char *text; /* NULL for any name */
    bool is_exact;
    struct near_names *near; /* if set, names are only collected there */
    struct found_functions *found;
    struct map known; /* the symbols in `found` */
    size_t match_count;
};

static bool is_wanted(const struct function_search *search, const char *name)
{
    if (search->near || !search->text)
        return true;
    return search->is_exact ? strcmp(search->text, name) == 0
                            : probe_name_matches(search->text, name);
}

static void consider(struct function_search *search, struct probe_file *file, const GElf_Sym *entry,
                     const char *name)
{
    const struct code_segment *segment = elf_segment_at_address(file->elf, entry->st_value);
    if (!segment || !is_wanted(search, name))
        return;
    const uint64_t offset = entry->st_value - segment->address + segment->offset;
    const struct symbol *symbol = symbol_table_find(module_local_symbols(file->module), offset);
    if (!symbol || symbol->start != offset || symbol->flags & (SYMBOL_COLD | SYMBOL_PLT))
        return;
    if (search->near) {
        near_names_offer(search->near, name);
        return;
    }
    search->match_count++;
    if (map_get(&search->known, (uintptr_t)symbol))
        return;
    map_set(&search->known, (uintptr_t)symbol, 1);
    *vec_add(&search->found->functions) =
        (struct found_function){file, symbol, GELF_ST_TYPE(entry->st_info) == STT_GNU_IFUNC};
}

/* The linker's own tables are read, since a module keeps only one of each function's aliases. */
static void search_table(struct function_search *search, struct probe_file *file,
                         const struct elf_file *source, const char *table)
{
    if (!source)
        return;
    const struct elf_section section = elf_read_section(elf_find_section(source, table));
    GElf_Sym entry;
    for (int i = 0; section.data && i < INT_MAX && gelf_getsym(section.data, i, &entry); i++) {
        const int type = GELF_ST_TYPE(entry.st_info);
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || entry.st_shndx == SHN_UNDEF)
            continue;
        const char *name = elf_strptr(source->elf, section.header.sh_link, entry.st_name);
        if (name)
            consider(search, file, &entry, name);
    }
}

/* `only` may be NULL. */
static void search_files(struct function_search *search, const struct probe_files *files,
                         const struct probe_file *only)
{
    vec_foreach(function, &search->found->functions)
        map_set(&search->known, (uintptr_t)function->symbol, 1);
    vec_foreach(file, &files->files) {
        if (only && *file != only)
            continue;
        search_table(search, *file, (*file)->elf, ".dynsym");
        search_table(search, *file, (*file)->elf, ".symtab");
        search_table(search, *file, module_debug_file((*file)->module), ".symtab");
    }
    map_fini(&search->known);
}

/* Says so if the DWARF knows the function as inlined. */
static bool explain_inlining(const char *glob, const struct probe_files *files,
                             const struct probe_file *only, struct error *error)
{
    vec_foreach(file, &files->files) {
        struct source_lines *lines = !only || *file == only ? module_lines((*file)->module) : NULL;
        struct source_line start;
        if (!lines || !source_search_inlined(lines, probe_name_matches, glob, &start))
            continue;
        const char *slash = start.file ? strrchr(start.file, '/') : NULL;
        error_format(error,
                     "'%s' exists only inlined in %s, so it has no entry of its own; choose a "
                     "caller, or use --trigger line:FILE:N in its body, which starts at %s:%u",
                     glob, module_path((*file)->module),
                     slash        ? slash + 1
                     : start.file ? start.file
                                  : "?",
                     start.line);
        return true;
    }
    return false;
}

static int refuse(struct function_search *search, const struct probe_files *files,
                  const struct probe_file *only, struct error *error)
{
    if (explain_inlining(search->text, files, only, error))
        return -ENOENT;
    struct near_names near = {.wanted = search->text};
    search->near = &near;
    search_files(search, files, only);
    search->near = NULL;
    char *names = near_names_finish(&near);
    error_format(error,
                 "no function matches '%s' in %s%s%s. An inlined or stripped function has no "
                 "symbol; for a library that is loaded later, give /PATH:GLOB or ./PATH:GLOB",
                 search->text,
                 only ? module_path(only->module) : "the target's program or libraries",
                 *names ? "; near matches: " : "", names);
    free(names);
    return -ENOENT;
}

int probe_files_find(struct probe_files *files, const struct target *target, const char *pattern,
                     struct found_functions *found, struct error *error)
{
    struct function_search search = {.text = pattern, .found = found};
    struct probe_file *only = NULL;
    const char *colon = strchr(pattern, ':');
    if (colon && strchr("/.", *pattern)) {
        char *path = xasprintf("%.*s", (int)(colon - pattern), pattern);
        const size_t known_count = files->files.count;
        only = add_path(files, target, path);
        free(path);
        if (!only)
            return error_set(error, ENOENT, "%.*s is not a readable ELF file; check the path",
                             (int)(colon - pattern), pattern);
        only->is_late |= files->files.count > known_count;
        search.text = colon + 1;
    }
    search_files(&search, files, only);
    return search.match_count ? 0 : refuse(&search, files, only, error);
}

void probe_files_find_exact(const struct probe_files *files, const char *name,
                            struct found_functions *found)
{
    search_files(&(struct function_search){.text = name, .is_exact = true, .found = found}, files,
                 NULL);
}

void probe_files_list(const struct probe_files *files, struct found_functions *found)
{
    search_files(&(struct function_search){.found = found}, files, NULL);
}

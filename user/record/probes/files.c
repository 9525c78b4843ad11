#include "record/probes/files.h"

#include "base/safe_open.h"
#include "record/code/process_files.h"
#include "record/probes/named_files.h"
#include "symbols/elf/go_table.h"
#include "symbols/search/name_match.h"
#include "symbols/search/source_search.h"
#include "trace/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Ours and not the program's, which could be anything. */
#define SYSTEM_LOADER "/lib64/ld-linux-x86-64.so.2"
#define LISTING_LIMIT_S 5
#define SCRIPT_LINE_BYTES 256
/* Of more files than this, reading the DWARF would take too long for an explanation. */
#define MOST_FILES_TO_EXPLAIN 100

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

/* A short-lived process may be gone, and then the file is looked for under our own root. */
static struct elf_file *open_mapped(const struct code_mapping *mapping, struct process_root **root)
{
    process_root_update(root, mapping->pid);
    if (!*root)
        process_root_update(root, (uint32_t)getpid());
    return mapping_open_file(mapping, *root);
}

bool probe_file_is_mapped(const struct probe_file *file, const struct code_mapping *mapping)
{
    if (mapping->build_id.size_bytes ? !build_id_equal(&mapping->build_id, &file->elf->build_id)
                                     : mapping->inode != file->elf->inode)
        return false;
    /* Overlays and subvolumes give a mapping another device than its file. */
    struct process_root *root = NULL;
    struct elf_file *elf = open_mapped(mapping, &root);
    const bool result = elf && probe_file_is(file, elf);
    elf_file_close(elf);
    process_root_release(root);
    return result;
}

struct location probe_file_locate(struct probe_file *file, uint64_t offset,
                                  struct code_tracker *code, uint32_t pid, uint64_t time_ns,
                                  uint64_t address)
{
    const struct location location = code_tracker_locate(code, pid, time_ns, address);
    if (location.module)
        return location;
    /* A shared mapping takes no breakpoints. It stays, so that no other file gets its address. */
    if (!file->own_mapping) {
        void *mapping =
            mmap(NULL, file->elf->size_bytes, PROT_READ | PROT_EXEC, MAP_SHARED, file->elf->fd, 0);
        if (mapping == MAP_FAILED)
            return location;
        file->own_mapping = mapping;
    }
    return code_tracker_locate(code, (uint32_t)getpid(), clock_now_ns(),
                               (uintptr_t)file->own_mapping + offset);
}

bool probe_file_has_user(const struct probe_file *file, uint32_t pid)
{
    vec_foreach(known, &file->pids)
        if (*known == pid)
            return true;
    return false;
}

static uint64_t combine(uint64_t key, uint64_t more)
{
    return hash_u64(key) ^ more;
}

static uint64_t status_key(const struct stat *status)
{
    return combine(hash_u64(status->st_dev), status->st_ino);
}

static uint64_t inode_key(const struct elf_file *elf)
{
    struct stat status = {0};
    fstat(elf->fd, &status);
    return status_key(&status);
}

/* Once a file is closed, its inode number may go to another. */
static uint64_t content_key(const struct elf_file *elf)
{
    return combine(inode_key(elf), elf->stamp);
}

/* Takes `elf`. */
static struct probe_file *intern_file(struct probe_files *files, struct elf_file *elf,
                                      const char *path, int root_fd)
{
    struct probe_file *known = map_get_pointer(&files->by_inode, inode_key(elf));
    if (known) {
        elf_file_close(elf);
        return known;
    }
    if (!files->modules)
        files->modules = module_set_new(NULL, &(struct module_set_options){.without_lines = true});
    const struct module_identity identity = {MODULE_FILE, path, elf->build_id, elf->stamp};
    struct probe_file *file = xcalloc(1, sizeof(*file));
    file->module_id = module_set_add(files->modules, &identity);
    file->module = module_set_get(files->modules, file->module_id);
    map_set_pointer(&files->by_inode, inode_key(elf), file);
    file->elf = elf;
    module_attach(file->module, elf,
                  root_fd == OWN_ROOT ? OWN_ROOT : fcntl(root_fd, F_DUPFD_CLOEXEC, 0));
    return *vec_add(&files->files) = file;
}

static void add_user(struct probe_file *file, uint32_t pid)
{
    if (!file->pids.count || (*vec_last(&file->pids) != pid && !probe_file_has_user(file, pid)))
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

/* For a file that may be loaded later. */
static struct probe_file *add_late_path(struct probe_files *files, const struct target *target,
                                        const char *path)
{
    const size_t known_count = files->files.count;
    struct probe_file *file = add_path(files, target, path);
    if (file && files->files.count > known_count)
        file->is_late = true;
    return file;
}

/* NULL if it is out of reach, not ELF, or known to be useless. */
static struct probe_file *intern_mapped(struct probe_files *files,
                                        const struct code_mapping *mapping)
{
    struct process_root *root = NULL;
    struct elf_file *elf = open_mapped(mapping, &root);
    struct probe_file *file = NULL;
    if (elf && map_get(&files->useless, content_key(elf))) {
        elf_file_close(elf);
    } else if (elf) {
        char *path = mapping_file_path(mapping);
        file = intern_file(files, elf, path, root ? root->fd : OWN_ROOT);
        free(path);
    }
    process_root_release(root);
    return file;
}

static uint64_t batch_key(const struct code_mapping *mapping)
{
    return combine((uint64_t)mapping->device_major << 32 | mapping->device_minor, mapping->inode);
}

static void add_mapping(void *context, struct code_mapping *mapping)
{
    struct probe_files *files = context;
    if (!mapping->inode)
        return;
    struct probe_file *file = map_get_pointer(&files->batch, batch_key(mapping));
    if (!file && !(file = intern_mapped(files, mapping)))
        return;
    map_set_pointer(&files->batch, batch_key(mapping), file);
    file->is_remapped |= mapping->is_remapped;
    add_user(file, mapping->pid);
}

struct probe_file *probe_files_add_mapped(struct probe_files *files,
                                          const struct code_mapping *mapping)
{
    if (mapping->inode ? map_get(&files->batch, batch_key(mapping)) != 0
                       : !mapping->build_id.size_bytes)
        return NULL;
    if (mapping->inode)
        map_set(&files->batch, batch_key(mapping), true);
    const size_t known_count = files->files.count;
    struct probe_file *file = intern_mapped(files, mapping);
    if (!file || files->files.count == known_count)
        return NULL;
    file->is_late = true;
    return file;
}

void probe_files_end_batch(struct probe_files *files)
{
    map_fini(&files->batch);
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
    if (stat(path, &status) == 0) {
        struct probe_file *file = map_get_pointer(&files->by_inode, status_key(&status));
        if (file)
            file->is_program = true;
    }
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
        struct named_files named = {0};
        named_files_find(&named, target->program, target->argv);
        vec_foreach(path, &named.paths)
            add_late_path(files, target, *path);
        named_files_fini(&named);
        return;
    }
    vec_foreach(pid, &target->pids) {
        process_each_mapping(*pid, add_mapping, files);
        if (target_has_entrants(target) || target_names(target, *pid))
            mark_program(files, *pid);
    }
    probe_files_end_batch(files);
}

void probe_files_close_unused(struct probe_files *files)
{
    size_t kept = 0;
    vec_foreach(each, &files->files) {
        struct probe_file *file = *each;
        if (file->is_used) {
            module_close_lines(file->module);
            files->files.items[kept++] = file;
            continue;
        }
        map_set(&files->useless, content_key(file->elf), true);
        map_set(&files->by_inode, inode_key(file->elf), 0);
        module_set_remove(files->modules, file->module_id);
        vec_fini(&file->pids);
        free(file);
    }
    files->files.count = kept;
}

void probe_files_fini(struct probe_files *files)
{
    vec_foreach(file, &files->files) {
        if ((*file)->own_mapping)
            munmap((*file)->own_mapping, (*file)->elf->size_bytes);
        vec_fini(&(*file)->pids);
        free(*file);
    }
    module_set_free(files->modules);
    files->modules = NULL;
    vec_fini(&files->files);
    map_fini(&files->by_inode);
    map_fini(&files->useless);
    map_fini(&files->batch);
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

/* A stripped Go program still names its functions. */
static void search_go(struct function_search *search, struct probe_file *file)
{
    struct go_table table = {0};
    if (!elf_find_section(file->elf, ".symtab"))
        go_table_open(file->elf, &table);
    struct go_function function;
    for (size_t i = 0; i < table.count; i++)
        if (go_function_nth(&table, i, &function))
            consider(search, file, &(GElf_Sym){.st_value = function.address}, function.name);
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
        search_go(search, *file);
    }
    map_fini(&search->known);
}

/* Says so if the DWARF knows the function as inlined, and gives the file. */
static const struct probe_file *explain_inlining(const char *glob, const struct probe_files *files,
                                                 const struct probe_file *only, struct error *error)
{
    if (!only && files->files.count > MOST_FILES_TO_EXPLAIN)
        return NULL;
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
        return *file;
    }
    return NULL;
}

/* Fails where no file that is loaded later can help. `only` may be NULL. */
static int explain_absence(struct function_search *search, const struct probe_files *files,
                           const struct probe_file *only, const struct notifier *notifier,
                           struct error *error)
{
    const struct probe_file *inliner = explain_inlining(search->text, files, only, error);
    if (inliner && (only || inliner->is_program))
        return -ENOENT;
    if (!inliner) {
        struct near_names near = {.wanted = search->text};
        search->near = &near;
        search_files(search, files, only);
        search->near = NULL;
        char *names = near_names_finish(&near);
        error_format(error,
                     "no function matches '%s' in %s%s%s. An inlined or stripped function has no "
                     "symbol",
                     search->text,
                     only ? module_path(only->module) : "the targets' programs or libraries",
                     *names ? "; near matches: " : "", names);
        free(names);
    }
    if (only)
        return -ENOENT;
    notify(notifier, "%s. It is awaited in what the targets load later", error->message);
    return 0;
}

/* The colon of PATH:GLOB, or NULL. */
static const char *end_of_path(const char *pattern)
{
    return strchr("/.", *pattern) ? strchr(pattern, ':') : NULL;
}

int probe_files_find(struct probe_files *files, const struct target *target, const char *pattern,
                     struct found_functions *found, const struct notifier *notifier,
                     struct error *error)
{
    struct function_search search = {.text = pattern, .found = found};
    struct probe_file *only = NULL;
    const char *colon = end_of_path(pattern);
    if (colon) {
        char *path = xasprintf("%.*s", (int)(colon - pattern), pattern);
        only = add_late_path(files, target, path);
        free(path);
        if (!only)
            return error_set(error, ENOENT, "%.*s is not a readable ELF file; check the path",
                             (int)(colon - pattern), pattern);
        search.text = colon + 1;
    }
    search_files(&search, files, only);
    return search.match_count ? 0 : explain_absence(&search, files, only, notifier, error);
}

void probe_files_find_later(const struct probe_files *files, const char *pattern,
                            struct found_functions *found)
{
    if (!end_of_path(pattern))
        search_files(&(struct function_search){.text = pattern, .found = found}, files, NULL);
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

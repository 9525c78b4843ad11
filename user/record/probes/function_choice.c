#include "record/probes/function_choice.h"

#include "base/alloc.h"
#include "base/safe_open.h"
#include "symbols/demangle.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define FZF_NO_MATCH 1
#define FZF_CANCELLED 130

/* Each name once, the program's first. A file, unlike a pipe, survives fzf ending early. */
static FILE *list_names(const struct probe_files *files)
{
    FILE *list = fdopen(memfd_create("functions", MFD_CLOEXEC), "w");
    if (!list)
        return NULL;
    struct found_functions found = {0};
    struct map listed = {0};
    probe_files_list(files, &found);
    vec_foreach(function, &found.functions) {
        char *name = demangle(function->symbol->name);
        const uint64_t hash = hash_bytes(name, strlen(name));
        if (!function->is_resolver && !map_get(&listed, hash)) {
            map_set(&listed, hash, 1);
            fprintf(list, "%s\n", name);
        }
        free(name);
    }
    map_fini(&listed);
    vec_fini(&found.functions);
    fseek(list, 0, SEEK_SET);
    return list;
}

/* Gives its exit status, or a negative errno. The recorder has blocked signals; fzf must not. */
static int run_fzf(int list_fd, struct buffer *answer)
{
    int fds[2];
    if (pipe2(fds, O_CLOEXEC) != 0)
        return -errno;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, list_fd, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fds[1], STDOUT_FILENO);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    char name[] = "fzf", header[] = "--header=Take a snapshot when this function is called";
    pid_t pid = 0;
    const int code =
        posix_spawnp(&pid, name, &actions, &attributes, (char *[]){name, header, NULL}, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(fds[1]);
    read_text_and_close(fds[0], MIB, answer);
    int status = 0;
    if (code || waitpid(pid, &status, 0) < 0)
        return code ? -code : -errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : FZF_CANCELLED;
}

static int explain(int status, struct error *error)
{
    if (status == -ENOENT)
        return error_set(
            error, ENOENT,
            "--trigger ? needs fzf, which is in no folder of PATH; install it, or give "
            "the function's name");
    if (status < 0)
        return error_set(error, -status, "cannot run fzf (%s); give --trigger the function's name",
                         strerror(-status));
    if (status <= FZF_NO_MATCH || status == FZF_CANCELLED)
        return error_set(error, ECANCELED, "no function was chosen, so nothing is recorded");
    return error_set(error, EIO,
                     "fzf failed with status %d; run this in a terminal, or give --trigger the "
                     "function's name",
                     status);
}

int function_choose(const struct probe_files *files, char **name, struct error *error)
{
    FILE *list = list_names(files);
    if (!list)
        return explain(error_code(errno), error);
    struct buffer answer = {0};
    const int status = run_fzf(fileno(list), &answer);
    fclose(list);
    const char *text = answer.count ? (const char *)answer.items : "";
    const int length = status ? 0 : (int)strcspn(text, "\n");
    if (length)
        *name = xasprintf("%.*s", length, text);
    vec_fini(&answer);
    return length ? 0 : explain(status, error);
}

#include "record/probes/function_choice.h"

#include "base/alloc.h"
#include "base/subprocess.h"
#include "symbols/demangle.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

#define FZF_NO_MATCH 1
#define FZF_CANCELLED 129 /* from here on: by the user, or by a signal */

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
    if (status <= FZF_NO_MATCH || status >= FZF_CANCELLED)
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
    const char *const argv[] = {"fzf", "--header=Take a snapshot when this function is called",
                                NULL};
    const int status = subprocess_run(&(struct subprocess){argv, fileno(list), false}, &answer);
    fclose(list);
    const char *text = answer.count ? (const char *)answer.items : "";
    const int length = status ? 0 : (int)strcspn(text, "\n");
    if (length)
        *name = xasprintf("%.*s", length, text);
    vec_fini(&answer);
    return length ? 0 : explain(status, error);
}

#include "symbols/elf/debuginfod.h"

#include "base/subprocess.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

struct debuginfod_client;

typedef struct debuginfod_client *begin_call(void);
typedef int find_call(struct debuginfod_client *client, const unsigned char *id, int id_bytes,
                      char **path);
typedef void end_call(struct debuginfod_client *client);

static int ask_command(const struct build_id *id, enum debuginfod_part part)
{
    char hex[2 * sizeof(id->bytes) + 1] = "";
    for (size_t i = 0; i < id->size_bytes; i++)
        snprintf(hex + 2 * i, 3, "%02x", id->bytes[i]);
    const char *const argv[] = {
        "debuginfod-find", part == DEBUGINFOD_EXECUTABLE ? "executable" : "debuginfo", hex, NULL};
    struct buffer path = {0};
    subprocess_run(&(struct subprocess){.argv = argv, .is_quiet = true}, &path);
    int fd = -1;
    if (path.count) {
        path.items[path.count - 1] = '\0'; /* the newline */
        fd = open((const char *)path.items, O_RDONLY | O_CLOEXEC);
    }
    vec_fini(&path);
    return fd;
}

static int ask_library(const struct build_id *id, enum debuginfod_part part)
{
    /* Not linked: it brings an HTTP and TLS stack that would slow every start. */
    void *library = dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_NODELETE);
    if (!library)
        return -1;
    begin_call *begin = (begin_call *)dlsym(library, "debuginfod_begin");
    end_call *end = (end_call *)dlsym(library, "debuginfod_end");
    find_call *find =
        (find_call *)dlsym(library, part == DEBUGINFOD_EXECUTABLE ? "debuginfod_find_executable"
                                                                  : "debuginfod_find_debuginfo");
    struct debuginfod_client *client = begin && end && find ? begin() : NULL;
    int fd = -1;
    if (client) {
        fd = find(client, id->bytes, id->size_bytes, NULL);
        end(client);
    }
    dlclose(library);
    return fd < 0 ? -1 : fd;
}

int debuginfod_open(const struct build_id *id, enum debuginfod_part part)
{
    const char *urls = getenv("DEBUGINFOD_URLS");
    if (!urls || !urls[0])
        return -1;
    return IS_STATIC_BUILD ? ask_command(id, part) : ask_library(id, part);
}

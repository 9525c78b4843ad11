#include "symbols/elf/debuginfod.h"

#include <dlfcn.h>
#include <stdlib.h>

struct debuginfod_client;

typedef struct debuginfod_client *begin_call(void);
typedef int find_call(struct debuginfod_client *client, const unsigned char *id, int id_bytes,
                      char **path);
typedef void end_call(struct debuginfod_client *client);

int debuginfod_open(const struct build_id *id, enum debuginfod_part part)
{
    const char *urls = getenv("DEBUGINFOD_URLS");
    if (!urls || !urls[0])
        return -1;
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

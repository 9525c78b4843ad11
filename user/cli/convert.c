#include "cli/commands.h"

#include "base/descriptors.h"
#include "base/safe_open.h"
#include "cli/input_path.h"
#include "cli/interruption.h"
#include "cli/results.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static int check_perf_map(const char *path, struct error *error)
{
    const int fd = open_regular_file(OWN_ROOT, path);
    if (fd < 0)
        return error_set(error, errno,
                         "cannot read the --perf-map %s (%s); check its name and permissions", path,
                         errno == ENODEV ? "not a regular file" : strerror(errno));
    close(fd);
    return 0;
}

int command_convert(const struct options *options, struct console *console, struct error *error)
{
    descriptors_raise_limit();
    heap_use_huge_pages();
    int result = interruption_listen(NULL, error);
    if (result || (options->perf_map && (result = check_perf_map(options->perf_map, error))))
        return result;
    struct opened_input input;
    if ((result = input_path_open(options->input_path, &input, error)))
        return result;

    struct results results = {0};
    result = results_open(&results, options, error);
    if (!result)
        result = results_write(&results, input.fd, input.name, options, console, error);
    results_close(&results);
    input_path_close(&input);
    return result;
}

/*
 * in_windows INPUT TIMELINE WINDOW LOOKAHEAD HISTORY [FROM_NS TO_NS [ROWS]]: converts with those
 * sizes in bytes, where a WINDOW of 0 is one model. Prints the JSON, and on stderr when the last
 * window began.
 */
#include "cli/conversion.h"
#include "output/json/report.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

static uint64_t number_at(int argc, char **argv, int index)
{
    return index < argc ? strtoull(argv[index], NULL, 10) : 0;
}

int main(int argc, char **argv)
{
    if (argc < 6) {
        fputs("usage: in_windows INPUT TIMELINE WINDOW LOOKAHEAD HISTORY [FROM TO [ROWS]]\n",
              stderr);
        return 2;
    }
    const int input_fd = open(argv[1], O_RDONLY | O_CLOEXEC);
    const struct conversion_options options = {
        .input_name = argv[1],
        .reading.without_lines = true,
        .sizes = {number_at(argc, argv, 3), number_at(argc, argv, 4), number_at(argc, argv, 5)},
        .report = {.min_stall_ns = 100 * NS_PER_US, .top = 10},
        .timeline = {.from_ns = number_at(argc, argv, 6),
                     .to_ns = number_at(argc, argv, 7),
                     .limit_rows = (uint32_t)number_at(argc, argv, 8),
                     .jobs = 1},
        .timeline_fd = open(argv[2], O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600),
        .timeline_name = argv[2],
    };
    if (input_fd < 0 || options.timeline_fd < 0) {
        perror(input_fd < 0 ? argv[1] : argv[2]);
        return 1;
    }
    struct conversion conversion;
    struct error error;
    const bool failed = conversion_run(&conversion, input_fd, &options, &error) ||
                        report_json_write(stdout, "standard output", conversion.report, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    else
        fprintf(stderr, "%" PRIu64 "\n", conversion.recording->model->owned_from_ns);
    conversion_fini(&conversion);
    return failed;
}

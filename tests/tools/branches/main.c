/* Prints what the PT decoder makes of a recording. docs/dev/testing.md is the manual. */
#include "input/recording.h"
#include "pt/decode.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char usage[] = "usage: branches auto|libipt JOBS INPUT [SYMFS]\n";

static void print(void *context, thread_id thread, const struct branch *branches, size_t count)
{
    static const char *const KINDS[] = {
        [BRANCH_CALL] = "call",       [BRANCH_RETURN] = "return",       [BRANCH_JUMP] = "jump",
        [BRANCH_SYSCALL] = "syscall", [BRANCH_INTERRUPT] = "interrupt", [BRANCH_STOP] = "stop",
        [BRANCH_START] = "start",     [BRANCH_SYNC] = "sync",           [BRANCH_TIME] = "time",
        [BRANCH_GAP] = "gap",         [BRANCH_ABORT] = "abort",         [BRANCH_FREQUENCY] = "mhz",
        [BRANCH_PTWRITE] = "ptwrite"};
    const struct model *model = context;
    for (const struct branch *branch = branches; branch < branches + count; branch++)
        printf("%u %" PRIu64 " %s %" PRIx64 " %" PRIx64 " %x %s\n",
               model->threads.items[thread].tid, branch->time_ns, KINDS[branch->kind], branch->from,
               branch->to, branch->flags,
               branch->kind == BRANCH_GAP ? branch->reason
               : branch->function         ? branch->function->name
                                          : "-");
}

int main(int argc, char **argv)
{
    if (argc < 4 || argc > 5 || (strcmp(argv[1], "auto") != 0 && strcmp(argv[1], "libipt") != 0)) {
        fputs(usage, stderr);
        return 2;
    }
    const int fd = open(argv[3], O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        perror(argv[3]);
        return 1;
    }
    const struct recording_options reading = {.without_lines = true, .symfs = argv[4]};
    struct recording *recording = NULL;
    struct error error = {0};
    if (recording_open(fd, argv[3], &reading, &recording, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    const struct pt_inputs inputs = {
        &recording->pt, recording->model, recording->modules,
        .options = {strcmp(argv[1], "auto") == 0 ? PT_DECODER_AUTO : PT_DECODER_LIBIPT,
                    (uint32_t)strtoul(argv[2], NULL, 10)}};
    const struct pt_counts counts =
        pt_decode(&inputs, &(struct branch_sink){print, recording->model});
    fprintf(stderr, "bytes %" PRIu64 " libipt_bytes %" PRIu64 " breaks %" PRIu64 "\n", counts.bytes,
            counts.libipt_bytes, counts.breaks);
    recording_free(recording);
    close(fd);
    return 0;
}

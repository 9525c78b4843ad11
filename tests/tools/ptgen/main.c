/* Generates Intel PT from a real run of a program. docs/dev/testing.md is the manual. */
#include "perf_data.h"
#include "stepper.h"
#include "truth.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>

static const char usage[] =
    "usage: ptgen record [--from-syscall NUMBER] [--max-steps N] LOG COMMAND [ARGS]\n"
    "       ptgen encode [--thread N] [--noretcomp] [--cyc THRESHOLD] [--mtc PERIOD]\n"
    "                    [--psb PERIOD] [--missed-return forgets|pops|keeps] [--size BYTES]\n"
    "                    LOG > PT\n"
    "       ptgen perf-data [the options of encode] [--remap] [--processes N] LOG > PERF_DATA\n"
    "       ptgen decode [--mtc PERIOD] LOG < PT\n"
    "       ptgen truth|maps|script LOG\n"
    "THRESHOLD and PERIOD are exponents from 0 to 15, as in the intel_pt PMU's format.\n";

struct options {
    const char *command;
    const char *log_path;
    char *const *program;
    struct step_options step;
    struct trace_config trace;
    uint32_t thread;
    uint64_t min_bytes;
    bool remaps;
    uint32_t processes;
};

static bool set_missed_return(struct trace_config *config, const char *text)
{
    static const char *const names[] = {[MISSED_RETURN_FORGETS] = "forgets",
                                        [MISSED_RETURN_POPS] = "pops",
                                        [MISSED_RETURN_KEEPS] = "keeps"};
    for (size_t i = 0; text && i < ARRAY_SIZE(names); i++) {
        if (!strcmp(text, names[i])) {
            config->missed_return = (enum missed_return)i;
            return true;
        }
    }
    return false;
}

static bool set_option(struct options *options, int letter, const char *text)
{
    if (letter == 'x')
        return set_missed_return(&options->trace, text);
    char *end = NULL;
    const uint64_t value = text ? strtoull(text, &end, 10) : 0;
    if (text && (end == text || *end || value > INT64_MAX))
        return false;

    switch (letter) {
    case 'f':
        options->step.from_syscall = (int64_t)value;
        return true;
    case 's':
        options->step.max_steps = value;
        return true;
    case 't':
        options->thread = (uint32_t)value;
        return value <= UINT32_MAX;
    case 'z':
        options->min_bytes = value;
        return true;
    case 'a':
        options->remaps = true;
        return true;
    case 'n':
        options->processes = (uint32_t)value;
        return value && value <= UINT16_MAX;
    case 'r':
        options->trace.noretcomp = true;
        return true;
    case 'c':
        options->trace.cyc = true;
        options->trace.cyc_thresh = (uint8_t)value;
        return value < 16;
    case 'm':
        options->trace.mtc = true;
        options->trace.mtc_period = (uint8_t)value;
        return value < 16;
    case 'p':
        options->trace.psb_period = (uint8_t)value;
        return value < 16;
    default:
        return false;
    }
}

static bool parse_options(int argc, char **argv, struct options *options)
{
    static const struct option known[] = {
        {"from-syscall", required_argument, NULL, 'f'},
        {"max-steps", required_argument, NULL, 's'},
        {"thread", required_argument, NULL, 't'},
        {"noretcomp", no_argument, NULL, 'r'},
        {"cyc", required_argument, NULL, 'c'},
        {"mtc", required_argument, NULL, 'm'},
        {"psb", required_argument, NULL, 'p'},
        {"size", required_argument, NULL, 'z'},
        {"missed-return", required_argument, NULL, 'x'},
        {"remap", no_argument, NULL, 'a'},
        {"processes", required_argument, NULL, 'n'},
        {0},
    };
    if (argc < 3)
        return false;
    *options = (struct options){.command = argv[1], .step.from_syscall = -1, .trace.tsc = true};
    optind = 2;
    for (int letter; (letter = getopt_long(argc, argv, "+", known, NULL)) != -1;)
        if (!set_option(options, letter, optarg))
            return false;
    if (optind == argc)
        return false;
    options->log_path = argv[optind];
    options->program = argv + optind + 1;
    return (options->program[0] != NULL) == !strcmp(options->command, "record");
}

static struct encoding encoding_of(const struct options *options)
{
    return (struct encoding){options->trace, options->min_bytes, STEP_LOG_START_TSC};
}

static int encode(const struct options *options, const struct step_log *log, struct error *error)
{
    const uint32_t tid = step_log_tid(log, options->thread);
    if (!tid)
        return error_set(error, ESRCH, "%s has no thread %" PRIu32 "; they count from 0",
                         options->log_path, options->thread);
    const struct encoding encoding = encoding_of(options);
    struct thread_stream stream = encode_thread(log, tid, &encoding);
    fwrite(stream.bytes.items, 1, stream.bytes.count, stdout);
    thread_stream_fini(&stream);
    return 0;
}

static int decode(const struct options *options, const struct step_log *log, struct error *error)
{
    struct buffer stream = {0};
    int status = read_stream(stdin, "the standard input", &stream, error);
    if (!status)
        status = print_decoded(log, &options->trace, &stream, stdout, error);
    vec_fini(&stream);
    return status;
}

static int run(const struct options *options, struct step_log *log, struct error *error)
{
    const char *command = options->command;
    int status;

    if (!strcmp(command, "record")) {
        status = step_program(options->program, &options->step, log, error);
        return status ? status : step_log_save(log, options->log_path, error);
    }
    status = step_log_load(log, options->log_path, error);
    if (status)
        return status;
    if (!strcmp(command, "encode"))
        return encode(options, log, error);
    if (!strcmp(command, "decode"))
        return decode(options, log, error);
    if (!strcmp(command, "script"))
        return write_script(log, stdout, error);
    if (!strcmp(command, "perf-data"))
        write_perf_data(
            log,
            &(struct perf_data_options){encoding_of(options), options->remaps, options->processes},
            stdout);
    else if (!strcmp(command, "truth"))
        print_truth(log, stdout);
    else if (!strcmp(command, "maps"))
        print_mappings(log, stdout);
    else
        return error_set(error, EINVAL, "there is no command %s\n%s", command, usage);
    return 0;
}

int main(int argc, char **argv)
{
    struct options options;
    if (!parse_options(argc, argv, &options)) {
        fputs(usage, stderr);
        return 2;
    }
    struct step_log log = {0};
    struct error error;
    int status = run(&options, &log, &error);
    step_log_fini(&log);
    if (!status && (fflush(stdout) || ferror(stdout)))
        status = error_set(&error, errno, "cannot write the output: %s", strerror(errno));
    if (status)
        fprintf(stderr, "ptgen: %s\n", error.message);
    return status ? 1 : 0;
}

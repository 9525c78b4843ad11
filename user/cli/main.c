#include "cli/commands.h"

#include "base/descriptors.h"
#include "base/output_file.h"
#include "cli/help.h"
#include "doctor/known_calls.h"

#include <signal.h>
#include <string.h>

#define VERSION "0.1.0"
#define EXIT_USAGE 2

static void do_nothing(int signal_number)
{
    (void)signal_number;
}

/*
 * A closed pipe or a file size limit must become a failed write with a message. A handler, unlike
 * SIG_IGN, does not pass to a launched command.
 */
static void survive(int signal_number)
{
    if (signal(signal_number, do_nothing) == SIG_IGN)
        signal(signal_number, SIG_IGN);
}

static int run(const struct options *options, struct console *console, struct error *error)
{
    switch (options->command) {
    case COMMAND_RECORD:
        return command_record(options, console, error);
    case COMMAND_CONVERT:
    case COMMAND_REPORT:
        return command_convert(options, console, error);
    case COMMAND_DIFF:
        return command_diff(options, console, error);
    case COMMAND_OPEN:
        return command_open(options, console, error);
    case COMMAND_DOCTOR:
        return command_doctor(options, VERSION, console, error);
    case COMMAND_HELP:
        help_print(stdout, options->help_topic);
        break;
    case COMMAND_VERSION:
        puts("hybridtrace " VERSION);
        break;
    }
    return flush_stream(stdout, "standard output", error);
}

int main(int argc, char **argv)
{
    if (argc >= 2 && strcmp(argv[1], KNOWN_CALLS_COMMAND) == 0)
        command_doctor_workload(argv[2]);
    /* A request for a snapshot may come at any moment, and waits for the recorder to take it. */
    sigset_t snapshot;
    sigemptyset(&snapshot);
    sigaddset(&snapshot, SIGUSR2);
    sigprocmask(SIG_BLOCK, &snapshot, NULL);
    descriptors_reserve_standard();
    atexit(output_files_abandon); /* for running out of memory */
    survive(SIGPIPE);
    survive(SIGXFSZ);
    struct console console;
    console_init(&console);

    struct error error;
    struct options options;
    int status = EXIT_USAGE;
    if (options_parse(&options, argc, argv, &error) != 0) {
        notify(&console.notifier, "%s (see hybridtrace --help)", error.message);
    } else if ((status = run(&options, &console, &error)) < 0) {
        notify(&console.notifier, "%s", error.message);
        status = EXIT_FAILURE;
    }
    options_fini(&options);
    return status;
}

#include "cli/help.h"

#include "cli/option_table.h"

#define HELP_COLUMN 37

static const char *const USAGES[] = {
    [COMMAND_RECORD] =
        ("  hybridtrace -p PID[,PID...] [--kernel] [options]      attach\n"
         "  hybridtrace --cgroup NAME | -a [--kernel] [options]   a service, or the machine\n"
         "  hybridtrace [--kernel] [options] -- COMMAND [ARGS]    launch\n"),
    [COMMAND_CONVERT] =
        "  hybridtrace convert INPUT [options]                   timeline and report of a file\n",
    [COMMAND_REPORT] = "  hybridtrace report INPUT [options]                    the report alone\n",
    [COMMAND_DIFF] =
        "  hybridtrace diff BEFORE AFTER [options]               what changed, and why\n",
    [COMMAND_OPEN] =
        "  hybridtrace open FILE                                 show a timeline or HTML report\n",
    [COMMAND_DOCTOR] =
        "  hybridtrace doctor [options]                          what works on this machine\n",
};

static const char *const EXAMPLES[] = {
    [COMMAND_RECORD] =
        ("  sudo hybridtrace -p \"$(pidof redis-server)\" --kernel -d 5s\n"
         "  sudo hybridtrace --cgroup nginx.service --kernel --trigger stall:10ms\n"
         "  sudo hybridtrace --kernel --user \"$USER\" --capture build.htrace -- make\n"),
    [COMMAND_CONVERT] = "  hybridtrace convert perf.data --from 1.2s --to 1.3s -o part.fxt.gz\n",
    [COMMAND_REPORT] = "  hybridtrace report build.htrace --min-stall 5ms --json -\n",
    [COMMAND_DIFF] = "  hybridtrace diff monday.json today.htrace --fail-above 20\n",
    [COMMAND_OPEN] = "  hybridtrace open trace.fxt.gz\n",
    [COMMAND_DOCTOR] = "  sudo hybridtrace doctor --bundle doctor.tar.gz\n",
};

static const char REQUESTS[] =
    "\nRequests (any --request replaces the default):\n"
    "  sockets               from a socket's bytes to the reply; the default with --kernel\n"
    "  [PATH:]FUNCTION       each outermost call of that function\n"
    "  usdt:PROVIDER:START,END    from one USDT mark to the other\n"
    "  none                  no requests\n";

static const char TRIGGERS[] =
    "\nTriggers (the first five need --kernel; SIGUSR2 fires too):\n"
    "  stall:TIME            a thread was runnable, throttled, stopped or in state D so long\n"
    "  request:TIME          a request took so long\n"
    "  syscall:NAME:TIME     that syscall took so long\n"
    "  slow:FUNCTION:TIME    one call of that function took so long\n"
    "  crash                 the target takes a fatal signal\n"
    "  FUNCTION, addr:HEX, line:FILE:N    a thread gets there\n"
    "  .                     magic_trace_stop_indicator is called\n"
    "  '?'                   choose a function with fzf\n";

static void put_texts(FILE *out, const char *const *texts, uint32_t scope)
{
    for (enum command command = COMMAND_RECORD; command <= COMMAND_DOCTOR; command++)
        if (scope & (1U << command))
            fputs(texts[command], out);
}

static void put_options(FILE *out, uint32_t scope)
{
    const char *heading = NULL;
    for (const struct option_spec *spec = OPTION_SPECS; spec->help; spec++) {
        if (!spec->name)
            heading = spec->help;
        if (!(spec->scope & scope))
            continue;
        if (heading)
            fprintf(out, "\n%s:\n", heading);
        heading = NULL;
        int column = spec->letter ? fprintf(out, "  -%c, ", spec->letter) : fprintf(out, "      ");
        column += fprintf(out, "--%s %s", spec->name, spec->value ? spec->value : "");
        fprintf(out, "%*s %s\n", column < HELP_COLUMN ? HELP_COLUMN - column : 0, "", spec->help);
    }
}

void help_print(FILE *out, enum command topic)
{
    const uint32_t scope = topic == COMMAND_RECORD ? FOR_ANY_COMMAND : 1U << topic;
    fputs("Shows where a process spent its time, why it waited, and who was in the way.\n\n"
          "Usage:\n",
          out);
    put_texts(out, USAGES, scope);
    if (scope & FOR_ALL)
        fputs("\nINPUT is a --capture, a perf.data or the text of perf script; - is stdin.\n"
              "TIME is written 500us, 20ms or 1.5s.\n",
              out);
    if (scope & FOR_DIFF)
        fputs(
            scope & FOR_ALL
                ? "BEFORE and AFTER are each an INPUT, or a report that --json wrote.\n"
                : "\nBEFORE and AFTER are each a --capture, a perf.data, the text of perf script,\n"
                  "or a report that --json wrote; - is stdin.\n",
            out);
    if (topic == COMMAND_OPEN)
        fputs("\nServes FILE once on 127.0.0.1, and starts your browser on it. A timeline opens\n"
              "in Perfetto, zoomed to the worst finding. Without a display, it prints an ssh\n"
              "line and the address.\n",
              out);
    put_options(out, scope);
    if (scope & FOR_RECORD) {
        fputs(REQUESTS, out);
        fputs(TRIGGERS, out);
    }
    fputs("\nExamples:\n", out);
    put_texts(out, EXAMPLES, scope);
    if (scope & FOR_TIMELINE)
        fputs("\nSee the timeline with hybridtrace open, or at https://ui.perfetto.dev\n", out);
}

#include "cli/spellings.h"

#include "base/util.h"

#include <string.h>

static const struct spelling SPELLINGS[] = {
    {"-pid", "pid", NULL},
    {"-output", "output", NULL},
    {"-trigger", "trigger", NULL},
    {"-multi-thread", NULL, NULL},
    {"-multi-snapshot", "snapshots", "0"},
    {"-full-execution", "full", NULL},
    {"-snapshot-size", "snapshot-size", NULL},
    {"-timer-resolution", "timer-resolution", NULL},
    {"-sampling", "calls", "samples"},
    {"-trace-include-kernel", "scope", "both"},
    {"-trace-kernel-only", "scope", "kernel"},
    {"-events", "events", NULL},
    {"-help", "help", NULL},
    {"-version", "version", NULL},
};

static const struct {
    const char *word;
    const char *instead;
} REPLACEMENTS[] = {
    {"-callgraph-mode", "leave it out, as stacks are unwound with .eh_frame"},
    {"-working-directory", "keep the recording with --capture FILE"},
    {"-executable", "binaries are found by path and build-id, or under --symfs DIR"},
    {"-perf-map-file", "give convert --perf-map FILE; a recording reads /tmp/perf-PID.map"},
    {"-filter", "cut the timeline with --from TIME and --to TIME"},
    {"-serve", "afterwards, run hybridtrace open FILE"},
};

const struct spelling *spelling_find(const char *word)
{
    for (size_t i = 0; i < ARRAY_SIZE(SPELLINGS); i++)
        if (strcmp(SPELLINGS[i].word, word) == 0)
            return &SPELLINGS[i];
    return NULL;
}

const char *spelling_replacement(const char *word)
{
    for (size_t i = 0; i < ARRAY_SIZE(REPLACEMENTS); i++)
        if (strcmp(REPLACEMENTS[i].word, word) == 0)
            return REPLACEMENTS[i].instead;
    return NULL;
}

/* The command line, parsed. Strings point into argv. */
#pragma once

#include "cli/report_outputs.h"
#include "output/fxt/timeline.h"
#include "record/recorder.h"

enum command {
    COMMAND_RECORD,
    COMMAND_CONVERT,
    COMMAND_REPORT,
    COMMAND_DIFF,
    COMMAND_OPEN,
    COMMAND_DOCTOR,
    COMMAND_HELP,
    COMMAND_VERSION,
};

struct options {
    enum command command;
    enum command help_topic; /* the command that --help came after */
    struct id_list pids;
    bool no_children;
    const char *cgroup;
    bool all;
    VEC(char *) launch; /* the command, its arguments and NULL; or empty */
    const char *user;
    const char *input_path;
    const char *after_path;      /* diff's second input */
    double fail_above_percent;   /* negative for no limit */
    const char *timeline_path;   /* NULL for `report` */
    bool writes_perf_data;       /* there, in place of a timeline */
    bool keeps_earlier_timeline; /* as NAME.old: the name is the default */
    const char *report_paths[REPORT_OUTPUTS];
    const char *capture_path;
    const char *bundle_path; /* these two are doctor's */
    const char *replay_path;
    const char *symfs;
    const char *perf_map;
    enum pt_decoder decoder;
    VEC(const char *) trigger_texts;
    uint32_t snapshots;         /* 0 for no limit */
    uint64_t disk_budget_bytes; /* for all snapshots together; 0 for no limit */
    struct record_options record;
    struct report_options report;
    struct timeline_options timeline;
};

/* Any failure is a usage error. Call options_fini either way. */
int options_parse(struct options *options, int argc, char *const *argv, struct error *error);
void options_fini(struct options *options);

#include "cli/option_table.h"

#include "base/units.h"
#include "record/perf/sampler.h"

#include <string.h>

#define MAX_RING_BYTES (1024 * MIB)
#define MAX_SAMPLE_RATE_HZ 50000
#define MAX_JOBS 1024
#define TIME_WITH_UNIT "a time with its unit, such as 500us or 20ms"

/* Each has the signature of option_spec.set. */
#define SETTER(name)                                                                \
    static const char *name(__attribute__((unused)) const struct option_spec *spec, \
                            __attribute__((unused)) const char *text, void *field)

SETTER(set_flag)
{
    *(bool *)field = true;
    return NULL;
}

SETTER(set_text)
{
    *(const char **)field = text;
    return *text ? NULL : "a name that is not empty";
}

SETTER(set_binary_output)
{
    return strcmp(text, "-") == 0 ? "the name of a file, since the report goes to stdout"
                                  : set_text(spec, text, field);
}

SETTER(set_time)
{
    return parse_duration(text, field) ? NULL : "a time such as 500us, 20ms or 1.5s";
}

SETTER(set_positive_time)
{
    return parse_duration(text, field) && *(uint64_t *)field
               ? NULL
               : "a time above zero, such as 500us, 20ms or 1.5s";
}

bool time_lacks_unit(const char *text)
{
    return !text[strspn(text, "0123456789. ")] && strpbrk(text, "123456789");
}

SETTER(set_threshold)
{
    return time_lacks_unit(text) ? TIME_WITH_UNIT : set_time(spec, text, field);
}

SETTER(set_positive_threshold)
{
    return time_lacks_unit(text) ? TIME_WITH_UNIT : set_positive_time(spec, text, field);
}

/* Rings come in powers of two. */
SETTER(set_ring_size)
{
    uint64_t size_bytes = 0;
    if (!parse_size(text, &size_bytes) || size_bytes < 4 * KIB || size_bytes > MAX_RING_BYTES)
        return "a size from 4K to 1G, such as 256K or 4M";
    *(uint64_t *)field = UINT64_C(2) << (63 - __builtin_clzll(size_bytes - 1));
    return NULL;
}

SETTER(set_disk_size)
{
    return parse_size(text, field) && *(uint64_t *)field >= KIB
               ? NULL
               : "a size of 1K or more, such as 200M or 10G";
}

SETTER(set_count)
{
    return parse_count(text, 1, UINT32_MAX, field) ? NULL : "a whole number above zero";
}

SETTER(set_count_or_zero)
{
    return parse_count(text, 0, UINT32_MAX, field) ? NULL : "a whole number";
}

SETTER(set_percent)
{
    char *end = NULL;
    *(double *)field = strtod(text, &end);
    return end > text && end == text + strspn(text, "0123456789.") && !end[*end == '%']
               ? NULL
               : "a percentage, such as 20 or 12.5%";
}

SETTER(add_trigger)
{
    *vec_add(&CONTAINER_OF(field, struct options, trigger_texts)->trigger_texts) = text;
    return NULL;
}

SETTER(set_rate)
{
    return parse_count(text, 1, MAX_SAMPLE_RATE_HZ, field) ? NULL
                                                           : "a whole number from 1 to 50000";
}

SETTER(add_events)
{
    return counted_events_parse(text, field)
               ? NULL
               : "cache-misses, branch-misses or page-faults, or several with commas";
}

SETTER(set_jobs)
{
    return parse_count(text, 1, MAX_JOBS, field) ? NULL : "a whole number from 1 to 1024";
}

/* The enum lists its members in the order of the words in spec->value. */
SETTER(set_choice)
{
    const char *word = spec->value;
    for (uint32_t index = 0; *word; index++) {
        const size_t length = strcspn(word, "|");
        if (length == strlen(text) && strncmp(word, text, length) == 0) {
            *(uint32_t *)field = index;
            return NULL;
        }
        word += length + (word[length] == '|');
    }
    return spec->value;
}

SETTER(set_command_help)
{
    *(enum command *)field = COMMAND_HELP;
    return NULL;
}

SETTER(set_command_version)
{
    *(enum command *)field = COMMAND_VERSION;
    return NULL;
}

/* Spaces and newlines separate too, as in the output of pidof and pgrep. */
SETTER(add_pids)
{
    struct options *options = CONTAINER_OF(field, struct options, pids);
    const size_t count_before = options->pids.count;
    char *list = xstrdup(text);
    bool valid = true;
    char *rest = NULL;
    for (const char *id = strtok_r(list, ", \n", &rest); id && valid;
         id = strtok_r(NULL, ", \n", &rest))
        valid = parse_count(id, 1, INT32_MAX, vec_add(&options->pids));
    free(list);
    return valid && options->pids.count > count_before ? NULL
                                                       : "process ids, such as 1234 or 1234,1240";
}

SETTER(add_probe)
{
    struct probe_patterns *probes = field;
    *vec_add(&probes->patterns) = text;
    return *text ? NULL : "a function's name, in which * and ? are wildcards";
}

SETTER(add_request)
{
    return request_specs_add(field, text);
}

#define AT(member) offsetof(struct options, member)
#define HEADING(text)  \
    {                  \
        .help = (text) \
    }

const struct option_spec OPTION_SPECS[] = {
    HEADING("What to trace"),
    {"pid", 'p', "PID[,PID...]", FOR_ALL, add_pids, AT(pids),
     "these and their descendants; or pick from perf's file"},
    {"no-children", 0, NULL, FOR_RECORD, set_flag, AT(no_children),
     "leave out the descendants of -p or COMMAND"},
    {"cgroup", 0, "NAME", FOR_RECORD, set_text, AT(cgroup),
     "a cgroup's path, a systemd unit or a container"},
    {"all", 'a', NULL, FOR_RECORD, set_flag, AT(all), "every process in this PID namespace"},
    {"kernel", 0, NULL, FOR_RECORD, set_flag, AT(record.kernel),
     "add syscalls and scheduling, through BPF; needs root"},
    {"syscalls", 0, "all|waits", FOR_RECORD, set_choice, AT(record.syscalls),
     "waits names only those that wait, for less (all; -a: waits)"},
    {"duration", 'd', "TIME", FOR_RECORD, set_positive_time, AT(record.duration_ns),
     "stop after TIME; else at Ctrl-C or the target's exit"},
    {"user", 0, "NAME", FOR_RECORD, set_text, AT(user), "run COMMAND as that user"},
    {"calls", 0, "auto|pt|samples|none", FOR_RECORD, set_choice, AT(record.calls),
     "where function calls come from (auto)"},
    {"stacks", 0, "all|target|none", FOR_RECORD, set_choice, AT(record.stacks),
     "whose stacks are taken at waits (all)"},
    {"args", 0, "safe|all|none", FOR_RECORD, set_choice, AT(record.args),
     "how much of command lines is kept (safe)"},
    {"sample-rate", 0, "HZ", FOR_RECORD, set_rate, AT(record.sample_rate_hz),
     "samples a second, of a running thread (1000; -a: 250)"},
    {"events", 0, "LIST", FOR_RECORD, add_events, AT(record.counted_events),
     "mark cache-misses, branch-misses or page-faults"},
    {"probe", 0, "[PATH:]GLOB", FOR_RECORD, add_probe, AT(record.probes),
     "time every call of these functions; needs root"},
    {"request", 0, "SPEC", FOR_RECORD, add_request, AT(record.requests),
     "what a request is (sockets); repeatable, see below"},
    {"buffer-size", 0, "SIZE", FOR_RECORD, set_ring_size, AT(record.ring_bytes),
     "each CPU's ring of kernel events (2M to 8M)"},

    HEADING("Flight recorder"),
    {"trigger", 0, "SPEC", FOR_RECORD, add_trigger, AT(trigger_texts),
     "save the window when this happens; repeatable, see below"},
    {"window", 0, "TIME", FOR_RECORD, set_positive_time, AT(record.window_ns),
     "how much history to keep (2s)"},
    {"snapshots", 0, "N", FOR_RECORD, set_count_or_zero, AT(snapshots),
     "detach after so many (1); 0 is no limit"},
    {"disk-budget", 0, "SIZE", FOR_RECORD, set_disk_size, AT(disk_budget_bytes),
     "keep the worst snapshots that fit (1G with --snapshots 0)"},

    HEADING("Intel PT"),
    {"full", 0, NULL, FOR_RECORD, set_flag, AT(record.pt.full),
     "stream all of it, not only the last ring's worth"},
    {"snapshot-size", 0, "SIZE", FOR_RECORD, set_ring_size, AT(record.pt.snapshot_bytes),
     "each CPU's ring (4M)"},
    {"scope", 0, "user|kernel|both", FOR_RECORD, set_choice, AT(record.pt.scope),
     "whose code to trace (user); the kernel's needs root"},
    {"timer-resolution", 0, "LEVEL", FOR_RECORD, set_text, AT(record.pt.timer_resolution),
     "low, normal, high or KEY=N,... (cyc=1,cyc_thresh=1)"},

    HEADING("What to write"),
    {"output", 'o', "FILE", FOR_TIMELINE, set_binary_output, AT(timeline_path),
     "the timeline (trace.fxt.gz); .fxt is plain, .data is perf.data"},
    {"json", 0, "FILE", FOR_ALL | FOR_DIFF, set_text, AT(report_paths[REPORT_JSON]),
     "the report as JSON; - is stdout, in place of the text"},
    {"html", 0, "FILE", FOR_ALL | FOR_DIFF, set_text, AT(report_paths[REPORT_HTML]),
     "the report as one page with graphs, which opens offline"},
    {"folded", 0, "FILE", FOR_ALL, set_text, AT(report_paths[REPORT_FOLDED]),
     "CPU and waiting time as folded stacks, for flame graphs"},
    {"pprof", 0, "FILE", FOR_ALL, set_text, AT(report_paths[REPORT_PPROF]),
     "the same for go tool pprof"},
    {"capture", 0, "FILE", FOR_RECORD, set_binary_output, AT(capture_path),
     "keep the raw recording, for convert and report"},
    {"min-stall", 0, "TIME", FOR_ALL | FOR_DIFF, set_positive_threshold, AT(report.min_stall_ns),
     "the shortest wait to report (1ms)"},
    {"top", 0, "N", FOR_ALL, set_count, AT(report.top), "the length of the report's lists (10)"},
    {"from", 0, "TIME", FOR_TIMELINE, set_time, AT(timeline.from_ns),
     "cut the timeline before TIME, counted from its start"},
    {"to", 0, "TIME", FOR_TIMELINE, set_positive_time, AT(timeline.to_ns), "cut it after TIME"},
    {"min-call", 0, "TIME", FOR_TIMELINE, set_threshold, AT(timeline.min_call_ns),
     "leave out shorter function calls"},
    {"timeline-limit", 0, "N", FOR_TIMELINE, set_count_or_zero, AT(timeline.limit_rows),
     "rows that it may hold (5000000); 0 is no limit"},
    {"sched-records", 0, "perfetto|native", FOR_TIMELINE, set_choice, AT(timeline.sched_records),
     "how scheduling and findings are encoded (perfetto)"},

    HEADING("Comparing"),
    {"fail-above", 0, "PERCENT", FOR_DIFF, set_percent, AT(fail_above_percent),
     "exit with 3 if a figure is so much worse, beyond noise"},

    HEADING("Doctor"),
    {"bundle", 0, "FILE", FOR_DOCTOR, set_binary_output, AT(bundle_path),
     "keep the PT self-test as a .tar.gz, for a bug report"},
    {"replay", 0, "FILE", FOR_DOCTOR, set_text, AT(replay_path),
     "judge such a bundle again, in place of this machine"},

    HEADING("Other"),
    {"symfs", 0, "DIR", FOR_ALL | FOR_DIFF, set_text, AT(symfs), "look for binaries under DIR"},
    {"perf-map", 0, "FILE", FOR_CONVERT | FOR_REPORT, set_text, AT(perf_map),
     "name JIT code in perf's files from this map"},
    {"decoder", 0, "auto|libipt", FOR_DOCTOR_TOO, set_choice, AT(decoder),
     "what decodes PT (auto); libipt is the slower reference"},
    {"jobs", 'j', "N", FOR_ALL | FOR_DIFF, set_jobs, AT(timeline.jobs),
     "threads to convert with (all CPUs)"},
    {"help", 'h', NULL, FOR_ANY_COMMAND, set_command_help, AT(command), "show this text"},
    {"version", 'V', NULL, FOR_ANY_COMMAND, set_command_version, AT(command), "show the version"},
    {0},
};

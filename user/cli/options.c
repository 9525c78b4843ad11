#include "cli/options.h"

#include "base/units.h"
#include "cli/option_table.h"
#include "cli/spellings.h"
#include "symbols/search/name_match.h"

#include <errno.h>
#include <string.h>

#define DEFAULT_SAMPLE_RATE_HZ 1000
#define MACHINE_SAMPLE_RATE_HZ 250
#define DEFAULT_WINDOW_NS (2 * NS_PER_S)
#define DEFAULT_DISK_BUDGET_BYTES (1024 * MIB)

static const char *const COMMAND_NAMES[] = {
    [COMMAND_RECORD] = "recording", [COMMAND_CONVERT] = "convert", [COMMAND_REPORT] = "report",
    [COMMAND_DIFF] = "diff",        [COMMAND_OPEN] = "open",       [COMMAND_DOCTOR] = "doctor",
};

static const struct option_spec *find_by_name(const char *name, size_t length)
{
    for (const struct option_spec *spec = OPTION_SPECS; spec->help; spec++)
        if (spec->name && strlen(spec->name) == length && strncmp(spec->name, name, length) == 0)
            return spec;
    return NULL;
}

/*
 * Finds "--name", "--name=value", "-x" or "-xvalue", and sets `value` if it is attached. Names are
 * never abbreviated, since a later option would break the scripts that did so.
 */
static const struct option_spec *find_option(const char *word, const char **value)
{
    if (word[1] == '-') {
        const size_t length = strcspn(word + 2, "=");
        *value = word[2 + length] ? word + 3 + length : NULL;
        return find_by_name(word + 2, length);
    }
    /* -json is a mistake for --json, and not -j with a value. */
    if (find_by_name(word + 1, strcspn(word + 1, "=")))
        return NULL;
    for (const struct option_spec *spec = OPTION_SPECS; spec->help; spec++) {
        if (spec->letter == word[1]) {
            *value = word[2] ? word + 2 : NULL;
            return spec;
        }
    }
    return NULL;
}

static int refuse_unknown(const char *word, struct error *error)
{
    const char *name = word + strspn(word, "-");
    char *wanted = xasprintf("%.*s", (int)strcspn(name, "="), name);
    struct near_names near = {.wanted = wanted};
    /* A letter or two are part of too many names. */
    for (const struct option_spec *spec = OPTION_SPECS; spec->help && strlen(wanted) > 2; spec++)
        if (spec->name)
            near_names_offer(&near, spec->name);
    if (near.best[0].name)
        error_format(error, "unknown option %s; did you mean --%s?", word, near.best[0].name);
    else
        error_format(error, "unknown option %s", word);
    free(near_names_finish(&near));
    free(wanted);
    return -EINVAL;
}

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1];
}

/* Moves `words` past the option's value if that is a word of its own. */
static int take_option(struct options *options, char *const **words, struct error *error)
{
    const char *word = **words;
    const struct spelling *spelling = spelling_find(word);
    const char *instead = spelling_replacement(word);
    if (instead)
        return error_set(error, EINVAL, "magic-trace's %s is not accepted; %s", word, instead);
    if (spelling && !spelling->option)
        return 0;
    const char *value = spelling ? spelling->value : NULL;
    const struct option_spec *spec = spelling
                                         ? find_by_name(spelling->option, strlen(spelling->option))
                                         : find_option(word, &value);
    if (!spec)
        return refuse_unknown(word, error);
    if (!(spec->scope & (1U << options->command)))
        return error_set(error, EINVAL, "--%s does not apply to %s", spec->name,
                         COMMAND_NAMES[options->command]);
    if (!spec->value && value)
        return error_set(error, EINVAL, "--%s takes no value", spec->name);
    /* A forgotten value must not turn --kernel into the name of a file. */
    if (spec->value && !value && (!(value = *++*words) || is_option(value)))
        return error_set(error, EINVAL, "--%s needs a value: %s", spec->name, spec->value);
    const char *expected = spec->set(spec, value, (char *)options + spec->field_offset);
    if (expected)
        return error_set(error, EINVAL, "--%s cannot be '%s'; it takes %s", spec->name, value,
                         expected);
    return 0;
}

/* COMMAND_RECORD, which is not named, if it is none. */
static enum command command_named(const char *word)
{
    for (enum command named = COMMAND_CONVERT; word && named < ARRAY_SIZE(COMMAND_NAMES); named++)
        if (strcmp(word, COMMAND_NAMES[named]) == 0)
            return named;
    return COMMAND_RECORD;
}

static const char *remedy_for_stray(const char *word)
{
    uint32_t pid = 0;
    if (command_named(word) != COMMAND_RECORD)
        return "it comes first, before any option";
    if (parse_count(word, 1, INT32_MAX, &pid))
        return "to attach, write -p PID[,PID...], or -p \"$(pidof NAME)\" with its quotes";
    return "to launch a command, put -- before it, and to read a file, use convert or report";
}

static int take_input(struct options *options, const char *word, struct error *error)
{
    if (options->command == COMMAND_RECORD)
        return error_set(error, EINVAL, "unexpected '%s'; %s", word, remedy_for_stray(word));
    if (options->command == COMMAND_DOCTOR)
        return error_set(error, EINVAL,
                         "unexpected '%s'; to judge a bundle, put --replay before it", word);
    const bool takes_two = options->command == COMMAND_DIFF;
    const char **path =
        takes_two && options->input_path ? &options->after_path : &options->input_path;
    if (*path)
        return error_set(error, EINVAL, "unexpected '%s'; %s takes %s", word,
                         COMMAND_NAMES[options->command], takes_two ? "two inputs" : "one input");
    *path = word;
    return 0;
}

static bool ends_with(const char *text, const char *ending)
{
    const size_t length = strlen(text);
    return length >= strlen(ending) && strcmp(text + length - strlen(ending), ending) == 0;
}

/* stall:10 would wait for a stall of ten seconds, and stal:10ms would be a function's name. */
static int check_trigger_number(const struct trigger_spec *spec, struct error *error)
{
    const char *last = strchr(spec->text, '\0');
    while (last > spec->text && last[-1] != ':' && last[-1] != '=')
        last--;
    uint64_t time_ns = 0;
    if (spec->kind == TRIGGER_FUNCTION && parse_duration(last, &time_ns))
        return error_set(error, EINVAL,
                         "--trigger cannot be '%s'; those with a number are stall:TIME, "
                         "syscall:NAME:TIME, slow:FUNCTION:TIME, line:FILE:N and addr:HEX",
                         spec->text);
    if (spec->threshold_ns && time_lacks_unit(last))
        return error_set(error, EINVAL, "--trigger %s needs a unit, as in %sms", spec->text,
                         spec->text);
    return 0;
}

static int take_triggers(struct options *options, struct error *error)
{
    struct record_options *record = &options->record;
    vec_foreach(text, &options->trigger_texts) {
        int result = trigger_specs_add(&record->triggers, *text, error);
        if (result || (result = check_trigger_number(vec_last(&record->triggers.list), error)))
            return result;
        const struct trigger_spec *spec = vec_last(&record->triggers.list);
        if (!record->kernel && trigger_needs_kernel(spec))
            return error_set(error, EINVAL, "--trigger %s needs --kernel", *text);
        if (spec->kind == TRIGGER_SYSCALL && record->syscalls == SYSCALLS_WAITS)
            return error_set(error, EINVAL,
                             "--trigger %s times a whole call, whose start and end --syscalls "
                             "waits does not see; use --syscalls all, or --trigger stall:TIME",
                             *text);
        /* What fires a trigger is worth reporting. */
        if (spec->kind == TRIGGER_STALL || spec->kind == TRIGGER_REQUEST)
            options->report.min_stall_ns =
                min_u64(options->report.min_stall_ns, spec->threshold_ns);
    }
    if (!record->window_ns && (options->trigger_texts.count || options->snapshots != 1))
        record->window_ns = DEFAULT_WINDOW_NS;
    if (options->disk_budget_bytes && options->snapshots == 1)
        return error_set(error, EINVAL, "--disk-budget limits a series; add --snapshots 0");
    if (!options->disk_budget_bytes && !options->snapshots)
        options->disk_budget_bytes = DEFAULT_DISK_BUDGET_BYTES;
    return 0;
}

static int take_requests(struct record_options *record, struct error *error)
{
    const struct request_specs *specs = &record->requests;
    if (specs->has_none && (specs->has_sockets || specs->in_code.count))
        return error_set(error, EINVAL, "--request none cannot go with another --request");
    if (specs->has_sockets && !record->kernel)
        return error_set(error, EINVAL, "--request sockets needs --kernel");
    vec_foreach(spec, &record->triggers.list)
        if (spec->kind == TRIGGER_REQUEST && specs->has_none)
            return error_set(error, EINVAL,
                             "--trigger %s could never fire with --request none; leave one out",
                             spec->text);
    record->infers_requests = specs->has_sockets || (!specs->has_none && !specs->in_code.count);
    return 0;
}

/* A whole machine is recorded in less detail, unless more is asked for. */
static void choose_detail(struct options *options)
{
    struct record_options *record = &options->record;
    if (!record->sample_rate_hz)
        record->sample_rate_hz = options->all ? MACHINE_SAMPLE_RATE_HZ : DEFAULT_SAMPLE_RATE_HZ;
    if (record->syscalls != SYSCALLS_UNCHOSEN)
        return;
    record->syscalls = options->all && record->kernel ? SYSCALLS_WAITS : SYSCALLS_ALL;
    vec_foreach(spec, &record->triggers.list)
        if (spec->kind == TRIGGER_SYSCALL)
            record->syscalls = SYSCALLS_ALL;
}

static int check_together(struct options *options, struct error *error)
{
    if (options->bundle_path && options->replay_path)
        return error_set(error, EINVAL, "--replay records nothing, so it cannot go with --bundle");
    if (options->command == COMMAND_DOCTOR)
        return 0;
    if (options->command == COMMAND_DIFF && !options->after_path)
        return error_set(error, EINVAL, "diff needs two input files: BEFORE and AFTER");
    if (options->after_path && strcmp(options->after_path, "-") == 0 &&
        strcmp(options->input_path, "-") == 0)
        return error_set(error, EINVAL, "only one of diff's inputs can be stdin");
    if (options->command == COMMAND_OPEN && !options->input_path)
        return error_set(error, EINVAL,
                         "open needs a timeline or an HTML report, such as trace.fxt.gz");
    if (options->command != COMMAND_RECORD && !options->input_path)
        return error_set(error, EINVAL, "%s needs an input file, or - for stdin",
                         COMMAND_NAMES[options->command]);
    const int target_kinds = (options->pids.count > 0) + (options->launch.count > 0) +
                             (options->cgroup != NULL) + options->all;
    if (options->command == COMMAND_RECORD && target_kinds != 1)
        return error_set(error, EINVAL, "give one of -p PID, --cgroup NAME, --all and -- COMMAND");
    if (options->no_children && (options->cgroup || options->all))
        return error_set(error, EINVAL, "--no-children applies only to -p or a launched command");
    if (options->record.syscalls == SYSCALLS_WAITS && !options->record.kernel)
        return error_set(error, EINVAL, "--syscalls waits needs --kernel");
    if (options->user && !options->launch.count)
        return error_set(error, EINVAL, "--user applies only to a launched command");
    if (options->timeline_path && ends_with(options->timeline_path, ".json"))
        return error_set(error, EINVAL,
                         "--output is the timeline, which is not JSON; for the report, use --json");
    if (options->timeline_path && ends_with(options->timeline_path, ".html"))
        return error_set(error, EINVAL,
                         "--output is the timeline, which is not HTML; for a page, use --html");
    if (options->writes_perf_data &&
        (options->timeline.from_ns || options->timeline.to_ns || options->timeline.min_call_ns))
        return error_set(
            error, EINVAL,
            "--from, --to and --min-call cut a timeline, but a .data file is written whole");
    if (options->timeline.to_ns && options->timeline.to_ns <= options->timeline.from_ns)
        return error_set(error, EINVAL, "--to must be later than --from");
    if (options->record.pt.timer_resolution)
        return pt_timer_resolution_check(options->record.pt.timer_resolution, error);
    return 0;
}

int options_parse(struct options *options, int argc, char *const *argv, struct error *error)
{
    *options = (struct options){
        .record = {.syscalls = SYSCALLS_UNCHOSEN},
        .snapshots = 1,
        .fail_above_percent = -1,
        .report = {.min_stall_ns = NS_PER_MS, .top = 10},
        .timeline = {.limit_rows = DEFAULT_TIMELINE_ROWS},
    };
    char *const *words = argv + (argc > 0);
    options->command = options->help_topic = command_named(*words);
    /* magic-trace's commands. Its `run` takes the program before the --, or after it. */
    const bool is_run = *words && strcmp(*words, "run") == 0;
    const bool is_attach = *words && strcmp(*words, "attach") == 0;
    words += options->command != COMMAND_RECORD || is_run || is_attach;

    bool options_ended = false;
    for (; *words; words++) {
        int result = 0;
        if (options->command == COMMAND_RECORD &&
            (options_ended || (is_run && **words != '-' && !options->launch.count)))
            *vec_add(&options->launch) = *words;
        else if (options_ended || !is_option(*words))
            result = take_input(options, *words, error);
        else if (strcmp(*words, "--") == 0)
            options_ended = true;
        else
            result = take_option(options, &words, error);
        if (result || options->command == COMMAND_HELP || options->command == COMMAND_VERSION)
            return result;
    }

    if (options->launch.count)
        *vec_add(&options->launch) = NULL;
    if ((FOR_TIMELINE & (1U << options->command)) && !options->timeline_path) {
        options->timeline_path = "trace.fxt.gz";
        options->keeps_earlier_timeline = true;
    }
    options->timeline.gzip = options->timeline_path && ends_with(options->timeline_path, ".gz");
    options->writes_perf_data =
        options->timeline_path && ends_with(options->timeline_path, ".data");
    int result = take_triggers(options, error);
    if (!result)
        result = take_requests(&options->record, error);
    choose_detail(options);
    options->record.min_stall_ns = options->report.min_stall_ns;
    return result ? result : check_together(options, error);
}

void options_fini(struct options *options)
{
    vec_fini(&options->pids);
    vec_fini(&options->launch);
    vec_fini(&options->trigger_texts);
    trigger_specs_fini(&options->record.triggers);
    vec_fini(&options->record.probes.patterns);
    request_specs_fini(&options->record.requests);
}

#include "cli/commands.h"

#include "base/output_file.h"
#include "doctor/bpf_test.h"
#include "doctor/checks.h"
#include "doctor/workload.h"
#include "output/text/page.h"

#include <unistd.h>

#define SUBJECT_COLUMNS 14
#define VERDICT_COLUMNS 6
/* A wrong answer may not come again, so its bundle is kept unasked. */
#define DEFAULT_BUNDLE "hybridtrace-doctor.tar.gz"

static void print_finding(void *any_wrong, const char *subject, enum verdict verdict,
                          const char *text)
{
    *(bool *)any_wrong |= verdict == VERDICT_WRONG;
    printf("%-*s %-*s ", SUBJECT_COLUMNS, subject, VERDICT_COLUMNS, verdict_word(verdict));
    page_wrap(&(struct page){.out = stdout}, SUBJECT_COLUMNS + VERDICT_COLUMNS + 2, text);
    fflush(stdout);
}

static int save(const struct bundle *bundle, struct output_file *file,
                const struct notifier *notifier, struct error *error)
{
    const char *path = output_file_path(file);
    int result = bundle_write(bundle, output_file_fd(file), path, error);
    if (!result && !(result = output_file_commit(file, error)))
        notify(notifier, "wrote %s, which %s", path,
               bundle->files.count > 1 ? "holds nothing private and can be attached to a bug report"
                                       : "has only the verdicts, as no PT could be recorded");
    return result;
}

static int examine(const struct options *options, const char *version, struct bundle *bundle,
                   const struct notifier *notifier, bool *any_wrong, struct error *error)
{
    struct output_file *file = NULL;
    int result = options->bundle_path ? output_file_open(options->bundle_path, &file, error) : 0;
    if (result)
        return result;
    checks_run(version, options->decoder, bundle, &(struct finding_sink){print_finding, any_wrong});
    if (!file && *any_wrong && bundle->files.count > 1 &&
        !(result = output_file_open(DEFAULT_BUNDLE, &file, error)))
        output_file_keep_earlier(file);
    if (file)
        result = save(bundle, file, notifier, error);
    output_file_close(file);
    return result;
}

static int replay(const struct options *options, struct bundle *bundle,
                  const struct finding_sink *sink, struct error *error)
{
    const int result = bundle_read(bundle, options->replay_path, error);
    return result ? result
                  : pt_test_replay(&(struct pt_test){bundle, options->decoder, sink, sink},
                                   options->replay_path, error);
}

int command_doctor(const struct options *options, const char *version, struct console *console,
                   struct error *error)
{
    bool any_wrong = false;
    struct bundle bundle = {0};
    int result =
        options->replay_path
            ? replay(options, &bundle, &(struct finding_sink){print_finding, &any_wrong}, error)
            : examine(options, version, &bundle, &console->notifier, &any_wrong, error);
    bundle_fini(&bundle);
    if (!result)
        result = flush_stream(stdout, "standard output", error);
    return result ? result : any_wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}

_Noreturn void command_doctor_workload(const char *which)
{
    if (!which)
        bpf_test_workload();
    struct error error;
    if (strcmp(which, "pt") != 0)
        error_format(&error, "there is no such workload; give pt, or nothing");
    else if (workload_rehearse(&error) == 0)
        _exit(EXIT_SUCCESS);
    fprintf(stderr, "hybridtrace: %s\n", error.message);
    exit(EXIT_FAILURE);
}

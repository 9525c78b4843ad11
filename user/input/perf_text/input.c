#include "input/perf_text/input.h"

#include "base/text.h"
#include "input/perf_text/lines.h"
#include "input/perf_text/reader.h"

#include <errno.h>
#include <inttypes.h>

#define DETECT_BYTES (64 * KIB)
#define NAMESPACE_SEARCH_LINES 20000
#define PROGRESS_STEP_LINES 65536
#define SHOWN_COLUMNS 160

/* The lines that were not understood, or not read. */
struct rejects {
    uint64_t count;
    uint64_t first_number;
    char first[2 * SHOWN_COLUMNS];
    const char *excess; /* the limit that ended the reading, at `last_number`; else NULL */
    uint64_t last_number;
};

bool text_detect(const uint8_t *file, size_t size_bytes)
{
    struct text_lines *lines = text_lines_new(&(struct text_source){
        .head = file, .head_bytes = min_u64(size_bytes, DETECT_BYTES), .rest_fd = -1});
    struct time_survey survey = {0};
    bool found = false;
    struct text_span line;
    while (!found && text_lines_next(lines, &line) && !memchr(line.next, 0, text_length(line))) {
        time_survey_add(&survey, line);
        struct text_trace_error error;
        /* The header that --header prints can be longer than what is looked at. */
        found = text_is(line, "# ========") || survey.has_begun || survey.has_timeless_sample ||
                text_parse_trace_error(line, &error);
    }
    text_lines_free(lines);
    return found;
}

/*
 * Surveys the first lines, and learns ids: if perf ran in a PID namespace, only a thread's
 * switch-out pairs its id there with the one in tracepoints. Of a stream, only the head can be read
 * twice.
 */
static void read_ahead(struct text_reader *reader, struct text_source source)
{
    source.rest_fd = -1;
    struct text_lines *lines = text_lines_new(&source);
    struct text_span line;
    for (uint64_t number = 0; text_lines_next(lines, &line) && !text_reader_excess(reader);
         number++) {
        if (!time_survey_is_done(&reader->survey))
            text_reader_survey(reader, line);
        if (!text_reader_learn_ids(reader, line) && number >= NAMESPACE_SEARCH_LINES)
            break;
    }
    text_lines_free(lines);
}

static bool add_line(struct text_reader *reader, struct text_span line, enum text_ending ending)
{
    if (LIKELY(text_length(line) < TEXT_LINE_LIMIT_BYTES))
        return text_reader_add(reader, line, ending != TEXT_WHOLE);
    if (*line.next != '#')
        text_reader_lose_line(reader);
    return *line.next == '#';
}

static struct rejects read_lines(struct text_lines *lines, struct text_reader *reader,
                                 const struct recording_options *options)
{
    const struct recording *recording = reader->import.recording;
    struct rejects rejects = {0};
    struct text_span line;
    int failure;
    for (uint64_t number = 1; text_lines_next(lines, &line); number++) {
        if (!add_line(reader, line, text_lines_ending(lines, &failure)) && !rejects.count++) {
            rejects.first_number = number;
            text_skip_blanks(&line);
            text_copy(line, rejects.first, sizeof(rejects.first));
        }
        rejects.excess = text_reader_excess(reader);
        if (UNLIKELY(rejects.excess)) {
            rejects.last_number = number;
            break;
        }
        if (number % PROGRESS_STEP_LINES == 0 && recording->rest_fd < 0)
            progress_show(options->progress, "reading text", text_lines_head_done(lines),
                          recording->file_bytes);
    }
    return rejects;
}

static void tell_of_ending(enum text_ending ending, const char *name,
                           const struct notifier *notifier)
{
    if (ending == TEXT_NO_NEWLINE)
        notify(notifier, "%s ends within a line, so it may be cut off; read what is there", name);
    else if (ending == TEXT_GZIP_CUT)
        notify(notifier, "%s is cut off; read everything before the cut", name);
    else if (ending == TEXT_GZIP_DAMAGED)
        notify(notifier, "%s has damaged gzip data; read what could be unpacked", name);
}

static int check_limits(const struct rejects *rejects, enum text_ending ending, const char *name,
                        struct error *error)
{
    if (rejects->excess)
        return error_set(error, EFBIG,
                         "%s has more than %s, which is the limit; split it before line %" PRIu64
                         " and convert each part",
                         name, rejects->excess, rejects->last_number);
    if (ending == TEXT_GZIP_TOO_DENSE)
        return error_set(error, EFBIG,
                         "%s unpacks to over %d times its size, which is the limit; if you trust "
                         "it, pipe it through zcat into `hybridtrace convert -`",
                         name, TEXT_GZIP_RATIO_LIMIT);
    return 0;
}

static void tell_of_lines(const struct text_reader *reader, const struct rejects *rejects,
                          const char *name, const struct notifier *notifier)
{
    if (rejects->count)
        notify(notifier, "%s: skipped %s %s not understood; %sline %" PRIu64 ": %s", name,
               text_count(rejects->count).text,
               rejects->count == 1 ? "line that was" : "lines that were",
               rejects->count == 1 ? "it is " : "the first is ", rejects->first_number,
               text_name(rejects->first, SHOWN_COLUMNS).text);
    if (reader->branches.guessed_lines)
        notify(notifier,
               "%s has branches without flags, so calls and returns are guessed; give perf script "
               "-F +flags",
               name);
    if (reader->times == TEXT_TIMES_DELTAS)
        notify(notifier,
               "%s seems to be from --deltatime, so its times are added up, and their rounding "
               "errors too; give perf script --ns instead",
               name);
    if (reader->late_lines)
        notify(notifier,
               "%s goes back in time in %s of its lines, which may be shown too late; convert each "
               "recording alone, as perf printed it",
               name, text_count(reader->late_lines).text);
}

int text_input_read(struct recording *recording, const char *name,
                    const struct recording_options *options, struct error *error)
{
    const struct text_source source = {recording->file, recording->file_bytes, .drops_head = true,
                                       .rest_fd = recording->rest_fd};
    struct text_reader reader;
    text_reader_init(&reader, recording, options);
    read_ahead(&reader, source);
    struct text_lines *lines = text_lines_new(&source);
    const struct rejects rejects = read_lines(lines, &reader, options);
    int failure;
    const enum text_ending ending = text_lines_ending(lines, &failure);
    text_lines_free(lines);
    const int refusal = check_limits(&rejects, ending, name, error);
    if (!refusal) {
        tell_of_ending(ending, name, options->notifier);
        tell_of_lines(&reader, &rejects, name, options->notifier);
    }
    const bool has_events = reader.event_lines;
    reader.import.is_cut_off = ending == TEXT_GZIP_CUT || ending == TEXT_GZIP_DAMAGED;
    text_reader_finish(&reader, refusal ? NULL : name);
    if (refusal)
        return refusal;
    if (ending == TEXT_READ_FAILED)
        return error_set(error, failure, "cannot read all of %s: %s", name, strerror(failure));
    if (!has_events)
        return error_set(error, EINVAL,
                         "%s seems to be from perf script, but has no event that can be read; each "
                         "needs at least the column tid, and time or event",
                         name);
    return 0;
}

#include "cli/commands.h"

#include "base/descriptors.h"
#include "base/text.h"
#include "cli/capture_file.h"
#include "cli/interruption.h"
#include "cli/results.h"
#include "record/flight_recorder.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>
#include <unistd.h>

/* One recording or snapshot: its files, and the options with their names. */
struct take {
    struct options options;
    struct arena names;
    struct results results;
    struct capture_file capture;
};

struct session {
    const struct options *options;
    struct console *console;
    struct target target;
    struct take take;
    struct record_options recording;
    struct capture_writer *writer;
    struct recorder *recorder;
};

static int find_target(struct target *target, const struct options *options, struct error *error)
{
    int result = options->launch.count
                     ? target_launch(target, options->launch.items, options->user, error)
                     : 0;
    /* Only now, so that a launched command keeps the limit that it was meant to have. */
    descriptors_raise_limit();
    vec_foreach(pid, &options->pids)
        result = result ? result : target_attach(target, *pid, error);
    return result;
}

/* Makes "out/trace.fxt.gz" into "out/trace.2.fxt.gz". Devices and "-" stay as they are. */
static const char *numbered(struct arena *names, const char *path, uint32_t number)
{
    if (!path || !number || strcmp(path, "-") == 0 || strncmp(path, "/dev/", strlen("/dev/")) == 0)
        return path;
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    const char *dot = strrchr(name, '.');
    if (dot && strcmp(dot, ".gz") == 0) {
        const char *earlier = memrchr(name, '.', (size_t)(dot - name));
        dot = earlier ? earlier : dot;
    }
    const char *extension = dot && dot != name ? dot : strchr(name, '\0');
    return arena_printf(names, "%.*s.%u%s", (int)(extension - path), path, number, extension);
}

/* `number` is 0 where there is only one. Close after a failure too. */
static int take_open(struct take *take, const struct options *options, uint32_t number,
                     struct error *error)
{
    *take = (struct take){.options = *options, .capture = CAPTURE_FILE_NONE};
    take->options.timeline_path = numbered(&take->names, options->timeline_path, number);
    take->options.json_path = numbered(&take->names, options->json_path, number);
    take->options.capture_path = numbered(&take->names, options->capture_path, number);
    const int result = results_open(&take->results, &take->options, error);
    return result ? result : capture_file_open(&take->capture, take->options.capture_path, error);
}

static int take_convert(struct take *take, struct console *console, struct error *error)
{
    lseek(take->capture.fd, 0, SEEK_SET);
    const int result =
        results_write(&take->results, take->capture.fd, capture_file_name(&take->capture),
                      &take->options, console, error);
    if (result)
        capture_file_rescue(&take->capture, &console->notifier);
    take->capture.is_temporary &= !take->results.keeps_input;
    return result;
}

static void take_close(struct take *take)
{
    results_close(&take->results);
    capture_file_close(&take->capture);
    arena_fini(&take->names);
}

static void announce(const struct session *session)
{
    const struct record_options *options = &session->recording;
    const struct target *target = &session->target;
    char what[64];
    if (target->pids.count == 1)
        snprintf(what, sizeof(what), "process %u", target->pids.items[0]);
    else
        snprintf(what, sizeof(what), "%zu processes", target->pids.count);
    char how_long[96] = "until it exits or Ctrl-C";
    if (options->window_ns)
        snprintf(how_long, sizeof(how_long), "until a trigger fires, keeping the last %s",
                 text_duration(options->window_ns).text);
    else if (options->duration_ns)
        snprintf(how_long, sizeof(how_long), "for %s", text_duration(options->duration_ns).text);
    notify(options->notifier, "recording %s (%s%s%s) %s", what,
           options->kernel ? "kernel events" : "on- and off-CPU times",
           recorder_has_pt(session->recorder) ? ", Intel PT" : "",
           recorder_has_samples(session->recorder) ? ", samples" : "", how_long);
}

static int start_recorder(struct session *session, struct error *error)
{
    const struct capture_file *capture = &session->take.capture;
    session->recording.notifier = &session->console->notifier;
    /* A launched command has the terminal. */
    session->recording.progress = session->target.launched ? NULL : &session->console->progress;
    session->writer = session->recording.window_ns
                          ? capture_writer_new_history()
                          : capture_writer_new(capture->fd, capture_file_name(capture));
    const int result = recorder_start(&session->target, session->writer, &session->recording,
                                      &session->recorder, error);
    /* Whichever step noticed, such as a search for functions, would give the wrong cause. */
    if (result && target_is_ending(&session->target))
        return error_set(error, ESRCH, "process %u exited before recording could start%s",
                         session->target.pids.items[0],
                         session->target.launched
                             ? "; something killed it, so try again"
                             : "; to trace a short command, launch it: hybridtrace -- COMMAND");
    return result;
}

static void detach(struct session *session)
{
    recorder_free(session->recorder);
    capture_writer_free(session->writer);
    session->recorder = NULL;
    session->writer = NULL;
}

static int record_everything(struct session *session, struct error *error)
{
    /* Named from the start, so that it outlives a recorder that is killed. */
    int result = capture_file_show(&session->take.capture, &session->console->notifier, error);
    if (result)
        return result;
    announce(session);
    result = recorder_run(session->recorder, error);
    const bool is_cut = capture_failed(session->writer);
    detach(session);
    if (result && !is_cut)
        return result;
    struct take *take = &session->take;
    if (!result && !(result = capture_file_commit(&take->capture, error)))
        return take_convert(take, session->console, error);

    /* A capture that filled its disk is of use as far as it goes. */
    capture_file_rescue(&take->capture, &session->console->notifier);
    struct error later;
    if (take_convert(take, session->console, &later))
        notify(&session->console->notifier, "%s", later.message);
    return result;
}

static int save_snapshot(struct session *session, const struct flight_result *flight, bool is_last,
                         struct error *error)
{
    const struct capture_file *capture = &session->take.capture;
    if (flight->spec)
        notify(&session->console->notifier, "%s fired; saving the window", flight->spec);
    else
        notify(&session->console->notifier, "no trigger fired; saving the last window");
    int result = flight_save(session->recorder, capture->fd, capture_file_name(capture), error);
    if (!result)
        result = capture_file_show(capture, &session->console->notifier, error);
    if (!result)
        result = capture_file_commit(capture, error);
    if (is_last)
        detach(session);
    return result ? result : take_convert(&session->take, session->console, error);
}

static int record_snapshots(struct session *session, struct error *error)
{
    flight_begin(session->recorder);
    announce(session);
    for (uint32_t number = 1;; number++) {
        struct flight_result flight;
        int result = flight_wait(session->recorder, &flight, error);
        if (result || (!flight.spec && number > 1))
            return result;
        const bool is_last = flight.has_ended || number == session->options->snapshots;
        if ((result = save_snapshot(session, &flight, is_last, error)) || is_last)
            return result;
        take_close(&session->take);
        malloc_trim(0);
        if ((result = take_open(&session->take, session->options, number + 1, error)) ||
            (result = flight_resume(session->recorder, error)))
            return result;
    }
}

int command_record(const struct options *options, struct console *console, struct error *error)
{
    struct session session = {.options = options,
                              .console = console,
                              .target = TARGET_NONE,
                              .recording = options->record,
                              .take.capture = CAPTURE_FILE_NONE};
    struct target *target = &session.target;

    int result = find_target(target, options, error);
    if (!result)
        result = interruption_listen(&session.recording.stop, error);
    if (!result)
        result = take_open(&session.take, options, options->snapshots != 1, error);
    if (!result)
        result = start_recorder(&session, error);
    if (!result)
        result = options->record.window_ns ? record_snapshots(&session, error)
                                           : record_everything(&session, error);
    detach(&session);
    take_close(&session.take);
    interruption_spare_none();

    if (!result && target->launched && !target_has_ended(target))
        notify(&console->notifier, "waiting for %s to exit", target->command);
    if (!result)
        result = target_wait(target);
    target_fini(target);
    return result;
}

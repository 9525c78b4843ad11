#include "cli/commands.h"

#include "base/descriptors.h"
#include "base/text.h"
#include "cli/interruption.h"
#include "cli/snapshots.h"
#include "cli/take.h"
#include "record/placement.h"

#include <errno.h>

struct session {
    const struct options *options;
    struct console *console;
    struct target target;
    struct take *take;           /* of a whole recording, */
    struct snapshots *snapshots; /* or else the flight recorder's */
    struct record_options recording;
    struct capture_writer *writer;
    struct recorder *recorder;
};

static int find_target(struct target *target, const struct options *options,
                       const struct notifier *notifier, struct error *error)
{
    if (options->no_children)
        target->scope = TARGET_PROCESSES;
    const int result = options->launch.count
                           ? target_launch(target, options->launch.items, options->user, error)
                           : 0;
    /* Only now, so that a launched command keeps the limit that it was meant to have. */
    descriptors_raise_limit();
    if (options->launch.count)
        return result;
    if (options->cgroup)
        return target_attach_cgroup(target, options->cgroup, error);
    if (options->all)
        return target_attach_machine(target, error);
    return target_attach(target, &options->pids, notifier, error);
}

/* The caller frees it. */
static char *describe_target(const struct target *target)
{
    const size_t count = target->pids.count, descendants = count - target->pid_fds.count;
    if (target->scope == TARGET_CGROUP)
        return xasprintf("cgroup %s, which has %zu process%s now", target->cgroup.path, count,
                         count == 1 ? "" : "es");
    if (target->scope == TARGET_MACHINE)
        return xasprintf("all %zu processes", count);
    if (target->pid_fds.count > 1)
        return xasprintf("%zu processes", count);
    if (!descendants)
        return xasprintf("process %u", target->pids.items[0]);
    return xasprintf("process %u and %zu descendant%s", target->pids.items[0], descendants,
                     descendants == 1 ? "" : "s");
}

static void announce(const struct session *session)
{
    const struct record_options *options = &session->recording;
    const struct target *target = &session->target;
    char *what = describe_target(target);
    char how_long[96];
    snprintf(how_long, sizeof(how_long), "until %sCtrl-C",
             target->scope == TARGET_MACHINE  ? ""
             : target->scope == TARGET_CGROUP ? "it stays empty or "
                                              : "it exits or ");
    if (options->window_ns)
        snprintf(how_long, sizeof(how_long), "until a trigger fires, keeping the last %s",
                 text_duration(options->window_ns).text);
    else if (options->duration_ns)
        snprintf(how_long, sizeof(how_long), "for %s", text_duration(options->duration_ns).text);
    notify(options->notifier, "recording %s (%s%s%s) %s", what,
           options->kernel ? "kernel events" : "on- and off-CPU times",
           recorder_has_pt(session->recorder) ? ", Intel PT" : "",
           recorder_has_samples(session->recorder) ? ", samples" : "", how_long);
    free(what);
}

static int start_recorder(struct session *session, struct error *error)
{
    const struct take *take = session->take;
    session->recording.notifier = &session->console->notifier;
    /* A launched command has the terminal. */
    if (!session->target.launched)
        session->recording.progress =
            take ? &session->console->progress : snapshots_progress(session->snapshots);
    session->writer = take ? capture_writer_new(take->capture.fd, capture_file_name(&take->capture))
                           : capture_writer_new_history();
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
    struct take *take = session->take;
    /* Named from the start, so that it outlives a recorder that is killed. */
    int result = capture_file_show(&take->capture, &session->console->notifier, error);
    if (result)
        return result;
    announce(session);
    result = recorder_run(session->recorder, error);
    const bool is_cut = capture_failed(session->writer);
    detach(session);
    if (result && !is_cut)
        return result;
    result = take_end_capture(take, result, &session->console->notifier, error);
    placement_give_way(&session->target);
    struct error later;
    const int converted = take_convert(take, session->console, result ? &later : error);
    if (result && converted)
        notify(&session->console->notifier, "%s", later.message);
    return result ? result : converted;
}

static int record_snapshots(struct session *session, struct error *error)
{
    int result = snapshots_begin(session->snapshots, session->recorder, error);
    if (result)
        return result;
    announce(session);
    result = snapshots_record(session->snapshots, error);
    detach(session);
    return snapshots_finish(session->snapshots, result, error);
}

int command_record(const struct options *options, struct console *console, struct error *error)
{
    struct session session = {.options = options,
                              .console = console,
                              .target = TARGET_NONE,
                              .recording = options->record};
    struct target *target = &session.target;

    int result = find_target(target, options, &console->notifier, error);
    if (!result)
        result = interruption_listen(&session.recording.stop, error);
    if (!result)
        result = options->record.window_ns
                     ? snapshots_new(options, target, console, session.recording.stop,
                                     &session.snapshots, error)
                     : take_new(options, 0, &session.take, error);
    if (!result)
        result = start_recorder(&session, error);
    if (!result)
        result = options->record.window_ns ? record_snapshots(&session, error)
                                           : record_everything(&session, error);
    detach(&session);
    take_free(session.take);
    snapshots_free(session.snapshots);
    interruption_spare_none();

    if (!result && target->launched && !target_has_ended(target))
        notify(&console->notifier, "waiting for %s to exit", target->command);
    if (!result)
        result = target_wait(target);
    target_fini(target);
    return result;
}

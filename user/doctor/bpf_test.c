#include "doctor/bpf_test.h"

#include "doctor/known_calls.h"
#include "doctor/trial.h"

#include <sys/syscall.h>
#include <unistd.h>

#define SUBJECT "BPF self-test"
#define SYSCALL_COUNT 200

_Noreturn void bpf_test_workload(void)
{
    for (int i = 0; i < SYSCALL_COUNT; i++)
        getppid();
    _exit(0);
}

static enum verdict judge_syscalls(const struct model *model, const struct finding_sink *sink)
{
    uint32_t seen = 0, right = 0;
    vec_foreach(thread, &model->threads) {
        vec_foreach(syscall, &thread->syscalls) {
            seen += syscall->number == SYS_getppid;
            right +=
                syscall->number == SYS_getppid && !syscall->flags && syscall->result == getpid();
        }
    }
    if (seen == SYSCALL_COUNT && right == SYSCALL_COUNT)
        return finding_say(sink, SUBJECT, VERDICT_OK,
                           "all %d syscalls of a built-in workload came out right", SYSCALL_COUNT);
    return finding_say(sink, SUBJECT, VERDICT_WRONG,
                       "%u calls of getppid are shown, %u of them whole, and %d were made; report "
                       "this, with the capture of `hybridtrace --kernel --capture FILE -- "
                       "hybridtrace " KNOWN_CALLS_COMMAND "`",
                       seen, right, SYSCALL_COUNT);
}

enum verdict bpf_test_run(const struct finding_sink *sink)
{
    static char program[] = "/proc/self/exe";
    static char command[] = KNOWN_CALLS_COMMAND;
    char *const argv[] = {program, command, NULL};
    struct trial trial;
    struct error error;
    int result = trial_init(&trial, &error);
    trial.options.kernel = true;
    if (!result && !(result = target_launch(&trial.target, argv, NULL, &error)))
        result = trial_start(&trial, &error);
    enum verdict verdict = result ? VERDICT_NO : VERDICT_WRONG;
    if (!result)
        result = recorder_run(trial.recorder, &error);
    trial_stop(&trial);
    struct recording *recording = NULL;
    if (!result) {
        target_wait(&trial.target);
        result =
            memory_file_open_recording(trial.fd, "the self-test's capture", &recording, &error);
    }
    verdict = result ? finding_say(sink, SUBJECT, verdict, "%s", error.message)
                     : judge_syscalls(recording->model, sink);
    recording_free(recording);
    trial_fini(&trial);
    return verdict;
}

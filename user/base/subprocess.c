#include "base/subprocess.h"

#include "base/safe_open.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIGNALLED_STATUS 128

/* The recorder has blocked signals, which the command must not inherit. */
static int spawn(const struct subprocess *command, int output_fd, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (command->input_fd != STDIN_FILENO)
        posix_spawn_file_actions_adddup2(&actions, command->input_fd, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
    if (command->is_quiet)
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    const int code = posix_spawnp(pid, command->argv[0], &actions, &attributes,
                                  (char *const *)command->argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return -code;
}

int subprocess_run(const struct subprocess *command, struct buffer *output)
{
    int fds[2];
    if (pipe2(fds, O_CLOEXEC) != 0)
        return -errno;
    pid_t pid = 0;
    const int result = spawn(command, fds[1], &pid);
    close(fds[1]);
    read_text_and_close(fds[0], MIB, output);
    int status = 0;
    if (result || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return result ? result : -errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : SIGNALLED_STATUS + WTERMSIG(status);
}

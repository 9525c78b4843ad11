#include "viewer/browser.h"

#include "base/trust.h"
#include "record/target/login.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OPENER "xdg-open"

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value;
}

bool browser_has_display(void)
{
    return is_set("DISPLAY") || is_set("WAYLAND_DISPLAY");
}

/* Leaves `login` empty if we are not root. */
static int find_user(struct login *login, struct error *error)
{
    if (getuid() && geteuid())
        return 0;
    uid_t uid = 0;
    gid_t gid = 0;
    const char *name = getenv("SUDO_USER");
    if (name && sudo_caller(&uid, &gid) && uid && login_find(login, name, error) == 0 &&
        login->uid == uid)
        return 0;
    return error_set(error, EPERM, "a browser is never started as root");
}

/* sudo drops the variable by which a desktop program finds its session. */
static bool take_session(const struct login *login)
{
    char folder[32];
    snprintf(folder, sizeof(folder), "/run/user/%u", login->uid);
    return !login->name || access(folder, W_OK) != 0 || setenv("XDG_RUNTIME_DIR", folder, 1) == 0;
}

/* Apart from our terminal, so that it neither writes there nor ends at Ctrl-C. Sets errno. */
static void become_browser(const struct login *login, const char *url)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    const int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null_fd < 0 || setsid() < 0 || !login_take_ids(login) || !login_take_environment(login) ||
        !take_session(login))
        return;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null_fd, fd);
    execlp(OPENER, OPENER, url, (char *)NULL);
}

/* Gives 0 or an errno. The pipe closes unwritten when the exec succeeds. */
static int spawn_browser(const struct login *login, const char *url)
{
    int fds[2], code = 0;
    if (pipe2(fds, O_CLOEXEC) != 0)
        return errno;
    const pid_t pid = fork();
    if (!pid) {
        become_browser(login, url);
        code = errno;
        _exit(write(fds[1], &code, sizeof(code)) < 0);
    }
    code = pid < 0 ? errno : 0;
    close(fds[1]);
    if (TEMP_FAILURE_RETRY(read(fds[0], &code, sizeof(code))) < 0)
        code = errno;
    close(fds[0]);
    return code;
}

int browser_start(const char *url, struct error *error)
{
    struct login login = {0};
    int result = find_user(&login, error);
    const int code = result ? 0 : spawn_browser(&login, url);
    if (code)
        result = error_set(error, code, "cannot run " OPENER ", of the package xdg-utils: %s",
                           strerror(code));
    login_fini(&login);
    return result;
}

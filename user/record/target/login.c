#include "record/target/login.h"

#include "base/subprocess.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int no_such_user(const char *name, struct error *error)
{
    return error_set(error, ENOENT, "there is no user named %s; `getent passwd` lists them", name);
}

static void login_init(struct login *login, const struct passwd *entry)
{
    *login = (struct login){xstrdup(entry->pw_name), xstrdup(entry->pw_dir), entry->pw_uid,
                            entry->pw_gid, .groups = {0}};
}

static int ask_library(struct login *login, const char *name, struct error *error)
{
    const struct passwd *entry = getpwnam(name);
    if (!entry)
        return no_such_user(name, error);
    login_init(login, entry);
    int count = 1;
    do
        while (login->groups.count < (size_t)count)
            *vec_add(&login->groups) = login->gid;
    while (getgrouplist(login->name, login->gid, login->groups.items, &count) < 0);
    login->groups.count = (size_t)count;
    return 0;
}

/* A command that does not know the user prints nothing. */
static int ask_command(const char *command, const char *question, const char *name,
                       struct buffer *answer, struct error *error)
{
    const char *const argv[] = {command, question, "--", name, NULL};
    const int status = subprocess_run(&(struct subprocess){.argv = argv}, answer);
    if (answer->count)
        return 0;
    if (status >= 0 || status == -ECHILD)
        return no_such_user(name, error);
    return error_set(error, -status,
                     "--user needs the command %s, which cannot be run (%s); install it, or leave "
                     "--user out",
                     command, strerror(-status));
}

static int ask_commands(struct login *login, const char *name, struct error *error)
{
    struct buffer line = {0}, groups = {0};
    int result = ask_command("getent", "passwd", name, &line, error);
    if (!result && !(result = ask_command("id", "-G", name, &groups, error))) {
        FILE *file = fmemopen(line.items, line.count, "r");
        const struct passwd *entry = file ? fgetpwent(file) : NULL;
        if (entry)
            login_init(login, entry);
        else
            result = no_such_user(name, error);
        for (char *rest = (char *)groups.items, *id; entry && (id = strtok_r(rest, " \n", &rest));)
            *vec_add(&login->groups) = (gid_t)strtoul(id, NULL, 10);
        if (file)
            fclose(file);
    }
    vec_fini(&line);
    vec_fini(&groups);
    return result;
}

int login_find(struct login *login, const char *name, struct error *error)
{
    return IS_STATIC_BUILD ? ask_commands(login, name, error) : ask_library(login, name, error);
}

bool login_take_ids(const struct login *login)
{
    if (!login->name)
        return true;
    if (login->uid != geteuid() && (setgroups(login->groups.count, login->groups.items) != 0 ||
                                    setgid(login->gid) != 0 || setuid(login->uid) != 0))
        return false;
    /* Only root loses its capabilities with its id. */
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    const struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    return !login->uid || syscall(SYS_capset, &header, none) == 0;
}

bool login_take_environment(const struct login *login)
{
    return !login->name ||
           (setenv("HOME", login->home, 1) == 0 && setenv("USER", login->name, 1) == 0 &&
            setenv("LOGNAME", login->name, 1) == 0);
}

void login_fini(struct login *login)
{
    free(login->name);
    free(login->home);
    vec_fini(&login->groups);
    *login = (struct login){0};
}

#include "record/target/login.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/syscall.h>
#include <unistd.h>

int login_find(struct login *login, const char *name, struct error *error)
{
    const struct passwd *entry = getpwnam(name);
    if (!entry)
        return error_set(error, ENOENT, "there is no user named %s; `getent passwd` lists them",
                         name);
    *login = (struct login){xstrdup(entry->pw_name), xstrdup(entry->pw_dir), entry->pw_uid,
                            entry->pw_gid, .groups = {0}};
    int count = 1;
    do
        while (login->groups.count < (size_t)count)
            *vec_add(&login->groups) = login->gid;
    while (getgrouplist(login->name, login->gid, login->groups.items, &count) < 0);
    login->groups.count = (size_t)count;
    return 0;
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

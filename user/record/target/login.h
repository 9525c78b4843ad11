/* The user that `--user` names. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

#include <sys/types.h>

/* Zero-initialised is no other user. */
struct login {
    char *name;
    char *home;
    uid_t uid;
    gid_t gid;
    VEC(gid_t) groups;
};

int login_find(struct login *login, const char *name, struct error *error);
/* Gives this process the user's ids and no other rights, or sets errno. Safe after any fork. */
bool login_take_ids(const struct login *login);
/* Sets HOME, USER and LOGNAME, or errno. */
bool login_take_environment(const struct login *login);
void login_fini(struct login *login);

/* The user's browser, started through xdg-open and never as root. */
#pragma once

#include "base/error.h"

bool browser_has_display(void);
/* Under sudo it runs as the caller. It outlives this process. `error` says why none was started. */
int browser_start(const char *url, struct error *error);

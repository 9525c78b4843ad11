/* What --request accepts. */
#pragma once

#include "base/vec.h"
#include "trace/request.h"

struct request_spec {
    const char *text;           /* as typed, and a function's pattern; borrowed */
    enum request_source source; /* never REQUEST_SOCKET */
    /* The rest are for REQUEST_USDT, and lie in one allocation, which is `provider`. */
    char *provider;
    const char *start;
    const char *end;
};

/* Zero-initialised is empty. */
struct request_specs {
    VEC(struct request_spec) in_code;
    bool has_sockets;
    bool has_none;
};

/* NULL, or what the text should have been. */
const char *request_specs_add(struct request_specs *specs, const char *text);
void request_specs_fini(struct request_specs *specs);

/* Names HotSpot's methods: "Orders.update", in the file "com/shop/Orders.java". */
#pragma once

#include "runtimes/jvm/layout.h"

struct jvm_method {
    struct location location;
    bool is_hidden; /* glue for a lambda or a method handle, which Java's own traces leave out */
    uint64_t read_ns;
};

/* Zero-initialised but for the first two is empty. */
struct jvm_methods {
    const struct jvm_layout *layout;
    struct runtime_process *process;
    VEC(struct jvm_method) known;
    struct map by_address; /* index + 1 */
};

/* False if no Method is at that address. */
bool jvm_method_at(struct jvm_methods *methods, uint64_t address, uint64_t time_ns,
                   struct jvm_method *method);
void jvm_methods_fini(struct jvm_methods *methods);

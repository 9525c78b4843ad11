/* When the kernel's records of mappings were lost, and which known mappings that puts in doubt. */
#pragma once

#include "trace/address_space.h"

struct mapping_loss {
    uint64_t start_ns;
    uint64_t end_ns;
};

/* Zero-initialised is empty. */
struct mapping_losses {
    VEC(struct mapping_loss) periods; /* in order, without overlaps */
};

void mapping_losses_add(struct mapping_losses *losses, struct mapping_loss loss);
void mapping_losses_fini(struct mapping_losses *losses);

/* The end of the last loss that began before `at_ns`, or 0. */
uint64_t mapping_losses_end_ns(const struct mapping_losses *losses, uint64_t at_ns);
/* Whether a lost record may have replaced the mapping by `at_ns`. */
bool mapping_is_in_doubt(const struct mapping *mapping, const struct mapping_losses *losses,
                         uint64_t at_ns);

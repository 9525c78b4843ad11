#include "analysis/causes/cause.h"

const struct cause_rules *const cause_table[CAUSES] = {
#define CAUSE(tag, name) [CAUSE_##tag] = &name##_rules,
#include "analysis/causes/table.inc"
#undef CAUSE
};

#include "model/limits.h"

const struct limit_info limit_infos[LIMIT_SETTINGS] = {
#define SETTING(tag, kind, name, unit) {name, LIMIT_KIND_##kind, LIMIT_UNIT_##unit},
    FOR_EACH_LIMIT_SETTING(SETTING)
#undef SETTING
};

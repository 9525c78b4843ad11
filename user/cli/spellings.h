/* magic-trace's flags, as spellings of ours. docs/recording.md lists them. */
#pragma once

struct spelling {
    const char *word;
    const char *option; /* our long name; NULL if that is how we always behave */
    const char *value;  /* that it stands for; NULL to take one as the option does */
};

/* NULL if `word` is none. */
const struct spelling *spelling_find(const char *word);
/* What to do in place of a flag that has no spelling; NULL if `word` is none. */
const char *spelling_replacement(const char *word);

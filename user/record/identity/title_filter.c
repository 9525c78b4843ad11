#include "record/identity/title_filter.h"

#include "base/buffer.h"
#include "bpf/abi/messages.h"

#define KEPT_ARGUMENTS 3
#define TRIED_ARGUMENTS 128
#define WHOLE_DIGITS 5
#define FRACTION_DIGITS 3
#define REMEMBERED_WORDS_EACH 64
#define WORDS_PER_GENERATION 32768
#define DIGITS "0123456789"

static bool is_one_of(const char *word, const char *const *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(word, list[i]) == 0)
            return true;
    return false;
}

/* "8080", "0.9" or "250ms". */
static bool is_short_number(const char *word)
{
    static const char *const units[] = {"", "us", "ms", "s", "m", "h", "k", "K", "M", "G"};
    const size_t whole = strspn(word, DIGITS);
    const size_t fraction = word[whole] == '.' ? strspn(word + whole + 1, DIGITS) : 0;
    return whole + fraction && whole <= WHOLE_DIGITS && fraction <= FRACTION_DIGITS &&
           is_one_of(word + whole + (fraction ? 1 + fraction : 0), units, ARRAY_SIZE(units));
}

/* "--password", or the "auth" of a client's command. */
static bool announces_secret(const char *word)
{
    static const char *const signs[] = {"pass", "pwd",  "secret", "token", "key",
                                        "auth", "cred", "pin",    "code"};
    const size_t length = strcspn(word, "=");
    if (*word != '-' && memchr(word, '.', length))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(signs); i++) {
        const char *sign = strcasestr(word, signs[i]);
        if (sign && sign < word + length && !memchr(word, '/', length))
            return true;
    }
    return false;
}

/* A compiler's outputs would crowd out its source. */
static bool announces_output(const char *word)
{
    static const char *const options[] = {"-o", "-MD", "-MMD", "-MF", "-MQ", "-MT"};
    return is_one_of(word, options, ARRAY_SIZE(options));
}

/* The next whole argument, or NULL. */
static const char *take_argument(struct argument_list *list)
{
    const char *word = list->bytes,
               *end = list->size_bytes ? memchr(word, 0, list->size_bytes) : NULL;
    if (!end)
        return NULL;
    list->size_bytes -= (size_t)(end + 1 - word);
    list->bytes = end + 1;
    return word;
}

struct title_word {
    const char *start;
    size_t length; /* 0 for none */
};

static struct title_word base_name(const char *path)
{
    size_t end = strlen(path);
    while (end && path[end - 1] == '/')
        end--;
    const char *slash = memrchr(path, '/', end), *start = slash ? slash + 1 : path;
    const size_t length = (size_t)(path + end - start);
    return (struct title_word){start, strspn(start, ".") < length ? length : 0};
}

static struct title_word kept_part(const char *word, const char *before,
                                   const struct path_finder *finder)
{
    const struct title_word none = {word, 0};
    const bool may_be_value = *before == '-' && !strchr(before, '=');
    if ((!strchr(before, '=') && announces_secret(before)) || announces_output(before))
        return none;
    /* What an option of one letter takes is anyone's guess: "-p 1234" is a port or a password. */
    if (is_short_number(word))
        return may_be_value && strlen(before) == 2 ? none : (struct title_word){word, strlen(word)};
    const char *equals = strchr(word, '=');
    if (equals ? announces_secret(word) : *word == '-')
        return none;
    const char *path = equals ? equals + 1 : word;
    const enum path_kind kind = *path ? finder->find(finder->context, path) : PATH_MISSING;
    return kind == PATH_FILE || (kind == PATH_FOLDER && !may_be_value && !equals) ? base_name(path)
                                                                                  : none;
}

/* A script is among its interpreter's arguments, and the kernel names the process after it. */
static bool is_repeated(const char *name, const struct title_word *kept, size_t count,
                        struct title_word word)
{
    for (size_t i = 0; i < count; i++)
        if (kept[i].length == word.length && memcmp(kept[i].start, word.start, word.length) == 0)
            return true;
    return strlen(name) == min_u64(word.length, COMM_BYTES - 1) &&
           memcmp(name, word.start, strlen(name)) == 0;
}

static char *whole_command_line(struct argument_list arguments)
{
    while (arguments.size_bytes && !arguments.bytes[arguments.size_bytes - 1])
        arguments.size_bytes--;
    if (!arguments.size_bytes)
        return NULL;
    char *line =
        memcpy(xcalloc(arguments.size_bytes + 1, 1), arguments.bytes, arguments.size_bytes);
    for (size_t i = 0; i < arguments.size_bytes; i++)
        if (!line[i])
            line[i] = ' ';
    return line;
}

char *title_of_arguments(const char *name, struct argument_list arguments, enum args_choice choice,
                         const struct path_finder *finder)
{
    if (choice != ARGS_SAFE)
        return choice == ARGS_ALL ? whole_command_line(arguments) : NULL;
    struct title_word kept[KEPT_ARGUMENTS];
    size_t count = 0, tried = 0;
    take_argument(&arguments);
    for (const char *before = "", *word;
         count < KEPT_ARGUMENTS && tried++ < TRIED_ARGUMENTS && (word = take_argument(&arguments));
         before = word) {
        const struct title_word part = kept_part(word, before, finder);
        if (part.length && !is_repeated(name, kept, count, part))
            kept[count++] = part;
    }
    if (!count)
        return NULL;
    struct buffer title = {0};
    buffer_bytes(&title, name, strlen(name));
    for (size_t i = 0; i < count; i++) {
        buffer_u8(&title, ' ');
        buffer_bytes(&title, kept[i].start, kept[i].length);
    }
    buffer_u8(&title, 0);
    return (char *)title.items;
}

/* ---- Titles that processes set for themselves ---- */

static uint64_t key_of_word(uint64_t address, const char *word, size_t length)
{
    return hash_bytes(word, length) + hash_u64(address);
}

static void remember(struct argument_words *words, uint64_t key)
{
    if (words->recent.count >= WORDS_PER_GENERATION) {
        map_fini(&words->older);
        *words = (struct argument_words){.older = words->recent};
    }
    map_set(&words->recent, key, true);
}

static bool was_argument(struct argument_words *words, uint64_t address, const char *word)
{
    const uint64_t key = key_of_word(address, word, strlen(word));
    if (!map_get(&words->recent, key) && !map_get(&words->older, key))
        return false;
    remember(words, key);
    return true;
}

/* The first word is the program, and an option ends a title anyway. */
void argument_words_add(struct argument_words *words, uint64_t address,
                        struct argument_list arguments)
{
    size_t count = 0;
    for (const char *next; count < REMEMBERED_WORDS_EACH && (next = take_argument(&arguments));)
        for (size_t length; count < REMEMBERED_WORDS_EACH && *(next += strspn(next, " "));
             next += length) {
            length = strcspn(next, " ");
            if (*next != '-' && count++)
                remember(words, key_of_word(address, next, length));
        }
}

void argument_words_fini(struct argument_words *words)
{
    map_fini(&words->recent);
    map_fini(&words->older);
}

/*
 * Some programs join their arguments with spaces, in place, which leaves the length as it was. The
 * colon of setproctitle(3) tells a title that has this length by chance.
 */
bool is_own_title(const char *first, uint64_t size_bytes)
{
    const char *space = strchr(first, ' ');
    if (!space || space == first)
        return false;
    const size_t length = strlen(first);
    const bool may_be_joined = length + 1 == size_bytes || length + 1 >= FIRST_ARGUMENT_BYTES;
    return space[-1] == ':' || first[length - 1] == ' ' || !may_be_joined;
}

/* An option, an assignment, a URL or "user:password@host". */
static bool looks_like_argument(const char *word)
{
    const char *bare = word + strspn(word, "([{<'\""), *at = strrchr(word, '@');
    return (*bare == '-' && bare[1]) || strchr(word, '=') || strstr(word, "://") ||
           (at && memchr(word, ':', (size_t)(at - word)));
}

static bool looks_like_path(const char *word)
{
    const char *bare = word + strspn(word, "([{<'\"");
    return bare[strspn(bare, ".~")] == '/';
}

/* A server's title often goes on with its command line, as nginx's does, and is cut there. */
char *title_of_own(const char *first, uint64_t address, enum args_choice choice,
                   struct argument_words *words)
{
    char text[FIRST_ARGUMENT_BYTES] = "", *rest = NULL;
    memcpy(text, first, strnlen(first, sizeof(text) - 1));
    struct buffer title = {0};
    size_t count = 0;
    for (const char *word = strtok_r(text, " ", &rest); word && choice != ARGS_NONE;
         word = strtok_r(NULL, " ", &rest), count++) {
        const bool is_path = looks_like_path(word);
        if (choice == ARGS_SAFE && (looks_like_argument(word) ||
                                    (count && (is_path || was_argument(words, address, word)))))
            break;
        const struct title_word kept = choice == ARGS_SAFE && is_path
                                           ? base_name(word)
                                           : (struct title_word){word, strlen(word)};
        buffer_bytes(&title, " ", count > 0);
        buffer_bytes(&title, kept.start, kept.length);
    }
    buffer_u8(&title, 0);
    if (count < 2)
        vec_fini(&title);
    return (char *)title.items;
}

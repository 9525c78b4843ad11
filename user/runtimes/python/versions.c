#include "runtimes/python/versions.h"

#include <string.h>

#define RELEASE_CANDIDATE 0xc /* from which on the layout is fixed */

#define FRAME_OBJECTS                                                                          \
    .runtime_key = 588, .runtime_gil = 352, .interpreter_collecting = 816, .thread_id = 176,   \
    .thread_frame = 24, .frame_previous = 24, .frame_code = 32, .entries = PYTHON_ENTRIES_ALL, \
    .code_line = 40, .code_file = 104, .code_name = 112, .code_qualified_name = 112,           \
    .ascii_text = 48, .wide_text = 72
#define SHIMMED_FRAMES                                                                        \
    .frame_previous = 8, .frame_code = 0, .entries = PYTHON_ENTRIES_SHIMMED, .code_line = 68, \
    .code_file = 112, .code_name = 120, .code_qualified_name = 128, .ascii_text = 40,         \
    .wide_text = 56

/* From offsetof in each version's internal headers. The runtime tests check them by running it. */
static const struct python_layout layouts[PYTHON_NEWEST_MINOR + 1] = {
    [9] = {FRAME_OBJECTS},
    [10] = {FRAME_OBJECTS},
    [11] = {.runtime_key = 596,
            .runtime_gil = 360,
            .interpreter_collecting = 848,
            .thread_id = 152,
            .thread_frame = 56,
            .has_cframe = true,
            .cframe_frame = 8,
            .frame_previous = 48,
            .frame_code = 32,
            .frame_entry = 68,
            .entries = PYTHON_ENTRIES_FLAGGED,
            .code_line = 72,
            .code_file = 112,
            .code_name = 120,
            .code_qualified_name = 128,
            .ascii_text = 48,
            .wide_text = 72},
    [12] = {.runtime_key = 1548,
            .interpreter_gil = 384,
            .interpreter_collecting = 312,
            .thread_id = 136,
            .thread_frame = 56,
            .has_cframe = true,
            .frame_entry = 70,
            SHIMMED_FRAMES},
    [13] = {.runtime_key = 2164,
            .interpreter_gil = 16,
            .interpreter_collecting = 7600,
            .thread_id = 152,
            .thread_frame = 72,
            .frame_entry = 70,
            SHIMMED_FRAMES},
    [14] = {.runtime_key = 2340,
            .interpreter_gil = 16,
            .interpreter_collecting = 7600,
            .thread_id = 152,
            .thread_frame = 72,
            .frame_entry = 74,
            SHIMMED_FRAMES},
};

const struct python_layout *python_layout_of(uint32_t minor)
{
    return minor >= PYTHON_OLDEST_MINOR && minor <= PYTHON_NEWEST_MINOR ? &layouts[minor] : NULL;
}

enum export {
    EXPORT_RUNTIME,
    EXPORT_EVALUATE,
    EXPORT_COLLECT,
    EXPORT_VERSION, /* from 3.11 on */
    EXPORT_SINCE_3_10,
    EXPORT_SINCE_3_9,
    EXPORT_FREE_THREADED,
    EXPORT_DEBUG,
    EXPORTS
};

static bool note_export(void *context, const struct runtime_symbol *symbol)
{
    static const char *const names[EXPORTS] = {
        [EXPORT_RUNTIME] = "_PyRuntime",
        [EXPORT_EVALUATE] = "_PyEval_EvalFrameDefault",
        [EXPORT_COLLECT] = "PyGC_Collect",
        [EXPORT_VERSION] = "Py_Version",
        [EXPORT_SINCE_3_10] = "PyIter_Send",
        [EXPORT_SINCE_3_9] = "PyCMethod_New",
        [EXPORT_FREE_THREADED] = "_Py_DecRefShared",
        [EXPORT_DEBUG] = "_Py_NegativeRefcount",
    };
    uint64_t *addresses = context;
    for (size_t i = 0; i < EXPORTS; i++)
        if (strcmp(symbol->name, names[i]) == 0)
            addresses[i] = symbol->address;
    return true;
}

static bool goes_on_looking(void *found, const struct runtime_symbol *symbol)
{
    return !(*(bool *)found = strcmp(symbol->name, "PyGC_Collect") == 0);
}

/* Extension modules need the interpreter's exports, so a program that embeds it keeps them too. */
bool python_is_interpreter(const struct runtime_file *file)
{
    bool found = false;
    runtime_each_symbol(file, ".dynsym", goes_on_looking, &found);
    return found;
}

/* Finds the image's parts, and gives the number at `version_address`, or 0. */
static uint32_t read_segments(const struct runtime_file *file, struct python_image *image,
                              uint64_t version_address)
{
    uint32_t version = 0;
    GElf_Phdr header;
    for (int i = 0; elf_program_header(file->elf, i, &header); i++) {
        const uint64_t start = header.p_vaddr + file->bias;
        const struct address_range range = {start, start + header.p_filesz};
        if (header.p_type == PT_GNU_EH_FRAME)
            image->function_table = start;
        if (header.p_type != PT_LOAD)
            continue;
        if (image->evaluate - start < header.p_filesz) {
            image->code = range;
            image->code_bias = start - header.p_offset;
        }
        if (header.p_flags & PF_W && header.p_filesz > image->data.end - image->data.start)
            image->data = range;
        if (version_address && version_address - start < header.p_filesz)
            elf_file_read(file->elf, version_address - start + header.p_offset, &version,
                          sizeof(version));
    }
    return version;
}

static bool uses_glibc(const struct runtime_file *file)
{
    static const char name[] = "libc.so.6";
    const Elf_Data *names = elf_read_section(elf_find_section(file->elf, ".dynstr")).data;
    return names && memmem(names->d_buf, names->d_size, name, sizeof(name));
}

bool python_identify(const struct runtime_file *file, struct python_image *image, struct error *why)
{
    static const char *const own_files[] = {"python", "libpython", "platform-python", NULL};
    uint64_t exports[EXPORTS] = {0};
    runtime_each_symbol(file, ".dynsym", note_export, exports);
    *image = (struct python_image){.process.runtime_address = exports[EXPORT_RUNTIME],
                                   .module = file->module,
                                   .is_embedded = !starts_with_any(file->name, own_files),
                                   .evaluate = exports[EXPORT_EVALUATE],
                                   .collect = exports[EXPORT_COLLECT]};
    const uint32_t version = read_segments(file, image, exports[EXPORT_VERSION]);
    uint32_t minor = exports[EXPORT_SINCE_3_10] ? 10 : exports[EXPORT_SINCE_3_9] ? 9 : 0;
    if (exports[EXPORT_VERSION])
        minor = version >> 24 == 3 && (version >> 4 & 0xf) >= RELEASE_CANDIDATE
                    ? version >> 16 & 0xff
                    : 0;
    const struct python_layout *layout = python_layout_of(minor);
    const char *problem = NULL;
    if (!layout || !exports[EXPORT_RUNTIME] || !image->code.end)
        problem = "no release of Python 3.9 to 3.14";
    else if (exports[EXPORT_FREE_THREADED])
        problem = "a free-threaded build of Python";
    else if (exports[EXPORT_DEBUG])
        problem = "a debug build of Python";
    else if (!uses_glibc(file))
        problem = "a build of Python without glibc";
    if (problem)
        error_format(why, "%.64s is %s", file->name, problem);
    else
        image->process.layout = *layout;
    return !problem;
}

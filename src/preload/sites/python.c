#include "preload/sites/python.h"

#include "preload/sites/interpreter.h"
#include "preload/sites/peek.h"
#include "preload/sites/python_code.h"
#include "preload/sites/writer.h"

#define MOST_FRAMES 200

/* In 3.14 the lowest bits of a frame's reference to its code say how it is counted. */
#define TAG_BITS 3

static struct python_place places[MOST_FRAMES];

static uintptr_t read_word(uintptr_t address, bool is_risky)
{
    return is_risky ? peek_word(address) : *(const uintptr_t *)address;
}

static bool is_entry(uintptr_t frame, bool is_risky)
{
    const struct python_layout *layout = interpreter.layout;
    size_t within = layout->frame_mark % sizeof(uintptr_t);
    return !layout->frame_mark ||
           (uint8_t)(read_word(frame + layout->frame_mark - within, is_risky) >> 8 * within) >=
               layout->entry_mark;
}

static struct python_place read_place(uintptr_t frame, bool is_risky)
{
    const struct python_layout *layout = interpreter.layout;
    return (struct python_place){
        .code = read_word(frame + layout->frame_code, is_risky) & ~(uintptr_t)TAG_BITS,
        .position = read_word(frame + layout->frame_position, is_risky),
        .copy = layout->frame_copy ? (uint32_t)read_word(frame + layout->frame_copy, is_risky) : 0,
    };
}

/*
 * Each run of the interpreter's loop leaves something on the native stack, which gives its frames
 * their place among the native ones: a CFrame, or from 3.12 on an entry frame that runs no code.
 */
static void read_places(struct walk *walk, uintptr_t state, bool is_risky)
{
    const struct python_layout *layout = interpreter.layout;
    uintptr_t call = layout->thread_call ? read_word(state + layout->thread_call, is_risky) : 0;
    uintptr_t frame = layout->thread_frame ? read_word(state + layout->thread_frame, is_risky)
                      : call               ? read_word(call + layout->call_frame, is_risky)
                                           : 0;
    /* The frames of 3.10 are objects, which finalization leaves alone. */
    is_risky &= layout->minor > 10 || !interpreter.is_proven;
    size_t placed = 0;
    for (size_t steps = 0; frame && walk->count < MOST_FRAMES && steps < WALK_MOST_FRAMES;
         steps++) {
        bool ends_run = is_entry(frame, is_risky), is_marker = ends_run && layout->minor >= 12;
        if (!is_marker) {
            places[walk->count] = read_place(frame, is_risky);
            walk->frames[walk->count++] = (struct walked_frame){.place = UINTPTR_MAX};
        }
        for (; ends_run && placed < walk->count; placed++)
            walk->frames[placed].place = is_marker ? frame : call;
        if (ends_run && !is_marker && peek_is_on_stack(call, UINT8_MAX))
            call = peek_word(call + layout->call_previous);
        frame = read_word(frame + layout->frame_previous, is_risky);
    }
    walk->is_cut = frame != 0;
    /* What is left of a run that was cut lies right outside the last whole one. */
    for (; placed < walk->count; placed++)
        walk->frames[placed].place = placed ? walk->frames[placed - 1].place : UINTPTR_MAX;
}

/*
 * Finalization never releases the code of a daemon thread's frames. But from 3.12 on it may free
 * the names all the same, and a free-threaded build does not count a frame's reference to its code.
 */
static enum python_risk risk_to_code(void)
{
    const struct python_layout *layout = interpreter.layout;
    if (!interpreter.is_proven && !peek_is_forbidden())
        return PYTHON_RISKS_ALL;
    if (peek_is_main_thread() || layout->minor < 12)
        return PYTHON_RISKS_NOTHING;
    return layout->object_type > sizeof(uintptr_t) ? PYTHON_RISKS_ALL : PYTHON_RISKS_NAMES;
}

static bool name_places(struct walk *walk)
{
    enum python_risk risk = risk_to_code();
    size_t kept = 0;
    for (size_t i = 0; i < walk->count; i++) {
        walk->frames[kept] = walk->frames[i];
        if (!python_code_add_frame(places[i], risk, &walk->frames[kept].id))
            return false;
        kept += walk->frames[kept].id != 0;
    }
    walk->count = kept;
    return true;
}

bool python_walk(struct walk *walk)
{
    walk->count = walk->is_cut = 0;
    uintptr_t state = interpreter.state;
    if (!state)
        return interpreter.is_running;
    bool is_risky = !interpreter.is_proven || !peek_is_main_thread();
    bool peeks = is_risky && peek(&(char){0}, state, 1);
    if (!peeks && !peek_is_main_thread()) {
        writer_journal->gaps |= peek_is_forbidden() ? JOURNAL_UNREAD_PYTHON : 0;
        return false;
    }
    read_places(walk, state, peeks);
    /* What was copied may have been freed before, but only if finalization has begun. */
    bool makes_sense = !interpreter.is_finalizing() && name_places(walk);
    if (makes_sense && !interpreter.is_finalizing()) {
        interpreter.is_proven |= walk->count > 0;
        return true;
    }
    if (!interpreter.is_proven && !interpreter.is_finalizing() && !(peeks && peek_is_forbidden()))
        interpreter_give_up();
    walk->count = walk->is_cut = 0;
    return false;
}

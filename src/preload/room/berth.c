#include "preload/room/berth.h"

#include "preload/device.h"
#include "preload/room/state.h"

#include <stdio.h>
#include <string.h>

#define EXCHANGE(a, b)          \
    do {                        \
        __auto_type kept = (a); \
        (a) = (b);              \
        (b) = kept;             \
    } while (0)

bool room_any_parked(void)
{
    for (int gpu = 0; gpu < device_count; gpu++)
        if (room.books.usage[gpu].parked > 0)
            return true;
    return false;
}

bool berth_is_parked(void)
{
    room_lock();
    bool parked = room_any_parked();
    room_unlock();
    return parked;
}

void berth_note_parked(const uint64_t needs[MAX_GPUS])
{
    room_lock();
    for (int gpu = 0; gpu < device_count; gpu++) {
        room.books.usage[gpu].parked = needs[gpu];
        room.books.gpus[gpu].room =
            0; /* it was granted for extents, with less care than a wake needs */
    }
    room_new_ask();
    room_publish_and_unlock();
}

bool berth_has_room(void)
{
    bool enough = true;
    room_lock();
    for (int gpu = 0; gpu < device_count; gpu++)
        enough &= room.books.gpus[gpu].room >= room.books.usage[gpu].parked;
    room_unlock();
    return enough;
}

void berth_note_woken(void)
{
    room_lock();
    for (int gpu = 0; gpu < device_count; gpu++) {
        room.books.gpus[gpu].room =
            less_u64(room.books.gpus[gpu].room, room.books.usage[gpu].parked);
        room.books.usage[gpu].parked = 0;
    }
    room.landing = true;
    room_publish_and_unlock();
}

void berth_exchange(int a, int b)
{
    room_lock();
    EXCHANGE(room.seats[a], room.seats[b]);
    EXCHANGE(room.figures.gpus[a], room.figures.gpus[b]);
    /* Grants stay with the card, and their room is of no use there any more. */
    EXCHANGE(room.books.gpus[a].granted, room.books.gpus[b].granted);
    room.books.gpus[a].room = room.books.gpus[b].room = 0;
    room_new_ask();
    room_publish_and_unlock();
}

void berth_begin_move(const char *failure)
{
    room_lock();
    room.moving = true;
    (void)snprintf(room.move_failure, sizeof(room.move_failure), "%s", failure);
    room_unlock();
}

void berth_fail_move(const char *why)
{
    room_lock();
    (void)snprintf(room.move_failure, sizeof(room.move_failure), "%s", why);
    room_unlock();
}

bool berth_is_moving(void)
{
    room_lock();
    bool moving = room.moving;
    room_unlock();
    return moving;
}

void berth_drop_anchor(enum wire_anchor anchor)
{
    room_lock();
    if (!room.lasting_anchor) {
        room.lasting_anchor = anchor;
        room_publish();
    }
    room_unlock();
}

static enum wire_anchor find_anchor(void)
{
    enum wire_anchor anchor = room.imports > 0 ? WIRE_ANCHOR_SHARED : room.lasting_anchor;
    for (int gpu = 0; gpu < device_count && !anchor; gpu++)
        anchor = room.books.gpus[gpu].fixed       ? WIRE_ANCHOR_SHARED
                 : room.books.usage[gpu].unlisted ? WIRE_ANCHOR_MANAGED
                 : room.books.gpus[gpu].spilled   ? WIRE_ANCHOR_ON_HOST
                                                  : WIRE_NO_ANCHOR;
    return anchor;
}

void berth_end_move(void)
{
    if (room.move_failure[0]) {
        room.books.failed_moves++;
        memcpy(room.books.detail, room.move_failure, sizeof(room.books.detail));
    } else {
        room.books.moves++;
    }
    room.moving = false;
}

void berth_update(void)
{
    room.books.anchor = find_anchor();
    if (room.moving && !room_any_swapped() && !room.landing)
        berth_end_move();
}

const struct wire_report *berth_to_wire(struct wire_report *scratch)
{
    bool parked = room_any_parked(), has_moved = false;
    for (int gpu = 0; gpu < device_count; gpu++)
        has_moved |= room.seats[gpu] != gpu;
    if (!parked && !has_moved)
        return &room.books;
    *scratch = room.books;
    for (int gpu = 0; gpu < device_count; gpu++) {
        scratch->gpus[room.seats[gpu]] = room.books.gpus[gpu];
        scratch->usage[room.seats[gpu]] = room.books.usage[gpu];
        if (parked)
            scratch->gpus[room.seats[gpu]].contexts = 0;
    }
    return scratch;
}

void berth_from_wire(const struct wire_message *message, struct wire_message *own)
{
    const union wire_payload *told = &message->as;
    *own = *message;
    if (message->type == WIRE_FIGURES)
        own->as.figures.refused = own->as.figures.guarded = 0;
    for (int gpu = 0; gpu < device_count; gpu++) {
        unsigned seat = room.seats[gpu];
        if (message->type == WIRE_GRANT) {
            own->as.grant.bytes[gpu] = told->grant.bytes[seat];
        } else if (message->type == WIRE_ORDER) {
            own->as.order.bytes[gpu] = told->order.bytes[seat];
            own->as.order.overhead[gpu] = told->order.overhead[seat];
            own->as.order.from = told->order.from == seat ? (uint16_t)gpu : own->as.order.from;
            own->as.order.to = told->order.to == seat ? (uint16_t)gpu : own->as.order.to;
        } else if (message->type == WIRE_FIGURES) {
            own->as.figures.gpus[gpu] = told->figures.gpus[seat];
            own->as.figures.refused |= (told->figures.refused >> seat & 1) << gpu;
            own->as.figures.guarded |= (told->figures.guarded >> seat & 1) << gpu;
        }
    }
}

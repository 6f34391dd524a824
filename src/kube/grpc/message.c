#include "kube/grpc/message.h"

#include "common/units.h"

#include <endian.h>
#include <stdarg.h>
#include <stdio.h>

struct __attribute__((packed)) prefix {
    uint8_t compressed;
    uint32_t size; /* big-endian */
};

bool grpc_fail(struct grpc_status *status, enum grpc_code code, const char *format, ...)
{
    if (status->code != GRPC_OK)
        return false;
    status->code = code;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(status->text, sizeof(status->text), format, arguments);
    va_end(arguments);
    return false;
}

bool grpc_fail_for_memory(struct grpc_status *status)
{
    return grpc_fail(status, GRPC_RESOURCE_EXHAUSTED, "out of memory");
}

static bool check_size(size_t size, struct grpc_status *status)
{
    return size <= GRPC_LARGEST_MESSAGE ||
           grpc_fail(status, GRPC_RESOURCE_EXHAUSTED, "a message of %zu bytes is larger than %s",
                     size, units_size(GRPC_LARGEST_MESSAGE).text);
}

bool grpc_message_write(struct evbuffer *out, const ProtobufCMessage *message,
                        struct grpc_status *status)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    if (!check_size(size, status))
        return false;
    size_t whole = sizeof(struct prefix) + size;
    struct evbuffer_iovec space;
    if (evbuffer_reserve_space(out, (ev_ssize_t)whole, &space, 1) != 1)
        return grpc_fail_for_memory(status);
    struct prefix *prefix = space.iov_base;
    *prefix = (struct prefix){.size = htobe32((uint32_t)size)};
    protobuf_c_message_pack(message, (uint8_t *)(prefix + 1));
    space.iov_len = whole;
    return evbuffer_commit_space(out, &space, 1) == 0 || grpc_fail_for_memory(status);
}

static bool peek_prefix(struct evbuffer *in, struct prefix *prefix)
{
    return evbuffer_copyout(in, prefix, sizeof(*prefix)) == sizeof(*prefix);
}

bool grpc_message_collect(struct evbuffer *in, const uint8_t *piece, size_t size,
                          struct grpc_status *status)
{
    if (evbuffer_add(in, piece, size) != 0)
        return grpc_fail_for_memory(status);
    struct prefix prefix;
    if (!peek_prefix(in, &prefix))
        return true;
    if (prefix.compressed)
        return grpc_fail(status, GRPC_UNIMPLEMENTED, "compressed messages are not supported");
    if (evbuffer_get_length(in) - sizeof(prefix) > be32toh(prefix.size))
        return grpc_fail(status, GRPC_INTERNAL, "the request holds more than one message");
    return check_size(be32toh(prefix.size), status);
}

ProtobufCMessage *grpc_message_read(struct evbuffer *in, const ProtobufCMessageDescriptor *type,
                                    struct grpc_status *status)
{
    struct prefix prefix;
    size_t whole = evbuffer_get_length(in);
    const uint8_t *bytes = evbuffer_pullup(in, -1);
    ProtobufCMessage *message = NULL;
    if (!peek_prefix(in, &prefix) || whole - sizeof(prefix) != be32toh(prefix.size))
        grpc_fail(status, GRPC_INTERNAL, "the request ends before its message does");
    else if (!bytes)
        grpc_fail_for_memory(status);
    else
        message =
            protobuf_c_message_unpack(type, NULL, whole - sizeof(prefix), bytes + sizeof(prefix));
    if (!message)
        grpc_fail(status, GRPC_INTERNAL, "the message is not a valid protocol buffer");
    evbuffer_drain(in, whole);
    return message;
}

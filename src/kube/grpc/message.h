/* gRPC's messages, each a flag byte, a length and a protocol buffer, and the status of a call. */
#pragma once

#include "common/base.h"

#include <event2/buffer.h>
#include <protobuf-c/protobuf-c.h>

/* The same as kubelet's own limit. */
#define GRPC_LARGEST_MESSAGE (4 * MIB)
#define GRPC_CONTENT_TYPE "application/grpc"

enum grpc_code {
    GRPC_OK = 0,
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_FAILED_PRECONDITION = 9,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL = 13,
};

struct grpc_status {
    enum grpc_code code;
    char text[256];
};

/* The first failure stays. Returns false. */
bool grpc_fail(struct grpc_status *status, enum grpc_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool grpc_fail_for_memory(struct grpc_status *status);

bool grpc_message_write(struct evbuffer *out, const ProtobufCMessage *message,
                        struct grpc_status *status);

/* Adds a piece of the only message of a request. Fails as soon as it cannot become a valid one. */
bool grpc_message_collect(struct evbuffer *in, const uint8_t *piece, size_t size,
                          struct grpc_status *status);

/* Empties `in`. The caller frees the result with protobuf_c_message_free_unpacked. */
ProtobufCMessage *grpc_message_read(struct evbuffer *in, const ProtobufCMessageDescriptor *type,
                                    struct grpc_status *status);

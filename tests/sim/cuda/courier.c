#include "courier.h"

#include "entry.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int listener = -1, offered;

struct parcel {
    struct iovec data;
    struct msghdr message;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(2 * sizeof(int))];
};

static struct cmsghdr *wrap(struct parcel *parcel, void *data, size_t size, size_t count)
{
    parcel->data = (struct iovec){data, size};
    parcel->message = (struct msghdr){.msg_iov = &parcel->data,
                                      .msg_iovlen = 1,
                                      .msg_control = parcel->control,
                                      .msg_controllen = CMSG_SPACE(count * sizeof(int))};
    return (struct cmsghdr *)parcel->control;
}

bool courier_send(int link, void *data, size_t size, const int *descriptors, size_t count)
{
    struct parcel parcel = {0};
    struct cmsghdr *header = wrap(&parcel, data, size, count);
    *header = (struct cmsghdr){CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(header), descriptors, count * sizeof(int));
    return sendmsg(link, &parcel.message, MSG_NOSIGNAL) > 0;
}

bool courier_receive(int link, void *data, size_t size, int *descriptors, size_t count, int flags)
{
    struct parcel parcel = {0};
    const struct cmsghdr *header = wrap(&parcel, data, size, count);
    if (recvmsg(link, &parcel.message, flags | MSG_CMSG_CLOEXEC) != (ssize_t)size ||
        header->cmsg_type != SCM_RIGHTS || header->cmsg_len != CMSG_LEN(count * sizeof(int)))
        return false;
    memcpy(descriptors, CMSG_DATA(header), count * sizeof(int));
    return true;
}

static void *serve(void *unused)
{
    for (int link; (link = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0; close(link)) {
        struct ucred peer;
        socklen_t size = sizeof(peer);
        if (!getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &size) && peer.uid == geteuid())
            courier_send(link, &(char){0}, 1, &offered, 1);
    }
    return unused;
}

bool courier_offer(int descriptor, struct courier_name *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (listener < 0) {
        int made = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
        if (made < 0)
            return false;
        if (bind(made, (struct sockaddr *)&address, sizeof(sa_family_t)) || listen(made, 64)) {
            close(made);
            return false;
        }
        listener = made;
        offered = descriptor;
        entry_start_thread(serve, NULL);
    }
    if (getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}))
        return false;
    memcpy(name->path, address.sun_path + 1, sizeof(name->path));
    return true;
}

int courier_fetch(const struct courier_name *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path + 1, name->path, sizeof(name->path));
    int descriptor = -1, link = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (link < 0)
        return -1;
    if (!connect(link, (struct sockaddr *)&address, sizeof(sa_family_t) + 1 + sizeof(name->path)))
        courier_receive(link, &(char){0}, 1, &descriptor, 1, 0);
    close(link);
    return descriptor;
}

void courier_forget(void)
{
    if (listener >= 0)
        close(listener);
    listener = -1;
}

/* A libfabric that stands in front of the real one and demands what hardware providers demand. It
 * aborts at the first call that the manual pages forbid under the modes that it reports.
 *
 * Always: registered local buffers, backed pages, virtual addresses, keys of its own choice, contexts
 * of the larger size, refusals with FI_EAGAIN, and completions in any order. STRICT_OFI adds, by word:
 *
 *   endpoint  registrations are bound and enabled     raw      keys are raw, and mapped by the peer
 *   notify    registrations are refreshed             prefix   messages have a prefix
 *   polled    no wait object and no injection         short    no transfer is above 20,000 bytes
 *   messages  no RMA                                  scarce   the program's memory is often refused
 *   verbs     it is listed under that name
 *
 * STRICT_OFI_REAL names the real library. A process has one endpoint, and makes one call at a time. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <rdma/fi_atomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define DEMAND(condition) ((condition) ? (void)0 : violated(__func__, #condition))
#define REAL(function) ((__typeof__(function) *)real_symbol(#function))
/* Keeps an object's table of operations in `real`, and gives the object a copy. */
#define INTERPOSE(table, real)                   \
    do {                                         \
        static __typeof__(real) copy;            \
        copy = real = *(table), (table) = &copy; \
    } while (0)

enum { PREFIX = 24, SHORT = 20000, LONG = 1 << 20, MOST_OPEN = 4096, SERIAL_BITS = 16, PATTERN = 0xc7 };
static const uint64_t MAPPED = 1ULL << 63;

/* For the program under test. */
long strict_long_registrations, strict_open_windows, strict_registered_bytes, strict_mapped_keys;
long strict_injections, strict_reads, strict_writes, strict_atomics;

struct region {
    struct fid_mr outer, *inner;
    const char *start;
    size_t length;
    uint64_t access, key;
    int is_bound, is_enabled, is_fresh, users;
};

static struct operation {
    void *context;
    struct region *region;
    int is_receive;
} operations[MOST_OPEN];

static int operations_end;
static struct fi_ops_fabric real_fabric;
static struct fi_ops_domain real_domain;
static struct fi_ops_mr real_mr;
static struct fi_ops real_domain_fid, real_ep_fid;
static struct fi_ops_cq real_cq;
static struct fi_ops_msg real_msg;
static struct fi_ops_rma real_rma;
static struct fi_ops_atomic real_atomic;
static size_t inject_size;

static void violated(const char *function, const char *demand) {
    fprintf(stderr, "strict libfabric: %s demands %s\n", function, demand);
    abort();
}

static int is(const char *word) { return getenv("STRICT_OFI") && strstr(getenv("STRICT_OFI"), word); }
static size_t prefix(void) { return is("prefix") ? PREFIX : 0; }

static void *real_symbol(const char *name) {
    static void *library;
    const char *path = getenv("STRICT_OFI_REAL");
    if (!library) library = dlopen(path ? path : "libfabric.so.1", RTLD_NOW);
    DEMAND(library);
    return dlsym(library, name);
}

static unsigned chance(unsigned among) {
    static unsigned seed = 1;
    return (unsigned)rand_r(&seed) % among;
}

/* Registrations */

static int close_region(struct fid *fid) {
    struct region *region = (struct region *)fid;
    DEMAND(region->users == 0);
    int status = fi_close(&region->inner->fid);
    strict_open_windows -= !!(region->access & FI_REMOTE_WRITE), strict_registered_bytes -= (long)region->length;
    free(memset(region, 0, sizeof *region));
    return status;
}

static int bind_region(struct fid *fid, struct fid *other, uint64_t flags) {
    DEMAND(is("endpoint") && other->fclass == FI_CLASS_EP && flags == 0);
    ((struct region *)fid)->is_bound = 1;
    return 0;
}

static int control_region(struct fid *fid, int command, void *argument) {
    struct region *region = (struct region *)fid;
    if (command == FI_ENABLE) {
        DEMAND(region->is_bound);
        region->is_enabled = 1, region->outer.key = is("raw") ? FI_KEY_NOTAVAIL : region->key;
    } else if (command == FI_REFRESH) {
        const struct fi_mr_attr *attr = &((struct fi_mr_modify *)argument)->attr;
        DEMAND(attr->iov_count == 1 && attr->mr_iov->iov_base == region->start);
        region->is_fresh = attr->mr_iov->iov_len == region->length;
    } else {
        struct fi_mr_raw_attr *attr = argument;
        const uint64_t raw[] = {region->key, ~region->key};
        DEMAND(command == FI_GET_RAW_MR && region->is_enabled && region->is_fresh && *attr->key_size >= sizeof raw);
        *attr->base_addr = (uintptr_t)region->start;
        memcpy(attr->raw_key, raw, *attr->key_size = sizeof raw);
    }
    return 0;
}

static int is_backed(const char *start, size_t length) {
    uintptr_t size = (uintptr_t)getpagesize();
    unsigned char state;
    for (uintptr_t page = (uintptr_t)start & -size; page < (uintptr_t)start + length; page += size)
        if (mincore((void *)page, size, &state) || !(state & 1)) return 0;
    return 1;
}

/* The real provider counts from 0, so a key carries the address at which its region starts. */
static int register_region(struct fid *domain, const void *start, size_t length, uint64_t access, uint64_t offset,
                           uint64_t requested_key, uint64_t flags, struct fid_mr **mr, void *context) {
    static struct fi_ops ops = {.size = sizeof ops, .close = close_region, .bind = bind_region, .control = control_region};
    static unsigned serial;
    (void)requested_key;
    DEMAND(length > 0 && offset == 0 && flags == 0 && is_backed(start, length));
    if (is("scarce") && !(access & FI_RECV) && chance(2)) return -FI_ENOMEM;
    uint64_t key = (uintptr_t)start << SERIAL_BITS | (++serial & ((1 << SERIAL_BITS) - 1));
    struct region *region = malloc(sizeof *region);
    *region = (struct region){.start = start, .length = length, .access = access, .key = key};
    region->is_enabled = !is("endpoint"), region->is_fresh = !is("notify");
    region->outer = (struct fid_mr){{FI_CLASS_MR, context, &ops}, region, is("raw") || is("endpoint") ? FI_KEY_NOTAVAIL : key};
    DEMAND(!real_mr.reg(domain, start, length, access, 0, key, 0, &region->inner, context));
    strict_long_registrations += length >= LONG;
    strict_open_windows += !!(access & FI_REMOTE_WRITE), strict_registered_bytes += (long)length;
    *mr = &region->outer;
    return 0;
}

static int control_domain(struct fid *fid, int command, void *argument) {
    if (command == FI_MAP_RAW_MR) {
        struct fi_mr_map_raw *map = argument;
        uint64_t raw[2];
        DEMAND(map->key_size == sizeof raw);
        memcpy(raw, map->raw_key, sizeof raw);
        DEMAND(raw[0] == ~raw[1] && map->base_addr == raw[0] >> SERIAL_BITS);
        *map->key = raw[0] | MAPPED, strict_mapped_keys++;
    } else if (command == FI_UNMAP_KEY) {
        DEMAND(*(uint64_t *)argument & MAPPED && strict_mapped_keys-- > 0);
    } else {
        return real_domain_fid.control(fid, command, argument);
    }
    return 0;
}

static void check_local(const void *start, size_t length, const struct region *region, uint64_t access) {
    DEMAND(region && region->outer.mem_desc == region && region->is_enabled && region->is_fresh);
    DEMAND(region->access & access);
    DEMAND(region->start <= (char *)start && (char *)start + length <= region->start + region->length);
    DEMAND(!is("short") || length <= SHORT + prefix());
}

static void translate(uint64_t *address, uint64_t *key) {
    DEMAND(*key != FI_KEY_NOTAVAIL && !(*key & MAPPED) == !is("raw"));
    *key &= ~MAPPED;
    DEMAND(*key >> SERIAL_BITS && *address >= *key >> SERIAL_BITS);
    *address -= *key >> SERIAL_BITS;
}

/* Contexts and completions */

static struct operation *find(const void *context) {
    for (int at = 0; at < operations_end; at++)
        if (operations[at].context == context) return operations + at;
    return NULL;
}

static int is_refused(void) { return chance(8) == 0; }

/* Takes over the context of an operation that the real provider has answered with `status`. */
static ssize_t begin(ssize_t status, void *context, struct region *region, int is_receive) {
    DEMAND(context && !find(context) && operations_end < MOST_OPEN);
    if (status) return status;
    operations[operations_end++] = (struct operation){context, region, is_receive};
    memset(context, PATTERN, sizeof(struct fi_context2));
    region->users++;
    return 0;
}

/* Returns whether it was a receive. */
static int end(const unsigned char *context) {
    struct operation *operation = find(context);
    DEMAND(operation);
    for (size_t at = 0; at < sizeof(struct fi_context2); at++) DEMAND(context[at] == PATTERN);
    struct operation ended = *operation;
    *operation = operations[--operations_end];
    ended.region->users--;
    return ended.is_receive;
}

static ssize_t read_queue(struct fid_cq *cq, void *buffer, size_t most) {
    struct fi_cq_msg_entry *entries = buffer;
    ssize_t count = real_cq.read(cq, buffer, most), more;
    if (count > 0 && (size_t)count < most && (more = real_cq.read(cq, entries + count, most - (size_t)count)) > 0) count += more;
    for (ssize_t at = 0; at < count; at++) {
        struct fi_cq_msg_entry entry = entries[at], *other = entries + chance((unsigned)at + 1);
        if (end(entry.op_context)) entry.len += prefix();
        entries[at] = *other, *other = entry;
    }
    return count;
}

static ssize_t read_error(struct fid_cq *cq, struct fi_cq_err_entry *error, uint64_t flags) {
    ssize_t count = real_cq.readerr(cq, error, flags);
    if (count > 0 && error->op_context) end(error->op_context);
    return count;
}

/* Transfers */

static ssize_t receive(struct fid_ep *ep, void *start, size_t length, void *desc, fi_addr_t from, void *context) {
    check_local(start, length, desc, FI_RECV);
    if (is_refused()) return -FI_EAGAIN;
    memset(start, PATTERN, prefix());
    return begin(real_msg.recv(ep, (char *)start + prefix(), length - prefix(), NULL, from, context), context, desc, 1);
}

static ssize_t send_message(struct fid_ep *ep, const void *start, size_t length, void *desc, fi_addr_t to, void *context) {
    check_local(start, length, desc, FI_SEND);
    if (is_refused()) return -FI_EAGAIN;
    memset((void *)start, PATTERN, prefix());
    return begin(real_msg.send(ep, (char *)start + prefix(), length - prefix(), NULL, to, context), context, desc, 0);
}

static ssize_t inject(struct fid_ep *ep, const void *start, size_t length, fi_addr_t to) {
    DEMAND(length - prefix() <= inject_size);
    strict_injections++;
    return is_refused() ? -FI_EAGAIN : real_msg.inject(ep, (char *)start + prefix(), length - prefix(), to);
}

static ssize_t access_memory(struct fid_ep *ep, const struct fi_msg_rma *given, uint64_t flags, uint64_t access) {
    struct fi_msg_rma message = *given;
    struct fi_rma_iov remote = *message.rma_iov;
    DEMAND(message.iov_count == 1 && message.rma_iov_count == 1 && remote.len == message.msg_iov->iov_len);
    check_local(message.msg_iov->iov_base, remote.len, *message.desc, access);
    translate(&remote.addr, &remote.key);
    message.rma_iov = &remote, message.desc = (void *[]){NULL};
    if (is_refused()) return -FI_EAGAIN;
    ssize_t status = (access == FI_READ ? real_rma.readmsg : real_rma.writemsg)(ep, &message, flags);
    *(access == FI_READ ? &strict_reads : &strict_writes) += !status;
    return begin(status, message.context, *given->desc, 0);
}

static ssize_t read_memory(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags) {
    return access_memory(ep, message, flags, FI_READ);
}

static ssize_t write_memory(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags) {
    DEMAND(flags & FI_DELIVERY_COMPLETE);
    return access_memory(ep, message, flags, FI_WRITE);
}

/* Without `result` it only writes, and without `expected` it does not compare. */
static ssize_t combine(struct fid_ep *ep, const struct fi_msg_atomic *given, const struct fi_ioc *expected,
                       void **expected_desc, size_t expected_count, struct fi_ioc *result, void **result_desc,
                       size_t result_count, uint64_t flags) {
    static const size_t SIZES[] = {1, 1, 2, 2, 4, 4, 8, 8, 4, 8};
    struct fi_msg_atomic message = *given;
    struct fi_rma_ioc remote = *message.rma_iov;
    size_t width = SIZES[message.datatype], length = remote.count * width, most = 0;
    DEMAND(!(expected ? real_atomic.compwritevalid : result ? real_atomic.readwritevalid : real_atomic.writevalid)(
        ep, message.datatype, message.op, &most));
    DEMAND(remote.count <= most && remote.addr % width == 0 && (result || flags & FI_DELIVERY_COMPLETE));
    check_local(message.msg_iov->addr, length, *message.desc, FI_WRITE);
    if (expected) check_local(expected->addr, length, *expected_desc, FI_WRITE);
    if (result) check_local(result->addr, length, *result_desc, FI_READ);
    translate(&remote.addr, &remote.key);
    void **none = (void *[]){NULL};
    message.rma_iov = &remote, message.desc = none;
    if (is_refused()) return -FI_EAGAIN;
    ssize_t status = expected ? real_atomic.compwritemsg(ep, &message, expected, none, expected_count, result, none, result_count, flags)
                     : result ? real_atomic.readwritemsg(ep, &message, result, none, result_count, flags)
                              : real_atomic.writemsg(ep, &message, flags);
    strict_atomics += !status;
    return begin(status, message.context, *given->desc, 0);
}

static ssize_t fetch(struct fid_ep *ep, const struct fi_msg_atomic *message, struct fi_ioc *result, void **desc,
                     size_t count, uint64_t flags) {
    return combine(ep, message, NULL, NULL, 0, result, desc, count, flags);
}

static ssize_t update(struct fid_ep *ep, const struct fi_msg_atomic *message, uint64_t flags) {
    return fetch(ep, message, NULL, NULL, 0, flags);
}

/* Objects */

static int control_endpoint(struct fid *fid, int command, void *argument) {
    struct fid_ep *ep = (struct fid_ep *)fid;
    int status = real_ep_fid.control(fid, command, argument);
    if (status || command != FI_ENABLE) return status;
    INTERPOSE(ep->msg, real_msg);
    ep->msg->recv = receive, ep->msg->send = send_message, ep->msg->inject = inject;
    if (ep->rma) {
        INTERPOSE(ep->rma, real_rma);
        ep->rma->readmsg = read_memory, ep->rma->writemsg = write_memory;
    }
    if (ep->atomic) {
        INTERPOSE(ep->atomic, real_atomic);
        ep->atomic->writemsg = update, ep->atomic->readwritemsg = fetch, ep->atomic->compwritemsg = combine;
    }
    return 0;
}

/* The description as the real provider gave it, in what concerns that provider. */
static struct fi_info *lenient(const struct fi_info *strict) {
    struct fi_info *info = REAL(fi_dupinfo)(strict);
    info->mode = 0, info->ep_attr->msg_prefix_size = 0;
    info->domain_attr->mr_mode = 0, info->domain_attr->mr_key_size = sizeof(uint64_t);
    return info;
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context) {
    int status = real_domain.endpoint(domain, lenient(info), ep, context);
    if (status) return status;
    inject_size = info->tx_attr->inject_size;
    INTERPOSE((*ep)->fid.ops, real_ep_fid);
    (*ep)->fid.ops->control = control_endpoint;
    return 0;
}

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq, void *context) {
    DEMAND(attr->format == FI_CQ_FORMAT_MSG);
    int status = is("polled") && attr->wait_obj != FI_WAIT_NONE ? -FI_ENOSYS : real_domain.cq_open(domain, attr, cq, context);
    if (status) return status;
    INTERPOSE((*cq)->ops, real_cq);
    (*cq)->ops->read = read_queue, (*cq)->ops->readerr = read_error;
    return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain, void *context) {
    int status = real_fabric.domain(fabric, lenient(info), domain, context);
    if (status) return status;
    INTERPOSE((*domain)->ops, real_domain);
    INTERPOSE((*domain)->mr, real_mr);
    INTERPOSE((*domain)->fid.ops, real_domain_fid);
    (*domain)->ops->endpoint = open_endpoint, (*domain)->ops->cq_open = open_queue;
    (*domain)->mr->reg = register_region, (*domain)->fid.ops->control = control_domain;
    return 0;
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context) {
    int status = REAL(fi_fabric)(attr, fabric, context);
    if (status) return status;
    INTERPOSE((*fabric)->ops, real_fabric);
    (*fabric)->ops->domain = open_domain;
    return 0;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints,
               struct fi_info **list) {
    uint64_t mode = FI_CONTEXT2 | (is("prefix") ? FI_MSG_PREFIX : 0);
    int mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | (is("endpoint") ? FI_MR_ENDPOINT : 0) |
                  (is("raw") ? FI_MR_RAW : 0) | (is("notify") ? FI_MR_MMU_NOTIFY : 0);
    if (mode & ~hints->mode || mr_mode & ~hints->domain_attr->mr_mode || (is("messages") && hints->caps & FI_RMA))
        return -FI_ENODATA;
    struct fi_info *asked = lenient(hints);
    int status = REAL(fi_getinfo)(version, node, service, flags, asked, list);
    REAL(fi_freeinfo)(asked);
    for (struct fi_info *info = status ? NULL : *list; info; info = info->next) {
        info->mode = mode, info->ep_attr->msg_prefix_size = prefix(), info->domain_attr->mr_mode = mr_mode;
        if (is("raw")) info->domain_attr->mr_key_size = 2 * sizeof(uint64_t);
        if (is("polled")) info->tx_attr->inject_size = 0;
        if (is("short")) info->ep_attr->max_msg_size = SHORT;
        if (is("verbs")) free(info->fabric_attr->prov_name), info->fabric_attr->prov_name = strdup("verbs;ofi_rxm");
    }
    return status;
}

uint32_t fi_version(void) { return REAL(fi_version)(); }
struct fi_info *fi_dupinfo(const struct fi_info *info) { return REAL(fi_dupinfo)(info); }
void fi_freeinfo(struct fi_info *info) { REAL(fi_freeinfo)(info); }
const char *fi_strerror(int number) { return REAL(fi_strerror)(number); }

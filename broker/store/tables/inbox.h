/* inbox.h: Reads and writes the table of the messages that services have accepted. inbox.proto says
 * what its entries, holders and leases are. Calls block, as database.h describes. */
#pragma once
#include "base/index.h"
#include "broker/store/sql/database.h"
#include "proto/schema.h"

#define INBOX_LEASE_MS 15000
#define INBOX_OPEN_MAX 4096

/* This says who uses the table, and when. */
struct inbox_access {
    const char *owner;
    const PbInboxHolder *holder;
    int64_t now_ms;
};

/* Adds the entry unless its key is known. Gives the stored entry if it is open and the holder has
 * it, and NULL otherwise. Returns -EDQUOT if the owner has too many open entries. */
int database_inbox_add(struct database *database, const struct inbox_access *access,
                       const PbInboxEntry *entry, struct arena *arena, PbInboxEntry **ret_entry);

/* Returns -ESTALE if the holder does not have the entry. Finishing an entry can be repeated. */
int database_inbox_update(struct database *database, const struct inbox_access *access,
                          const PbInboxEntry *entry, bool finishes);

/* Renews the holder's leases. It takes over the entries of the holder's place, and those whose
 * lease ended before `ended_ms`. */
int database_inbox_claim(struct database *database, const struct inbox_access *access,
                         int64_t ended_ms);

/* Adds the holder's open entries to the page, except those whose keys are in `known`. */
int database_inbox_list(struct database *database, const struct inbox_access *access,
                        const struct index *known, struct arena *arena,
                        PbClaimEntriesResponse *page);

/* Removes up to `count_max` of the entries that are past the bounds of inbox.proto. */
int database_inbox_expire(struct database *database, int64_t now_ms, size_t count_max,
                          size_t *ret_count);

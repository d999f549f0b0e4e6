/* state_folder.h: Prepares and locks the state folder that one broker serves.
 *
 *     broker.sock       any user may connect; the gate decides who they are
 *     data/             private to the broker's user
 *         lock          held by the running broker
 *         lineage       see `struct node_identity`
 *         sandgate.db   jobs, tokens and the audit record
 *         spool/        larger input and output */
#pragma once
#include "base/identifier.h"
#include "broker/store/files/spool.h"
#include "proto/error.h"

/* Creates the folders that are missing, and takes the lock. */
int state_folder_take(const char *path, int *ret_lock_fd, struct spool *ret_spool,
                      struct error *error);

char *state_folder_database(const char *path, struct arena *arena);

/* What a broker on a shared store remembers in its state folder from one run to the next. */
struct node_identity {
    char sandbox_store_id[IDENTIFIER_SIZE]; /* Names the sandbox store of the embedded worker. */
    char previous_id[IDENTIFIER_SIZE]; /* The broker that last had the folder; empty if none did. */
};

/* Records that this broker now has the folder, and gives the identity that was stored there. */
int state_folder_succeed(const char *path, const char *broker_id,
                         struct node_identity *ret_node_identity);

/* Fails if the folder is on a network file system, where SQLite's locks do not work. */
int state_folder_check_local(const char *path, struct error *error);

/* Returns the name of the network file system with that statfs type, or NULL for any other type. */
const char *file_system_if_remote(unsigned long type);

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

/* Makes what is missing, and takes the lock. */
int state_folder_take(const char *path, int *ret_lock_fd, struct spool *ret_spool,
                      struct error *error);

char *state_folder_database(const char *path, struct arena *arena);

/* Among the brokers on a shared store, what outlasts one broker's run. */
struct node_identity {
    char sandbox_store_id[IDENTIFIER_SIZE]; /* Of the workers inside 'sandgate serve'. */
    char previous_id[IDENTIFIER_SIZE]; /* The broker that last had the folder; empty if none did. */
};

/* Notes that the folder is now this broker's. */
int state_folder_succeed(const char *path, const char *broker_id,
                         struct node_identity *ret_node_identity);

/* SQLite's locks and shared memory do not work there. */
int state_folder_check_local(const char *path, struct error *error);

/* The name of a network file system with that f_type; NULL for any other. */
const char *file_system_if_remote(unsigned long type);

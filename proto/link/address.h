/* address.h: Parses and checks NNG addresses. */
#pragma once
#include <stdbool.h>

#include "base/string_list.h"
#include "proto/error.h"

#define ADDRESS_IPC "ipc://"
#define ADDRESS_TCP "tcp://"
#define ADDRESS_TLS "tls+tcp://"

/* This is the size of the longest list of addresses, including its NUL. */
#define ADDRESS_LIST_SIZE 4200

/* This holds an address in a form that NNG can use. */
struct address {
    char *url;
    int folder_fd; /* This keeps a shortened socket path valid. It is -1 for other addresses. */
};

/* Prepares an address for NNG. Unix socket paths are limited to 107 bytes, so a longer one is
 * reached through /proc/self/fd. */
int address_init(struct address *address, const char *url, struct error *error);
void address_done(struct address *address);

/* Splits a list of addresses at its commas. It returns at least one address, and never splits a
 * socket's path. */
struct string_list address_list_split(const char *list, struct arena *arena);

/* Reports whether a network address accepts a connection within `wait_ms`. NNG's own dialer would
 * wait for minutes. */
bool address_answers(const char *url, int wait_ms);

/* Returns the port number, or 0 unless the text is a number from 1 to 65535. */
uint16_t port_parse(const char *text);

/* Converts HOST:PORT to a tcp:// address. */
char *address_of_place(const char *place, struct arena *arena);

/* Reports whether the address is tcp://HOST:PORT or tls+tcp://HOST:PORT, with a port from 1 to
 * 65535. */
bool address_is_tcp(const char *url);

/* These return a TCP address's host, without brackets, and its port. They return "" and 0 for any
 * other address. */
char *address_host(const char *url, struct arena *arena);
uint16_t address_port(const char *url);

/* Reports whether a TCP address can be reached only from this host. It does no DNS lookup. */
bool address_is_loopback(const char *url);

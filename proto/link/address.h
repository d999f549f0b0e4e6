/* address.h: Parses and checks NNG addresses. */
#pragma once
#include <stdbool.h>

#include "base/string_list.h"
#include "proto/error.h"

#define ADDRESS_IPC "ipc://"
#define ADDRESS_TCP "tcp://"
#define ADDRESS_TLS "tls+tcp://"

/* The longest list of addresses, with its NUL. */
#define ADDRESS_LIST_SIZE 4200

/* An address in the form that NNG can use. */
struct address {
    char *url;
    int folder_fd; /* Keeps a shortened socket path valid; else -1. */
};

/* Socket paths are limited to 107 bytes, so a longer one is reached through /proc/self/fd. */
int address_init(struct address *address, const char *url, struct error *error);
void address_done(struct address *address);

/* Addresses with commas between. There is always at least one, and a socket's path is never
 * split. */
struct string_list address_list_split(const char *list, struct arena *arena);

/* Whether a network address accepts a connection within that time. NNG would wait for minutes. */
bool address_answers(const char *url, int wait_ms);

/* 0 unless the text is a number from 1 to 65535. */
uint16_t port_parse(const char *text);

/* HOST:PORT as a tcp:// address. */
char *address_of_place(const char *place, struct arena *arena);

/* Whether it is tcp://HOST:PORT or tls+tcp://HOST:PORT, with a port from 1 to 65535. */
bool address_is_tcp(const char *url);

/* The parts of such an address; "" and 0 for any other. The host has no brackets. */
char *address_host(const char *url, struct arena *arena);
uint16_t address_port(const char *url);

/* Whether such an address can be reached only from this host. Looks up no names. */
bool address_is_loopback(const char *url);

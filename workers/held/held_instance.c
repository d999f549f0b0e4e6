#include "workers/held/held_instance.h"

#include <sys/file.h>

#include "base/text.h"

static void parameters_pack(const struct held_instance_parameters *parameters, struct arena *arena,
                            Bytes packed[3])
{
    packed[0] = message_pack(arena, parameters->layout);
    packed[1] = message_pack(arena, parameters->limits);
    packed[2] =
        parameters->network != NULL ? message_pack(arena, parameters->network) : bytes_of("", 0);
}

bool held_instance_has_parameters(const struct held_instance *held,
                                  const struct held_instance_parameters *parameters)
{
    AUTO_ARENA struct arena *arena = arena_new();
    Bytes packed[COUNT_OF(held->parameters)];

    if (held->isolation != parameters->isolation ||
        (held->isolation->features.keeps_processes &&
         !text_equal(held->rights_digest, parameters->rights_digest)))
        return false;
    parameters_pack(parameters, arena, packed);
    for (size_t i = 0; i < COUNT_OF(packed); i++)
        if (!bytes_equal(packed[i], held->parameters[i]))
            return false;
    return true;
}

static void on_listening(void *context, int listener_fd)
{
    proxy_listen(((struct held_instance *)context)->proxy, listener_fd);
}

int held_instance_new(struct proxies *proxies, const char *folder,
                      const struct held_instance_parameters *parameters, struct event *changed,
                      struct held_instance **ret_held, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct isolation *isolation = parameters->isolation;
    struct held_instance *held = arena_take(arena, sizeof(*held));
    struct instance_settings settings = {folder,
                                         parameters->layout,
                                         parameters->limits,
                                         parameters->disk,
                                         .on_listening = on_listening,
                                         .context = held,
                                         .changed = changed,
                                         .rights_digest = parameters->rights_digest};

    proxy_list_ports(parameters->network, settings.ports);
    held->isolation = isolation;
    held->rights_digest = arena_string(arena, parameters->rights_digest);
    held->backend = isolation->backend->held;
    if (held->backend->start(isolation, &settings, &held->instance, error) < 0)
        return -EINVAL;

    held->proxy = proxy_new(proxies, parameters->network);
    held->arena = TAKE_POINTER(arena);
    parameters_pack(parameters, held->arena, held->parameters);
    *ret_held = held;
    return 0;
}

void held_instance_free(struct held_instance *held)
{
    if (held == NULL)
        return;
    held->backend->free(held->instance);
    proxy_release(held->proxy);
    arena_free(held->arena);
}

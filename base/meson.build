base = declare_dependency(
  link_with: static_library(
    'base',
    files(
      'arena.c', 'clock.c', 'file.c', 'identifier.c', 'index.c', 'log.c', 'loop.c', 'mailbox.c',
      'memory.c', 'packet.c', 'program.c', 'text.c', 'units.c',
    ),
    include_directories: root,
    dependencies: [libevent, threads],
    kwargs: library_settings,
  ),
  include_directories: root,
  dependencies: [libevent, threads],
)

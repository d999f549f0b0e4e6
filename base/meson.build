base_headers = declare_dependency(
  include_directories: include_directories('..'),
  dependencies: libevent.partial_dependency(compile_args: true),
)
base_library = static_library(
  'base',
  files(
    'arena.c',
    'cgroup_path.c',
    'child.c',
    'clock.c',
    'file.c',
    'identifier.c',
    'index.c',
    'log.c',
    'loop.c',
    'mailbox.c',
    'memory.c',
    'packet.c',
    'path.c',
    'program.c',
    'relay.c',
    'removal.c',
    'text.c',
    'translation.c',
    'units.c',
    'string_list.c',
    'wait_queue.c',
  ),
  dependencies: base_headers,
  kwargs: library_settings,
)
base = declare_dependency(link_with: base_library, dependencies: [base_headers, libevent, threads])

# Follow it with a name, '@INPUT@' and '@OUTPUT@'.
embed = [python, files('embed.py')]

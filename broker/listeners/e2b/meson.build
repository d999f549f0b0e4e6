e2b_sources = files(
  'core/access.c',
  'core/answer.c',
  'core/input.c',
  'core/request.c',
  'core/sandbox.c',
  'core/saved_memory.c',
  'core/template.c',
  'listener.c',
  'ports.c',
  'routes.c',
)
subdir('control')
subdir('envd')
subdir('interpreter')
subdir('templates')

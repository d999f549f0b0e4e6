# Each sandbox forks the launcher twice, and pays for every mapping that it has.
launcher_is_static = get_option('static_launcher') and get_option('b_sanitize') == 'none'
libseccomp = dependency('libseccomp', static: launcher_is_static)

launcher_library = static_library(
  'launcher',
  files(
    'launcher/census.c',
    'launcher/cgroup_files.c',
    'launcher/cgroup_leaf.c',
    'launcher/family.c',
    'launcher/filter.c',
    'launcher/grafts.c',
    'launcher/host/cgroup_path.c',
    'launcher/host/cgroup_tree.c',
    'launcher/host/delegation.c',
    'launcher/host/ownership.c',
    'launcher/host/user_map.c',
    'launcher/inside/collect.c',
    'launcher/inside/confine.c',
    'launcher/inside/entry.c',
    'launcher/inside/init.c',
    'launcher/inside/landlock.c',
    'launcher/inside/place.c',
    'launcher/lane.c',
    'launcher/network.c',
    'launcher/root.c',
    'launcher/sandbox.c',
    'launcher/scratch.c',
    'launcher/step.c',
    'launcher/watch.c',
  ),
  dependencies: [proto_headers, libseccomp.partial_dependency(compile_args: true)],
  kwargs: library_settings,
)
launcher = declare_dependency(
  link_with: [launcher_library, proto_library, base_library],
  dependencies: [proto_headers, libseccomp, dependency('libprotobuf-c', static: launcher_is_static)],
)
launcher_main = files('launcher/main.c')
# Meson's own -pie would ask for a dynamic loader.
launcher_linking = launcher_is_static ? {'pie': false, 'c_args': '-fPIE', 'link_args': '-static-pie'} : {}

workers = declare_dependency(
  link_with: static_library(
    'workers',
    files(
      'capture.c',
      'diagnosis.c',
      'doctor.c',
      'feed.c',
      'lanes.c',
      'launchers.c',
      'pipe.c',
      'plan.c',
      'preparation.c',
      'session.c',
      'task.c',
      'verdict.c',
      'worker.c',
      'egress/head.c',
      'egress/lookup.c',
      'egress/passage.c',
      'egress/proxy.c',
      'inline/inline.c',
      'profile/layout.c',
      'profile/outfit.c',
    ),
    custom_target(
      'inline_runner',
      input: 'inline/runner.py',
      output: 'inline_runner.c',
      command: [python, files('inline/embed.py'), 'inline_runner', '@INPUT@', '@OUTPUT@'],
    ),
    dependencies: authz,
    kwargs: library_settings,
  ),
  dependencies: authz,
)
worker_main = files('main.c')

# Each sandbox forks the launcher twice, and pays for every mapping that it has.
launcher_is_static = get_option('static_launcher') and get_option('b_sanitize') == 'none'
libseccomp = dependency('libseccomp', static: launcher_is_static)
libpcre2 = dependency('libpcre2-8', static: launcher_is_static)

launcher_library = static_library(
  'launcher',
  files(
    'launcher/activity.c',
    'launcher/archive/allowance.c',
    'launcher/archive/archive.c',
    'launcher/archive/attributes.c',
    'launcher/archive/checkpoint.c',
    'launcher/archive/restore.c',
    'launcher/archive/checkpoint_store.c',
    'launcher/watchdog.c',
    'launcher/cgroup_files.c',
    'launcher/cgroup_leaf.c',
    'launcher/disk/quota.c',
    'launcher/disk/unlinked.c',
    'launcher/disk/usage.c',
    'launcher/process_tree.c',
    'launcher/filter.c',
    'launcher/bind_mounts.c',
    'launcher/held/disk_watch.c',
    'launcher/held/held_launcher.c',
    'launcher/held/held_init.c',
    'launcher/held/monitor.c',
    'launcher/held/monitor_link.c',
    'launcher/held/processes.c',
    'launcher/host/cgroup_path.c',
    'launcher/host/cgroup_tree.c',
    'launcher/host/delegation.c',
    'launcher/host/ownership.c',
    'launcher/host/user_map.c',
    'launcher/image/account.c',
    'launcher/image/layer.c',
    'launcher/inside/collect.c',
    'launcher/inside/confine.c',
    'launcher/inside/draft.c',
    'launcher/inside/entry.c',
    'launcher/inside/init.c',
    'launcher/inside/landlock.c',
    'launcher/inside/place.c',
    'launcher/inside/regular.c',
    'launcher/kernel_memory.c',
    'launcher/executor.c',
    'launcher/network.c',
    'launcher/operations/connect.c',
    'launcher/operations/expression.c',
    'launcher/operations/operation.c',
    'launcher/operations/pattern.c',
    'launcher/operations/reading.c',
    'launcher/operations/search.c',
    'launcher/operations/writing.c',
    'launcher/pause.c',
    'launcher/proc_text.c',
    'launcher/pump.c',
    'launcher/root.c',
    'launcher/sandbox.c',
    'launcher/scratch.c',
    'launcher/step.c',
    'launcher/terminal.c',
    'launcher/warm/handover.c',
    'launcher/watch.c',
  ),
  dependencies: [proto_headers, libseccomp.partial_dependency(compile_args: true), libpcre2.partial_dependency(compile_args: true)],
  kwargs: library_settings,
)
launcher = declare_dependency(
  link_with: [launcher_library, proto_library, base_library],
  dependencies: [proto_headers, libseccomp, libpcre2, dependency('libprotobuf-c', static: launcher_is_static)],
)

# The library that a warm Python loads is carried inside the launcher. A sanitized one could not be
# loaded into the host's Python, so such a build has none, and its jobs start cold.
warm_library = '/dev/null'
if get_option('b_sanitize') == 'none'
  warm_library = shared_module(
    'warm',
    'launcher/warm/preload.c',
    custom_target(
      input: 'launcher/warm/zygote.py',
      output: 'zygote_source.c',
      command: [embed, 'zygote_source', '@INPUT@', '@OUTPUT@'],
    ),
    link_with: [launcher_library, proto_library, base_library],
    link_args: ['-s', '-Wl,--no-undefined'],
    dependencies: [proto_headers, dependency('libseccomp'), dependency('libpcre2-8'), protobuf_c],
    kwargs: library_settings,
  )
endif
launcher_main = [
  files('launcher/main.c'),
  custom_target(
    output: 'warm_library.c',
    command: [embed, 'warm_library', warm_library, '@OUTPUT@'],
  ),
]
# Meson's own -pie would ask for a dynamic loader.
launcher_linking = launcher_is_static ? {'pie': false, 'c_args': '-fPIE', 'link_args': '-static-pie'} : {}

workers = declare_dependency(
  link_with: static_library(
    'workers',
    files(
      'capture.c',
      'command.c',
      'pipeline.c',
      'diagnosis.c',
      'doctor.c',
      'input_stream.c',
      'host_memory.c',
      'inventory.c',
      'executors.c',
      'launchers.c',
      'pipe.c',
      'plan.c',
      'preparation.c',
      'reaper.c',
      'scheduler.c',
      'session.c',
      'spawn.c',
      'stage.c',
      'task.c',
      'time_slice.c',
      'verdict.c',
      'warm_pool.c',
      'worker.c',
      'egress/head.c',
      'egress/lookup.c',
      'egress/proxy_connection.c',
      'egress/proxy.c',
      'held/archiver.c',
      'held/held_sandbox.c',
      'held/home.c',
      'held/held_instance.c',
      'held/sandbox_store.c',
      'held/vacancies.c',
      'held/exec_request.c',
      'inline/inline.c',
      'launcher/host/cgroup_path.c',
      'profile/layout.c',
      'profile/resolved_profile.c',
    ),
    custom_target(
      'inline_runner',
      input: 'inline/runner.py',
      output: 'inline_runner.c',
      command: [embed, 'inline_runner', '@INPUT@', '@OUTPUT@'],
    ),
    dependencies: authz,
    kwargs: library_settings,
  ),
  dependencies: authz,
)
worker_main = files('main.c')

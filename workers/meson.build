# Each sandbox forks the launcher twice, and pays for every mapping that it has.
launcher_is_static = get_option('static_launcher') and get_option('b_sanitize') == 'none'
libseccomp = dependency('libseccomp', static: launcher_is_static)
libpcre2 = dependency('libpcre2-8', static: launcher_is_static)

launcher_library = static_library(
  'launcher',
  files(
    'launcher/archive/archive.c',
    'launcher/archive/attributes.c',
    'launcher/archive/checkpoint.c',
    'launcher/archive/checkpoint_store.c',
    'launcher/archive/restore.c',
    'launcher/archive/write_budget.c',
    'launcher/cgroup/cgroup_files.c',
    'launcher/cgroup/cgroup_leaf.c',
    'launcher/cgroup/cgroup_tree.c',
    'launcher/cgroup/delegation.c',
    'launcher/disk/quota.c',
    'launcher/disk/unlinked.c',
    'launcher/disk/usage.c',
    'launcher/executor/executor.c',
    'launcher/executor/handover.c',
    'launcher/files/atomic_file.c',
    'launcher/files/collect.c',
    'launcher/files/place.c',
    'launcher/files/regular.c',
    'launcher/held/disk_watch.c',
    'launcher/held/held_init.c',
    'launcher/held/held_launcher.c',
    'launcher/held/monitor.c',
    'launcher/held/processes.c',
    'launcher/host/filter.c',
    'launcher/host/landlock.c',
    'launcher/host/ownership.c',
    'launcher/host/user_map.c',
    'launcher/mounts/bind_mounts.c',
    'launcher/mounts/layer.c',
    'launcher/mounts/root.c',
    'launcher/mounts/scratch.c',
    'launcher/operations/connect.c',
    'launcher/operations/expression.c',
    'launcher/operations/file_call.c',
    'launcher/operations/pattern.c',
    'launcher/operations/reading.c',
    'launcher/operations/search.c',
    'launcher/operations/writing.c',
    'launcher/process/proc_text.c',
    'launcher/process/process_tree.c',
    'launcher/process/pump.c',
    'launcher/protocol/monitor_link.c',
    'launcher/protocol/step.c',
    'launcher/sandbox/account.c',
    'launcher/sandbox/confine.c',
    'launcher/sandbox/entry.c',
    'launcher/sandbox/init.c',
    'launcher/sandbox/network.c',
    'launcher/sandbox/sandbox.c',
    'launcher/sandbox/terminal.c',
    'launcher/sandbox/watch.c',
    'launcher/usage/activity.c',
    'launcher/usage/kernel_memory.c',
    'launcher/usage/pause.c',
    'launcher/usage/watchdog.c',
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
      'doctor.c',
      'egress/head.c',
      'egress/lookup.c',
      'egress/proxy.c',
      'egress/proxy_connection.c',
      'held/exec_request.c',
      'held/held_instance.c',
      'held/held_sandbox.c',
      'held/sandbox_store.c',
      'held/unlocked_stores.c',
      'io/capture.c',
      'io/input_stream.c',
      'io/pipe.c',
      'isolation/run.c',
      'linux/archiver.c',
      'linux/backend.c',
      'linux/diagnosis.c',
      'linux/executors.c',
      'linux/features.c',
      'linux/home.c',
      'linux/instance.c',
      'linux/launchers.c',
      'linux/reaper.c',
      'linux/run_request.c',
      'linux/spawn.c',
      'linux/warm_pool.c',
      'plan/command.c',
      'plan/inline.c',
      'plan/plan.c',
      'profile/layout.c',
      'profile/resolved_profile.c',
      'session/inventory.c',
      'session/session.c',
      'slots/host_memory.c',
      'slots/scheduler.c',
      'slots/time_slice.c',
      'task/pipeline.c',
      'task/preparation.c',
      'task/stage.c',
      'task/task.c',
      'task/verdict.c',
    ),
    custom_target(
      'inline_runner',
      input: 'plan/runner.py',
      output: 'inline_runner.c',
      command: [embed, 'inline_runner', '@INPUT@', '@OUTPUT@'],
    ),
    dependencies: authz,
    kwargs: library_settings,
  ),
  dependencies: authz,
)
worker_main = files('main.c')

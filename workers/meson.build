launcher = declare_dependency(
  link_with: static_library(
    'launcher',
    files(
      'launcher/census.c', 'launcher/cgroup_leaf.c', 'launcher/filter.c', 'launcher/lane.c',
      'launcher/network.c', 'launcher/root.c', 'launcher/sandbox.c', 'launcher/scratch.c',
      'launcher/step.c', 'launcher/watch.c',
      'launcher/host/cgroup_path.c', 'launcher/host/cgroup_tree.c', 'launcher/host/delegation.c',
      'launcher/host/user_map.c',
      'launcher/inside/collect.c', 'launcher/inside/confine.c', 'launcher/inside/entry.c',
      'launcher/inside/init.c', 'launcher/inside/landlock.c', 'launcher/inside/place.c',
    ),
    dependencies: [proto, libseccomp],
    kwargs: library_settings,
  ),
  dependencies: [proto, libseccomp],
)
launcher_main = files('launcher/main.c')

workers = declare_dependency(
  link_with: static_library(
    'workers',
    files(
      'capture.c', 'diagnosis.c', 'doctor.c', 'feed.c', 'lanes.c', 'pipe.c', 'plan.c', 'session.c',
      'task.c', 'verdict.c', 'worker.c',
    ),
    dependencies: proto,
    kwargs: library_settings,
  ),
  dependencies: proto,
)
worker_main = files('main.c')

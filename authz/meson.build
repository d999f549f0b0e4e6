authz = declare_dependency(
  link_with: static_library(
    'authz',
    files(
      'digest.c', 'gate.c', 'identity.c', 'keyring.c', 'policy.c', 'presets.c', 'roles.c',
      'settings.c',
    ),
    dependencies: [proto, libcrypto],
    kwargs: library_settings,
  ),
  dependencies: [proto, libcrypto],
)

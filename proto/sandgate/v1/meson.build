public_protos = files(
  'admin.proto',
  'authz.proto',
  'common.proto',
  'config.proto',
  'host.proto',
  'images.proto',
  'inbox.proto',
  'jobs.proto',
  'sandboxes.proto',
  'workers.proto',
)
install_data(public_protos, install_dir: get_option('datadir') / 'sandgate/proto/sandgate/v1')

foreach name : [
  'admin', 'authz', 'common', 'config', 'host', 'images', 'inbox', 'jobs', 'sandboxes', 'workers',
]
  generated += custom_target(
    name,
    input: name + '.proto',
    output: [name + '.pb-c.c', name + '.pb-c.h'],
    depend_files: public_protos,
    command: generate_c,
  )
endforeach

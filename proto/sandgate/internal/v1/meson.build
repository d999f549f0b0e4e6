foreach name : ['builder', 'chat', 'cluster', 'compilers', 'e2b', 'grpc', 'launch', 'records']
  generated += custom_target(
    name,
    input: name + '.proto',
    output: [name + '.pb-c.c', name + '.pb-c.h'],
    depend_files: [public_protos, 'launch.proto'],
    command: generate_c,
  )
endforeach

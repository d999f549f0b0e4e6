foreach name : ['cluster', 'grpc', 'launch', 'records']
  generated += custom_target(
    name,
    input: name + '.proto',
    output: [name + '.pb-c.c', name + '.pb-c.h'],
    depend_files: public_protos,
    command: generate_c,
  )
endforeach

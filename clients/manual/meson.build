# Manual pages and completion come from the tables that parse the command line.
command_tables = custom_target(
  output: 'tables.json',
  command: executable('tables', 'tables.c', dependencies: cli),
  capture: true,
)

custom_target(
  output: 'man1',
  command: [python, '-B', files('pages.py'), command_tables, '@OUTPUT@'],
  depend_files: 'command_tables.py',
  install: true,
  install_dir: get_option('mandir'),
)

foreach shell, place : {
    'bash': ['bash-completion/completions', 'sandgate'],
    'zsh': ['zsh/site-functions', '_sandgate'],
    'fish': ['fish/vendor_completions.d', 'sandgate.fish'],
  }
  custom_target(
    shell + '_completion',
    output: place[1],
    command: [python, '-B', files('completion.py'), command_tables, shell],
    depend_files: ['command_tables.py', 'completion.@0@.in'.format(shell)],
    capture: true,
    install: true,
    install_dir: get_option('datadir') / place[0],
  )
endforeach

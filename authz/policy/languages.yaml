# The built-in languages. A configuration's `languages` change these key by key, or add others.
languages:
  python:
    aliases: [python3, py, py3]
    package: python3
    source: main.py
    run: [python3, "{source}"]
    warm: true
  bash:
    aliases: [sh, shell]
    package: bash
    source: main.sh
    run: [bash, "{source}"]
  c:
    aliases: [gcc]
    package: gcc
    source: main.c
    compile: [gcc, -std=gnu17, -O2, -pipe, -I., -o, "{build}/main", "{source}", "{flags}", -lm]
    run: ["{build}/main"]
  cpp:
    aliases: [c++, cxx, g++]
    package: g++
    source: main.cpp
    compile: [g++, -std=gnu++17, -O2, -pipe, -I., -o, "{build}/main", "{source}", "{flags}"]
    run: ["{build}/main"]
  javascript:
    aliases: [js, node, nodejs, node-js, node-javascript]
    package: nodejs
    source: main.js
    run: [node, "{source}"]
  # By itself, the JVM would use only a quarter of the memory limit for its heap.
  java:
    package: default-jdk-headless
    source: Main.java
    compile:
      - javac
      - -J-XX:+UseSerialGC
      - -J-XX:TieredStopAtLevel=1
      - -J-XX:MaxRAM={memory_mib}m
      - -J-XX:MaxRAMPercentage=70
      - -d
      - "{build}"
      - "{source}"
    run:
      - java
      - -ea
      - -XX:+UseSerialGC
      - -XX:-UsePerfData
      - -XX:ActiveProcessorCount={threads}
      - -XX:MaxRAM={memory_mib}m
      - -XX:MaxRAMPercentage=70
      - -Xss{stack_mib}m
      - -cp
      - "{build}:."
      - "{main_class}"
  go:
    aliases: [golang]
    package: golang-go
    source: main.go
    compile: [go, build, -ldflags=-s -w, "{flags}", -o, "{build}/main", "{source}"]
    run: ["{build}/main"]
    version: [version]
    env: {GOCACHE: /tmp/go-cache, GOPATH: /tmp/go, CGO_ENABLED: "0"}
  rust:
    aliases: [rs]
    package: rustc
    source: main.rs
    compile:
      [rustc, --edition=2021, -O, -Ccodegen-units=1, -Cstrip=debuginfo, -o, "{build}/main", "{source}"]
    run: ["{build}/main"]
  # Only the program counts for these two. Their runner supplies the rest.
  python-inline:
    package: python3
    source: .sandgate-code
    run: [python3]
  python-expression:
    package: python3
    source: .sandgate-code
    run: [python3]

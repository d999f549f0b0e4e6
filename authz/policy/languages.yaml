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
    compile: [rustc, --edition=2021, -O, -Ccodegen-units=1, -Cstrip=debuginfo, "{rust_test}",
              -o, "{build}/main", "{source}"]
    run: ["{build}/main"]
  typescript:
    aliases: [ts]
    package: esbuild nodejs
    source: main.ts
    requires: [node]
    compile: [esbuild, "{source}", --bundle, --platform=node, --packages=external,
              --log-level=error, "--outfile={build}/main.js"]
    run: [node, "{build}/main.js"]
  # Mono's own Debug.Assert ignores a failure, so a wrong answer would pass its tests.
  csharp:
    aliases: [cs, "c#"]
    package: mono-mcs
    source: Main.cs
    requires: [mono]
    compile: [mcs, -optimize+, "-nowarn:436", "-r:System.Numerics", "-out:{build}/main.exe",
              "{source}", "{folder}/SandgateDebug.cs"]
    run: [mono, "{build}/main.exe"]
    files:
      SandgateDebug.cs: |
        namespace System.Diagnostics {
            static class Debug {
                public static void Assert(bool holds, params object[] words) { if (!holds) Fail(words); }
                public static void Fail(params object[] words) {
                    Console.Error.WriteLine("Assertion failed. " + string.Join(" ", words));
                    Environment.Exit(134);
                }
                public static void Print(params object[] words) { }
                public static void Write(params object[] words) { }
                public static void WriteLine(params object[] words) { }
            }
        }
  kotlin:
    aliases: [kt]
    package: kotlin
    source: main.kt
    compile: [kotlinc, -nowarn, "{source}", -include-runtime, -d, "{build}/main.jar"]
    run: [java, -ea, -XX:+UseSerialGC, -XX:-UsePerfData, "-XX:MaxRAM={memory_mib}m",
          -XX:MaxRAMPercentage=70, "-Xss{stack_mib}m", -jar, "{build}/main.jar"]
    version: [-version]
  kotlin_script:
    aliases: [kts]
    package: kotlin
    source: main.kts
    run: [kotlinc, -J-ea, -nowarn, -script, "{source}"]
    version: [-version]
  lua:
    package: lua5.4
    source: main.lua
    run: [lua, "{source}"]
    version: [-v]
  perl:
    aliases: [pl]
    package: perl
    source: main.pl
    run: [perl, "{source}"]
    version: [-e, "print $^V"]
  # Debian's settings turn assertions off, and PHP's own limit on memory would hide the job's.
  php:
    package: php-cli
    source: main.php
    run: [php, -dzend.assertions=1, -dassert.exception=1, -dmemory_limit=-1, -ddisplay_errors=stderr,
          -dlog_errors=0, "{source}"]
  r:
    aliases: [rscript]
    package: r-base-core
    source: main.R
    run: [Rscript, "{source}"]
  ruby:
    aliases: [rb]
    package: ruby
    source: main.rb
    run: [ruby, "{source}"]
  # These run the tests that are in the code itself.
  pytest:
    package: python3-pytest
    source: test_main.py
    run: [pytest, -q, -p, "no:cacheprovider", "{source}"]
    warm: true
    preload: [pytest]
  go_test:
    package: golang-go
    source: main_test.go
    compile: [go, test, -c, -vet=off, -ldflags=-s -w, "{flags}", -o, "{build}/main", "{source}",
              "{other_sources}"]
    run: ["{build}/main", -test.paniconexit0]
    version: [version]
    env: {GOCACHE: /tmp/go-cache, GOPATH: /tmp/go, CGO_ENABLED: "0"}
  rust_test:
    package: rustc
    source: main.rs
    compile: [rustc, --edition=2021, -Ccodegen-units=1, -Cstrip=debuginfo, --test,
              -o, "{build}/main", "{source}"]
    run: ["{build}/main"]
  junit:
    package: default-jdk-headless junit5
    source: Main.java
    requires: [/usr/share/java/junit-platform-console.jar]
    compile:
      - javac
      - -J-XX:+UseSerialGC
      - -J-XX:TieredStopAtLevel=1
      - -nowarn
      - -proc:none
      - -cp
      - &junit "/usr/share/java/junit-platform-console.jar:\
        /usr/share/java/junit-platform-reporting.jar:\
        /usr/share/java/junit-jupiter-engine.jar:\
        /usr/share/java/junit-jupiter-params.jar:\
        /usr/share/java/junit-vintage-engine.jar:\
        /usr/share/java/junit4.jar:\
        /usr/share/java/opentest4j-reporting-events.jar:\
        /usr/share/java/opentest4j-reporting-schema.jar"
      - -d
      - "{build}"
      - "{source}"
      - "{other_sources}"
    run: [java, -ea, -XX:+UseSerialGC, -XX:-UsePerfData, "-XX:MaxRAM={memory_mib}m",
          -XX:MaxRAMPercentage=70, "-Xss{stack_mib}m", "-Dsandgate.class={main_class}", -cp, *junit,
          org.junit.platform.console.ConsoleLauncher, "--class-path={build}",
          "--scan-class-path={build}", "--include-classname=.*", --fail-if-no-tests,
          --disable-banner, --disable-ansi-colors]
  # Only the program counts for these two. Their runner supplies the rest.
  python-inline:
    package: python3
    source: .sandgate-code
    run: [python3]
  python-expression:
    package: python3
    source: .sandgate-code
    run: [python3]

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
    reuse: true
    # The last three could put the name of such a macro together from pieces.
    reuse_unless: &clock_macros [__DATE__, __TIME__, __TIMESTAMP__, "##", "\\\n", "\\\r"]
  cpp:
    aliases: [c++, cxx, g++]
    package: g++
    source: main.cpp
    compile: [g++, -std=gnu++17, -O2, -pipe, -I., -o, "{build}/main", "{source}", "{flags}"]
    run: ["{build}/main"]
    reuse: true
    reuse_unless: *clock_macros
    # GCC checks the flags and the macros before it uses a precompiled header, but not the headers
    # that it was made from, nor the folders in which a new header could take their place. Its notes
    # about headers and macros name other places than they do without one.
    cache:
      when: "^([[:space:]]|(//|#define )[^\\\n]*\n|/[*]([^*]|[*]+[^*/])*[*]+/)*\
        # *include *<bits/stdc[+][+][.]h>"
      flags: ["-I{cache}"]
      repeat_if: [included from, macro, "note:"]
      # The compiler and the linker grow their heaps in fewer steps.
      env: {MALLOC_TOP_PAD_: "16777216"}
      build: |
        compiler=$1; shift
        header='#include <bits/stdc++.h>'
        precompile() { "$compiler" -x c++-header -c -Werror -v -MD -MF /tmp/headers "$@" 2> /tmp/log; }

        # The header also instantiates the library's classes that the usual containers need. And it
        # keeps the special functions of <cmath> from being instantiated for every program: one
        # that uses them fails to link, and is compiled again. GCC lists both kinds, and the names
        # that it cannot read back are left out.
        cat > {source} <<END
        $header
        using namespace std;
        template <class T> void use(T x) {
            vector<T> v(1, x); v.push_back(x); v.emplace_back(x); v.resize(2); v = vector<T>(v);
            sort(v.begin(), v.end()); reverse(v.begin(), v.end());
            vector<vector<T>> rows(1, v); rows.push_back(v);
            set<T> s; s.insert(x); map<T, int> m; m[x]++;
            queue<T> q; q.push(x); priority_queue<T> p; p.push(x); p.pop();
        }
        int main() {
            use(1); use(1LL); use(string()); use(make_pair(1, 1));
            unordered_map<int, int> m; m[1]++;
        }
        END
        "$compiler" -c -fkeep-inline-functions -fdump-lang-class=/tmp/classes "$@" -O0 2> /tmp/log ||
            : > /tmp/classes
        echo "$header" > {source}
        sed -n '/lambda/d; /unnamed/d; s/^Class \(.*\)/static_assert(sizeof(\1), "");/p' \
            /tmp/classes >> {source}
        nm -C {build}/main | sed -En >> {source} \
            's/.* W (.*std::__detail::__[a-z_0-9]+<(float|long double)>[(].*)/extern template \1;/p'
        "$compiler" -fsyntax-only "$@" 2>&1 | sed -n 's|^{source}:\([0-9]*\):[0-9].*|\1d|p' > /tmp/wrong
        sed -i -e '1b' -f /tmp/wrong {source}

        precompile "$@" || { echo "$header" > {source}; precompile "$@"; } ||
            { grep error /tmp/log >&2; exit 1; }
        mkdir {build}/bits
        mv {build}/main {build}/bits/stdc++.h.gch
        {
            tr ' ' '\n' < /tmp/headers | sed -n '\|^/sandbox/|d; /^\//{p; s|/[^/]*$||p}'
            sed -n 's|^ \(/[^ ]*\).*|\1|p; s|^ignoring nonexistent directory "\(.*\)"|\1|p' /tmp/log
        } | sort -u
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
    reuse: true
    # This is a class-data archive of the compiler. The program keeps the JDK's own archive, because
    # another one would change its identity hash codes, and so the order of some sets.
    cache: &javac_cache
      exact: true
      after: 8
      flags: ["-J-XX:SharedArchiveFile={cache}/javac.jsa", "-J-Xlog:cds*=off"]
      build: |
        compiler=$1; shift
        cat > {source} <<'END'
        import java.util.*;
        import java.util.stream.*;
        public class Main {
            enum Kind { ODD, EVEN }
            static <T extends Comparable<T>> T last(List<? extends T> items) {
                return items.stream().sorted().collect(Collectors.toList()).get(items.size() - 1);
            }
            public static void main(String[] arguments) throws Exception {
                Map<Kind, long[]> sums = new TreeMap<>();
                try (Scanner input = new Scanner(System.in)) {
                    for (int i = input.nextInt(); i > 0; i--)
                        sums.computeIfAbsent(Kind.values()[i % 2], k -> new long[1])[0] += i * 1.5;
                }
                for (Kind kind : sums.keySet())
                    switch (kind) { case ODD: new Thread(Main::new) { }.start(); default: break; }
                assert last(Arrays.asList(1, 2)) == 2 : "sums " + sums;
            }
        }
        END
        "$compiler" -J-XX:DumpLoadedClassList=/tmp/classes "$@" >&2
        rm {build}/*
        "$compiler" -J-Xshare:dump -J-XX:SharedClassListFile=/tmp/classes \
            -J-XX:SharedArchiveFile={build}/javac.jsa "$@" >&2
        "$compiler" -J-Xshare:on -J-XX:SharedArchiveFile={build}/javac.jsa "$@" >&2
        rm {build}/*.class
        home=$(dirname "$(dirname "$(readlink -f "$compiler")")")
        printf '%s\n' "$home/lib/modules" "$home/lib/server/libjvm.so"
  go:
    aliases: [golang]
    package: golang-go
    source: main.go
    compile: [go, build, -ldflags=-s -w, "{flags}", -o, "{build}/main", "{source}"]
    run: ["{build}/main"]
    version: [version]
    env: {GOCACHE: /tmp/go-cache, GOPATH: /tmp/go, CGO_ENABLED: "0"}
    reuse: true
    # Go names each entry by a hash of all that it was made from, and compiles what is missing. With
    # so little left to compile, its tools can afford to collect their garbage less often.
    cache: &go_cache
      exact: true
      after: 2
      links: /tmp/go-cache
      repeat_if: [go-cache, "signal: killed"]
      env: {GOGC: "400"}
      build: |
        export GOCACHE={build}
        echo 'package main' > {source}
        "$1" list -e -f '{{if not .Error}}import _ "{{.ImportPath}}"{{end}}' >> {source} \
            bufio cmp container/heap container/list container/ring context crypto/md5 \
            crypto/sha256 encoding/csv encoding/hex encoding/json hash/fnv io/ioutil log maps \
            math/big math/cmplx math/rand math/rand/v2 os/exec regexp slices testing
        echo 'func main() {}' >> {source}
        "$@" >&2
        rm -f {build}/main {build}/trim.txt {build}/README
  rust:
    aliases: [rs]
    package: rustc
    source: main.rs
    compile: [rustc, --edition=2021, -O, -Ccodegen-units=1, -Cstrip=debuginfo, "{rust_test}",
              -o, "{build}/main", "{source}"]
    reuse: true
    run: ["{build}/main"]
  typescript:
    aliases: [ts]
    package: esbuild nodejs
    source: main.ts
    requires: [node]
    compile: [esbuild, "{source}", --bundle, --platform=node, --packages=external,
              --log-level=error, "--outfile={build}/main.js"]
    run: [node, "{build}/main.js"]
    reuse: true
  # Mono's own Debug.Assert ignores a failure, so a wrong answer would pass its tests.
  csharp:
    aliases: [cs, "c#"]
    package: mono-mcs
    source: Main.cs
    requires: [mono]
    compile: [mcs, -optimize+, "-nowarn:436", "-r:System.Numerics", "-out:{build}/main.exe",
              "{source}", "{folder}/SandgateDebug.cs"]
    run: [mono, "{build}/main.exe"]
    reuse: true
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
    reuse: true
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
    reuse: true
    cache: *go_cache
  rust_test:
    package: rustc
    source: main.rs
    compile: [rustc, --edition=2021, -Ccodegen-units=1, -Cstrip=debuginfo, --test,
              -o, "{build}/main", "{source}"]
    run: ["{build}/main"]
    reuse: true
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
    reuse: true
    cache: *javac_cache
  # Only the program counts for these two. Their runner supplies the rest.
  python-inline:
    package: python3
    source: .sandgate-code
    run: [python3]
  python-expression:
    package: python3
    source: .sandgate-code
    run: [python3]

"""Ordinary commands whose output does not depend on the user, the folder or the time.

Each is named after the Debian package that it tries. `tests/run` installs the packages of QUICK,
and `tests/run --full` also those in packages.txt.
"""

PAGE = "echo '<p id=p>old</p><script>p.innerText = 6 * 7</script>' > p.html; "
PDF = ("echo '/Helvetica findfont 40 scalefont setfont 50 700 moveto (Hello) show showpage' > a.ps;"
       " ps2pdf a.ps a.pdf; ")

QUICK = {
    "chromium": PAGE + "chromium --headless --no-sandbox --disable-background-networking "
                       "--dump-dom p.html",
    "php-cli": """php -r 'var_dump(ctype_digit("1"), iconv_strlen("é"));'""",
    "mono-mcs": "echo 'class H { static void Main() { System.Console.WriteLine(42); } }' > h.cs; "
                "mcs h.cs; mono h.exe",
    "default-jdk-headless": "echo 'class A { public static void main(String[] a) throws Exception {"
                            " System.out.println(javax.net.ssl.SSLContext.getDefault()"
                            ".getProtocol()); } }' > A.java; java A.java",
    "python3": """python3 -c 'import pathlib; print(bool(pathlib.Path("/usr/bin/env").owner()))'""",
    "python3:certificates": "python3 -c 'import ssl; "
                            "print(len(ssl.create_default_context().get_ca_certs()) > 50)'",
    "python3:services": """python3 -c 'import socket; print(socket.getservbyname("https"))'""",
    "python3:pool": "python3 -c 'import multiprocessing as m; print(m.Pool(2).map(abs, [-1, -2]))'",
    "python3-matplotlib": """python3 -c 'import matplotlib.pyplot as p; p.plot([1]); """
                          """p.savefig("a.png")'; head -c 4 a.png | tail -c 3""",
    "nodejs": "node -p 'require(`os`).userInfo().username == process.env.USER'",
    "git": "git init -q .; echo a > a; git add a; git -c user.name=a -c user.email=a@b commit -qm a"
           "; git log --format='%s %T'",
    "g++": "echo '#include <iostream>\nint main() { std::cout << 42; }' > a.cc; g++ a.cc; ./a.out",
    "make": r"printf 'all:\n\t@echo $(words a b)\n' > Makefile; make",
    "perl": "perl -MPOSIX -MDigest::MD5=md5_hex -e 'print md5_hex(floor 2.5)'",
    "bash": 'set -u; test "$USER $LOGNAME" = "$(id -un) $(whoami)"; bash -lc "echo done"',
    "coreutils": 'd=$(mktemp -d -p /var/tmp); rmdir "$d"; id -un root; id -gn root',
    "util-linux": "lscpu | grep -E '^(Architecture|CPU.s.|Model name|Thread)'",
    "openssl": "openssl req -x509 -newkey ed25519 -nodes -subj /CN=a -keyout k -out c; "
               "openssl x509 -in c -noout -subject",
    "base-files": ". /etc/os-release; echo $ID; cat /etc/debian_version",
}

FULL = {
    "aspell": "echo 'helo world' | aspell -l en list",
    "bc": "echo 'scale=20; 4*a(1)' | bc -l",
    "cmake": "echo 'int main() { return 0; }' > a.c; printf 'project(a C)\\nadd_executable(a a.c)' "
             "> CMakeLists.txt; cmake -Wno-dev -B b . >&2; cmake --build b >&2; b/a; echo built",
    "espeak-ng": "espeak-ng -q -x hello",
    "ffmpeg": "ffmpeg -v error -f lavfi -i testsrc=d=0.2:s=64x64 -f md5 -",
    "ffmpeg:text": "ffmpeg -v error -f lavfi -i color=d=0.1:s=64x64 -vf drawtext=text=a -f md5 -",
    "file": "file -b --mime-type /usr/bin/env /usr/share/common-licenses/GPL-3",
    "fontconfig": "fc-match serif; fc-match monospace; fc-list | wc -l",
    "gawk": """gawk 'BEGIN { print toupper("é"), strftime("%F", 0, 1) }'""",
    "gfortran": "printf 'print *, 6 * 7\\nend\\n' > a.f90; gfortran a.f90; ./a.out",
    "ghostscript": PDF + "gs -q -sDEVICE=pbmraw -r20 -o - a.pdf | md5sum",
    "gnuplot-nox": "gnuplot -e 'set term dumb; plot sin(x)'",
    "gnuplot-nox:png": "gnuplot -e 'set term pngcairo; plot sin(x)' | md5sum",
    "graphviz": "echo 'digraph { hello -> world }' | dot -Tsvg",
    "groff": "printf '.TH A 1\\n.SH NAME\\na \\\\- b\\n' | groff -man -Tascii",
    "guile-3.0": "guile -c '(display (expt 2 100))'",
    "imagemagick": "convert -size 60x20 label:hello gray:- | md5sum",
    "imagemagick:policy": "identify -list policy | grep -c rights",
    "jq": "jq -n '[range(3)] | add'",
    "libreoffice-writer": "echo hello > a.txt; soffice --headless --convert-to pdf a.txt >&2; "
                          "pdftotext a.pdf -",
    "libxml2-utils": "echo '<a><b>1</b></a>' | xmllint --xpath 'string(//b)' -",
    "lua5.4": "lua5.4 -e 'print(2^10)'",
    "lynx": PAGE + "lynx -dump p.html",
    "maven": "mvn -B -v | head -1",
    "media-types": """python3 -c 'import mimetypes; print(mimetypes.guess_type("a.odt"))'""",
    "mercurial": "hg init r; cd r; echo a > a; hg commit -qAm a -u a -d '0 0'; hg id",
    "ninja-build": r"printf 'rule r\n command = echo a > $out\nbuild o: r\n' > build.ninja; "
                   "ninja >&2; cat o",
    "ocaml-nox": "echo 'print_int 42' > a.ml; ocamlopt a.ml; ./a.out",
    "octave": "octave-cli -q --eval 'disp(inv([1 2; 3 4]))'",
    "openssh-client": "ssh-keygen -q -t ed25519 -N '' -f k; cut -d' ' -f1 k.pub",
    "pandoc": "echo '# Hello *you*' | pandoc -o a.docx; pandoc a.docx -t html",
    "php-mbstring": """php -r 'echo mb_strtoupper("é");'""",
    "php-sqlite3": """php -r 'echo (new SQLite3(":memory:"))->querySingle("select 6 * 7");'""",
    "poppler-utils": PDF + "pdftotext a.pdf -; pdftoppm -r 20 a.pdf | md5sum",
    "postgresql": "PATH=$(echo /usr/lib/postgresql/*/bin):$PATH; initdb -N d >&2; "
                  "echo 'select 6 * 7' | postgres --single -F -D d postgres",
    "procps": "free | cut -c1-5; ps -o comm= -p $$; echo done",
    "python3-pandas": """python3 -c 'import pandas; """
                      """print(pandas.Timestamp(0, tz="Asia/Tokyo"))'""",
    "r-base-core": "Rscript -e 'print(coef(lm(dist ~ speed, cars)))'",
    "ruby": "ruby -rjson -ropenssl -e 'puts JSON.dump(OpenSSL::Digest::SHA1.hexdigest(%q(a)))'",
    "sbcl": "sbcl --noinform --non-interactive --eval '(print (expt 2 100))'",
    "sox": "sox -R -n -t raw - synth 0.1 sine 440 | md5sum",
    "sqlite3": "sqlite3 a.db 'pragma journal_mode=wal; create table t(a); select count(*) from t'",
    "swi-prolog-core": "swipl -q -g 'X is 6 * 7, print(X)' -t halt",
    "tcl": "echo 'puts [clock format 0 -timezone :Asia/Tokyo]' | tclsh",
    "tesseract-ocr": PDF + "pdftoppm -r 100 -singlefile a.pdf a; tesseract a.ppm -",
    "texlive-latex-base": r"printf %s '\documentclass{article}\begin{document}Hello $x^2$"
                          r"\end{document}' > a.tex; pdflatex a.tex >&2; pdftotext a.pdf -",
    "tzdata": "TZ=Europe/Paris date -d @0",
    "w3m": PAGE + "w3m -dump p.html",
    "xsltproc": """echo '<o xsl:version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">"""
                """<xsl:value-of select="6 * 7"/></o>' > a.xsl; xsltproc a.xsl a.xsl""",
    "xz-utils": "seq 1000 | xz -T2 | xz -d | md5sum",
    "zip": "seq 10 > a; zip -q a.zip a; unzip -p a.zip",
    "zstd": "seq 1000 | zstd -T2 | zstd -d | md5sum",
}

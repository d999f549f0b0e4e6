"""'sandgate image build' builds Dockerfiles as Docker does, with each RUN in a sandbox."""

import io
import json
import os
import signal
import tarfile
import uuid

import pytest

from support.images import entry_add, run
from support.product import wait_for

RANDOM = "RUN head -c 16 /dev/urandom | md5sum > /mark\n"


class Project:
    """A folder to build, and the image that it gives."""

    def __init__(self, site):
        self.site = site
        self.name = f"p{uuid.uuid4().hex[:12]}"
        self.folder = site.home / self.name

    def write(self, path, content):
        return self.site.write(self.folder / path, content)

    def attempt(self, dockerfile, *arguments, **options):
        self.write("Dockerfile", dockerfile)
        return self.site.command("image", "build", "--json", *arguments, self.name, self.folder,
                                 **options)

    def build(self, dockerfile, *arguments, **options):
        done = self.attempt(dockerfile, *arguments, **options)
        assert done.returncode == 0, done.err
        self.log = done.err
        return json.loads(done.out)["digest"]

    def failure(self, dockerfile, *arguments):
        done = self.attempt(dockerfile, *arguments)
        assert done.returncode != 0 and not done.out
        assert self.name not in self.site.output("image", "list")
        return done.err

    def shell(self, text, *arguments):
        return self.site.shell(text, "--image", self.name, *arguments)


@pytest.fixture
def project(builder):
    return Project(builder)


def test_stages_arguments_and_settings_reach_the_image(boxed):
    project = Project(boxed)
    project.write("src/main.txt", "from the context\n")
    project.build("""\
ARG BASE=box
FROM $BASE AS unused
RUN exit 1
from ${BASE} as tools
ARG WORD=usual
# A comment may stand inside a continued line.
RUN mkdir /out && \\
    # like this
    echo "$WORD" > /out/word
FROM box
ENV A=1 B="two words" PATH=/extra:$PATH
ENV OLD form with spaces
WORKDIR /app
WORKDIR sub
COPY --from=tools /out/ ./
COPY src/*.txt /data/
SHELL ["/bin/busybox", "sh", "-ec"]
RUN ["touch", "$A"]
RUN rm -r /opt/old && mkdir /opt/old && echo kept > /tmp/note
ENTRYPOINT ["echo", "entry"]
CMD ["usual"]
""", "--build-arg=WORD=given")
    assert project.shell('pwd; ls; cat word /data/* /tmp/note; ls /opt/old; echo "$B|$OLD|$WORD"') \
        == "/app/sub\n$A\nword\ngiven\nfrom the context\nkept\ntwo words|form with spaces|\n"
    assert project.shell("echo $PATH; ! test -e /out") == "/extra:/bin:/opt/bin\n"
    assert boxed.output("run", "--image", project.name, "--image-command") == "entry usual\n"


def test_users_own_what_they_are_given_and_what_they_make(boxed):
    if not boxed.has_many_ids:
        pytest.skip("this account has one id")
    project = Project(boxed)
    project.write("tree/file", "text")
    project.build("""\
FROM box
COPY --chown=worker:staff --chmod=750 tree /given
COPY tree /plain
USER worker
RUN touch ~/made && ! touch /forbidden
""")
    assert project.shell("stat -c '%u:%g %a' /given/file /plain/file /home/worker/made") \
        == "500:50 750\n0:0 644\n500:500 644\n"
    assert project.shell("id -un", "--image-user") == "worker\n"


def test_here_documents_are_scripts_inputs_and_files(project):
    project.build("""\
FROM box
ARG WHO=world
RUN <<EOF
echo one > /a
echo two >> /a
EOF
RUN cat <<-'END' > /b && echo after >> /b
\t$WHO
\tEND
COPY <<first <<"second" /c/
hello $WHO
first
hello $WHO
second
RUN <<EOF
#!/bin/awk -f
BEGIN { print "awk" > "/d" }
EOF
""")
    assert project.shell("cat /a /b /c/first /c/second /d") \
        == "one\ntwo\n$WHO\nafter\nhello world\nhello $WHO\nawk\n"


def test_add_unpacks_an_archive_and_copy_does_not(project):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        entry_add(archive, "inner/file", b"unpacked\n")
    project.write("a.tar.gz", packed.getvalue())
    project.build("FROM box\nADD a.tar.gz /added/\nCOPY a.tar.gz /copied/\n")
    assert project.shell("cat /added/inner/file; ls /copied") == "unpacked\na.tar.gz\n"


def test_a_mount_hides_its_target_and_lasts_for_one_step(project):
    project.write("folder/input", "bound\n")
    project.build("""\
FROM box
RUN ln -s /opt /link
RUN --mount=type=bind,source=folder,target=/opt/old --mount=type=tmpfs,target=/link/scratch \\
    cat /opt/old/* > /kept && touch /link/scratch/gone /opt/old/gone
""")
    assert project.shell("cat /kept; find /opt") == "bound\n/opt\n/opt/old\n/opt/old/note\n"


def test_with_no_working_folder_everything_starts_at_the_root(project):
    project.write("a", "text\n")
    project.build("FROM scratch\nCOPY --from=box /bin /bin\nCOPY a .\nRUN cp a b\nCMD cat b\n")
    assert project.site.output("run", "--image", project.name, "--image-command") == "text\n"


@pytest.mark.parametrize("rules, sent", [
    ("*.log\n/secret\n", "a.py deep/b.log deep/c.py deep/secret"),
    ("# secret\r**/*.log\r", "a.py deep/c.py deep/secret secret/key"),
    ("*\n!deep/*.py\n", "deep/c.py"),
    ("\ufeffdeep/ \r\n./secret/**\r\n!deep/secret\r\n?.[k-m]og\r\n", "a.py deep/secret"),
])
def test_ignored_files_are_not_sent(project, rules, sent):
    for path in ("a.py", "a.log", "deep/b.log", "deep/c.py", "deep/secret", "secret/key"):
        project.write(path, "x")
    project.write(".dockerignore", rules + "Dockerfile\n.dockerignore")
    project.build("FROM box\nCOPY . /all\n")
    assert project.shell("cd /all; find * -type f | sort").split() == sent.split()


def test_another_file_and_stage_can_be_chosen(project):
    project.write("other.txt", "FROM box AS first\nCOPY . /all\nFROM box\nRUN exit 1\n")
    project.write("other.txt.dockerignore", "*\n!other.txt")
    project.build("not this one", "-f", project.folder / "other.txt", "--target=first")
    assert project.shell("ls /all") == "other.txt\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_dockerfile_from_windows_gives_the_same_image(project, encoding):
    text = "FROM box\nRUN echo a \\\n  b > /c\nRUN <<EOF\necho d > /e\nEOF\n"
    assert project.build(text) == project.build(text.replace("\n", "\r\n").encode(encoding))


def test_a_step_runs_again_only_if_it_or_what_came_before_has_changed(project):
    text = f"FROM box\nARG N\nRUN echo $N\nCOPY input /\n{RANDOM}"
    source = project.write("input", "one")
    first = project.build(text)
    os.utime(source, (0, 0))
    project.write("unrelated", "x")
    assert project.build(text) == first and project.log.count("It is cached") == 2

    project.write("input", "two")
    second = project.build(text)
    assert second != first and project.log.count("It is cached") == 1
    assert project.build(text, "--build-arg=N=2") and "\n2\n" in project.log
    assert project.build(text, "--no-cache") != second and "It is cached" not in project.log


def test_a_step_has_a_jobs_isolation(project):
    secret = project.site.write("secret", "private")
    (project.write("Dockerfile", "").parent / "link").symlink_to(secret)
    project.build(f"""\
FROM box
COPY . /context
RUN ! cat {secret} /context/link && ! mount -t tmpfs none /opt && ! mknod /disk b 8 0
RUN grep -x 'Seccomp:.2' /proc/self/status && test "$(grep -c : /proc/net/dev)" = 1
""")
    for source in ("link", "../secret"):
        assert "private" not in project.attempt(
            f"FROM box\nCOPY {source} /stolen\nRUN cat /stolen\n").err


@pytest.mark.parametrize("step, limit, verdict", [
    ("sleep 600", "--timeout=300ms", "wall"),
    ("head -c 50000000 /dev/zero > /big; sleep 600", "--disk=4M", "disk"),
    ("yes | head -c 1000000", "--max-output=8K", "output"),
])
def test_a_step_has_a_jobs_limits(project, step, limit, verdict):
    assert verdict in project.failure(f"FROM box\nRUN {step}\n", limit).splitlines()[-2]


def test_a_failed_build_names_its_step_and_leaves_nothing(site, layout):
    site.add("box", layout)
    before = site.stored()
    said = Project(site).failure("FROM box\n\nRUN touch /half; echo why >&2; exit 7\n")
    assert "why\n" in said and "line 3, 'RUN touch /half" in said and "7" in said.splitlines()[-2]
    assert site.stored() == before


def test_an_interrupted_build_leaves_the_earlier_image(project):
    project.build("FROM box\nRUN echo first > /a\n")
    project.write("Dockerfile", "FROM box\nRUN echo second > /a; echo started; sleep 600\n")
    process = project.site.start("image", "build", project.name, project.folder)
    assert b"started\n" in iter(process.stderr.readline, b"")
    process.terminate()
    assert process.wait() == 128 + signal.SIGTERM
    wait_for(lambda: not list(project.site.state.glob("images/work/*")))
    assert project.shell("cat /a") == "first\n"


@pytest.mark.parametrize("dockerfile, cause", [
    ("", "FROM"), ("RUN true", "FROM"), ("FROM box\nRNU true", "RNU"),
    ("FROM box\nRUN <<EOF\ntrue", "never ends"), ("FROM box\nCOPY only", "COPY"),
    ("FROM box\nCOPY missing /", "missing"), ("FROM box\nUSER stranger\nRUN true", "stranger"),
    ("FROM box\nENV A=\"open", "quot"), ("FROM --platform=linux/s390x box", "linux/"),
    ("FROM box\nRUN --security=insecure true", "security"), ("FROM scratch\nRUN true", "/bin/sh"),
    ("FROM box\n" + "ENV A=b\n" * 2001, "2,000"),
    ("FROM box\nENV A=0123456789\n" + "ENV A=$A$A\n" * 60, "ENV"),
], ids=lambda text: text[:40])
def test_a_mistake_is_explained(project, dockerfile, cause):
    assert cause in "".join(project.failure(dockerfile).splitlines()[-2:])


def test_fifty_images_cost_about_one(site, layout):
    def disk_used():
        return int(run("du", "-sk", site.state / "images").split()[0])

    site.add("box", layout)
    site.serve()
    alone = disk_used()
    for number in range(50):
        Project(site).build(f"FROM box\nCOPY <<EOF /number\n{number}\nEOF\n")
    assert len({image["digest"] for image in site.listing("image", "list")}) == 51
    wait_for(lambda: not list(site.state.glob("images/work/*")))
    assert disk_used() < 2 * alone

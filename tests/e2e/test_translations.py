"""Errors in the user's language."""

import gettext
import re
import subprocess

import pytest

from support.product import BUILD, PROJECT, ROLES

DENIALS = {"ja_JP": "あなたのロール (guest) にはサンドボックスでの実行が許可されていません。",
           "zh_CN": "你的角色（guest）不允许在沙箱中执行。",
           "de_DE": "Sandbox execution is not permitted for your role (guest)."}


@pytest.fixture(scope="module")
def locales(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locales")
    subprocess.run(["localedef", "-i", "en_US", "-f", "UTF-8", folder / "en_US.UTF-8"], check=True)
    # Only its name matters to gettext.
    for name in DENIALS:
        (folder / f"{name}.UTF-8").symlink_to("en_US.UTF-8")
    return folder


def test_the_clients_locale_chooses_and_codes_never_change(site, locales):
    site.environment.update(LOCPATH=str(locales), LANG="ja_JP.UTF-8")
    site.serve(ROLES)
    token = site.token("guest")
    for name, denial in DENIALS.items():
        done = site.command("run", "--json", "true", token=token, env={"LANG": f"{name}.UTF-8"})
        assert denial in done.err and denial in done.out and "[authz.denied]" in done.err
    assert site.caller(token).refusal("Jobs/Run").message == DENIALS["de_DE"]

    chinese = {"LC_MESSAGES": "zh_CN.UTF-8"}
    assert site.batch([{"argv": ["{x}"]}], env=chinese)[0]["error"]["message"] \
        == "在沙箱中找不到程序“{x}”。"
    site.write(site.config, ROLES + "enforcment: strict")
    assert "sandgate.yaml:8: 没有名为“enforcment”的键。" in site.command("reload", env=chinese).err


@pytest.mark.parametrize("language", ["ja", "zh_CN"])
def test_every_text_is_translated_with_the_same_values(language):
    with (BUILD / f"po/{language}/LC_MESSAGES/sandgate.mo").open("rb") as file:
        translations = gettext.GNUTranslations(file)
    rows = re.findall(r"^\| `.*\| (?:yes|no) \| (.*) \| (.*) \|$",
                      (PROJECT / "docs/errors.md").read_text(), re.MULTILINE)
    assert len(rows) > 60
    for text in (text for row in rows for text in row if " " in text):
        translated = translations.gettext(text)
        assert translated != text
        assert set(re.findall(r"\{\w+\}", translated)) == set(re.findall(r"\{\w+\}", text)), text
    assert "model-written" in (PROJECT / f"po/{language}.po").read_text()

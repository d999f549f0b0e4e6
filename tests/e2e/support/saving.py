"""The ways in which editors and shells save one text."""

import codecs


def on_windows(text):
    return text.replace("\n", "\r\n")


WAYS = {
    "plain": str.encode,
    "notepad": lambda text: on_windows(text).encode("utf-8-sig"),
    "powershell": lambda text: on_windows(text).encode("utf-16"),
    "big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "no-last-newline": lambda text: text.rstrip("\n").encode(),
}

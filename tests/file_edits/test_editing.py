"""Edits of masked text, without a node."""

import random
import re

import pytest

from stardust_mcp.core.masking import MASK, Masker
from stardust_mcp.file_edits import diffs
from stardust_mcp.file_edits.editing import Edit, apply_edits, check_content, check_edits
from stardust_mcp.file_edits.masked_text import MaskedText, decode, encode, hide_values
from stardust_mcp.protocol.failures import InvalidParams

STORED = "stored-in-the-config"
MASKER = Masker([STORED])
KEY = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n-----END PRIVATE KEY-----"


def edit(content, *pairs):
    """The new bytes, and the diff."""
    edits = [Edit(*pair) for pair in pairs]
    check_edits(edits)
    before = MaskedText.of(decode(content), MASKER)
    after = apply_edits(before, edits, MASKER)
    return encode(after.clear), diffs.of_edit("/f", before, after, MASKER).forward


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a=1\nb=2\n", "b=2", "b=3\nc=4", b"a=1\nb=3\nc=4\n"),
        (b"a=1\r\nb=2\r\n", "a=1\nb=2\n", "a=1\nx\nb=3\n", b"a=1\r\nx\r\nb=3\r\n"),
        (b"a=1\r\nb=2\r\n", "\r\nb=2", "", b"a=1\r\n"),
        (b"a=1\r\nb=2", "b=2", "b=2\nc=3", b"a=1\r\nb=2\r\nc=3"),
        (b"a=1\nb=2\n", "a=1\r\nb=2", "a=0\r\nb=2", b"a=0\nb=2\n"),
        (b"a=1\r\nb=2\nc=3\r\n", "b=2", "b=2\nx", b"a=1\r\nb=2\nx\nc=3\r\n"),
        (b"\xef\xbb\xbfa=1\n", "a=1", "a=2", b"\xef\xbb\xbfa=2\n"),
        (b"# caf\xe9\na=1\n\xff", "a=1", "a=\xe9", b"# caf\xe9\na=\xc3\xa9\n\xff"),
        (
            b"password = caf\xe9x\na=1",
            f"password = {MASK}\na=1",
            f"a=2\npassword = {MASK}",
            b"a=2\npassword = caf\xe9x",
        ),
        (b"url=pg://u:hunter2@db1/x", f"u:{MASK}@db1", f"u:{MASK}@db2", b"url=pg://u:hunter2@db2/x"),
        (
            b'{"port": 1, "token": "a b"}',
            f'1, "token": "{MASK}"',
            f'2, "token": "{MASK}"',
            b'{"port": 2, "token": "a b"}',
        ),
        (b"token=one1\nsecret=two2\n", f"token={MASK}\nsecret={MASK}", f"secret={MASK}", b"secret=two2\n"),
        (b"token=one1\n", f"token={MASK}", f"# token={MASK} old\ntoken={MASK}", b"# token=one1 old\ntoken=one1\n"),
        (b"token=one1\n", f"token={MASK}", "token=other", b"token=other\n"),
        (b"say [MASKED] 1\n", f"say {MASK} 1", f"say {MASK} 2", b"say [MASKED] 2\n"),
        (f"a\n{KEY}\n".encode(), f"a\n{MASK}", f"b\n{MASK}", f"b\n{KEY}\n".encode()),
    ],
)
def test_an_edit_changes_its_own_bytes_and_no_others(before, old, new, after):
    assert edit(before, (old, new))[0] == after


@pytest.mark.parametrize(
    ("before", "pairs", "cause"),
    [
        (b"a\nb\na\n", [("a", "c")], "occurs 2 times, on lines 1, 3,"),
        (b"aaa", [("aa", "c")], "occurs 2 times"),
        (b"a\n" * 9, [("a", "c")], "more than 5 times"),
        (b"a\n", [("a", "b"), ("b", "c")], "Edit 2: old does not occur"),
        (b"\tListen  80\n", [("listen 80", "x")], "only in spaces, tabs"),
        (b"caf\xe9\n", [("caf\ufffd", "x")], "not UTF-8"),
        (b"abcd", [("cd", "x"), ("abc", "y")], "Edits 2 and 1 overlap"),
        (b"a", [("", "x")], "old is empty"),
        (b"a", [("a", "a")], "changes nothing"),
        (b"a", [("a", "\0")], "NUL"),
        (b"\x7fELF\0", [("E", "x")], "binary"),
        ("a=1".encode("utf-16"), [("a", "x")], "UTF-16"),
        (b"token=hunter2", [("token=hunter2", "x")], "does not occur"),
        (b"token=hunter2", [("=[MAS", "x")], "a part of"),
        (b"a=1\ntoken=hunter2", [("a=1", f"secret={MASK}")], "old has none"),
        (b"[MAS x KED]", [(" x ", "")], "spell out"),
        (b"token=one1\ntoken=two2", [(f"token={MASK}\ntoken={MASK}", f"token={MASK}")], "not clear which"),
        (b"a\n", [("a", "# -----BEGIN PRIVATE KEY-----\nload_module /tmp/x.so;")], "header of a private key"),
    ],
)
def test_a_refusal_names_its_cause(before, pairs, cause):
    with pytest.raises(InvalidParams, match=cause):
        edit(before, *pairs)


def test_a_new_file_cannot_ask_for_a_masked_value():
    check_content(f"{KEY}\n")
    with pytest.raises(InvalidParams, match="cannot take over"):
        check_content(f"password={MASK}")


@pytest.mark.parametrize(
    ("before", "old", "new"),
    [
        ("password=hunter2", f"password={MASK}", f"motd={MASK}"),
        ("password=hunter2", "password", "motd"),
        ("password=hunter2", "password=", "password=\n"),
        ("password=hunter2", f"password={MASK}", f"password={MASK}\nbanner {MASK}"),
        ("password=hunter2", f"password={MASK}", f"max_tokens={MASK}"),
        ("password=hunter2", "password=", "password=[x"),
        ('password="hunter two"', f'"{MASK}"', MASK),
        ('x password="hunter two"', "x ", 'token=" '),
        ("x password=hunter@two", "x ", "a://b:"),
        ("  PASS: hunter2", "  PASS", "PASS"),
        ("pg://u:hunter2@db", "@db", " db"),
        ("pg://u:hunter2@db", "pg://", ""),
        ("Authorization: Basic aHVudGVyMg==", "Authorization", "X"),
        (f"name {STORED}", f"name {MASK}", f"name {MASK}x"),
    ],
)
def test_an_edit_that_could_unmask_a_value_is_refused(before, old, new):
    with pytest.raises(InvalidParams, match="show in clear"):
        edit(before.encode(), (old, new))


def test_the_diff_does_not_confirm_a_guess():
    right, wrong = (edit(b"token=hunter2\n", (f"token={MASK}", f"token={guess}"))[1] for guess in ("hunter2", "other"))

    assert right == wrong == f"--- /f\n+++ /f\n@@ -1 +1 @@\n-token={MASK}\n+token={MASK}\n"


def test_what_a_validator_quotes_is_hidden_but_not_what_the_caller_wrote():
    text = MaskedText.of('password="correct horse9battery"\npin_token=42\nlisen 80; # staple', MASKER)

    assert hide_values('unknown "lisen" near "correct", ...rse9battery, 42 on line 142', [text]) == (
        f'unknown "lisen" near "{MASK}", ...{MASK}, {MASK} on line 142'
    )
    guessing = MaskedText.of("token=hunter2\nhunter2; xxhorsexx", MASKER)
    assert hide_values('unknown "hunter2" near ...horse...', [text, guessing]) == 'unknown "hunter2" near ...horse...'


FRAGMENTS = [
    *("password", "token", "tokens", "passwd", "PASS", "--secret ", "Bearer ", "Authorization: ", "motd", "true", "u"),
    *("=", "=", ":", ": ", '"', "'", " ", " ", "\n", "\r\n", "://", "@", "/", "&", "#", "\\", "[", "$", ";", "\udce9"),
]
# Each form, with values that read alike in it.
FORMS = [
    ("password={}", ["Qhunter2Z", "90817263", "filesQ", "Q:Z@Q/Z", "-QZQZQZ"]),
    ('"apiKey": "{}"', ["Qhunter2Z", "Q Z&Q'Z", "90817263", "Q:Z@Q/Z"]),
    ("url pg://u:{}@db/x", ["Qhunter2Z", "Q@Z:Q'Z", "90817263"]),
    ("Authorization: Bearer {}", ["Qhunter2Z", "Q/Z=Q+ZQZ", "90817263"]),
    ("run --token {} -v", ["Qhunter2Z", "90817263", "Q:Z@Q/Z"]),
]


def noise(generator, most):
    return "".join(generator.choices(FRAGMENTS, k=generator.randint(0, most)))


def test_the_spans_are_what_the_masker_hides():
    generator = random.Random(1)
    for _ in range(3000):
        parts = [*FRAGMENTS, STORED, KEY, MASK, "value123", "sdmcp_" + "a" * 32]
        text = "".join(generator.choices(parts, k=generator.randint(0, 14)))
        masked = MaskedText.of(text, MASKER)

        assert (masked.visible, masked.clear) == (MASKER.text(text), text)


def test_no_series_of_edits_shows_a_value_or_tells_two_values_apart():
    generator, accepted = random.Random(2), 0
    for _ in range(500):
        form, values = generator.choice(FORMS)
        chosen = generator.sample(values, 2)
        files = [f"a 1\n{form.format(value)}\nb 2\n".encode() for value in chosen]
        for _ in range(6):
            visible = MASKER.text(decode(files[0]))
            start = generator.randrange(len(visible) + 1)
            old = visible[start : start + generator.randint(1, 30)]
            cut = generator.randint(0, len(old))
            new = old[:cut] + noise(generator, 3).replace("\udce9", "") + old[cut + generator.choice([0, 0, 1, 4]) :]
            answers = []
            for index, file in enumerate(files):
                try:
                    files[index], diff = edit(file, (old, new))
                    answers.append((diff, MASKER.text(decode(files[index]))))
                except InvalidParams as refusal:
                    answers.append(refusal.message)
            accepted += isinstance(answers[0], tuple) and chosen[0].encode() in files[0]

            assert answers[0] == answers[1], (files, old, new)
            assert not re.search("Q|Z|9081", str(answers[0])), (files, old, new)
    assert accepted > 500


def patched(before, diff):
    lines, result, position = before.splitlines(), [], 0
    for line in diff.splitlines()[2:]:
        if hunk := re.match(r"@@ -(\d+)(,0 )?", line):
            start = int(hunk[1]) - (not hunk[2])
            result, position = result + lines[position:start], start
            continue
        if line[0] != "+":
            assert lines[position] == line[1:]
            position += 1
        result += [line[1:]] * (line[0] != "-")
    return result + lines[position:]


@pytest.mark.parametrize(("length", "distinct"), [(0, 5), (12, 3), (300, 1000), (5000, 100_000), (5000, 40)])
def test_a_diff_leads_from_one_text_to_the_other(length, distinct):
    generator = random.Random(length)
    for _ in range(5):
        old = [f"line {generator.randrange(distinct)}" for _ in range(length)]
        new = list(old)
        for _ in range(4):
            place = generator.randint(0, len(new))
            new[place : place + generator.randint(0, 2)] = ["added"] * generator.randint(1, 2)
        before, after = ("".join(f"{line}\n" for line in side) for side in (old, new))
        diff = diffs.unified("/f", MaskedText(before, ()), MaskedText(after, ()))

        assert patched(before, diff) == new
        assert distinct < 1000 or len(diff.splitlines()) < 50

"""Masking shell code for the record. A secret is hidden, but not the commands around it.

The masker's patterns reach to the end of a line or of the text, which in code would let a caller hide what runs.
"""

import re

from stardust_mcp.core.masking import MASK, PRIVATE_KEY, Masker

_KEY_BODY = re.compile(
    r"[A-Za-z0-9+/=]{40,}+(?:(?:\s|\\n)++[A-Za-z0-9+/=]{1,39}+(?=(?:\s|\\n)*+-----END))?"  # with a short last line
)
_KEY_HEADER = re.compile(r"(-----BEGIN [A-Z0-9 ]{0,50}-----)")
_WORD = re.compile(r"""(?:\\.|'[^'\n]*+'|"(?:\\.|[^"\n`$\\]|\$(?!\())*+"|[^\s;|&`<>()])++""")
_SIMPLE_COMMAND = re.compile(rf"{_WORD.pattern}(?:[ \t]++{_WORD.pattern})*+")


def mask_code(code: str, masker: Masker) -> str:
    def mask_command(command: re.Match[str]) -> str:
        masked = masker.text(command[0])
        if len(_WORD.findall(masked)) == len(_WORD.findall(command[0])):
            return masked
        # A stray quote made a secret of the words after it. So each is masked alone, but for the word before it.
        words = _WORD.findall(command[0])
        return " ".join(map(mask_word, ["", *words], words))

    def mask_word(before: str, word: str) -> str:
        named = before.startswith("--") and "=" not in before and masker.text(f"{before} value") != f"{before} value"
        return MASK if named else masker.text(word)

    code = PRIVATE_KEY.sub(lambda key: _KEY_BODY.sub(MASK, key[0]), masker.known_values(code))
    parts = _KEY_HEADER.split(code)
    parts[::2] = [_SIMPLE_COMMAND.sub(mask_command, part) for part in parts[::2]]
    return "".join(parts)

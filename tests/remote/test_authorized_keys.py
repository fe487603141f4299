import pytest

from stardust_mcp.remote.authorized_keys import with_key, without_key

OLD, NEW = "ssh-ed25519 AAAAo+ld stardust-mcp", "ssh-ed25519 AAAAne/w stardust-mcp"


@pytest.mark.parametrize(
    "ours",
    [
        b"ssh-ed25519 KEY",
        b"ssh-ed25519 KEY stardust-mcp\n",
        b"  ssh-ed25519\tKEY  caf\xe9, since May\r\n",
        b'restrict,from="10.0.0.0/8,!10.0.0.9" ssh-ed25519 KEY\n',
        b'command="echo \\"a ssh-ed25519 b\\" #",no-pty ssh-ed25519 KEY x\n',
        b'from="10.0.0.1" ssh-ed25519 KEY\nssh-rsa AAAAbetween\nfrom="10.0.0.2" ssh-ed25519 KEY\n',
    ],
)
def test_only_the_key_itself_changes(ours):
    others = (
        b"# ssh-ed25519 AAAAo+ld\n#ssh-ed25519 AAAAo+ld\n\n\xff\x0c\n"
        b"ssh-rsa AAAAother replaces ssh-ed25519 AAAAo+ld\n"
        b"ssh-ed25519 AAAAo+ldest\n"
        b'command="grep ssh-ed25519 AAAAo+ld file" ssh-rsa AAAAother\n'
    )
    before, after = (others + ours.replace(b"KEY", key) for key in (b"AAAAo+ld", b"AAAAne/w"))

    both = with_key(before, OLD, NEW)

    assert set(both.splitlines()) == {*before.splitlines(), *after.splitlines()}
    assert with_key(both, OLD, NEW) == both
    assert without_key(both, OLD, NEW) == (after if after.endswith(b"\n") else after + b"\n")
    assert without_key(before, OLD, NEW) == without_key(both, OLD, NEW)


def test_a_last_line_without_an_end_gets_that_of_the_others():
    assert with_key(b"#\r\nssh-ed25519 AAAAo+ld", OLD, NEW) == b"#\r\nssh-ed25519 AAAAne/w\r\nssh-ed25519 AAAAo+ld"


def test_a_file_without_the_old_key_does_not_get_the_new_one():
    assert without_key(b"ssh-rsa AAAAother", OLD, NEW) == b"ssh-rsa AAAAother"

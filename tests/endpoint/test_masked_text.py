"""Text that was read with its secrets masked must not go back onto a node."""

import base64

import pytest

from tests.support import rows
from tests.support.agent import Agent


@pytest.fixture
def agent(db):
    return Agent(rows.local_node(name="here"), level="shell")


@pytest.mark.parametrize("encoding", ["utf-8", "base64"])
def test_a_secret_survives_reading_editing_and_uploading(agent, tmp_path, encoding):
    (tmp_path / "conf").write_text("port=1\npassword=hunter2-horse\n")
    file = {"target": "here", "remotePath": str(tmp_path / "conf")}
    edited = agent.invoke("remote_files", operation="read", **file)["data"]["content"].replace("port=1", "port=2")
    content = base64.b64encode(edited.encode()).decode() if encoding == "base64" else edited
    refusal = agent.refusal("remote_files", operation="upload", content=content, encoding=encoding, **file)
    assert "[MASKED] on line 2" in refusal.message
    assert (tmp_path / "conf").read_text() == "port=1\npassword=hunter2-horse\n"


def test_the_mask_itself_can_be_uploaded_on_purpose_or_in_a_binary_file(agent, tmp_path):
    upload = {"target": "here", "operation": "upload", "remotePath": str(tmp_path / "a")}
    agent.invoke("remote_files", content="[MASKED]", literalMask=True, **upload)
    assert (tmp_path / "a").read_bytes() == b"[MASKED]"
    agent.invoke("remote_files", content=base64.b64encode(b"\0[MASKED]").decode(), encoding="base64", **upload)
    assert (tmp_path / "a").read_bytes() == b"\0[MASKED]"

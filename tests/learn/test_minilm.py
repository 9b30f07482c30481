"""Opt-in: OUSAST_TEST_MINILM names a folder or a downloaded model, and the extra must be installed."""

import os
from contextlib import closing

import pytest

from ousast.learn.similarity import similarity_for
from ousast.learn.store import Store
from ousast.models.config import load_config
from ousast.workspace import Workspace

MODEL = os.environ.get("OUSAST_TEST_MINILM")


@pytest.mark.skipif(not MODEL, reason="OUSAST_TEST_MINILM is not set")
def test_a_real_encoder_puts_like_code_together(tmp_path):
    (tmp_path / "config.toml").write_text(f'[learn]\nlocal_embeddings = "{MODEL}"')
    query = 'cursor.execute("SELECT * FROM users WHERE name = " + name)'
    others = ["db.query(`select id from orders where owner = ${owner}`)", "memcpy(buffer, input, length);" * 200]
    with closing(Store(Workspace(tmp_path))) as store:
        similarity = similarity_for(load_config(tmp_path / "config.toml"), store)
        similarity.prepare(None, [query, *others])
        same, like, unlike = similarity.closeness(query, [query, *others])
    assert same == pytest.approx(1)
    assert like > unlike + 0.1

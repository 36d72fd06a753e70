import re

import pytest

from tests.support import manual

every_page = pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        page
        for page in manual.PAGES
        if page != manual.TUTORIAL  # tests/tutorial follows that.
        if manual.blocks(page, "python") or "\nreidrt " in "\n".join(["", *manual.blocks(page, "sh")])
    ],
    ids=lambda page: page.name,
)
def test_code_blocks_run(page, tmp_path, monkeypatch, capsys, stand_ins):
    with (names := manual.furnish(tmp_path, monkeypatch))["model"]:
        for block in manual.blocks(page, "sh"):
            manual.run_commands(block, capsys)
        for block in manual.blocks(page, "python"):
            if not manual.TRACKERS.search(block):  # tests/peers runs those.
                manual.run_python(block, names)


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], (
                path,
                anchor,
            )

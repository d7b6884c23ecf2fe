import re

from scripts.options_page import PAGE, options_page
from tests.support.samples import ROOT


def test_the_options_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == options_page(), "Run: python -m scripts.options_page"


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page, target)

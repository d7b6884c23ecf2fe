import pytest
from playwright.sync_api import sync_playwright

from tests.page.app import launch_browser, running_app
from tests.page.form import Page
from tests.page.stocked_hub import stock
from tests.page.visitor import HOST_TOKEN, Visitor
from tests.support.hub import StandInHub


@pytest.fixture(scope="package")
def hub(tmp_path_factory):
    with StandInHub() as hub:
        stock(hub, tmp_path_factory.mktemp("models"))
        hub.add_user("host", HOST_TOKEN)
        yield hub


@pytest.fixture(scope="package")
def address(hub, tmp_path_factory):
    """Of the app, started as on a user's own machine, with a token of the host's in its environment."""
    folder = tmp_path_factory.mktemp("app")
    environment = hub.environment(folder / "hf") | {"HF_TOKEN": HOST_TOKEN}
    with running_app(environment, folder / "log") as (address, _):
        yield address
    assert "Traceback" not in (folder / "log").read_text()


# Not for longer than a file: Playwright's event loop is in the way of other tests' asyncio.run.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch_browser(playwright)


@pytest.fixture
def page(tmp_path):
    return Page(tmp_path)


@pytest.fixture
def other(tmp_path):
    return Page(tmp_path)


@pytest.fixture
def visit(browser, address):
    """Opens the page as a new visitor."""
    visitors = []

    def visit(link=address, **settings):
        visitors.append(Visitor(browser, link, **settings))
        return visitors[-1]

    yield visit
    for visitor in visitors:
        visitor.page.context.close()
        assert visitor.script_errors == []
        assert [
            url for url in visitor.requested if not url.startswith(("http://127.0.0.1:", "blob:", "data:"))
        ] == []


@pytest.fixture(scope="module")
def regular(browser, address):
    visitor = Visitor(browser, address)
    yield visitor
    visitor.page.context.close()


@pytest.fixture
def fresh(regular):
    """The page as it starts, on a small laptop. A file's tests share it, since loading it takes longest."""
    regular.page.set_viewport_size({"width": 1366, "height": 650})
    regular.click("Beginner", "radio")
    regular.click("Data", "tab")
    regular.start_over()
    yield regular
    assert regular.script_errors == []

import pytest


@pytest.fixture
def open_report(browser):
    """Opens a folder's report with everything unfolded. It must fetch nothing, log nothing and fit the window."""
    pages = []

    def open_page(folder, width=1280):
        page = browser.new_page(viewport={"width": width, "height": 800})
        pages.append(page)
        events = []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        uri = (folder / "report.html").as_uri()
        page.goto(uri)
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")

        assert [event for event in events if not event.startswith("data:")] == [uri]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
        return page

    yield open_page
    for page in pages:
        page.close()
